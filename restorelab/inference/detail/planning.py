"""Decides the detail stage's amounts and passes."""

import math
from collections.abc import Hashable, Mapping
from types import MappingProxyType
from typing import NamedTuple

import torch
from torch import Tensor

from mtair import prompt_weights
from restorelab.inference.cache import StageCache
from restorelab.inference.classification.crops import CropBatch
from restorelab.inference.classification.fitted import FittedClassifier
from restorelab.inference.classification.multi_scale import (
    MAX_CROP_COUNT,
    PIXELS_PER_CROP,
    MultiScaleClassifier,
    ScaleSelection,
)
from restorelab.inference.detail.passes import PartialPass, apply_downsampled_passes
from restorelab.inference.execution import Stepwise, TileExecutor
from restorelab.inference.lazy_image import LazyImage, Size
from restorelab.inference.plan import ByDegradation, DetailPass, DetailPlan
from restorelab.inference.tiling import get_tile_regions
from restorelab.models import hardware
from restorelab.models.attribution import get_stage_title
from restorelab.models.files import ModelPaths
from restorelab.models.restorer import Restorer
from restorelab.models.steering import compute_amounts, to_override_tensor
from restorelab.models.storage import load_networks
from restorelab.names import DEGRADATIONS, DETAIL_DEGRADATIONS, SCENE_DEGRADATIONS

NUMBERED_CODEBOOKS = tuple(f"codebook {number}" for number in range(1, 6))
# A tone correction amplifies noise and blocking. An RMS change below this is not worth any tiles.
MIN_VISIBLE_RESIDUAL = 1.5 / 255


class Classification(NamedTuple):
    logits: Tensor  # (N,5), for the photo or for each of its crops.
    prompt_logits: Mapping[int, Tensor]  # (N,5) by level, if the network chooses its own.


def plan_detail(
    image: LazyImage,
    model: ModelPaths,
    overrides: ByDegradation,
    tile_size: int | None,
    executor: TileExecutor,
    cache: StageCache,
    input_key: Hashable,
) -> Stepwise[DetailPlan]:
    """Plan the detail stage for `image`, which has the earlier stages' corrections.

    `overrides` are the amounts that the classifier does not decide, with both of the scene
    stage's. `input_key` names `image` and `model` in `cache`.
    """
    network = load_networks(model)[0]
    config = network.inference_config
    classifier = MultiScaleClassifier(image, network, cache, input_key)
    tone = {name: overrides[name] for name in SCENE_DEGRADATIONS}
    fitted = FittedClassifier(image, network, cache, input_key) if network.classifier else None
    fitted_scores, fitted_thresholds, fitted_amounts = (
        fitted.classify().to_dicts(DETAIL_DEGRADATIONS) if fitted else ({}, {}, {})
    )
    overrides = {**fitted_amounts, **overrides}
    factors, scale_scores = (
        classifier.select_scales(overrides, tone, has_blur=bool(fitted_amounts.get("blur")))
        if config.steered
        else ScaleSelection({}, {})
    )
    overrides = {name: float(name in factors) for name in scale_scores} | dict(overrides)

    def make_pass(factor: int, amounts: ByDegradation) -> DetailPass:
        height, width = (round(length / factor) for length in image.size)
        size = tile_size or _choose_tile_size((height, width), network)
        return DetailPass(factor, MappingProxyType(dict(amounts)), size)

    downsampled_passes = tuple(
        make_pass(
            factor,
            tone
            | {n: overrides[n] if factors.get(n) == factor else 0 for n in DETAIL_DEGRADATIONS},
        )
        for factor in sorted(set(factors.values()), reverse=True)
    )
    is_tiled = len(get_tile_regions(image.size, make_pass(1, {}).tile_size)) > 1
    pass_key = input_key
    if fitted:  # `overrides` has all five amounts, so the network's own head is not needed.
        classification = Classification(torch.zeros(1, len(DEGRADATIONS)), {})
    elif not is_tiled:
        image, pass_key = yield from apply_downsampled_passes(
            image, model, downsampled_passes, executor, cache, input_key
        )
        classification = cache.get_or_compute(
            ("classification", pass_key), lambda: _classify_whole(image, network, cache, pass_key)
        )
    elif config.steered:
        classification = Classification(classifier.get_crops().logits, {})
    else:
        classification = _classify_crops(image, network)

    amounts: dict[str, float] = {}
    prompt_logits = classification.prompt_logits
    if config.steered:
        tensor = to_override_tensor(overrides, DEGRADATIONS)
        tensor = compute_amounts(classification.logits, tensor, config.confidence)
        amounts = dict(_average_rows(tensor, DEGRADATIONS))
        prompt_logits = network.get_prompt_logits(tensor)

    # Rain and noise leave a fine remainder for the full size, but nothing is sharpened twice.
    full_size_amounts = amounts | ({"blur": 0.0} if "blur" in factors else {})
    is_needed = not (config.steered and config.rests) or any(full_size_amounts.values())
    has_detail_amount = any(amounts.get(name) for name in DETAIL_DEGRADATIONS)
    if is_needed and config.steered and (fitted or is_tiled) and not has_detail_amount:
        crops = fitted.get_crops(image) if fitted else classifier.get_crops()
        is_needed = crops.measure_residual(amounts) > MIN_VISIBLE_RESIDUAL
    if not is_needed:
        cache.pop(("partial pass", pass_key))

    codebooks = DEGRADATIONS if config.named_prompts else NUMBERED_CODEBOOKS
    scores = _average_rows(classification.logits.sigmoid(), DEGRADATIONS)
    return DetailPlan(
        title=get_stage_title("detail", network),
        scores=MappingProxyType(dict(scores) | scale_scores | fitted_scores),
        thresholds=MappingProxyType(config.thresholds | fitted_thresholds),
        amounts=MappingProxyType(amounts),
        factors=MappingProxyType(factors),
        downsampled_passes=downsampled_passes,
        full_size_pass=make_pass(1, full_size_amounts) if is_needed else None,
        is_tiled=is_tiled,
        prompt_weights=MappingProxyType(
            {
                f"level {level + 1}": _average_rows(prompt_weights(logits), codebooks)
                for level, logits in prompt_logits.items()
            }
        ),
        input_key=input_key,
    )


