// The client side of pictures.py, and of the charts in lab_plots.py.
lab.mountPictures = ({ element }) => {
  const group = element.querySelector(".pictures");
  const figures = [...group.children];
  const getLayer = (figure) => lab.getLatest(group.id)?.[figure.dataset.key];

  // An image and its caption change together, once the image has loaded.
  async function renderFigure(figure) {
    const layer = getLayer(figure);
    const image = figure.querySelector("img");
    const src = layer && `${layer.url}/${figure.dataset.key}.png`;
    const needsLoad = Boolean(layer) && src !== image.getAttribute("src");
    figure.toggleAttribute("data-loading", needsLoad);
    if (!layer) figure.hidden = true;
    else if (!needsLoad) figure.hidden = false;
    if (!needsLoad) return;
    const { type } = await new Promise((resolve) =>
      lab.createElement("img", { onload: resolve, onerror: resolve, src }),
    );
    if (getLayer(figure)?.url !== layer.url) return;
    if (type === "error") return lab.session.reportFailure();
    image.src = src;
    figure.querySelector("figcaption").textContent = layer.label;
    figure.hidden = false;
    figure.removeAttribute("data-loading");
  }

  function openViewer(button, right) {
    // A stale group may be of another photo.
    const isCurrent = (id) => !document.getElementById(id)?.hasAttribute("aria-busy");
    const ids = group.dataset.linkedIds.split(" ").filter(isCurrent);
    const layers = Object.assign({}, ...ids.map((id) => lab.getLatest(id)));
    const left = Object.keys(layers).find((key) => key !== right) ?? right;
    lab.showLayers({ layers, left, right, returnFocusTo: button });
  }

  for (const figure of figures) {
    const button = figure.querySelector("button");
    button.onclick = () => openViewer(button, figure.dataset.key);
  }
  lab.subscribe(group.id, () => figures.forEach(renderFigure));
};

lab.mountCharts = ({ element }) => {
  const group = element.querySelector(".controls");
  lab.subscribe(group.id, () => {
    for (const [key, svg] of Object.entries(lab.getLatest(group.id) ?? {})) {
      const figure = group.querySelector(`[data-key=${key}]`);
      figure.querySelector("[role=img]").innerHTML = svg; // It contains no text from a user.
      figure.querySelector("a").href = `data:image/svg+xml,${encodeURIComponent(svg)}`;
    }
  });
};
