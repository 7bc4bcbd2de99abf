"""Makes the thumbnails and crops of a group's photos. They depend on no network, and are cached."""

import hashlib
import io
import zlib
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

import imagecodecs
import numpy as np
import torch
from torch import Tensor

from restorelab.atomic import write_bytes_atomic
from restorelab.degradations import RandomSampler
from restorelab.inference.cache import StageCache
from restorelab.inference.classification import fitted
from restorelab.inference.lazy_image import LazyImage
from restorelab.photo import Photo
from restorelab.photo.listing import list_photos
from restorelab.photo.tensors import to_array, to_tensor
from train.classifiers.config import PhotoGroup, StageName
from train.data.distance import estimate_distance
from train.data.manifest import ManifestEntry, create_entry
from train.data.photos import read_rgb
from train.data.tone import THIRD_STOP_DARKER
from train.errors import TrainingError
from train.synthesis.steps import TRANSFORMS, DepthTransform

CACHE_VERSION = 1  # Raise it when a change to the code changes the examples.
MAX_SYNTHESIS_SIZE = 800
Perturbation = Literal["jpeg", "exposure"]


class ClassifierExample(NamedTuple):
    source: ManifestEntry
    thumbnail: Tensor  # (3,S,S) uint8
    crops: Tensor  # (N,3,h,w) uint8. Empty for the scene stage.
    corners: list[tuple[int, int]]  # Each crop's top and left, in an image of `size`.
    size: tuple[int, int]


class ExampleStore(NamedTuple):
    data_root: Path
    cache_directory: Path
    stage: StageName
    thumbnail_size: int

    def load(
        self, group: PhotoGroup, split: str, count: int, perturbation: Perturbation | None = None
    ) -> list[ClassifierExample]:
        """Return up to `count` examples of the "train" or "validate" `split`.

        A smaller `count` gives the first of the same photos, with the same synthesis.
        """
        if not count:
            return []
        seeded_paths = self._list_seeded_paths(group, split)[:count]
        files = [(seed, path.name, path.stat().st_size) for seed, path in seeded_paths]
        options = group.steps, group.jpeg_quality, group.full_size, perturbation
        key = repr((CACHE_VERSION, self.stage, self.thumbnail_size, files, options))
        cache_path = self.cache_directory / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.pt"
        if not cache_path.exists():
            examples = [
                self._create(path, seed, group, perturbation) for seed, path in seeded_paths
            ]
            buffer = io.BytesIO()
            torch.save([(tuple(example.source), *example[1:]) for example in examples], buffer)
            write_bytes_atomic(cache_path, buffer.getvalue())
        rows = torch.load(cache_path, mmap=True)
        return [ClassifierExample(ManifestEntry(*source), *rest) for source, *rest in rows]

    def _list_seeded_paths(self, group: PhotoGroup, split: str) -> list[tuple[int, Path]]:
        """Return the photos in a pseudo-random order that depends only on their names."""
        directories = [self.data_root / split / name for name in group.directories]
        found = [directory for directory in directories if directory.is_dir()]
        if not found or (split == "train" and found != directories):
            missing = next(directory for directory in directories if directory not in found)
            raise TrainingError(f"There is no directory {missing}; run `python -m train data`.")

        def compute_seed(path: Path) -> int:
            text = "+".join(group.steps) + path.relative_to(self.data_root).as_posix()
            return zlib.crc32(hashlib.sha256(text.encode()).digest())

        return sorted((compute_seed(path), path) for path in chain(*map(list_photos, found)))

    def _create(
        self, path: Path, seed: int, group: PhotoGroup, perturbation: Perturbation | None
    ) -> ClassifierExample:
        pixels = read_rgb(path)
        photo = _synthesise_photo(Photo(pixels.numpy()), group, seed)
        if perturbation == "jpeg":
            photo = _compress_photo(photo, (75, 95), seed)
        elif perturbation == "exposure":
            photo = photo.with_rgb(photo.to_rgb() * THIRD_STOP_DARKER)
        source = create_entry(path, self.data_root, pixels)
        thumbnail = to_tensor(photo.resize(self.thumbnail_size, self.thumbnail_size).colour)[0]
        if self.stage == "scene":
            return ClassifierExample(source, thumbnail, torch.empty(0), [], photo.size)
        image = LazyImage(photo)
        if not group.full_size:
            image = fitted.get_overview(image, StageCache(photo))
        regions = fitted.get_crop_regions(image.size)
        crops = torch.cat([to_tensor(image.photo.colour[region]) for region in regions])
        corners = [(rows.start, columns.start) for rows, columns in regions]
        return ClassifierExample(source, thumbnail, crops, corners, image.size)


def _synthesise_photo(photo: Photo, group: PhotoGroup, seed: int) -> Photo:
    if transforms := [TRANSFORMS[name] for name in group.steps]:
        photo = photo.resize_to_fit(MAX_SYNTHESIS_SIZE)
        image = to_tensor(photo.to_rgb())
        rng = RandomSampler(seed)
        needs_distance = any(isinstance(t.on_patch, DepthTransform) for t in transforms)
        distance = estimate_distance(image) if needs_distance else torch.empty(0)
        for transform in transforms:
            with rng.preserve_state() if transform.shares_rng_state else nullcontext():
                image = transform.apply(image, distance, rng)
        photo = photo.with_rgb(to_array(image))
    return _compress_photo(photo, group.jpeg_quality, seed) if group.jpeg_quality else photo


def _compress_photo(photo: Photo, quality_range: tuple[int, int], seed: int) -> Photo:
    lowest, highest = quality_range
    quality = lowest + seed % (highest - lowest + 1)
    content = imagecodecs.jpeg8_encode(np.ascontiguousarray(photo.colour), quality)
    return Photo(imagecodecs.jpeg8_decode(content))
