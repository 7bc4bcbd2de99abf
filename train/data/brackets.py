"""Derives low-light pairs from bracketed exposures that have no references."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from restorelab.atomic import write_bytes_atomic
from restorelab.degradations import Exposure, RandomSampler
from restorelab.photo import Photo, write_photo
from restorelab.photo.listing import list_photos
from restorelab.photo.photo import from_float
from restorelab.photo.tensors import to_array
from train.data.photos import read_rgb

MIN_SAME_SCENE_CORRELATION = 0.5
VALIDATION_INTERVAL = 12
MIN_INPUT_MEAN = 0.015  # JPEG compression leaves no signal in a darker photo.
MAX_INPUT_MEDIAN = 0.18


def write_fused_pairs(bracket_directory: Path, root: Path, name: str) -> None:
    """Write the dataset `name` under `root`: each dark exposure, and its scene's fusion."""
    paths = sorted(list_photos(bracket_directory), key=lambda path: (len(path.stem), path.stem))
    for index, scene in enumerate(group_by_scene(paths)):
        exposures = torch.cat([*scene.values()])
        means = exposures.mean((1, 2, 3))
        if means.max() < 0.33:  # No exposure resolves the shadows.
            continue
        fused = fuse_exposures(exposures)
        black = fused.mean(1).quantile(0.005).clamp(max=0.12)  # Fusion raises the black level.
        target = Exposure((0.41, 0.41))(((fused - black) / (1 - black)).relu(), RandomSampler(0))
        photo = Photo(from_float(to_array(target), np.uint8))
        directory = root / ("train" if index % VALIDATION_INTERVAL else "validate") / name
        for path, mean in zip(scene, means, strict=True):
            if mean > MIN_INPUT_MEAN and scene[path].mean(1).median() < MAX_INPUT_MEDIAN:
                write_photo(photo, directory / "target" / f"{path.stem}.jpg")
                write_bytes_atomic(directory / "input" / path.name, path.read_bytes())


def group_by_scene(paths: Sequence[Path]) -> Iterator[dict[Path, Tensor]]:
    """Group consecutive photos by their log-intensity gradients, which exposure barely changes."""
    scene: dict[Path, Tensor] = {}
    descriptors: list[Tensor] = []
    for path in paths:
        photo = read_rgb(path).permute(2, 0, 1)[None] / 255
        grey = F.adaptive_avg_pool2d((photo.mean(1) + 0.02).log(), 64)
        edges = torch.cat([grey.diff(dim=axis).flatten() for axis in (1, 2)])
        descriptor = F.normalize(edges.sign() * edges.abs().sqrt(), dim=0)
        if scene and max(descriptor @ other for other in descriptors) < MIN_SAME_SCENE_CORRELATION:
            yield scene
            scene = {}
            descriptors = []
        scene[path] = photo
        descriptors.append(descriptor)
    yield scene


def fuse_exposures(exposures: Tensor) -> Tensor:
    """Fuse (N,3,H,W) `exposures` in 0..1 into (1,3,H,W), after Mertens et al. 2007."""
    grey = exposures.mean(1, keepdim=True)
    weights = (-(grey - 0.5).square() / (2 * 0.22**2)).softmax(0)
    bands = []
    while min(exposures.shape[2:]) > 4:
        coarser, coarser_weights = (
            F.interpolate(x, scale_factor=0.5, mode="bilinear", antialias=True)
            for x in (exposures, weights)
        )
        band = exposures - F.interpolate(coarser, exposures.shape[2:], mode="bilinear")
        bands.append((weights * band).sum(0, keepdim=True))
        exposures = coarser
        weights = coarser_weights
    fused = (weights * exposures).sum(0, keepdim=True)
    for band in reversed(bands):
        fused = band + F.interpolate(fused, band.shape[2:], mode="bilinear")
    return fused.clamp(0, 1)
