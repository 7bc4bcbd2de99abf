"""Plans the shake stage: whether a photo is shaken, by which kernel, and what undoes that."""

from collections.abc import Hashable

import numpy as np
from torch import Tensor

from restorelab.inference.cache import StageCache
from restorelab.inference.classification.fitted import FittedClassifier
from restorelab.inference.classification.multi_scale import is_blurred
from restorelab.inference.deconvolution import screening
from restorelab.inference.deconvolution.job import DeconvolutionJob
from restorelab.inference.deconvolution.metrics import estimate_effective_noise
from restorelab.inference.deconvolution.non_blind import get_tv_weight
from restorelab.inference.deconvolution.refinement import refine_kernel
from restorelab.inference.deconvolution.search import (
    KernelCandidate,
    read_grayscale,
    search_kernel,
)
from restorelab.inference.execution import Progress, Stepwise, TileExecutor, rescale_progress
from restorelab.inference.lazy_image import LazyImage, Residual
from restorelab.inference.plan import ShakePlan
from restorelab.inference.tiling import blend_tiles, get_tile_regions
from restorelab.models.files import ModelPaths
from restorelab.models.storage import load_networks
from restorelab.names import DETAIL_DEGRADATIONS

MIN_THUMBNAIL_SIZE = 160
MAX_THUMBNAIL_PIXELS = 0.8e6
TILE_SIZE = 800


def plan_shake(
    image: LazyImage,
    model: ModelPaths,
    override: float | None,
    executor: TileExecutor,
    cache: StageCache,
    cache_key: Hashable,
) -> Stepwise[ShakePlan]:
    """Plan the shake stage for the tone-corrected `image`. A sharp photo yields no progress.

    `override` is the user's amount for blur, or None. `cache_key` names `image` and `model`.
    """
    factor = image.get_downsample_factor(MAX_THUMBNAIL_PIXELS)
    if override == 0 or min(image.size) / factor < MIN_THUMBNAIL_SIZE:
        return ShakePlan()
    network = load_networks(model)[0]
    thumbnail = cache.get_thumbnail(image, factor)

    def detect_blur() -> bool:
        if not network.classifier:
            return is_blurred(thumbnail, network, cache)
        output = FittedClassifier(image, network, cache, cache_key).classify()
        return bool(output.amounts[0, DETAIL_DEGRADATIONS.index("blur")])

    def screen_photo() -> ShakePlan | None:
        """Return the plan for a photo that needs no search."""
        gray = read_grayscale(thumbnail)
        if screening.is_noisy(gray):
            return ShakePlan(too_noisy=True)
        # Streaks, fog and plain surfaces lack sharp edges too; only a network tells them apart.
        may_be_shaken = screening.has_contrast(gray) and (
            override is not None or (screening.is_soft(gray) and detect_blur())
        )
        return None if may_be_shaken else ShakePlan()

    if plan := cache.get_or_compute(("screening", cache_key, override is None), screen_photo):
        return plan
    search = cache.get_or_run(("kernel", cache_key), search_kernel(image, thumbnail.size[0]))
    candidate = yield from rescale_progress(search, 0, 0.5)
    if candidate is None:
        return ShakePlan()
    metrics = candidate.metrics
    if reason := metrics.defect or (metrics.counter_evidence if override is None else ""):
        return ShakePlan(rejection_reason=reason)

    steps = _deconvolve_photo(image, model, candidate, executor)
    steps = cache.get_or_run(("deconvolution", cache_key), steps)
    kernel, residual = yield from rescale_progress(steps, 0.5, 1)
    return ShakePlan(
        kernel,
        candidate.factor,
        residual._replace(weight=1.0 if override is None else override),
        removes_ringing=network.inference_config.mends_ringing,
    )


def _deconvolve_photo(
    image: LazyImage, model: ModelPaths, candidate: KernelCandidate, executor: TileExecutor
) -> Stepwise[tuple[Tensor, Residual]]:
    """Return the refined kernel, and the residual that undoes it."""
    image = image.downsample(candidate.factor)
    gray = read_grayscale(image)
    kernel = refine_kernel(gray, candidate.kernel)
    tv_weight = float(get_tv_weight(estimate_effective_noise(gray, kernel)))
    yield Progress(0)
    job = DeconvolutionJob(model, image, get_tile_regions(image.size, TILE_SIZE), kernel, tv_weight)
    residual = np.empty((*image.size, 3), np.float32)
    yield from blend_tiles(residual, job.regions, executor(job))
    return kernel, Residual.from_array(residual)
