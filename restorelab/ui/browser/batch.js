// The Batch tab: the review's controls, the zip link that follows them, and starting a batch.
(() => {
  const { createElement } = lab;
  const getPicker = () => lab.pickers.get("batch-files");
  const findFile = (path) => getPicker()?.get().find((file) => file.path === path);
  const originalPaths = new Set(lab.storage.get("originals") ?? []);
  let isStartDeferred = false;

  // Presses "Restore all" once the uploads have finished and Gradio has the picker's new value.
  async function deferStart() {
    isStartDeferred = true;
    await getPicker().waitForUploads();
    await new Promise((resolve) => setTimeout(resolve));
    if (isStartDeferred) document.getElementById("batch-start").click();
  }

  function handleClick(event) {
    if (!event.target.closest?.("#batch-start, #batch-stop, #batch-files .clear")) return;
    isStartDeferred = false;
    if (event.target.closest("#batch-start") && getPicker().isUploading()) {
      event.stopPropagation();
      getPicker().setUploadNote("The batch starts after the upload.");
      deferStart();
    } else {
      getPicker().setUploadNote("");
    }
  }
  addEventListener("click", handleClick, { capture: true });

  function setChoice(path, keepsOriginal) {
    originalPaths[keepsOriginal ? "add" : "delete"](path);
    lab.storage.set("originals", [...originalPaths]);
    renderLink();
  }

  // Gives one photo its own `settings`, or the batch's if they are undefined, and restores it.
  function setSettings(path, settings) {
    setChoice(path, false);
    const files = getPicker().get();
    getPicker().set(files.map((file) => (file.path === path ? { ...file, settings } : file)));
    deferStart();
  }

  function renderLink() {
    const link = document.getElementById("batch-zip");
    const { url, paths = {} } = lab.getLatest("batch-zip") ?? {};
    if (!link) return;
    link.hidden = !url;
    const indices = Object.keys(paths);
    const originals = indices.filter((index) => originalPaths.has(paths[index]));
    const plural = originals.length === 1 ? "" : "s";
    const suffix = originals.length ? `, with ${originals.length} original${plural}` : "";
    link.href = `${url}/${["restored", ...originals].join("-")}.zip`;
    link.textContent = `Download the zip (${indices.length}${suffix})`;
  }

  function createActions(key, photo) {
    const { name, path } = photo;
    const choices = ["result", "original"].map((version) => {
      const keepsOriginal = version === "original";
      const radio = createElement("input", {
        type: "radio",
        name: `keep-${key}`,
        id: `keep-${version}-${key}`,
        checked: keepsOriginal === originalPaths.has(path),
        onchange: () => setChoice(path, keepsOriginal),
      });
      return createElement("label", { className: version }, radio, `Keep the ${version}`);
    });
    const createButton = (id, text, onclick) => createElement("button", { id, onclick }, text);
    const open = () => lab.openInRestore(photo);
    const buttons = [createButton(`open-${key}`, "Open in Restore", open)];
    if (findFile(path)?.settings)
      buttons.push(createButton(`reset-${key}`, "Use the batch's options", () => setSettings(path)));
    const properties = { className: "controls", role: "group", ariaLabel: name };
    return createElement("div", properties, ...choices, ...buttons);
  }

  lab.mountBatchLink = () => lab.subscribe("batch-zip", renderLink);

  lab.mountBatchReview = ({ element }) => {
    const container = element.querySelector("#batch-review");
    lab.subscribe(container.id, () => {
      const { html = "", photos } = lab.getLatest(container.id) ?? {};
      const focusedId = container.contains(document.activeElement) && document.activeElement.id;
      container.innerHTML = html; // The server has escaped it.
      for (const article of container.querySelectorAll("article"))
        article.append(createActions(article.dataset.key, photos[article.dataset.key]));
      if (focusedId) document.getElementById(focusedId)?.focus({ preventScroll: true });
    });
  };

  lab.subscribe("steered", () => {
    if (!lab.getLatest("steered")) return;
    const { name, path, model, amounts, strength } = lab.getLatest("steered");
    // The photo may have been removed from the batch while it was open in Restore.
    if (!findFile(path)) getPicker().set([...getPicker().get(), { name, path }]);
    setSettings(path, { model, amounts, strength });
  });
})();
