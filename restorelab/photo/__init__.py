"""Decoding, encoding and metadata of photos."""

from restorelab.photo.header import ImageHeader
from restorelab.photo.photo import Photo
from restorelab.photo.reading import PhotoSource, open_file, read_photo, read_trusted_photo
from restorelab.photo.writing import SaveOptions, write_photo

__all__ = [
    "ImageHeader",
    "Photo",
    "PhotoSource",
    "SaveOptions",
    "open_file",
    "read_photo",
    "read_trusted_photo",
    "write_photo",
]
