"""Makes every decision about a photo, stage by stage."""

from types import MappingProxyType

import numpy as np

from restorelab.errors import SettingError
from restorelab.inference.cache import StageCache
from restorelab.inference.detail.planning import plan_detail
from restorelab.inference.execution import (
    Stepwise,
    TileExecutor,
    rescale_progress,
    run_local,
    run_to_completion,
)
from restorelab.inference.lazy_image import LazyImage
from restorelab.inference.plan import ByDegradation, RestorationPlan, ShakePlan, TonePlan
from restorelab.inference.shake import plan_shake
from restorelab.inference.summary import join_words
from restorelab.inference.tone import plan_tone
from restorelab.models.config import InferenceConfig
from restorelab.models.files import ModelPaths
from restorelab.models.storage import load_networks
from restorelab.names import DETAIL_DEGRADATIONS
from restorelab.photo import Photo
from restorelab.photo.photo import Pixels
from restorelab.settings import Settings

SHAKE_PROGRESS = 0.9  # The shake stage's fraction of the planning's progress.
SERIES_NOTE = "Haze and low light were judged once, for the whole series."


def create_plan(
    photo: Photo,
    model: ModelPaths,
    settings: Settings = Settings(),
    cache: StageCache | None = None,
    *,
    tile_size: int | None = None,
    shake: bool = True,
    tone: TonePlan | None = None,
    executor: TileExecutor = run_local,
) -> RestorationPlan:
    """Decide how `model` restores `photo`.

    The `cache` of an earlier plan for this photo saves the work that `settings` do not affect.
    `tile_size` replaces the model's own, in pixels. `shake=False` leaves out the shake stage.
    `tone` replaces the photo's own tone plan, so that the frames of a series can share one.
    Raises `SettingError` if the model cannot apply an amount in `settings`.
    """
    return run_to_completion(
        create_plan_stepwise(
            photo,
            model,
            settings,
            cache,
            tile_size=tile_size,
            shake=shake,
            tone=tone,
            executor=executor,
        )
    )


def create_plan_stepwise(
    photo: Photo,
    model: ModelPaths,
    settings: Settings = Settings(),
    cache: StageCache | None = None,
    *,
    tile_size: int | None = None,
    shake: bool = True,
    tone: TonePlan | None = None,
    executor: TileExecutor = run_local,
) -> Stepwise[RestorationPlan]:
    """`create_plan` as a generator. Only a photo that is slow to plan yields any progress."""
    cache = cache or StageCache(photo)
    if cache.photo.colour is not photo.colour:
        raise ValueError("cache belongs to another photo")
    config = load_networks(model)[0].inference_config
    overrides = settings.amount_overrides
    if unsupported := get_unsupported_overrides(overrides, config):
        raise SettingError(
            f"This model cannot be steered for {join_words(unsupported)}; leave that on auto, or "
            "choose mtair or dasl."
        )

    shared_tone = tone
    tone = shared_tone or plan_tone(model, overrides, cache)
    # Equal amounts imply an equal correction only if both were planned for this photo.
    tone_key = model.checksums, shared_tone, *tone.amounts.values()
    image = get_corrected_image(photo, tone)
    blur_override = overrides.get("blur") if shake and config.shake else 0
    steps = plan_shake(image, model, blur_override, executor, cache, tone_key)
    shake_plan = yield from rescale_progress(steps, 0, SHAKE_PROGRESS)

    # Each stage decides its own degradations, and the later stages are told its amounts.
    shake_amounts = {"blur": shake_plan.residual.weight} if shake_plan.residual else {}
    detail_steps = plan_detail(
        get_corrected_image(photo, tone, shake_plan),
        model,
        {**overrides, **tone.amounts, **dict.fromkeys(shake_amounts, 0.0)},
        tile_size,
        executor,
        cache,
        (*tone_key, *shake_amounts.values()),
    )
    detail = yield from rescale_progress(detail_steps, SHAKE_PROGRESS, 1)

    tone_amounts = tone.amounts if "scene" in config.pipeline else {}
    # The detail network classifies a shaken photo only after its deconvolution.
    scores = {**detail.scores, **tone.scores, **dict.fromkeys(shake_amounts, 1.0)}
    thresholds = {**detail.thresholds, **tone.thresholds}
    found = (name for name, score in scores.items() if score > thresholds[name])
    return RestorationPlan(
        settings=settings,
        scores=MappingProxyType(scores),
        found=tuple(sorted(found, key=lambda name: -scores[name])),
        amounts=MappingProxyType({**detail.amounts, **shake_amounts, **tone_amounts, **overrides}),
        tone=tone,
        shake=shake_plan,
        detail=detail,
        is_grayscale=cache.get_or_compute("grayscale", lambda: _is_grayscale(photo.colour)),
        notes=(SERIES_NOTE, *photo.notes) if shared_tone else photo.notes,
        cache=cache,
    )


def get_corrected_image(photo: Photo, tone: TonePlan, shake: ShakePlan | None = None) -> LazyImage:
    """Return `photo` after the scene stage, and after the shake stage if `shake` is given."""
    image = LazyImage(Photo(photo.colour), tone.correction)
    return image.add_residual(shake.residual) if shake and shake.residual else image


def get_unsupported_overrides(overrides: ByDegradation, config: InferenceConfig) -> list[str]:
    """Return the degradations whose amounts in `overrides` a model cannot apply."""

    def is_supported(name: str) -> bool:
        if name in DETAIL_DEGRADATIONS:
            return config.steered
        # A network that corrects tone by itself can be given more correction, but never less.
        return "scene" in config.pipeline or overrides[name] >= 1

    return [name for name in overrides if not is_supported(name)]


def _is_grayscale(colour: Pixels) -> bool:
    # A sparse grid rules out nearly every colour photo without reading all of it.
    return all(
        np.array_equal(pixels[..., 0], pixels[..., channel])
        for pixels in (colour[::16, ::16], colour)
        for channel in range(1, colour.shape[2])
    )
