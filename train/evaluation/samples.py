"""Sample sources: functions from the data root to degraded photos with their references."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice, product
from pathlib import Path
from typing import NamedTuple

import imagecodecs
import numpy as np
import skimage.data
import torch
from PIL import Image
from torch import Tensor

from restorelab import degradations as make
from restorelab.degradations import Degradation, RandomSampler, convolve
from restorelab.degradations.mixture import degrade_photo
from restorelab.photo import Photo, read_photo
from restorelab.photo.listing import list_photos
from restorelab.photo.photo import to_pillow
from restorelab.photo.tensors import to_array, to_tensor
from train.data.layouts import find_pairs
from train.data.photos import read_rgb
from train.data.tone import THIRD_STOP_DARKER, is_dark
from train.errors import TrainingError

CROP_MULTIPLE = 16
BRACKET_THIRDS = range(3, 14)  # Thirds of a stop below the photo's own exposure.
UNSEEN_HAZE_FILE = Path(__file__).with_name("unseen_haze.txt")


class Sample(NamedTuple):
    name: str  # The input's path within its set, without the extension.
    degraded: Photo
    clean: Photo

    def with_input(self, image: Tensor) -> "Sample":
        return self._replace(degraded=self.clean.with_rgb(to_array(image)))

    def use_input_as_reference(self) -> "Sample":
        return self._replace(clean=self.degraded)


Samples = Iterator[Sample]
SampleSource = Callable[[Path], Samples]


def get_sample_name(path: Path, directory: Path) -> str:
    return path.relative_to(directory).with_suffix("").as_posix()


def read_cropped(path: Path) -> Photo:
    """Read a photo, centre-cropped to a multiple of 16, as in the published tables."""
    pixels = read_rgb(path).numpy()
    rows, columns = (
        slice((n % CROP_MULTIPLE) // 2, n - (n % CROP_MULTIPLE + 1) // 2) for n in pixels.shape[:2]
    )
    return Photo(np.ascontiguousarray(pixels[rows, columns]))


def read_pairs(files: Sequence[tuple[Path, Path]]) -> Samples:
    common_directory = Path(os.path.commonpath([degraded.parent for degraded, _ in files]))
    for pair in files:
        degraded, clean = map(read_cropped, pair)
        if degraded.size != clean.size:
            raise TrainingError("{} and {} differ in size.".format(*pair))
        yield Sample(get_sample_name(pair[0], common_directory), degraded, clean)


def make_file_source(files: Sequence[tuple[Path, Path]]) -> SampleSource:
    return lambda root: read_pairs(files)


def make_paired_source(directory: str) -> SampleSource:
    return lambda root: read_pairs(find_pairs(root / "test" / directory, "test"))


def make_unpaired_source(directory: str) -> SampleSource:
    """Return a source of photos without references, each paired with itself."""

    def generate_samples(root: Path) -> Samples:
        for path in list_photos(root / directory):
            yield Sample(
                get_sample_name(path, root / directory), photo := read_cropped(path), photo
            )

    return generate_samples


def add_degradations(source: SampleSource, *degradations: Degradation) -> SampleSource:
    def generate_samples(root: Path) -> Samples:
        for seed, sample in enumerate(source(root)):
            image = to_tensor(sample.degraded.to_rgb())
            rng = RandomSampler(seed)
            for degradation in degradations:
                image = degradation(image, rng)
            yield sample.with_input(image)

    return generate_samples


def make_synthetic_source(directory: str, *degradations: Degradation) -> SampleSource:
    return add_degradations(make_unpaired_source(f"test/{directory}"), *degradations)


def use_input_as_reference(source: SampleSource) -> SampleSource:
    return lambda root: map(Sample.use_input_as_reference, source(root))


def take_every(interval: int, source: SampleSource) -> SampleSource:
    return lambda root: islice(source(root), 0, None, interval)


def generate_levin_samples(root: Path) -> Samples:
    kernels = [
        _centre_kernel(read_rgb(p)[..., 0].float()) for p in list_photos(root / "kernels/levin")
    ]
    for index, sample in enumerate(make_unpaired_source("test/kodak24")(root)):
        yield sample.with_input(
            convolve(to_tensor(sample.clean.to_rgb()), kernels[index % len(kernels)])
        )


def _centre_kernel(kernel: Tensor) -> Tensor:
    """Move the centre of mass to the middle pixel, since no blind method can undo a shift."""
    kernel = torch.nn.functional.pad(kernel / kernel.sum(), [len(kernel) // 2] * 4)
    offsets = torch.arange(len(kernel)) - len(kernel) // 2
    shifts = [-round(float((kernel.sum(axis) * offsets).sum())) for axis in (1, 0)]
    return kernel.roll(shifts, (0, 1))[None, None]


def make_jpeg_source(source: SampleSource, quality: int) -> SampleSource:
    def generate_samples(root: Path) -> Samples:
        for sample in source(root):
            content = imagecodecs.jpeg8_encode(sample.degraded.colour, quality)
            yield sample._replace(degraded=Photo(imagecodecs.jpeg8_decode(content)))

    return generate_samples


def make_bracket_source(source: SampleSource) -> SampleSource:
    """Return each photo's darker frames, each with the next brighter frame as its reference."""

    def generate_samples(root: Path) -> Samples:
        for name, _, clean in source(root):
            frames = {
                i: clean.with_rgb(clean.to_rgb() * THIRD_STOP_DARKER**i) for i in BRACKET_THIRDS
            }
            for index in BRACKET_THIRDS[1:]:
                yield Sample(f"{name}-{index}", frames[index], frames[index - 1])

    return generate_samples


