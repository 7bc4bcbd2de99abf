"""`python -m benchmarks.tiles`: the PSNR of tiled against untiled results, on six CLIC photos."""

import math
from collections import defaultdict
from pathlib import Path

from analysis import psnr
from restorelab.degradations import MotionBlur, RandomSampler
from restorelab.degradations.mixture import degrade_photo
from restorelab.examples import EXAMPLES
from restorelab.inference.pipeline import restore_photo
from restorelab.models.files import ModelPaths
from restorelab.names import BUNDLED_MODELS
from restorelab.photo import Photo, read_photo
from restorelab.photo.listing import list_photos
from restorelab.photo.tensors import to_array, to_tensor
from restorelab.settings import Settings

PHOTO_DIRECTORY = Path("data/train/clic")
PIXEL_COUNT = 1_500_000  # More than one tile.


def make_degraded_photos(path: Path, seed: int) -> dict[str, Photo]:
    clean = read_photo(path)
    scale = math.sqrt(PIXEL_COUNT / math.prod(clean.size))
    clean = clean.resize(*(round(length * scale) for length in clean.size))
    photos = {
        example.degradation: degrade_photo(clean, {example.degradation: example.level})
        for example in EXAMPLES
    }
    shaken = MotionBlur((12, 16))(to_tensor(clean.to_rgb()), RandomSampler(seed))
    return photos | {"shake": clean.with_rgb(to_array(shaken))}


def compute_tiling_psnr(photo: Photo, model: ModelPaths) -> float:
    tiled = restore_photo(photo, model, Settings())
    untiled = restore_photo(photo, model, Settings(), tile_size=max(photo.size))
    return psnr(tiled.photo.to_rgb(), untiled.photo.to_rgb())


def main() -> None:
    scores: dict[tuple[str, str], list[float]] = defaultdict(list)
    for seed, path in enumerate(list_photos(PHOTO_DIRECTORY)[3::7]):
        for degradation, photo in make_degraded_photos(path, seed).items():
            for model in BUNDLED_MODELS:
                scores[model, degradation].append(compute_tiling_psnr(photo, ModelPaths(model)))
    for (model, degradation), values in sorted(scores.items()):
        print(f"{model}, {degradation}: {' '.join(f'{value:.1f}' for value in sorted(values))} dB")


if __name__ == "__main__":
    main()
