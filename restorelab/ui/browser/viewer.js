// The client side of viewer.py: two layers in one OpenSeadragon viewer, split by a divider.

// `root` holds viewer.py's markup. With a `storageKey`, the viewport survives a reload.
lab.createSplitViewer = async (root, storageKey) => {
  const MAX_ZOOM = 16;
  const query = (selector) => root.querySelector(selector);
  const [frame, divider] = [".frame", ".divider"].map(query);
  await (lab.viewerLibrary ??= new Promise((onload) =>
    document.head.append(lab.createElement("script", { src: root.dataset.libraryUrl, onload })),
  ));

  const viewer = OpenSeadragon({
    element: query(".canvas"),
    drawer: "canvas",
    showNavigationControl: false,
    preserveViewport: true,
    maxZoomPixelRatio: MAX_ZOOM,
    minZoomImageRatio: 0.5,
    animationTime: 0.25,
    immediateRender: true,
    imageLoaderLimit: 3, // A browser opens only six connections to one server.
    subPixelRoundingForTransparency: OpenSeadragon.SUBPIXEL_ROUNDING_OCCURRENCES.ALWAYS,
    gestureSettingsMouse: { clickToZoom: false, dblClickToZoom: true },
  });
  const { viewport, world } = viewer;
  // Each side keeps its previous image under the new one until that has loaded.
  const sides = ["left", "right"].map((name) => ({ name, layer: null, images: [] }));
  let inputLayer = null;

  // `selection` has a key of `layers` for each side. A new `baseLayer` resets the viewport.
  function showLayers(layers, selection, baseLayer) {
    if (baseLayer?.url !== inputLayer?.url) {
      inputLayer = baseLayer;
      sides.forEach((side) => setLayer(side, null));
    }
    frame.classList.toggle("filled", Boolean(inputLayer));
    for (const side of sides) {
      const key = selection[side.name];
      const layer = layers[key];
      query(`[name=${side.name}]`).value = key;
      setLayer(side, layer ?? side.layer ?? inputLayer);
      query(`.caption.${side.name}`).textContent = layer?.label ?? (inputLayer ? "Not ready" : "");
      const saveLink = query(`.save.${side.name}`);
      const fileName = `${key.replace(/\W/g, "-")}.png`;
      if (layer) Object.assign(saveLink, { href: `${layer.url}/${fileName}`, download: fileName });
      else saveLink.removeAttribute("href");
    }
    removeCoveredImages();
  }

  function setLayer(side, layer) {
    if (layer?.url === side.layer?.url) return;
    side.layer = layer;
    if (!layer) return side.images.splice(0).forEach(({ image }) => world.removeItem(image));
    const { url, width, height, tileSize, maxLevel } = layer;
    const getTileUrl = (level, x, y) => `${url}/${maxLevel - level}-${x}-${y}.png`;
    viewer.addTiledImage({
      tileSource: { width, height, tileSize, maxLevel, minLevel: 0, getTileUrl },
      success({ item: image }) {
        if (side.layer !== layer) return world.removeItem(image);
        const isFirst = sides.every(({ images }) => !images.length);
        side.images.push({ image, layer });
        image.addHandler("fully-loaded-change", removeCoveredImages);
        if (isFirst) restoreViewport();
        handleViewportChange();
      },
    });
  }

  function removeCoveredImages() {
    const loaded = sides.map(({ layer, images }) => {
      const newest = images.at(-1);
      const isLoaded = layer && newest?.layer === layer && newest.image.getFullyLoaded();
      if (isLoaded)
        images.splice(0, images.length - 1).forEach(({ image }) => world.removeItem(image));
      return isLoaded || !layer;
    });
    frame.toggleAttribute("data-loading", loaded.includes(false));
  }

  const getScale = () =>
    (viewport.getZoom(true) * viewport.getContainerSize().x) / inputLayer.width;
  const getPhotoKey = () => `${inputLayer.label} ${inputLayer.width} ${inputLayer.height}`;
  const clamp = (value, max) => Math.min(Math.max(value, 0), max);

  // Returns the fields of `Viewport` in previews.py.
  const getViewport = () => {
    const width = frame.clientWidth * devicePixelRatio;
    const height = frame.clientHeight * devicePixelRatio;
    if (!inputLayer) return { width, height };
    const centre = viewport.getCenter();
    const x = clamp(centre.x, 1);
    const y = clamp((centre.y * inputLayer.width) / inputLayer.height, 1);
    return { x, y, width, height, scale: (viewport.getZoom() * width) / inputLayer.width };
  };

  function restoreViewport() {
    const { photoKey, x, y, zoom } = (storageKey && lab.storage.get(storageKey)) ?? {};
    if (photoKey !== getPhotoKey()) return viewport.goHome(true);
    viewport.zoomTo(zoom, null, true).panTo(new OpenSeadragon.Point(x, y), true);
  }

  function handleViewportChange() {
    if (!inputLayer || !sides.some(({ images }) => images.length)) return;
    const { width, height } = inputLayer;
    const bounds = viewport.getBounds(true);
    const split = clamp((bounds.x + (bounds.width * divider.value) / 100) * width, width);
    const clips = [
      new OpenSeadragon.Rect(0, 0, split, height),
      new OpenSeadragon.Rect(split, 0, width - split, height),
    ];
    sides.forEach(({ images }, index) => images.forEach(({ image }) => image.setClip(clips[index])));
    frame.style.setProperty("--split", `${divider.value}%`);
    viewer.drawer.setImageSmoothingEnabled(getScale() < 1.5); // Beyond that, pixels are squares.
    query("output").value = `${Math.round(100 * getScale())}%`;
    const position = { ...viewport.getCenter(), zoom: viewport.getZoom() };
    if (storageKey) lab.storage.set(storageKey, { photoKey: getPhotoKey(), ...position });
  }

  const zoomBy = (factor) => viewport.zoomBy(factor).applyConstraints();
  const buttonHandlers = {
    fit: () => viewport.goHome(),
    out: () => zoomBy(0.5),
    in: () => zoomBy(2),
    actual: () => viewport.zoomTo(inputLayer.width / viewport.getContainerSize().x),
    fullscreen: () =>
      document.fullscreenElement ? document.exitFullscreen() : root.requestFullscreen(),
  };
  for (const [name, handler] of Object.entries(buttonHandlers))
    query(`[name=${name}]`).onclick = () => inputLayer && handler();
  query("[name=fullscreen]").hidden = !document.fullscreenEnabled;
  root.onfullscreenchange = () => {
    const button = query("[name=fullscreen]");
    button.textContent = document.fullscreenElement ? "Exit full screen" : "Full screen";
    if (!document.fullscreenElement) button.focus();
  };
  divider.oninput = handleViewportChange;
  viewer.canvas.ariaLabel = "The photo. The arrow keys move it; plus and minus zoom.";
  viewer.addHandler("viewport-change", handleViewportChange);
  viewer.addHandler("after-resize", handleViewportChange);
  viewer.addHandler("tile-load-failed", () => lab.session.reportFailure());
  // A hidden tab has zero size, and resizing the viewport to that would lose its position.
  const observer = new ResizeObserver(() => (viewer.autoResize = frame.clientWidth > 0));
  observer.observe(frame);

  function destroy() {
    observer.disconnect();
    sides.forEach((side) => setLayer(side, null));
    viewer.destroy();
  }
  return { showLayers, getViewport, destroy };
};

