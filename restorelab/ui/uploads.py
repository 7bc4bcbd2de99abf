"""Files in Gradio's upload directory, which holds results too."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from gradio.utils import get_upload_folder, is_in_or_equal

from restorelab.errors import PhotoError
from restorelab.examples import EXAMPLES, MIXTURE_EXAMPLE, SHAKE_EXAMPLE

# By the key that the page sends instead of an upload's path.
EXAMPLE_FILES = {f"example {example.degradation}": example.degraded for example in EXAMPLES}
EXAMPLE_FILES |= {"example shake": SHAKE_EXAMPLE, "example mixture": MIXTURE_EXAMPLE}
PickedFiles = list[dict[str, Any]]  # A file picker's value. Each item has a "path".


def resolve_upload(name: str) -> Path:
    """Return the path of the upload or example that a client names, or raise `PhotoError`."""
    if name in EXAMPLE_FILES:
        return EXAMPLE_FILES[name]
    path = Path(name)
    if not (_is_in_upload_directory(name) and path.is_file()):
        raise PhotoError(
            f"{path.name} is not an upload on this server, or no longer is. Choose the file again."
        )
    return path


def touch_files(value: object) -> bool:
    """Postpone the expiry of the uploaded files that `value` names, at any depth of nesting.

    Gradio deletes files by their modification time. Returns whether they all still exist.
    """
    all_exist = True
    for path in _find_upload_paths(value):
        try:
            os.utime(path)
        except OSError:
            all_exist = False
    return all_exist


def _find_upload_paths(value: object) -> Iterator[str]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _find_upload_paths(item)
    elif isinstance(value, str) and _is_in_upload_directory(value):
        yield value


def _is_in_upload_directory(path: str) -> bool:
    with suppress(OSError, ValueError):  # `path` may be any text.
        return Path(path).is_absolute() and is_in_or_equal(path, get_upload_folder())
    return False