def _choose_tile_size(size: Size, network: Restorer) -> int:
    config = network.inference_config
    # A photo that is untiled in bf16 is untiled in fp32 too, so that their results agree.
    is_untiled = len(get_tile_regions(size, config.tile)) == 1
    has_bfloat16 = hardware.has_fast_bfloat16(next(network.parameters()).device)
    return config.tile if is_untiled or has_bfloat16 else config.float32_tile


@torch.inference_mode()
def _classify_whole(
    image: LazyImage, network: Restorer, cache: StageCache, cache_key: Hashable
) -> Classification:
    """Classify an untiled photo, and leave the work in `cache` so that it is not encoded twice."""
    device = next(network.parameters()).device
    corrected, original = (x.to(device) for x in image.read_inputs(image.full_region))
    with hardware.enable_mixed_precision(device):
        if network.inference_config.steered:
            encoding = network.encode(corrected, original)
            cache.put(("partial pass", cache_key), PartialPass(corrected, encoding.features))
            return Classification(encoding.logits.cpu(), {})
        prediction = network.predict(corrected, original)
    cache.put(("partial pass", cache_key), PartialPass(prediction.image, []))
    return Classification(prediction.degradation_logits, prediction.prompt_logits)


@torch.inference_mode()
def _classify_crops(image: LazyImage, network: Restorer) -> Classification:
    """Classify a tiled photo with a network that is not steered, and so has to run whole."""
    crop_count = min(math.prod(image.size) / PIXELS_PER_CROP + 1, MAX_CROP_COUNT)
    crops = CropBatch(image, network, crop_count)
    with hardware.enable_mixed_precision(crops.image.device):
        prediction = network.predict(crops.image, crops.original)
    return Classification(prediction.degradation_logits, prediction.prompt_logits)


def _average_rows(values: Tensor, names: tuple[str, ...]) -> ByDegradation:
    return MappingProxyType(dict(zip(names, values.float().mean(0).tolist(), strict=True)))
