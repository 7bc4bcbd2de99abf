"""Plans one tone correction for all frames of a series."""

from torch import Tensor

from restorelab.errors import SettingError
from restorelab.inference.cache import StageCache
from restorelab.inference.plan import ByDegradation, TonePlan
from restorelab.inference.tone import make_scene_thumbnail, plan_tone
from restorelab.models.files import ModelPaths
from restorelab.models.storage import load_networks
from restorelab.photo import Photo
from restorelab.photo.tensors import to_tensor

HAZE_FRACTIONS = (0.75, 0.5, 0.25, 0)
BLACK_LEVEL = 1 / 255
MAX_CLIPPED_FRACTION = 0.02


def plan_series_tone(
    model: ModelPaths, overrides: ByDegradation, reference: Photo, darkest: Photo
) -> TonePlan:
    """Return the tone plan of the frame `reference`, with a haze amount that suits `darkest` too.

    Dehazing subtracts the reference's airlight, which can clip a darker exposure to black. A haze
    amount in `overrides` is not reduced.
    """
    network, stage = load_networks(model)
    if "scene" not in network.inference_config.pipeline:
        raise SettingError(
            "This model corrects each photo's tone by itself, so it cannot restore a series; "
            "choose mtair or dasl."
        )
    cache = StageCache(reference)
    tone = plan_tone(model, overrides, cache)
    haze = tone.amounts["haze"]
    if not haze or "haze" in overrides:
        return tone
    thumbnails = [to_tensor(make_scene_thumbnail(p, stage.side)) for p in (reference, darkest)]
    for fraction in HAZE_FRACTIONS:
        reference_clipped, darkest_clipped = (_measure_clipping(tone, x) for x in thumbnails)
        if darkest_clipped <= reference_clipped + MAX_CLIPPED_FRACTION:
            break
        tone = plan_tone(model, {**overrides, "haze": fraction * haze}, cache)
    return tone


def _measure_clipping(tone: TonePlan, image: Tensor) -> float:
    """Return the fraction of the pixels of `image`, (1,3,H,W), that `tone` turns black."""
    corrected = tone.correction.apply(image) if tone.correction else image
    is_clipped = (corrected.mean(1) < BLACK_LEVEL) & (image.mean(1) >= BLACK_LEVEL)
    return float(is_clipped.float().mean())
