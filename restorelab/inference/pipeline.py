"""Executes a plan, and restores a photo from start to finish."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from restorelab.inference import tiling
from restorelab.inference.deconvolution.kernel import center_kernel
from restorelab.inference.detail.passes import DetailJob, apply_downsampled_passes
from restorelab.inference.execution import (
    Progress,
    Stepwise,
    TileExecutor,
    map_steps,
    rescale_progress,
    run_local,
    run_to_completion,
)
from restorelab.inference.plan import DetailPass, DetailPlan, RestorationPlan, TonePlan
from restorelab.inference.planning import create_plan_stepwise, get_corrected_image
from restorelab.inference.summary import summarize_plan
from restorelab.models.files import ModelPaths
from restorelab.photo import Photo, PhotoSource, read_photo
from restorelab.photo.photo import Pixels, Region
from restorelab.photo.tensors import to_array
from restorelab.result import Result
from restorelab.settings import AmountOption, Settings

BAND_PIXELS = 130_000  # A band this small stays in the processor's cache between operations.
PLANNING_PROGRESS = 0.5  # The most that planning takes of a restoration's progress.


def restore(
    image: PhotoSource,
    model: str | Path = "mtair",
    *,
    noise: AmountOption = "auto",
    rain: AmountOption = "auto",
    haze: AmountOption = "auto",
    blur: AmountOption = "auto",
    low_light: AmountOption = "auto",
    strength: float = 1.0,
) -> Result:
    """Restore a path, PIL image or array at its full size.

    `model` is "mtair", "dasl", a model directory or a Hub id. Each degradation is "auto", "on",
    "off" (it is kept, and the others are still removed) or an amount from 0 to 2, where 1 is "on".
    `strength` blends from the input (0) to the full result (1).
    """
    settings = Settings(
        noise=noise, rain=rain, haze=haze, blur=blur, low_light=low_light, strength=strength
    )
    paths = ModelPaths(model)
    return restore_photo(read_photo(image), paths, settings)


def restore_photo(
    photo: Photo,
    model: ModelPaths,
    settings: Settings = Settings(),
    *,
    tile_size: int | None = None,
    shake: bool = True,
) -> Result:
    """Create a plan and execute it. The parameters are those of `create_plan`."""
    steps = restore_stepwise(photo, model, settings, tile_size=tile_size, shake=shake)
    return run_to_completion(steps)


def restore_stepwise(
    photo: Photo,
    model: ModelPaths,
    settings: Settings = Settings(),
    executor: TileExecutor = run_local,
    *,
    tile_size: int | None = None,
    shake: bool = True,
    tone: TonePlan | None = None,
) -> Stepwise[Result]:
    """`restore_photo` as a generator, so that the caller can report progress or cancel."""
    planning = create_plan_stepwise(
        photo, model, settings, tile_size=tile_size, shake=shake, tone=tone, executor=executor
    )
    # Execution continues from the last fraction, which is 0 if planning reported none.
    last = Progress(0)

    def record_progress(progress: Progress) -> Progress:
        nonlocal last
        last = progress
        return progress

    plan = yield from map_steps(record_progress, rescale_progress(planning, 0, PLANNING_PROGRESS))
    execution = execute_plan(photo, model, plan, executor=executor)
    restored = yield from rescale_progress(execution, last.fraction, 1)
    return make_result(photo, restored, plan)


def execute_plan(
    photo: Photo,
    model: ModelPaths,
    plan: RestorationPlan,
    *,
    region: Region | None = None,
    scale: float = 1,
    executor: TileExecutor = run_local,
) -> Stepwise[Photo]:
    """Return `photo` restored at full strength, by a `plan` that was made for it and `model`.

    `scale`, in (0, 1], restores a downsampled copy, and `region` only that part of the photo or
    the copy. Either gives an opaque preview that is close to that part of the full result.
    """
    image = get_corrected_image(photo, plan.tone, plan.shake)
    detail = plan.detail
    work = sum(detail_pass.factor**-2 for detail_pass in detail.downsampled_passes)
    start = work / (1 + work) if scale == 1 else 0
    yield Progress(0)
    partial_pass = None
    if scale == 1:
        steps = apply_downsampled_passes(
            image, model, detail.downsampled_passes, executor, plan.cache, detail.input_key
        )
        image, cache_key = yield from rescale_progress(steps, 0, start)
        detail_pass = detail.full_size_pass
        if region is None and not detail.is_tiled:
            partial_pass = plan.cache.pop(("partial pass", cache_key))
    else:
        image = plan.cache.get_thumbnail(image, 1 / scale)
        detail_pass = _get_preview_pass(detail)

    source = image.photo.colour[region or image.full_region]
    size = source.shape[0], source.shape[1]
    output = np.empty(source.shape, source.dtype)
    is_unchanged = not (detail_pass or image.correction or image.residuals)
    tiles: Iterator[Pixels | None]
    if detail_pass:
        regions = tiling.get_tile_regions(size, detail_pass.tile_size)
        source_regions = tiling.shift_regions(regions, region)
        amounts = dict(detail_pass.amounts)
        job = DetailJob(model, image, source_regions, amounts, partial_pass=partial_pass)
        tiles = executor(job)
    else:
        regions = tiling.get_row_bands(size, BAND_PIXELS)
        tiles = (
            image.photo.colour[band] if is_unchanged else to_array(image.read(band))
            for band in tiling.shift_regions(regions, region)
        )
    if plan.is_grayscale and not is_unchanged:
        tiles = (tile if tile is None else enforce_grayscale(tile) for tile in tiles)
    overlap = tiling.OVERLAP if detail_pass else 0
    yield from rescale_progress(tiling.blend_tiles(output, regions, tiles, overlap), start, 1)
    return replace(photo, colour=output, alpha=photo.alpha if size == photo.size else None)


def make_result(photo: Photo, restored: Photo, plan: RestorationPlan) -> Result:
    """Blend `photo` with `restored`, the output of `execute_plan`, at the plan's strength."""
    shake = plan.shake
    kernel = None if shake.kernel is None else center_kernel(shake.kernel, shake.factor, 1).numpy()
    return Result(
        photo=photo.blend(restored.colour, plan.settings.strength),
        diagnosis=summarize_plan(plan),
        found=plan.found,
        scores=dict(plan.scores),
        amounts=dict(plan.amounts),
        kernel=kernel,
        prompt_weights={level: dict(weights) for level, weights in plan.prompt_weights.items()},
    )


def enforce_grayscale(rgb: Pixels) -> Pixels:
    """Return float (H,W,3) as (H,W,1), so that a black-and-white photo gains no tint."""
    return rgb.mean(2, keepdims=True)


def _get_preview_pass(detail: DetailPlan) -> DetailPass | None:
    """Return one pass that does to a downsampled copy what all passes do to the photo."""
    passes = [*detail.downsampled_passes, *filter(None, [detail.full_size_pass])]
    amounts = dict(detail.amounts)
    if amounts and "blur" not in detail.factors:  # Blur at full size is invisible when downsampled.
        amounts["blur"] = 0
    return passes[-1]._replace(amounts=amounts) if passes else None
