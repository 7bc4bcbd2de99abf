"""Attributes a result's changes to the three stages, and to DASL's two operators."""

import copy
import math
from typing import NamedTuple

import numpy as np

from dasl import SVAO, SVEO
from restorelab.inference.detail.passes import DetailJob, apply_downsampled_passes
from restorelab.inference.execution import run_local, run_to_completion
from restorelab.inference.plan import RestorationPlan
from restorelab.inference.planning import get_corrected_image
from restorelab.models.files import ModelPaths
from restorelab.models.storage import load_networks
from restorelab.photo import Photo
from restorelab.photo.comparison import PhotoPair
from restorelab.photo.photo import Pixels, from_float
from restorelab.photo.tensors import to_array

MAX_MAGNIFICATION = 16
DISPLAYED_LEVELS = 38  # The RMS to which a difference is magnified.


class Difference(NamedTuple):
    """What a stage or an operator removed from a photo."""

    removed: Pixels  # (H,W,3), in -1..1.

    def with_strength(self, strength: float) -> "Difference":
        return Difference(np.float32(strength) * self.removed)

    @property
    def levels(self) -> float:
        """The root mean square, in 8-bit levels."""
        return 255 * math.sqrt(np.square(self.removed).mean())

    @property
    def magnification(self) -> int:
        return int(np.clip(DISPLAYED_LEVELS / (self.levels + 1e-6), 1, MAX_MAGNIFICATION))

    def render_photo(self) -> Photo:
        """Return it magnified: mid-grey where nothing changed, lighter where light was removed."""
        return Photo(from_float(0.5 + self.magnification * self.removed, np.uint8))


def compute_stage_differences(
    photo: Photo, plan: RestorationPlan, crop: PhotoPair
) -> dict[str, Difference]:
    """Return what the scene stage removed from all of `photo`, and the others from `crop`.

    `crop` pairs the photo with its result at full strength.
    """
    tone_corrected = get_corrected_image(photo, plan.tone)
    factor = tone_corrected.get_downsample_factor(math.prod(crop.clean.size))
    thumbnail = plan.cache.get_thumbnail(tone_corrected, factor)
    after_scene, original = map(to_array, thumbnail.read_inputs(thumbnail.full_region))
    before_shake = to_array(tone_corrected.read(crop.region))
    after_shake = to_array(get_corrected_image(photo, plan.tone, plan.shake).read(crop.region))
    return {
        "scene": Difference(original - after_scene),
        "shake": Difference(before_shake - after_shake),
        "detail": Difference(after_shake - crop.clean.to_rgb()),
    }


def compute_operator_differences(
    photo: Photo, model: ModelPaths, plan: RestorationPlan, crop: PhotoPair
) -> dict[str, Difference]:
    """Return how `crop`'s result changes with the output of each of DASL's operators set to 0."""
    network = load_networks(model)[0]
    operators = [o for o in (SVEO, SVAO) if any(isinstance(m, o) for m in network.modules())]
    detail = plan.detail
    if not (detail.full_size_pass and operators):
        return {operator.__name__: Difference(0 * crop.clean.to_rgb()) for operator in operators}
    image = get_corrected_image(photo, plan.tone, plan.shake)
    image, _ = run_to_completion(
        apply_downsampled_passes(
            image, model, detail.downsampled_passes, run_local, plan.cache, detail.input_key
        )
    )
    job = DetailJob(model, image, [crop.region], dict(detail.full_size_pass.amounts))
    restored = next(job.run(network))
    differences = {}
    for operator in operators:
        ablated = copy.deepcopy(network)  # The original is shared between threads.
        for module in ablated.modules():
            if isinstance(module, operator):
                module.register_forward_hook(lambda _module, _inputs, output: output * 0)
        differences[operator.__name__] = Difference(next(job.run(ablated)) - restored)
    return differences
