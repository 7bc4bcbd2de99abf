// The small widgets of widgets.py, and the channels that deliver the server's data to them.
(() => {
  const MAX_PROMPT_WEIGHT = 0.405; // The bound that MTAIR's equation 5 implies.
  const channels = new Map();

  function getChannel(name) {
    if (!channels.has(name)) channels.set(name, { value: null, subscribers: [] });
    return channels.get(name);
  }

  lab.getLatest = (name) => getChannel(name).value;

  lab.publish = (name, json) => {
    getChannel(name).value = JSON.parse(json || "null");
    getChannel(name).subscribers.forEach((subscriber) => subscriber());
  };

  lab.subscribe = (name, subscriber) => {
    getChannel(name).subscribers.push(subscriber);
    subscriber();
  };

  // Returns accessors for a widget's JSON value. `render` runs after a change from either side.
  lab.bindValue = ({ props, watch }, render) => {
    watch("value", render);
    return {
      get: () => JSON.parse(props.value),
      set(value) {
        props.value = JSON.stringify(value);
        render();
      },
    };
  };

  const createElement = (tag, properties, ...children) => {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  };
  lab.createElement = createElement;

  // Gradio's ↺ resets a slider to its value at first render, which may be a restored one.
  lab.setSliderDefaults = (defaults) => {
    const handleClick = (event) => {
      const input = event.target.closest?.("input[type=number] + button")?.previousElementSibling;
      const id = input && Object.keys(defaults).find((id) => input.closest(`#${id}`));
      if (!id) return;
      event.stopPropagation();
      input.value = defaults[id];
      input.dispatchEvent(new Event("input", { bubbles: true }));
    };
    addEventListener("click", handleClick, { capture: true });
  };

  lab.mountText = ({ element, props, watch }) => {
    const render = () => (element.querySelector("p").textContent = props.value);
    watch("value", render);
    render();
  };

  lab.mountExpandableText = (widget) => {
    const [text, button] = ["p", "button"].map((tag) => widget.element.querySelector(tag));
    let isExpanded = false;
    function renderButton() {
      button.ariaExpanded = isExpanded;
      button.textContent = isExpanded ? "Less" : "More";
      button.hidden = !isExpanded && text.scrollHeight <= text.clientHeight;
    }
    button.onclick = () => {
      isExpanded = !isExpanded;
      renderButton();
    };
    lab.mountText(widget);
    new MutationObserver(renderButton).observe(text, { childList: true });
    new ResizeObserver(renderButton).observe(text);
  };

  lab.mountAmounts = (widget) => {
    const sliders = [...widget.element.querySelectorAll("input")];
    const resetButton = widget.element.querySelector("button");
    const findingsTable = widget.element.querySelector(".findings");
    const getFindings = () => findingsTable && lab.getLatest(findingsTable.id);
    const options = lab.bindValue(widget, renderSliders);

    function renderSliders() {
      for (const slider of sliders) {
        const option = options.get()[slider.name];
        const isAuto = option === "auto";
        const amount = isAuto ? getFindings()?.[slider.name].amount : option;
        slider.value = amount ?? 1;
        slider.parentElement.classList.toggle("automatic", isAuto);
        const number = amount > 0 && amount < 0.01 ? "<0.01" : amount?.toFixed(2);
        const text = [number, isAuto && "auto"].filter(Boolean).join(" ");
        slider.ariaValueText = text;
        slider.nextElementSibling.value = text;
      }
      resetButton.disabled = Object.values(options.get()).every((option) => option === "auto");
    }

    function renderFindings() {
      const findings = getFindings() ? sliders.map(({ name }) => [name, getFindings()[name]]) : [];
      const hasWeights = findings.some(([, { weight }]) => weight !== null);
      const titles = findings.length ? ["Found", ...(hasWeights ? ["Prompt"] : [])] : [];
      const rows = findings.map(([name, { score, found, weight }]) => {
        const percent = `${Math.round(100 * Math.min(score, 0.99))}%`;
        const title = `${percent} likely`;
        const cells = [createElement(found ? "strong" : "span", { title }, found ? percent : "no")];
        if (hasWeights) {
          const ariaLabel = `Prompt weight for ${name}`;
          const meter = { max: MAX_PROMPT_WEIGHT, value: weight, title: weight.toFixed(2) };
          cells.push(createElement("meter", { ...meter, ariaLabel }));
        }
        return createElement("div", {}, ...cells);
      });
      const headings = titles.map((title) => createElement("span", {}, title));
      findingsTable.replaceChildren(createElement("header", {}, ...headings), ...rows);
      renderSliders();
    }

    for (const slider of sliders) {
      const overrideAmount = () =>
        options.set({ ...options.get(), [slider.name]: slider.valueAsNumber });
      slider.oninput = overrideAmount;
      slider.onpointerup = overrideAmount; // A click that does not move it also ends "auto".
    }
    resetButton.onclick = () =>
      options.set(Object.fromEntries(sliders.map(({ name }) => [name, "auto"])));
    if (findingsTable) lab.subscribe(findingsTable.id, renderFindings);
    renderSliders();
  };
})();