def concatenate_sources(*sources: SampleSource) -> SampleSource:
    return lambda root: chain.from_iterable(source(root) for source in sources)


def select_dark_photos(source: SampleSource) -> SampleSource:
    return lambda root: (
        sample
        for sample in source(root)
        if is_dark(to_tensor(sample.clean.resize(256, 256).to_rgb())[0])
    )


def select_unseen_hazy_photos(source: SampleSource) -> SampleSource:
    """Keep the hazy street photos whose scene is in no training photo."""

    def generate_samples(root: Path) -> Samples:
        names = UNSEEN_HAZE_FILE.read_text("utf-8").splitlines()
        return (sample for sample in source(root) if sample.name in names)

    return generate_samples


def generate_flat_samples(root: Path) -> Samples:
    for colour in product((0, 128, 255), repeat=3):
        photo = Photo(np.full((96, 96, 3), colour, np.uint8))
        yield Sample(bytes(colour).hex(), photo, photo)


def generate_dark_samples(root: Path) -> Samples:
    """Yield the photos of DICM in which over a third of the pixels are darker than 0.15."""
    return (
        sample
        for sample in make_unpaired_source("real/dark")(root)
        if (sample.clean.to_rgb().mean(2) < 0.15).mean() > 1 / 3
    )


def generate_scan_samples(root: Path) -> Samples:
    for name in "page text brick grass gravel checkerboard colorwheel coins moon".split():
        yield Sample(name, photo := read_photo(getattr(skimage.data, name)()), photo)


def make_level_source(name: str, level: float) -> SampleSource:
    def generate_samples(root: Path) -> Samples:
        for sample in take_every(6, make_unpaired_source("test/kodak24"))(root):
            yield Sample(sample.name, photo := degrade_photo(sample.clean, {name: level}), photo)

    return generate_samples


def upsample_source(factor: int, source: SampleSource) -> SampleSource:
    def upsample_photo(photo: Photo) -> Photo:
        size = factor * photo.size[1], factor * photo.size[0]
        return Photo(np.array(to_pillow(photo.colour).resize(size, Image.Resampling.BICUBIC)))

    return lambda root: (
        Sample(sample.name, upsample_photo(sample.degraded), upsample_photo(sample.clean))
        for sample in source(root)
    )


def generate_partial_blur_samples(root: Path) -> Samples:
    """Cycle through a panned shot, a moving subject and a defocused background, without shake."""
    motion = make.MotionBlur((12, 32), (0, 0.03))
    defocus = make.Defocus((3, 8))
    for seed, sample in enumerate(make_unpaired_source("test/osie")(root)):
        image = to_tensor(sample.clean.to_rgb())
        rng = RandomSampler(seed)
        rows, columns = (
            torch.linspace(-1, 1, n) + rng.uniform((-0.3, 0.3), 1) for n in sample.clean.size
        )
        subject = (80 * (rng.uniform((0.3, 0.6), 1) - rows[:, None].hypot(columns))).sigmoid()
        blurred = defocus(image, rng) if seed % 3 == 2 else motion(image, rng)
        sharp = 1 - subject if seed % 3 == 1 else subject
        yield sample.with_input(blurred.lerp(image, sharp)).use_input_as_reference()
