// The client side of restore.py: the clean reference's lifetime, and photos from the Batch tab.
(() => {
  const NO_FILES = "[]";
  const openTab = (id) => {
    const tab = document.getElementById(`${id}-button`);
    tab.click();
    tab.focus();
  };
  let currentPath = null;
  let latestTimestamp = 0;
  let batchPhoto = null;

  // Returns an update for the reference picker. A reference belongs to one photo: the current one,
  // or the next one if there is none. A rollback brings back an older photo, with its reference.
  lab.handlePhotoChange = (filesJson) => {
    const [file] = JSON.parse(filesJson);
    const isRollback = file?.timestamp <= latestTimestamp;
    const isReplaced = currentPath && file?.path !== currentPath && !isRollback;
    currentPath = file?.path;
    latestTimestamp = Math.max(latestTimestamp, file?.timestamp ?? 0);
    document.body.toggleAttribute("data-batch-photo", Boolean(file?.isFromBatch));
    return isReplaced ? NO_FILES : lab.UNCHANGED;
  };

  // `photo` is {name, path, model, amounts, strength}.
  lab.openInRestore = (photo) => {
    batchPhoto = photo;
    openTab("restore-tab");
    document.getElementById("open-batch-photo").click(); // Only a Gradio event can set controls.
  };

  lab.getBatchPhotoValues = (_files, reference, _model, _amounts, _strength, ...outputOptions) => {
    const { name, path, model, amounts, strength } = batchPhoto;
    const files = JSON.stringify([{ name, path, timestamp: Date.now(), isFromBatch: true }]);
    return [files, reference, model, JSON.stringify(amounts), strength, ...outputOptions];
  };

  lab.sendToBatch = (filesJson, model, amountsJson, rawStrength) => {
    const [{ name, path }] = JSON.parse(filesJson);
    const strength = Math.min(Math.max(rawStrength, 0), 1); // Its number box may hold anything.
    const amounts = JSON.parse(amountsJson);
    lab.publish("steered", JSON.stringify({ name, path, model, amounts, strength }));
    openTab("batch-tab");
  };
})();