// The Restore tab's viewer, whose layers arrive on channels.
lab.mountViewer = async (widget) => {
  const CHANNELS = ["input", "result", "stages", "others", "preview"];
  const root = widget.element.querySelector(".viewer");
  lab.viewerTemplate = root.cloneNode(true);
  const viewer = await lab.createSplitViewer(root, "viewport");
  const selection = lab.bindValue(widget, render);

  // A channel's layers count only if they derive from the current input or result.
  function getAvailableLayers() {
    const layers = {};
    for (const name of lab.getLatest("preview") ? ["input", "preview"] : CHANNELS) {
      const message = lab.getLatest(name) ?? {};
      const currentUrls = [layers.input?.url, layers.result?.url];
      if (name === "input" || currentUrls.includes(message.parentUrl))
        Object.assign(layers, message.layers);
    }
    return layers;
  }

  function render() {
    const layers = getAvailableLayers();
    const isPreview = Boolean(layers.result && lab.getLatest("preview"));
    root.querySelector(".frame").toggleAttribute("data-preview", isPreview);
    viewer.showLayers(layers, selection.get(), layers.input);
  }

  for (const select of root.querySelectorAll("select")) {
    select.onchange = () => selection.set({ ...selection.get(), [select.name]: select.value });
  }
  lab.getViewport = viewer.getViewport;
  CHANNELS.forEach((name) => lab.subscribe(name, render));
};
