"""Deterministic mixtures of the five degradations, each set by one level in 0..1."""

from collections.abc import Callable, Mapping

from restorelab.degradations import (
    Defocus,
    Degradation,
    GaussianNoise,
    Haze,
    LowLight,
    Rain,
    RandomSampler,
    Range,
)
from restorelab.photo import Photo
from restorelab.photo.tensors import to_array, to_tensor


def _to_ranges(*values: float) -> list[Range]:
    """Return a range of zero width for each of `values`."""
    return [(value, value) for value in values]


# In the order of image formation: weather, illumination, lens, sensor.
FACTORIES: dict[str, Callable[[float], Degradation]] = {
    "rain": lambda level: Rain(*_to_ranges(0.006, 0.3 * level, 40, 0.65)),
    "haze": lambda level: Haze(*_to_ranges(1.2 * level, 0.9, 0, 0.2)),
    "low light": lambda level: LowLight(*_to_ranges(30**level, 0.3)),
    "blur": lambda level: Defocus(*_to_ranges(4 * level)),
    "noise": lambda level: GaussianNoise(*_to_ranges(50 * level)),
}


def degrade_photo(photo: Photo, levels: Mapping[str, float]) -> Photo:
    """Return `photo` degraded by `levels`, which maps keys of FACTORIES to values in 0..1.

    Each degradation has its own fixed seed, so one level does not change the others' draws.
    """
    image = to_tensor(photo.to_rgb())
    for seed, (name, create_degradation) in enumerate(FACTORIES.items()):
        if level := levels.get(name):
            image = create_degradation(level)(image, RandomSampler(seed))
    return photo.with_rgb(to_array(image))
