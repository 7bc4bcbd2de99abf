"""Plans the scene stage, which sees one thumbnail of the whole photo."""

from dataclasses import replace
from types import MappingProxyType

import numpy as np
import torch
from torch import Tensor

from restorelab.inference.cache import StageCache
from restorelab.inference.plan import ByDegradation, TonePlan
from restorelab.models.attribution import get_stage_title
from restorelab.models.files import ModelPaths
from restorelab.models.scene import SceneStage
from restorelab.models.steering import to_override_tensor
from restorelab.models.storage import load_networks
from restorelab.names import SCENE_DEGRADATIONS
from restorelab.photo import Photo
from restorelab.photo.photo import Pixels
from restorelab.photo.tensors import to_tensor


def plan_tone(model: ModelPaths, overrides: ByDegradation, cache: StageCache) -> TonePlan:
    """Decide on the correction of haze and low light for `cache.photo`.

    `overrides` are the user's amounts, in 0..2. A model whose detail network corrects tone by
    itself gets a correction only from them.
    """
    network, stage = load_networks(model)
    is_automatic = "scene" in network.inference_config.pipeline
    amounts = {} if is_automatic else dict.fromkeys(SCENE_DEGRADATIONS, 0.0)
    amounts |= {name: overrides[name] for name in SCENE_DEGRADATIONS if name in overrides}
    thumbnail = cache.get_or_compute(
        ("scene thumbnail", stage.side), lambda: make_scene_thumbnail(cache.photo, stage.side)
    )
    return cache.get_or_compute(
        ("tone", model.checksums, *amounts.items()),
        lambda: _predict_tone(to_tensor(thumbnail), stage, amounts),
    )


def make_scene_thumbnail(photo: Photo, size: int) -> Pixels:
    """Return `photo` as a (`size`,`size`,3) array in 0..1."""
    thumbnail = photo.resize(size, size)
    rgb = thumbnail.to_rgb()
    if thumbnail.alpha is not None and (opaque := thumbnail.alpha[..., 0] > 250).any():
        # The colour under transparent pixels, often black, says nothing about the lighting.
        rgb[~opaque] = np.resize(rgb[opaque], rgb[~opaque].shape)
    return rgb


def _predict_tone(thumbnail: Tensor, stage: SceneStage, overrides: ByDegradation) -> TonePlan:
    if stage.classifier:
        classification = stage.classifier.classify(stage.extract_features(thumbnail), thumbnail)
        scores, thresholds, automatic = classification.to_dicts(SCENE_DEGRADATIONS)
        overrides = {**automatic, **overrides}
    output = stage.predict(thumbnail, to_override_tensor(overrides, SCENE_DEGRADATIONS))
    if not stage.classifier:
        scores = dict(zip(SCENE_DEGRADATIONS, output.logits[0].sigmoid().tolist(), strict=True))
        thresholds = stage.config.inference.thresholds
    amounts = dict(zip(SCENE_DEGRADATIONS, output.amounts[0].tolist(), strict=True))
    title = get_stage_title("scene", stage)
    plan = TonePlan(
        title, MappingProxyType(scores), MappingProxyType(thresholds), MappingProxyType(amounts)
    )
    if output.correction is None or not output.amounts.any():
        return plan
    shadow_gain, contrast_gain = _measure_gains(thumbnail, output.correction.apply(thumbnail))
    return replace(
        plan, correction=output.correction, shadow_gain=shadow_gain, contrast_gain=contrast_gain
    )


def _measure_gains(image: Tensor, corrected: Tensor) -> tuple[float, float]:
    """Return the ratios by which the darker half's brightness and the contrast change."""
    before, after = (x.clamp(0, 1).mean(1) for x in (image, corrected))
    shadows = before <= before.median()
    shadow_gain = (after[shadows].mean() + 1e-3) / (before[shadows].mean() + 1e-3)
    return float(shadow_gain), float(_measure_contrast(after) / _measure_contrast(before))


def _measure_contrast(gray: Tensor) -> Tensor:
    """Return the mean gradient relative to the brightness, which a gain alone does not change."""
    gradients = torch.cat([gray.diff(dim=axis).flatten() for axis in (1, 2)])
    return (gradients.abs().mean() + 1e-5) / (gray.mean() + 1e-3)
