// The state that survives a reload: the session token and the controls' values, in sessionStorage.
window.lab = { UNCHANGED: { __type__: "update" } };

// Storage may be forbidden or full. The page then works, but a reload resets it.
lab.storage = {
  get(key) {
    try {
      return JSON.parse(sessionStorage.getItem(`restorelab ${key}`));
    } catch {
      return null;
    }
  },
  set(key, value) {
    try {
      sessionStorage.setItem(`restorelab ${key}`, JSON.stringify(value));
    } catch {}
  },
};

lab.session = new (class {
  token = lab.storage.get("token") ?? crypto.getRandomValues(new Uint32Array(6)).join("-");
  tabId = lab.storage.get("tab");
  isReady = false; // No view sends a request until the controls' values are restored.
  isModified = false; // Whether any control has changed from its default.
  existsOnServer = false;
  hasFailedRequest = false; // Since the last successful heartbeat.

  // Starts the heartbeat, and returns an update for each control with its stored value.
  start(version, heartbeatSeconds, controlCount) {
    this.version = version;
    // The token is stored only while the page is hidden, so that a duplicated tab gets its own.
    let isUnloaded = false;
    const syncToken = () =>
      lab.storage.set("token", isUnloaded || document.hidden ? this.token : null);
    for (const type of ["pagehide", "pageshow"]) {
      addEventListener(type, () => {
        isUnloaded = type === "pagehide";
        syncToken();
      });
    }
    document.addEventListener("visibilitychange", () => {
      syncToken();
      this.sendHeartbeat();
    });
    syncToken();
    setInterval(() => this.sendHeartbeat(), 1000 * heartbeatSeconds);

    const values = lab.storage.get(version);
    this.isModified ||= values !== null;
    if (values === null) return Array(controlCount).fill(lab.UNCHANGED);
    return values.map((value) => ({ ...lab.UNCHANGED, value }));
  }

  markReady() {
    this.isReady = true;
    const openTab = () => {
      if (!document.querySelector("[role=tab]")) return requestAnimationFrame(openTab);
      document.getElementById(`${this.tabId}-button`)?.click();
      document.body.toggleAttribute("data-ready", true);
    };
    openTab();
  }

  saveValues = (...values) => {
    this.isModified = true;
    if (this.isReady) lab.storage.set(this.version, values);
  };

  reportFailure() {
    this.hasFailedRequest = true;
    this.sendHeartbeat();
  }

  // Keeps the session and its files from expiring. A reload loses nothing, so it is the recovery.
  async sendHeartbeat() {
    if (!this.existsOnServer && !this.hasFailedRequest) return;
    const existed = this.existsOnServer;
    const request = { method: "POST", headers: { "session-token": this.token } };
    const status = await fetch("gradio_api/lab/heartbeat", request).then(
      (response) => response.status,
      () => 0,
    );
    const isOnline = status === 204 || status === 410;
    const wasOffline = document.body.hasAttribute("data-offline");
    document.body.toggleAttribute("data-offline", !isOnline);
    if (!isOnline) return;
    const hasExpired = status === 410 && existed && !document.hidden;
    if (hasExpired || (wasOffline && this.hasFailedRequest)) location.reload();
    this.hasFailedRequest = false;
  }
})();
