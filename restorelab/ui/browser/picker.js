// A file picker. Unlike Gradio's, it keeps its value until an upload completes, and a rejected
// file does not discard the others.
lab.pickers = new Map(); // By element id.

lab.mountPicker = (widget) => {
  const query = (selector) => widget.element.querySelector(selector);
  const [input, message, pasteButton] = ["input", "p", ".paste"].map(query);
  const maxBytes = Number(query(".picker").dataset.maxBytes);
  const counter = query("output");
  const maxCount = Number(counter?.dataset.maxCount);
  const selection = lab.bindValue(widget, render);
  let generation = 0; // An upload is discarded if this changes before it completes.
  let pendingUploads = null; // The promise of the last upload in the queue.
  let uploadStatus = "";
  let uploadNote = "";
  let errors = [];

  function render() {
    const rows = selection.get().map(({ name, path }) => {
      const removeButton = lab.createElement("button", { ariaLabel: `Remove ${name}` }, "×");
      removeButton.onclick = () => {
        if (!input.multiple) discardUploads();
        selection.set(selection.get().filter((entry) => entry.path !== path));
      };
      const label = lab.createElement("span", { title: name }, name);
      return lab.createElement("li", {}, label, removeButton);
    });
    query("ul").replaceChildren(...rows);
    if (counter) counter.value = `${rows.length} of ${maxCount}`;
  }

  function renderMessage() {
    message.textContent = (uploadStatus ? [uploadStatus, uploadNote] : errors).join(" ").trim();
  }

  function endUploads() {
    pendingUploads = null;
    uploadStatus = "";
    uploadNote = "";
    renderMessage();
  }

  function discardUploads() {
    generation++;
    errors = [];
    endUploads();
  }

  function selectFiles(entries) {
    discardUploads();
    selection.set(entries);
  }

  // The timestamp makes choosing the same file again a new request.
  const createEntry = (name, path) => ({ name, path, timestamp: Date.now() });

  // Selections are uploaded in turn, so that each is counted against the complete list.
  function queueUploads(fileList) {
    const files = [...fileList].slice(0, input.multiple ? undefined : 1);
    if (!files.length) return;
    if (!input.multiple || !pendingUploads) discardUploads();
    const startGeneration = generation;
    const upload = () => uploadFiles(files, () => generation === startGeneration);
    const uploads = (pendingUploads?.then(upload) ?? upload()).finally(() => {
      if (pendingUploads === uploads) endUploads();
    });
    pendingUploads = uploads;
  }

  async function uploadFiles(files, isCurrent) {
    const uploaded = [];
    const newErrors = [];
    const excessNames = [];
    const lostPaths = new Set();
    const getEntries = () => mergeEntries(selection.get(), uploaded, lostPaths);
    for (const [index, file] of files.entries()) {
      if (!isCurrent()) return;
      const position = files.length > 1 ? ` (${index + 1} of ${files.length})` : "";
      uploadStatus = `Uploading ${file.name}${position}…`;
      renderMessage();
      const namesakes = input.multiple ? getEntries().filter(({ name }) => name === file.name) : [];
      if (file.size > maxBytes) {
        newErrors.push(`${file.name} is over the limit of ${maxBytes / 1e6} MB.`);
      } else if (getEntries().length >= maxCount && !namesakes.length) {
        excessNames.push(file.name);
      } else {
        try {
          for (const { path } of namesakes) if (await isLost(path)) lostPaths.add(path);
          uploaded.push(createEntry(file.name, (await widget.upload(file)).path));
          if (getEntries().length > maxCount) excessNames.push(uploaded.pop().name);
        } catch {
          newErrors.push(`${file.name} could not be uploaded.`);
        }
      }
    }
    if (!isCurrent()) return;
    errors.push(...newErrors);
    if (excessNames.length)
      errors.push(`Over the limit of ${maxCount} photos, and not added: ${excessNames.join(", ")}.`);
    if (uploaded.length) selection.set(input.multiple ? getEntries() : uploaded);
  }

  // Returns whether an upload has expired, or the server has restarted since.
  async function isLost(path) {
    const url = `gradio_api/file=${encodeURIComponent(path)}`;
    return [403, 404].includes((await fetch(url, { method: "HEAD", cache: "no-store" })).status);
  }

  // An upload replaces the entry with its path, or else a lost one with its name.
  function mergeEntries(entries, uploaded, lostPaths) {
    const merged = [...entries];
    for (const entry of uploaded) {
      const index = [
        merged.findIndex(({ path }) => path === entry.path),
        merged.findIndex(({ name, path }) => name === entry.name && lostPaths.has(path)),
        merged.length,
      ].find((index) => index >= 0);
      merged[index] = { ...merged[index], ...entry };
    }
    return merged;
  }

  input.onchange = () => {
    queueUploads(input.files);
    input.value = "";
  };
  query(".clear")?.addEventListener("click", () => selectFiles([]));
  for (const button of widget.element.querySelectorAll("[data-path]")) {
    button.onclick = () => selectFiles([createEntry(button.dataset.name, button.dataset.path)]);
  }

  // A tab's main picker accepts a drop or paste anywhere; the others only on themselves.
  const dropTarget = pasteButton || input.multiple ? document : widget.element;
  const handleTransfer = (event, files) => {
    if (!files?.length || event.defaultPrevented || !widget.element.offsetParent) return;
    event.preventDefault();
    queueUploads(files);
  };
  dropTarget.addEventListener("dragover", (event) => event.preventDefault());
  dropTarget.addEventListener("drop", (event) => handleTransfer(event, event.dataTransfer.files));
  dropTarget.addEventListener("paste", (event) => handleTransfer(event, event.clipboardData.files));

  pasteButton?.addEventListener("click", async () => {
    const items = (await navigator.clipboard?.read?.().catch(() => [])) ?? [];
    const item = items.find(({ types }) => types.includes("image/png"));
    if (item) queueUploads([new File([await item.getType("image/png")], "pasted.png")]);
    else message.textContent = "No photo could be read from the clipboard. Try Ctrl+V.";
  });

  lab.pickers.set(widget.element.closest(".block[id]").id, {
    ...selection,
    isUploading: () => pendingUploads !== null,
    async waitForUploads() {
      while (pendingUploads) await pendingUploads;
    },
    // `note` follows the progress message, until the uploads end.
    setUploadNote(note) {
      uploadNote = note;
      renderMessage();
    },
  });
  render();
};
