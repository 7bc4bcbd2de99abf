// Shows any images of one size in a second instance of the viewer, in a modal dialog.
// `layers` maps keys to descriptors from `Layer.to_descriptor`; `left` and `right` are such keys.
lab.showLayers = async ({ layers, left, right, returnFocusTo }) => {
  const { createElement } = lab;
  const root = lab.viewerTemplate.cloneNode(true);
  root.querySelectorAll("[id]").forEach((element) => element.removeAttribute("id"));
  const backButton = createElement("button", { autofocus: true }, "Back");
  root.querySelector(".zoom").prepend(backButton);
  const dialog = createElement("dialog", { id: "layer-dialog", ariaLabel: "Viewer" }, root);
  backButton.onclick = () => dialog.close();
  const closed = new Promise((resolve) => dialog.addEventListener("close", resolve));
  document.querySelector(".contain").append(dialog); // Gradio scopes the styles to it.
  dialog.showModal();

  const viewer = await lab.createSplitViewer(root);
  const selection = { left, right };
  const render = () => viewer.showLayers(layers, selection, layers[left]);
  for (const select of root.querySelectorAll("select")) {
    select.replaceChildren(...Object.keys(layers).map((key) => new Option(layers[key].label, key)));
    select.onchange = () => {
      selection[select.name] = select.value;
      render();
    };
  }
  render();

  await closed;
  viewer.destroy();
  dialog.remove();
  returnFocusTo?.focus();
};
