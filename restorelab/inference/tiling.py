"""Overlapping tiles, and the cross-fade that joins them."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from restorelab.inference.execution import Progress, Stepwise
from restorelab.inference.lazy_image import Size
from restorelab.photo.photo import Pixels, Region, from_float, to_float

OVERLAP = 48
# A network is least accurate at a tile's border, so the fade starts this far inside it.
BORDER = 12
# Tiles start on the grid of DASL's windows, and so of the networks' levels and JPEG's blocks.
ALIGNMENT = 128
# Up to this many tiles' area, one pass costs less than the overlaps and the sampled crops.
MAX_UNTILED_AREA = 1.13
# The cost of blending the SVAO's windows grows with the square of a side.
MAX_TILE_LENGTH = 3072


def get_tile_regions(size: Size, tile_size: int, overlap: int = OVERLAP) -> list[Region]:
    """Return tiles of at most about `tile_size`² pixels that cover `size`, row by row."""
    if math.prod(size) <= MAX_UNTILED_AREA * tile_size**2 and max(size) <= MAX_TILE_LENGTH:
        return [(slice(0, size[0]), slice(0, size[1]))]
    # A thin strip gets longer tiles.
    max_length = max(tile_size, min(tile_size**2 // min(size), MAX_TILE_LENGTH))
    row_spans, column_spans = (_split_axis(length, max_length, overlap) for length in size)
    return [(rows, columns) for rows in row_spans for columns in column_spans]


def _split_axis(length: int, max_length: int, overlap: int) -> list[slice]:
    """Return the fewest near-equal spans that cover `length`, each overlapping the previous."""
    count = max(math.ceil((length - overlap) / (max_length - overlap)), 1)
    starts = [round(i * (length - overlap) / count / ALIGNMENT) * ALIGNMENT for i in range(count)]
    stops = [start + overlap for start in starts[1:]] + [length]
    return [slice(start, stop) for start, stop in zip(starts, stops, strict=True)]


def get_row_bands(size: Size, pixel_count: int) -> list[Region]:
    """Return full-width regions of about `pixel_count` pixels. Even heights let each be halved."""
    height = max(pixel_count // size[1] // 2, 1) * 2
    tops = range(0, size[0], height)
    return [(slice(top, min(top + height, size[0])), slice(0, size[1])) for top in tops]


def get_crop_grid(size: Size, crop_size: int, crop_count: float = 0) -> list[list[Region]]:
    """Return rows of about `crop_count` evenly spaced crops; by default 20, or 30 if large."""
    crop_count = crop_count or min(max(math.prod(size) / 300_000, 20), 30)
    row_count = min(max(round(math.sqrt(crop_count * size[0] / size[1])), 1), round(crop_count))

    def get_spans(length: int, count: int) -> list[slice]:
        extent = min(crop_size, length)
        starts = ((i + 0.5) * length / count - extent / 2 for i in range(count))
        aligned = (int(min(max(start, 0), length - extent)) // 16 * 16 for start in starts)
        return [slice(start, start + extent) for start in aligned]

    column_spans = get_spans(size[1], max(round(crop_count / row_count), 1))
    return [[(rows, columns) for columns in column_spans] for rows in get_spans(size[0], row_count)]


def expand_region(region: Region, margin: int, size: Size) -> tuple[Region, Region]:
    """Return `region` with a `margin`, clipped to `size`, and its position within that."""

    def expand_span(span: slice, length: int) -> tuple[slice, slice]:
        start = max(span.start - margin, 0)
        expanded = slice(start, min(span.stop + margin, length))
        return expanded, slice(span.start - start, span.stop - start)

    (rows, inner_rows), (columns, inner_columns) = map(expand_span, region, size)
    return (rows, columns), (inner_rows, inner_columns)


def shift_regions(regions: list[Region], parent: Region | None) -> list[Region]:
    """Convert `regions` within `parent` to the photo's own coordinates."""
    top, left = (span.start for span in parent) if parent else (0, 0)
    return [
        (slice(top + rows.start, top + rows.stop), slice(left + columns.start, left + columns.stop))
        for rows, columns in regions
    ]


def blend_tiles(
    output: Pixels,
    regions: Sequence[Region],
    tiles: Iterable[Pixels | None],
    overlap: int = OVERLAP,
) -> Stepwise[None]:
    """Write each region's tile into `output`, fading it into those above and to its left.

    Tiles come row by row, as floats in 0..1 or in `output`'s type. None is a tile not yet ready.
    """
    done_count = 0
    for tile in tiles:
        if tile is not None:
            region = regions[done_count]
            target = output[region]
            for axis in (0, 1):
                if overlap and region[axis].start:
                    _fade_in(tile.swapaxes(0, axis)[:overlap], target.swapaxes(0, axis)[:overlap])
            target[:] = tile if tile.dtype == output.dtype else from_float(tile, output.dtype)
            done_count += 1
        yield Progress(done_count / len(regions), waiting=tile is None)
    if done_count < len(regions):
        raise RuntimeError(f"the executor gave {done_count} of {len(regions)} tiles")


def _fade_in(edge: Pixels, previous: Pixels) -> None:
    """Blend `edge` in place, from `previous` in its first row to itself in its last."""
    positions = np.arange(len(edge), dtype=np.float32) + 0.5
    ramp = ((positions - BORDER) / (len(edge) - 2 * BORDER)).clip(0, 1)
    previous = to_float(previous[..., : edge.shape[2]])
    edge[:] = previous + ramp[:, None, None] * (edge - previous)
