"""The intermediate results of one photo, which a changed option or model can reuse."""

import math
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch.nn.functional as F
from cachetools import LRUCache

from restorelab.inference.execution import Stepwise
from restorelab.inference.lazy_image import LazyImage
from restorelab.photo import Photo
from restorelab.photo.photo import Pixels, convert_dtype
from restorelab.photo.tensors import to_array, to_tensor

# Room for an untiled photo's features, and for a large photo's thumbnails and residuals.
BASE_BYTES = 300_000_000
BYTES_PER_PIXEL = 6
MIN_ENTRY_BYTES = 1000
_MISSING: Any = object()


class StageCache:
    """A thread-safe LRU cache, bounded in bytes. A key names everything but the photo that its
    value depends on, so eviction costs only time."""

    def __init__(self, photo: Photo) -> None:
        self.photo = photo
        max_bytes = BASE_BYTES + BYTES_PER_PIXEL * math.prod(photo.size)
        self._entries = LRUCache[Hashable, Any](max_bytes, _count_bytes)
        self._lock = threading.Lock()

    @property
    def nbytes(self) -> int:
        return int(self._entries.currsize)

    def put[T](self, key: Hashable, value: T) -> T:
        with self._lock, suppress(ValueError):  # The value is larger than the cache.
            self._entries[key] = value
        return value

    def pop(self, key: Hashable) -> Any:
        """Remove and return the value of `key`, or None."""
        with self._lock:
            return self._entries.pop(key, None)

    def get_or_compute[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        value = self._get(key)
        return self.put(key, compute()) if value is _MISSING else value

    def get_or_run[T](self, key: Hashable, steps: Stepwise[T]) -> Stepwise[T]:
        """Return the value of `key`. The generator `steps` is started only if it is missing."""
        value = self._get(key)
        return self.put(key, (yield from steps)) if value is _MISSING else value

    def get_thumbnail(self, image: LazyImage, factor: float) -> LazyImage:
        """Return `image` at 1/`factor` of its size, in 8 bits: enough to classify or preview."""
        if factor == 1:
            return image
        size = [max(round(length / factor), 1) for length in image.size]

        def downsample_pixels() -> Pixels:
            # Small thumbnails come from the half-size one, so the full photo is read only once.
            source = self.get_thumbnail(image, 2) if factor >= 3 else image
            pixels = np.require(convert_dtype(source.photo.colour, np.uint8), None, ["C", "W"])
            return to_array(F.interpolate(to_tensor(pixels), size, mode="bicubic", antialias=True))

        pixels = self.get_or_compute(("thumbnail", image.size, *size), downsample_pixels)
        return replace(image, photo=Photo(pixels))

    def _get(self, key: Hashable) -> Any:
        with self._lock:
            return self._entries.get(key, _MISSING)


def _count_bytes(value: object) -> int:
    if hasattr(value, "nbytes"):
        return value.nbytes
    parts = value if isinstance(value, tuple | list) else ()
    return MIN_ENTRY_BYTES + sum(map(_count_bytes, parts))
