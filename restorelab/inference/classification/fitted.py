"""Classifies noise, rain and blur with a model's fitted classifier."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import chain

import torch

from restorelab.inference.cache import StageCache
from restorelab.inference.classification.crops import CropBatch
from restorelab.inference.lazy_image import LazyImage, Size
from restorelab.inference.tiling import get_crop_grid
from restorelab.models.classifier import HeadOutput
from restorelab.models.restorer import Restorer
from restorelab.names import DETAIL_DEGRADATIONS
from restorelab.photo.photo import Region

# Stored classifiers were fitted to features of exactly these crops.
CROP_SIZE = 64
CROP_COUNT = 12
MAX_OVERVIEW_PIXELS = 0.8e6
MIN_HALVED_SIZE = 320
# Every camera's photo is soft at 100%, so blur counts only in the overview.
COUNTS_AT_ANY_SIZE = torch.tensor([name != "blur" for name in DETAIL_DEGRADATIONS])


def get_overview(image: LazyImage, cache: StageCache) -> LazyImage:
    """Return `image`, downsampled if it has more than MAX_OVERVIEW_PIXELS."""
    return cache.get_thumbnail(image, image.get_downsample_factor(MAX_OVERVIEW_PIXELS))


def get_crop_regions(size: Size) -> list[Region]:
    return list(chain(*get_crop_grid(size, CROP_SIZE, CROP_COUNT)))


@dataclass(frozen=True)
class FittedClassifier:
    """Classifies `image` with the classifier of `network`. `cache_key` names both."""

    image: LazyImage
    network: Restorer
    cache: StageCache
    cache_key: Hashable

    def classify(self) -> HeadOutput:
        """Return the (1,3) output for DETAIL_DEGRADATIONS."""
        assert self.network.classifier
        overview = get_overview(self.image, self.cache)
        images = [overview, self.image]
        if min(overview.size) >= 2 * MIN_HALVED_SIZE:  # For coarse grain and wide streaks.
            images.append(self.cache.get_thumbnail(overview, 2))
        features = torch.cat([self.get_crops(image).features for image in images])
        logits, lower, upper = (x.cpu() for x in self.network.classifier.latent(features))
        return HeadOutput(
            logits.amax(0).where(COUNTS_AT_ANY_SIZE, logits[:1]), lower[:1], upper[:1]
        )

    def get_crops(self, image: LazyImage) -> CropBatch:
        """Return the crops of `image`, which is the photo at any size."""
        return self.cache.get_or_compute(
            ("fitted crops", self.cache_key, image.size),
            lambda: CropBatch(image, self.network, CROP_COUNT, CROP_SIZE),
        )
