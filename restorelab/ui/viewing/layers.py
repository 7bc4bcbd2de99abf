"""Full-size images for the viewer: stored on disk as pyramids, and served as tiles."""

import io
import math
import re
from abc import abstractmethod
from collections.abc import Callable

import numpy as np
from starlette.exceptions import HTTPException
from starlette.responses import Response

from restorelab.inference.tiling import get_row_bands
from restorelab.photo import Photo
from restorelab.photo.photo import FULL_REGION, Pixels, Region, convert_dtype, from_float, to_pillow
from restorelab.ui.jobs import JobSteps
from restorelab.ui.resources import Resource, TempDirectory

TILE_SIZE = 512
BAND_PIXELS = 1_000_000
MAX_DOWNLOAD_SIZE = 4096  # A layer's download bypasses the job queue, so it must be cheap.


def to_display_photo(photo: Photo) -> Photo:
    """Return `photo` without its metadata, and gamma-encoded even if its file is linear."""
    return Photo(photo.colour, photo.alpha, photo.profile if photo.linear_dtype is None else None)


class Layer(Resource):
    """An 8-bit image of `size` (height, width). Level 0 is full size; each level halves it."""

    def __init__(self, size: tuple[int, int]) -> None:
        super().__init__()
        self.size = size
        self.max_level = self._find_level(TILE_SIZE)

    @abstractmethod
    def read_region(self, level: int, region: Region) -> Photo:
        """Return `region`, which is in the coordinates of `level`."""

    def to_descriptor(self, label: str) -> dict[str, object]:
        """Return the layer as viewer.js expects it."""
        sizes = {"height": self.size[0], "width": self.size[1], "tileSize": TILE_SIZE}
        return {"url": self, "label": label, "maxLevel": self.max_level, **sizes}

    def get_level_size(self, level: int) -> tuple[int, int]:
        return math.ceil(self.size[0] / 2**level), math.ceil(self.size[1] / 2**level)

    def _find_level(self, max_size: int) -> int:
        """Return the first level whose longer side is at most `max_size`."""
        return max(math.ceil(math.log2(max(self.size) / max_size)), 0)

    def get_response(self, name: str) -> Response:
        """Serve the tile `{level}-{column}-{row}.png`, or the whole image for any other name."""
        level = self._find_level(MAX_DOWNLOAD_SIZE)
        region = FULL_REGION
        if match := re.fullmatch(r"(\d{1,2})-(\d{1,6})-(\d{1,6})\.png", name):
            level, column, row = map(int, match.groups())
            region = _get_tile_span(row), _get_tile_span(column)
        if level > self.max_level or not (tile := self.read_region(level, region)).colour.size:
            raise HTTPException(404, "The image has no such tile.")
        file = io.BytesIO()
        # PNG, because a lossy format would itself remove noise.
        to_pillow(tile.pixels).save(file, "PNG", compress_level=1, icc_profile=tile.profile)
        headers = {"Cache-Control": "private, max-age=600"}
        return Response(file.getvalue(), headers=headers, media_type="image/png")


def _get_tile_span(index: int) -> slice:
    return slice(index * TILE_SIZE, (index + 1) * TILE_SIZE)


class PyramidLayer(Layer):
    """Stores every level in a file of raw pixels."""

    def __init__(self, template: Photo) -> None:
        super().__init__(template.size)
        self._directory = TempDirectory()
        self._profile = to_display_photo(template).profile
        self._channel_count = template.colour.shape[2]

    @classmethod
    def build(
        cls, photo: Photo, read_band: Callable[[Region], Photo] | None = None
    ) -> JobSteps["PyramidLayer"]:
        """Store `photo`, or an image of its size and layout that `read_band` computes in bands."""
        pyramid = cls(photo)
        read_band = read_band or photo.crop
        for band in get_row_bands(photo.size, BAND_PIXELS):
            pixels = to_display_photo(read_band(band)).pixels
            pyramid._append_rows(0, convert_dtype(pixels, np.uint8))
            yield {}
        for level in range(pyramid.max_level):
            for band in get_row_bands(pyramid.get_level_size(level), BAND_PIXELS):
                halved = to_pillow(pyramid.read_region(level, band).pixels).reduce(2)
                pyramid._append_rows(level + 1, np.asarray(halved))
                yield {}
        return pyramid

    def _append_rows(self, level: int, rows: Pixels) -> None:
        with (self._directory.path / str(level)).open("ab") as file:
            file.write(rows.tobytes())

    def read_region(self, level: int, region: Region) -> Photo:
        stored = np.memmap(self._directory.path / str(level), np.uint8, "r")
        pixels = np.array(stored.reshape(*self.get_level_size(level), -1)[region])
        colour, alpha = np.dsplit(pixels, [self._channel_count])
        return Photo(colour, alpha if alpha.size else None, self._profile)


class BlendLayer(Layer):
    """Interpolates from `before` (strength 0) to `after` (strength 1)."""

    def __init__(self, before: Layer, after: Layer, strength: float) -> None:
        super().__init__(before.size)
        self._layers = (before, after)
        self._strength = strength

    def read_region(self, level: int, region: Region) -> Photo:
        before, after = (layer.read_region(level, region) for layer in self._layers)
        return before.blend(after.colour, self._strength)


def blend_layers(before: Layer, after: Layer, strength: float) -> Layer:
    """Return the blend, which is `after` itself if equal, so that the browser reuses its tiles."""
    return after if strength == 1 or after is before else BlendLayer(before, after, strength)


class ResidualLayer(Layer):
    """`0.5 + gain * (before - after)`: mid-grey where nothing changed."""

    def __init__(self, before: Layer, after: Layer, gain: int) -> None:
        super().__init__(before.size)
        self._layers = (before, after)
        self._gain = gain

    def read_region(self, level: int, region: Region) -> Photo:
        before, after = (layer.read_region(level, region).to_rgb() for layer in self._layers)
        return Photo(from_float(0.5 + self._gain * (before - after), np.uint8))
