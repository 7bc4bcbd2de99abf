"""Finds the scale at which each degradation should be removed.

A camera's rain streaks, defocus and noise can be several times wider than any in training, so
downsampled copies are classified too.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from statistics import geometric_mean
from typing import NamedTuple

from restorelab.inference.cache import StageCache
from restorelab.inference.classification.crops import CropBatch
from restorelab.inference.lazy_image import LazyImage
from restorelab.inference.noise_level import estimate_noise_level
from restorelab.inference.plan import ByDegradation
from restorelab.models.restorer import Restorer
from restorelab.names import DETAIL_DEGRADATIONS

MIN_CROP_COUNT = 6
MAX_CROP_COUNT = 20
PIXELS_PER_CROP = 300_000
MIN_DOWNSAMPLED_SIZE = 300
# Each scale is another chance of a false positive, so a downsampled copy needs a high score.
MIN_DOWNSAMPLED_SCORE = 0.85
SEVERITY_MARGIN = 1.15
# Added to the blur threshold, by downsampling factor. Noise hides a long shake from the network
# until a third of the size, where mist begins to look blurred too.
BLUR_MARGINS = {2: 0, 1: 0, 3: 0.1}
BLUR_CROP_COUNT = 10


class ScaleSelection(NamedTuple):
    factors: dict[str, int]  # The downsampling at which each large degradation is removed.
    scores: dict[str, float]  # Probabilities that replace those at full size.


@dataclass(frozen=True)
class MultiScaleClassifier:
    """Classifies `image` with a steered `network`. `cache_key` names both."""

    image: LazyImage
    network: Restorer
    cache: StageCache
    cache_key: Hashable

    def get_crops(self, factor: int = 1) -> CropBatch:
        """Return crops of the image at 1/`factor` of its size."""
        crop_count = max(math.prod(self.image.size) / PIXELS_PER_CROP, MIN_CROP_COUNT)
        crop_count = MAX_CROP_COUNT if factor == 1 else min(crop_count, MAX_CROP_COUNT)
        return self.cache.get_or_compute(
            ("crops", self.cache_key, factor),
            lambda: CropBatch(
                self.cache.get_thumbnail(self.image, factor), self.network, crop_count
            ),
        )

    def select_scales(
        self, overrides: ByDegradation, tone: ByDegradation, has_blur: bool = False
    ) -> ScaleSelection:
        """Choose the smallest size at which each degradation is found and near its most severe.

        `overrides` of 0 exclude a degradation. `tone` has the scene stage's amounts. `has_blur`
        means that a fitted classifier found blur, which then counts as found at every scale.
        """
        config = self.network.inference_config
        selection = ScaleSelection({}, {})
        names = [name for name in DETAIL_DEGRADATIONS if overrides.get(name) != 0]
        factors = [f for f in config.scales if min(self.image.size) / f >= MIN_DOWNSAMPLED_SIZE]
        if len(factors) > 1 and "blur" in names and not has_blur:
            # Every camera's photo is soft at 100%, so blur must show when downsampled too.
            score = geometric_mean(self._get_score("blur", f) + 1e-9 for f in factors[:2])
            if score < config.thresholds["blur"]:
                selection.scores["blur"] = score
                names.remove("blur")

        def is_found(name: str, factor: int) -> bool:
            return (has_blur and name == "blur") or self._get_score(
                name, factor
            ) > MIN_DOWNSAMPLED_SCORE

        for name in names:
            severities = {
                factor: self._measure_severity(name, factor, tone)
                for factor in factors
                if is_found(name, factor)
            }
            if not severities:
                continue
            peak = max(severities.values())
            if is_found(name, 1) and peak <= SEVERITY_MARGIN * self._measure_severity(
                name, 1, tone
            ):
                continue
            factor = max(f for f in severities if SEVERITY_MARGIN * severities[f] >= peak)
            selection.factors[name] = factor
            selection.scores[name] = self._get_score(name, factor)
        return selection

    def _get_score(self, degradation: str, factor: int) -> float:
        return self.get_crops(factor).scores[degradation]

    def _measure_severity(self, degradation: str, factor: int, tone: ByDegradation) -> float:
        """Return the noise level, or the change that removing only `degradation` makes."""
        crops = self.get_crops(factor)
        if degradation == "noise":
            return estimate_noise_level(crops.image.mean(1).flatten(0, 1).cpu())
        return crops.measure_residual({**tone, degradation: 1.0})


def is_blurred(image: LazyImage, network: Restorer, cache: StageCache) -> bool:
    """Return whether `network` finds blur in `image`, at its size or a smaller one.

    A network that is not steered cannot classify crops, and never rules blur out.
    """
    if not network.inference_config.steered:
        return True
    threshold = network.inference_config.thresholds["blur"]
    return any(
        CropBatch(cache.get_thumbnail(image, factor), network, BLUR_CROP_COUNT).scores["blur"]
        > threshold + margin
        for factor, margin in BLUR_MARGINS.items()
    )
