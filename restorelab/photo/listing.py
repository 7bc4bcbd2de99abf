"""Lists the photos in a directory tree."""

from pathlib import Path
from typing import NamedTuple

from restorelab.errors import PhotoError
from restorelab.photo.formats import PHOTO_SUFFIXES


class DirectoryListing(NamedTuple):
    photos: list[Path]  # Sorted.
    skipped_count: int  # Files whose extension is not in `PHOTO_SUFFIXES`.


def scan_directory(directory: Path, exclude: Path | None = None) -> DirectoryListing:
    """List `directory` recursively, ignoring hidden entries and the subdirectory `exclude`.

    Raises:
        PhotoError: `directory` does not exist or contains no photo.
    """
    if not directory.is_dir():
        raise PhotoError(f"There is no directory {directory}.")
    excluded = exclude.resolve() if exclude else None
    if excluded and not excluded.is_relative_to(directory.resolve()):
        excluded = None
    files = [
        path
        for path in directory.rglob("*")
        if not any(part.startswith(".") for part in path.relative_to(directory).parts)
        and not path.is_dir()
        and not (excluded and path.resolve().is_relative_to(excluded))
    ]
    photos = sorted(path for path in files if path.suffix.lower() in PHOTO_SUFFIXES)
    if not photos:
        detail = f" Files skipped for an unsupported extension: {len(files)}." if files else ""
        raise PhotoError(f"There are no photos in {directory}.{detail}")
    return DirectoryListing(photos, len(files) - len(photos))


def list_photos(directory: Path, exclude: Path | None = None) -> list[Path]:
    """Return the photos that `scan_directory` finds."""
    return scan_directory(directory, exclude).photos
