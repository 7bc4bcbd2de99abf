"""Atomic file writes."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` if the block succeeds.

    Raises:
        OSError: With `path` as its `filename`, unless the error is about a different file.
    """
    temp_path = path.with_name(f".{uuid.uuid4().hex}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield temp_path
        temp_path.replace(path)
    except OSError as error:
        # A failed write(), as on a full disk, has no filename.
        if error.filename is None or str(error.filename) == str(temp_path):
            raise OSError(error.errno, error.strerror or str(error), str(path)) from error
        raise
    finally:
        with suppress(OSError):  # Also raised for a missing file on a read-only file system.
            temp_path.unlink()


def write_bytes_atomic(path: Path, content: bytes) -> None:
    with atomic_write(path) as temp_path:
        temp_path.write_bytes(content)
