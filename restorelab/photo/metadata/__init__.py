"""Reads and writes metadata. Every block is filtered by an allowlist of fields."""

from restorelab.photo.metadata.exif import CACHE_KEY_TAG

__all__ = ["CACHE_KEY_TAG"]
