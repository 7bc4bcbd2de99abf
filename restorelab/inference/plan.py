"""Every decision about one photo, as immutable data."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from torch import Tensor

from restorelab.inference.cache import StageCache
from restorelab.inference.lazy_image import Residual
from restorelab.models.scene import Correction
from restorelab.settings import Settings

ByDegradation = Mapping[str, float]


@dataclass(frozen=True, eq=False)
class TonePlan:
    """The scene stage's decisions about haze and low light."""

    title: str
    scores: ByDegradation
    thresholds: ByDegradation
    amounts: ByDegradation
    correction: Correction | None = None  # None if both amounts are 0.
    # What the correction does to the thumbnail, as ratios.
    shadow_gain: float = 1
    contrast_gain: float = 1


@dataclass(frozen=True, eq=False)
class ShakePlan:
    """The shake stage's decisions. `kernel` and `residual` are None if it does not act."""

    kernel: Tensor | None = None  # Odd and square, summing to 1.
    factor: float = 1  # The kernel belongs to the photo downsampled by this factor.
    # The detail stage classifies the deconvolved photo, so planning has to compute this.
    residual: Residual | None = None
    removes_ringing: bool = False
    rejection_reason: str = ""  # Why a kernel was found but not used.
    too_noisy: bool = False  # Whether noise prevented the search.


class DetailPass(NamedTuple):
    """One run of the detail network over the whole photo."""

    factor: int  # The photo is downsampled by this factor.
    amounts: ByDegradation
    tile_size: int


@dataclass(frozen=True, eq=False)
class DetailPlan:
    """The detail stage's decisions."""

    title: str
    scores: ByDegradation
    thresholds: ByDegradation
    amounts: ByDegradation  # All five, or none if the network cannot be steered.
    factors: Mapping[str, int]  # The downsampling at which each large degradation is removed.
    downsampled_passes: tuple[DetailPass, ...]  # Coarsest first.
    full_size_pass: DetailPass | None  # None if it would change nothing.
    is_tiled: bool
    prompt_weights: Mapping[str, ByDegradation]  # By level. Empty without prompts.
    input_key: Hashable  # Names the stage's input in the cache.


@dataclass(frozen=True, eq=False)
class RestorationPlan:
    settings: Settings
    scores: ByDegradation  # The probability of each of the five degradations.
    found: tuple[str, ...]  # Those above their thresholds, likeliest first.
    amounts: ByDegradation  # For each degradation that the model can steer.
    tone: TonePlan
    shake: ShakePlan
    detail: DetailPlan
    is_grayscale: bool  # True for a black-and-white photo, even one stored as RGB.
    notes: tuple[str, ...]  # How the file was read, and whether `tone` is that of a series.
    cache: StageCache = field(repr=False)  # It affects only how long execution takes.

    @property
    def prompt_weights(self) -> Mapping[str, ByDegradation]:
        return self.detail.prompt_weights

    def with_strength(self, strength: float) -> Self:
        """Return the same plan with another `strength`, in 0..1."""
        return replace(self, settings=replace(self.settings, strength=strength))
