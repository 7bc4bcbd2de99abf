"""The example photos. `python -m restorelab.examples` regenerates the degraded ones."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from restorelab.degradations import MotionBlur, RandomSampler
from restorelab.degradations.mixture import degrade_photo
from restorelab.photo import Photo, read_photo, write_photo
from restorelab.photo.tensors import to_array, to_tensor

EXAMPLES_DIRECTORY = Path(__file__).parent.parent / "examples"


class Example(NamedTuple):
    degradation: str
    level: float  # The degradation's severity, in 0..1.
    subject: str
    clean: Path

    @property
    def degraded(self) -> Path:
        return EXAMPLES_DIRECTORY / f"{self.degradation.replace(' ', '-')}.png"


EXAMPLES = (  # One for each degradation.
    Example("noise", 0.5, "Astronaut", EXAMPLES_DIRECTORY / "clean/astronaut.png"),
    Example("rain", 0.55, "Rocket", EXAMPLES_DIRECTORY / "clean/rocket.jpg"),
    Example("haze", 0.5, "Pagoda", EXAMPLES_DIRECTORY / "clean/china.jpg"),
    Example("blur", 0.6, "Cat", EXAMPLES_DIRECTORY / "clean/chelsea.png"),
    Example("low light", 0.6, "Coffee", EXAMPLES_DIRECTORY / "clean/coffee.png"),
)
SHAKE_EXAMPLE = EXAMPLES_DIRECTORY / "shake.png"
MIXTURE_EXAMPLE = EXAMPLES_DIRECTORY / "mixture.png"
MIXTURE_LEVELS = {"rain": 0.55, "haze": 0.5, "noise": 0.3}


def make_shake_example() -> tuple[Photo, Photo]:
    """Return a photo blurred along a hook-shaped camera path, and its clean reference."""
    photo = read_photo(EXAMPLES_DIRECTORY / "clean/astronaut.png")
    motion_blur = MotionBlur((26, 26), (0.25, 0.25), gamma=(1, 1))
    shaken = photo.with_rgb(to_array(motion_blur(to_tensor(photo.to_rgb()), RandomSampler(11))))
    region = np.s_[16:368, 16:496]  # Without the borders, where the blur reads padding.
    return shaken.crop(region), photo.crop(region)


def make_mixture_example() -> tuple[Photo, Photo]:
    """Return a photo degraded by `MIXTURE_LEVELS`, and its clean reference."""
    clean = read_photo(EXAMPLES_DIRECTORY / "clean/china.jpg").resize_to_fit(480)
    return degrade_photo(clean, MIXTURE_LEVELS), clean


if __name__ == "__main__":
    for example in EXAMPLES:
        photo = degrade_photo(read_photo(example.clean), {example.degradation: example.level})
        write_photo(photo, example.degraded)
    write_photo(make_shake_example()[0], SHAKE_EXAMPLE)
    write_photo(make_mixture_example()[0], MIXTURE_EXAMPLE)
