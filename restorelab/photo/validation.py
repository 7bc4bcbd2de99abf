"""Checks input against the limits, and translates exceptions into `PhotoError`s.

Messages here are clauses. `reading` adds the file name and the full stop.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from restorelab.errors import PhotoError
from restorelab.limits import MAX_FILE_BYTES, MAX_PIXELS

PIXEL_LIMIT = f"the limit of {MAX_PIXELS / 1e6:g} megapixels"
SIZE_ERRORS = (Image.DecompressionBombError, Image.DecompressionBombWarning)
# These indicate a wrong call or a limit of the environment, not invalid data.
NON_DATA_ERRORS = (TypeError, AttributeError, NameError, ImportError, MemoryError, *SIZE_ERRORS)


def check_file_size(path: Path) -> None:
    size = path.stat().st_size
    if size == 0:
        raise PhotoError("the file is empty")
    if size > MAX_FILE_BYTES:
        raise PhotoError(f"{size:,} bytes is over the limit of {MAX_FILE_BYTES:,} bytes")


def check_pixel_count(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise PhotoError(f"{width}×{height} is over {PIXEL_LIMIT}")
    if width * height == 0:
        raise PhotoError("it has no pixels")


@contextmanager
def translate_data_errors() -> Iterator[None]:
    """Report a decoder's exception as a damaged file. Wrap only calls that parse file data."""
    try:
        yield
    except (PhotoError, *NON_DATA_ERRORS):
        raise
    except NotImplementedError as error:
        raise PhotoError(f"its encoding is not supported ({_format_error(error)})") from error
    except Exception as error:  # Each library has its own exception types.
        if getattr(error, "strerror", None):
            raise
        raise PhotoError(f"the image is truncated or damaged ({_format_error(error)})") from error


@contextmanager
def translate_errors() -> Iterator[None]:
    """Convert any exception to a `PhotoError`. An unexpected one is reported as internal."""
    try:
        yield
    except PhotoError:
        raise
    except SIZE_ERRORS:
        raise PhotoError(f"it is over {PIXEL_LIMIT}") from None
    except MemoryError:
        raise PhotoError("decoding it needs too much memory") from None
    except ImportError as error:
        raise PhotoError(f"its decoder is not installed ({error})") from error
    except Exception as error:
        detail = f"{type(error).__name__}: {_format_error(error)}"
        message = getattr(error, "strerror", None) or f"internal error while reading it ({detail})"
        raise PhotoError(message) from error


def _format_error(error: Exception) -> str:
    """Return the exception's message on one line. LibRaw's messages are bytes."""
    is_bytes = error.args and isinstance(error.args[0], bytes)
    return " ".join((error.args[0].decode(errors="replace") if is_bytes else str(error)).split())
