"""Builds pixels and metadata blocks for the tests of image files."""

import struct

import numpy as np
from PIL import Image


def make_noise(shape, dtype):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def make_exif(tags, endian=">"):
    exif = Image.Exif()
    exif.endian = endian
    exif.update(tags)
    return exif


def serialize_tags(tags):
    """Return `tags` as a TIFF structure, without the `Exif` prefix."""
    return make_exif(tags).tobytes()[6:]


def make_box(box_type, payload):
    return struct.pack(">L", len(payload) + 8) + box_type + payload
