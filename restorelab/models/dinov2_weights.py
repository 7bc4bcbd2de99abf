"""Locates DINOv2's weights. It imports no PyTorch, so a batch can check its cache keys quickly."""

import functools
import logging
import os
from pathlib import Path

from restorelab.errors import ModelError

REPOSITORY = "facebook/dinov2-small"
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
FILENAME = "model.safetensors"
VARIABLE = "RESTORELAB_DINOV2"
OFF = "off"

_logger = logging.getLogger(__name__)


def find_dinov2_weights() -> Path | None:
    """Return the weights file, or None, with one warning, if it is off or its download fails.

    RESTORELAB_DINOV2 is "off" or a directory. If it is unset, the file comes from the Hub.
    """
    return _resolve_setting(os.environ.get(VARIABLE, ""))


@functools.cache
def _resolve_setting(setting: str) -> Path | None:
    if setting == OFF:
        reason = f"{VARIABLE} is {OFF}"
    elif setting:
        path = Path(setting, FILENAME).expanduser()
        if not path.is_file():
            raise ModelError(f"{VARIABLE} must be {OFF} or a directory, but {path} does not exist.")
        return path
    else:
        from restorelab.models import hub

        try:
            return hub.download_file(REPOSITORY, FILENAME, REVISION)
        except ModelError as error:
            reason = str(error)
    _logger.warning("Classifying haze and low light without DINOv2, less accurately: %s", reason)
    return None
