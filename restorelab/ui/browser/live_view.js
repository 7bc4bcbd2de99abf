// The client side of live_view.py: assigns request ids, and marks stale outputs.
(() => {
  const { UNCHANGED, session } = lab;
  const FAILURE_MESSAGE = "The request did not reach the server.";
  const KEEPALIVE_TIMEOUT_MS = 1500;
  const views = new Map();
  const isUpdating = () => [...views.values()].some((view) => view.isPending && !view.hasFailed);
  let lastActivityTime = 0;

  // Removes the attribute if `value` is falsy.
  function syncAttribute(id, attribute, value) {
    const element = document.getElementById(id);
    if (!value) element?.removeAttribute(attribute);
    else if (element?.getAttribute(attribute) !== String(value))
      element?.setAttribute(attribute, value);
  }

  class LiveView {
    requestId = 0;
    ack = { requestId: 0, done: true };

    constructor(config) {
      Object.assign(this, config);
      this.isActive = !config.isLazy;
    }

    get isPending() {
      return !(this.ack.requestId === this.requestId && this.ack.done);
    }

    // Returns the request as JSON, or UNCHANGED if none is needed.
    createRequest = (action, values) => {
      if (action === "open") this.isActive = true;
      if (!this.isActive || !session.isReady || this.isAssigning) return UNCHANGED;
      // With every control at its default, the initial HTML is already correct.
      if (action === "load" && !session.isModified && !this.isLazy) return UNCHANGED;
      const valuesJson = JSON.stringify(values);
      if (!this.needsRequest(action, valuesJson)) return UNCHANGED;
      // A timestamp, so that ids keep increasing after a reload.
      this.requestId = Math.max(this.requestId + 1, Date.now());
      this.valuesJson = valuesJson;
      this.hasFailed = false;
      this.rejectedValues = null;
      lastActivityTime = Date.now();
      this.updateAttributes();
      const context = lab[this.contextFunction]?.() ?? null;
      return JSON.stringify([session.token, this.requestId, action, context]);
    };

    needsRequest(action, valuesJson) {
      if (action === "stop") return this.isPending;
      return action === "start" || valuesJson !== this.valuesJson || this.hasFailed;
    }

    // Gradio sets controls one at a time, so no request is sent until `endAssignment`.
    beginAssignment(values, controlCount) {
      this.isAssigning = true;
      return values ?? Array(controlCount).fill(UNCHANGED);
    }

    endAssignment(action, values) {
      this.isAssigning = false;
      return this.createRequest(action, values);
    }

    // Returns the values that the displayed result was made with, unless there is newer input.
    getRollbackValues = (rollbackJson, ...values) => {
      const rollback = JSON.parse(rollbackJson || "{}");
      if (rollback.requestId !== this.requestId || JSON.stringify(values) !== this.valuesJson)
        return null;
      this.rejectedValues = values;
      this.valuesJson = JSON.stringify(rollback.values);
      return rollback.values;
    };

    handleAck = (ackJson) => {
      if (ackJson) {
        this.ack = JSON.parse(ackJson);
        session.existsOnServer = true;
      }
      lastActivityTime = Date.now();
      this.updateAttributes();
    };

    handleFailure() {
      this.hasFailed = true;
      session.reportFailure();
      this.updateAttributes();
    }

    updateAttributes() {
      const isCurrent = this.ack.requestId === this.requestId;
      const { done, updatedIds, queueMessage, hasError } = isCurrent ? this.ack : {};
      const hasFailed = this.hasFailed && !done;
      for (const id of this.outputIds) {
        const isStale = !(done || updatedIds?.includes(id));
        const staysInteractive =
          id === this.statusId || document.getElementById(id)?.matches(".interactive-when-stale");
        syncAttribute(id, "aria-busy", isStale);
        syncAttribute(id, "inert", isStale && !staysInteractive);
      }
      syncAttribute(this.statusId, "data-notice", hasFailed ? FAILURE_MESSAGE : queueMessage);
      for (const id of [this.statusId, this.startId])
        syncAttribute(id, "data-error", hasFailed || hasError);
      syncAttribute(this.stopId, "data-pending", this.isPending && !hasFailed);
      document.body.toggleAttribute("data-updating", isUpdating());
    }
  }

  // Gradio recreates an element whenever it becomes visible.
  const observer = new MutationObserver(() => views.forEach((view) => view.updateAttributes()));

  lab.getKeepalive = () => {
    if (!isUpdating() || Date.now() - lastActivityTime < KEEPALIVE_TIMEOUT_MS) return UNCHANGED;
    lastActivityTime = Date.now();
    return lastActivityTime;
  };

  lab.getView = (config) => {
    if (!views.size) observer.observe(document.body, { childList: true, subtree: true });
    if (!views.has(config.name)) views.set(config.name, new LiveView(config));
    return views.get(config.name);
  };
})();
