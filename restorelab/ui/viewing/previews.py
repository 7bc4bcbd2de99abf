"""Approximate layers that are shown until the full result is ready."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from restorelab.inference.lazy_image import Size, resample_region
from restorelab.inference.pipeline import enforce_grayscale
from restorelab.inference.plan import RestorationPlan
from restorelab.models.scene import Correction
from restorelab.photo import Photo
from restorelab.photo.photo import Region, from_float, to_pillow
from restorelab.photo.tensors import to_array, to_tensor
from restorelab.ui.viewing.layers import Layer

MAX_PREVIEW_PIXELS = 500_000
REGION_ALIGNMENT = 32  # A region then has whole pixels at every level that shows it.
MIN_TONE_SLOPE = 0.2
FINITE_DIFFERENCE_STEP = 1 / 255

UnitInterval = Annotated[float, Field(ge=0, le=1)]
ScreenLength = Annotated[float, Field(ge=1, le=20_000)]


class Viewport(BaseModel, frozen=True):
    """The visible part of the photo."""

    x: UnitInterval = 0.5  # The centre, as a fraction of the photo's width and height.
    y: UnitInterval = 0.5
    width: ScreenLength = 900  # In screen pixels.
    height: ScreenLength = 500
    scale: Annotated[float, Field(ge=0, le=1000)] = 0  # Screen pixels per photo pixel.

    @classmethod
    def from_client(cls, value: object, is_same_photo: bool = True) -> "Viewport":
        """Parse `lab.getViewport()`. A new photo keeps only the width and height."""
        try:
            viewport = cls.model_validate(value)
        except ValidationError:  # A hidden viewer has zero size.
            return cls()
        return viewport if is_same_photo else cls(width=viewport.width, height=viewport.height)

    def get_overview_scale(self, size: Size) -> float:
        """Return the scale that fits a photo of `size` here, within MAX_PREVIEW_PIXELS."""
        max_scale = math.sqrt(MAX_PREVIEW_PIXELS / math.prod(size))
        return min(self.height / size[0], self.width / size[1], max_scale, 1)

    def get_region(self, size: Size) -> Region:
        """Return what is visible at 100% or the current zoom, within about MAX_PREVIEW_PIXELS."""
        factor = max(self.scale, math.sqrt(self.width * self.height / MAX_PREVIEW_PIXELS), 1)

        def get_span(centre: float, extent: float, length: int) -> slice:
            start = max(min(centre * length - extent / 2, length - extent), 0)
            stop = math.ceil((start + extent) / REGION_ALIGNMENT) * REGION_ALIGNMENT
            return slice(int(start) // REGION_ALIGNMENT * REGION_ALIGNMENT, min(stop, length))

        extents = (self.height / factor, self.width / factor)
        rows, columns = map(get_span, (self.y, self.x), extents, size)
        return rows, columns


def select_previews(
    plan: RestorationPlan, size: Size, viewport: Viewport
) -> list[tuple[Region, float]]:
    """Return the region of the photo and the scale of each preview, the most useful first."""
    if not plan.detail.is_tiled:
        return []
    scale = viewport.get_overview_scale(size)
    overview = ((slice(0, size[0]), slice(0, size[1])), scale)
    close_up = (viewport.get_region(size), 1.0)
    is_zoomed_in = viewport.scale > 1.5 * scale
    # A close-up has to wait for the downsampled passes.
    if is_zoomed_in and not plan.detail.downsampled_passes:
        return [close_up, overview]
    return [overview, close_up]


class Patch(NamedTuple):
    region: Region  # In the coordinates of level 0.
    image: Photo  # At any resolution.

    @property
    def scale(self) -> float:
        return self.image.size[1] / (self.region[1].stop - self.region[1].start)


class CompositeLayer(Layer):
    """`background` with `patches` drawn over it, the sharpest on top."""

    def __init__(self, background: Layer, patches: Sequence[Patch]) -> None:
        super().__init__(background.size)
        self._background = background
        ordered = sorted(patches, key=lambda patch: patch.scale)
        self._patches = [(region, to_pillow(image.colour)) for region, image in ordered]

    def read_region(self, level: int, region: Region) -> Photo:
        photo = self._background.read_region(level, region)
        requested = [
            range(n)[span] for n, span in zip(self.get_level_size(level), region, strict=True)
        ]
        for patch_region, image in self._patches:
            covered = [
                range(math.ceil(span.start / 2**level), math.ceil(span.stop / 2**level))
                for span in patch_region
            ]
            source = _intersect_ranges(covered, requested)
            if all(span.start < span.stop for span in source):
                size = len(covered[0]), len(covered[1])
                target = _intersect_ranges(requested, covered)
                photo.colour[target] = resample_region([image], size, source)
        return photo


def _intersect_ranges(first: Sequence[range], second: Sequence[range]) -> Region:
    """Return the intersection of two rectangles, relative to the origin of `first`."""
    rows, columns = (
        slice(max(a.start, b.start) - a.start, min(a.stop, b.stop) - a.start)
        for a, b in zip(first, second, strict=True)
    )
    return rows, columns


class PlannedLayer(NamedTuple):
    """A result or preview at full strength, and the plan that produced it."""

    layer: Layer
    plan: RestorationPlan


class RetonedLayer(Layer):
    """Approximates `source` with another tone `correction`, without running the detail network.

    The later stages' residual is divided by the old correction's slope and added to the input,
    and the new correction is applied to the sum.
    """

    def __init__(
        self, input_layer: Layer, source: PlannedLayer, correction: Correction | None
    ) -> None:
        super().__init__(input_layer.size)
        self._input_layer = input_layer
        self._source_layer = source.layer
        # The plan itself references the photo, which a layer must not keep in memory.
        self._old_correction = source.plan.tone.correction
        self._is_grayscale = source.plan.is_grayscale
        self._new_correction = correction

    def read_region(self, level: int, region: Region) -> Photo:
        photo = self._source_layer.read_region(level, region)
        if not photo.colour.size:
            return photo
        size = self.get_level_size(level)
        origin = (region[0].start or 0, region[1].start or 0)
        image = to_tensor(photo.to_rgb())
        if old := self._old_correction:
            original = to_tensor(self._input_layer.read_region(level, region).to_rgb())
            corrected = old.apply(original, size, origin)
            shifted = old.apply(original + FINITE_DIFFERENCE_STEP, size, origin)
            slope = ((shifted - corrected) / FINITE_DIFFERENCE_STEP).clamp(min=MIN_TONE_SLOPE)
            image = original + (image - corrected.clamp(0, 1)) / slope
        if self._new_correction:
            image = self._new_correction.apply(image, size, origin)
        rgb = to_array(image)
        colour = np.empty_like(photo.colour)
        colour[:] = from_float(enforce_grayscale(rgb) if self._is_grayscale else rgb, np.uint8)
        return replace(photo, colour=colour)
