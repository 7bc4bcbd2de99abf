"""Restoration Lab: noisy, rainy, hazy, blurred and dark photos, restored by MTAIR or DASL."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from restorelab.errors import ModelError, PhotoError, RestoreLabError, SettingError

if TYPE_CHECKING:
    from restorelab.inference.pipeline import restore
    from restorelab.models.end_to_end import load
    from restorelab.presets import build
    from restorelab.result import Result

__all__ = [
    "ModelError",
    "PhotoError",
    "RestoreLabError",
    "Result",
    "SettingError",
    "build",
    "load",
    "restore",
]

# The module of each name that is imported on first use, to keep PyTorch out of `--help`.
_LAZY_ATTRIBUTES = {
    "restore": "inference.pipeline",
    "load": "models.end_to_end",
    "build": "presets",
    "Result": "result",
}


def __getattr__(name: str) -> object:
    """Import a public name or a submodule, such as `restorelab.process`, on first access."""
    if name == "restore":  # The decoding worker starts up while PyTorch is imported.
        import_module("restorelab.photo.worker").POOL.start()
    if name in _LAZY_ATTRIBUTES:
        return getattr(import_module(f"restorelab.{_LAZY_ATTRIBUTES[name]}"), name)
    if name.isidentifier() and not name.startswith("_") and find_spec(f"restorelab.{name}"):
        return import_module(f"restorelab.{name}")
    raise AttributeError(f"module 'restorelab' has no attribute {name!r}")
