"""Chooses the frames that determine the one tone correction of a series."""

import hashlib
import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from restorelab.errors import PhotoError
from restorelab.models.files import ModelPaths
from restorelab.photo import Photo, read_photo
from restorelab.settings import Settings

if TYPE_CHECKING:
    from restorelab.inference.plan import TonePlan

MAX_SAMPLE_COUNT = 15
THUMBNAIL_SIZE = 640
ASPECT_TOLERANCE = 0.03


class SeriesFrame(NamedTuple):
    size: tuple[int, int]  # The photo's height and width.
    thumbnail: Photo


def sample_frames[T](frames: Sequence[T]) -> list[T]:
    """Return up to MAX_SAMPLE_COUNT evenly spaced `frames`, including the first and the last."""
    positions = np.linspace(0, len(frames) - 1, min(len(frames), MAX_SAMPLE_COUNT))
    return [frames[round(position)] for position in positions]


def read_frame(path: Path) -> SeriesFrame:
    photo = read_photo(path)
    return SeriesFrame(photo.size, photo.resize_to_fit(THUMBNAIL_SIZE))


class Series:
    """Frames of one scene. Those in the sample `frames` with the commonest shape represent it."""

    def __init__(
        self, frames: Sequence[SeriesFrame], model: ModelPaths, settings: Settings
    ) -> None:
        if not frames:
            raise PhotoError("No frame in the sample of the series could be read.")
        groups = [[b for b in frames if _has_same_aspect(a.size, b.size)] for a in frames]
        largest_group = max(groups, key=len)
        ordered = sorted(largest_group, key=lambda frame: frame.thumbnail.to_rgb().mean())
        self._reference = ordered[(len(ordered) - 1) // 2]
        self._thumbnails = self._reference.thumbnail, ordered[0].thumbnail
        self._model = model
        self._settings = settings

    @cached_property
    def digest(self) -> str:
        """Identifies the pixels that determine `tone`."""
        content = b"".join(thumbnail.pixels.tobytes() for thumbnail in self._thumbnails)
        return hashlib.sha256(content).hexdigest()

    @cached_property
    def tone(self) -> "TonePlan":
        """The plan of the frame of median brightness. The first access imports PyTorch."""
        from restorelab.inference.series import plan_series_tone

        return plan_series_tone(self._model, self._settings.amount_overrides, *self._thumbnails)

    def check_photo(self, photo: Photo, name: str) -> None:
        """Raise `PhotoError` if the correction, which varies across the frame, cannot fit."""
        if not _has_same_aspect(photo.size, self._reference.size):
            own, expected = (f"{w}×{h}" for h, w in (photo.size, self._reference.size))
            raise PhotoError(
                f"{name}: {own} is not the shape of the series, {expected}; restore it separately."
            )


def _has_same_aspect(size: tuple[int, int], other: tuple[int, int]) -> bool:
    return math.isclose(size[0] / size[1], other[0] / other[1], rel_tol=ASPECT_TOLERANCE)
