"""How training data differs between a scene stage, a detail stage and a paper's network."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from restorelab.degradations import RandomSampler, quantise
from restorelab.models.restorer import Restorer
from restorelab.models.steering import AUTO
from restorelab.models.storage import load_network
from restorelab.names import DEGRADATIONS, DETAIL_DEGRADATIONS
from restorelab.photo import Photo
from train.data.distance import estimate_distance
from train.data.photos import PhotoDataset, get_stored_thumbnail_size
from train.synthesis.amounts import get_remaining_fraction
from train.synthesis.oracle import ExampleImages, brighten_pair, degrade_with_oracle
from train.synthesis.steps import Transform
from train.synthesis.tasks import (
    CLEAN,
    HAZY,
    LOW_LIGHT_PAIRS,
    PAIR_LABELS,
    UNLABELLED_PAIRS,
    UNPAIRED_LABELS,
    get_dataset_name,
    get_transforms,
)
from train.synthesis.views import jitter_colours, lower_resolution, sample_views

UNKNOWN = AUTO  # An unknown label leaves the amount to the network's classifier.
MAX_DARK_MEAN = 0.2
# With this fraction of its pixels above this level, a dark photo is a lit subject on a backdrop.
MIN_LIT_FRACTION = 0.05
LIT_LEVEL = 0.55
BLUR_MARGIN = 16  # Blur reads pixels outside a patch, so a larger one is sampled and then cropped.

# From a dataset's name and a photo's (H,W,C) uint8 pixels to the pixels that are kept in memory.
Preprocessor = Callable[[str, Tensor], Tensor]


class Purpose:
    """The default data pipeline: full-resolution patches, whose target is the clean patch."""

    uses_thumbnails = False
    transposes_patches = True
    greyscale_probability = 0.04

    def create_preprocessor(self, patch_size: int, scene_directory: Path) -> Preprocessor:
        """`scene_directory` holds the scene stage that the network will be used with."""
        return lambda dataset_name, pixels: pixels

    def sample_sources(
        self, photos: PhotoDataset, task: str, count: int, size: int, rng: RandomSampler
    ) -> Tensor:
        """Return `count` sources for `make_examples`: `size`² pixels, plus any margin."""
        if any(transform.label == "blur" for transform in get_transforms(task)):
            size += 2 * BLUR_MARGIN
        transpose = self.transposes_patches and task not in PAIR_LABELS  # Real rain is vertical.
        return photos.sample_patches(count, size, rng, flip=True, transpose=transpose)

    def adjust_labels(self, labels: Tensor, task: str, source: Tensor) -> None:
        """Change in place the (B,5) `labels` that the name of `task` implies."""

    def split_pair(
        self, task: str, source: Tensor, amounts: Tensor, rng: RandomSampler
    ) -> ExampleImages:
        """Make an example of a (B,6,H,W) pair, or (B,9,H,W) with its tone-corrected input."""
        original, target, *tone_corrected = source.split(3, 1)
        image = tone_corrected[0] if tone_corrected else original
        if (label := PAIR_LABELS[task]) in DETAIL_DEGRADATIONS:
            target = target.lerp(image, get_remaining_fraction(label, amounts))
        return original, image, target

    def degrade_photo(
        self,
        transforms: list[Transform],
        clean: Tensor,
        distance: Tensor,
        amounts: Tensor,
        rng: RandomSampler,
    ) -> ExampleImages:
        """Make an example by applying `transforms` to (B,3,H,W) `clean`."""
        image = clean
        for transform in transforms:
            image = transform.apply(image, distance, rng, self.uses_thumbnails)
        image = quantise(image)
        return image, image, clean


class PaperPurpose(Purpose):
    """A network that removes every degradation itself. The papers' only augmentation is a flip."""

    transposes_patches = False
    greyscale_probability = 0


class DetailPurpose(Purpose):
    """A network whose input is the scene stage's output."""

    degrade_photo = staticmethod(degrade_with_oracle)

    def create_preprocessor(self, patch_size: int, scene_directory: Path) -> Preprocessor:
        scene_stage = load_network(scene_directory)

        @torch.no_grad()
        def append_tone_corrected_input(dataset_name: str, pixels: Tensor) -> Tensor:
            if dataset_name not in (UNLABELLED_PAIRS, "haze_pairs"):
                return pixels
            return _append_channels(pixels, scene_stage(pixels[None, ..., :3].movedim(-1, 1) / 255))

        return append_tone_corrected_input

    def adjust_labels(self, labels: Tensor, task: str, source: Tensor) -> None:
        if task == LOW_LIGHT_PAIRS:  # Brightening amplifies the sensor's noise.
            labels[:, DEGRADATIONS.index("noise")] = 1

    def split_pair(
        self, task: str, source: Tensor, amounts: Tensor, rng: RandomSampler
    ) -> ExampleImages:
        original, image, target = super().split_pair(task, source, amounts, rng)
        if task == LOW_LIGHT_PAIRS:
            image, target = brighten_pair(original, target, rng)
            target = target.lerp(image, get_remaining_fraction("noise", amounts))
        return original, image, target


class ScenePurpose(Purpose):
    """A scene stage, which corrects haze and low light from a thumbnail of the whole photo."""

    uses_thumbnails = True

    def create_preprocessor(self, patch_size: int, scene_directory: Path) -> Preprocessor:
        size = get_stored_thumbnail_size(patch_size)

        def resize_to_thumbnail(dataset_name: str, pixels: Tensor) -> Tensor:
            photos = (Photo(rgb.numpy()).resize(size, size) for rgb in pixels.split(3, 2))
            pixels = torch.cat([torch.from_numpy(photo.colour) for photo in photos], 2)
            if dataset_name != CLEAN:
                return pixels
            return _append_channels(pixels, estimate_distance(pixels[None].movedim(-1, 1) / 255))

        return resize_to_thumbnail

    def sample_sources(
        self, photos: PhotoDataset, task: str, count: int, size: int, rng: RandomSampler
    ) -> Tensor:
        thumbnails = photos.sample_patches(count, get_stored_thumbnail_size(size), rng, flip=False)
        views = sample_views(thumbnails, size, rng)
        if task in PAIR_LABELS:
            return views
        rgb = views[:, :3]
        if get_dataset_name(task) not in UNPAIRED_LABELS:
            rgb = jitter_colours(rgb, rng)
        return torch.cat([lower_resolution(rgb, rng), views[:, 3:]], 1)

    def adjust_labels(self, labels: Tensor, task: str, source: Tensor) -> None:
        if get_dataset_name(task) in (CLEAN, HAZY):  # A dark source may be a night photo.
            low_light = labels[:, DEGRADATIONS.index("low light")]
            brightness = source[:, :3].mean(1).flatten(1)
            has_lit_subject = (brightness > LIT_LEVEL).float().mean(1) > MIN_LIT_FRACTION
            is_dark = (brightness.mean(1) < MAX_DARK_MEAN) & ~has_lit_subject
            low_light.masked_fill_(is_dark & (low_light == 0), UNKNOWN)


def get_purpose(network: nn.Module) -> Purpose:
    if not isinstance(network, Restorer):
        return ScenePurpose()
    return DetailPurpose() if "scene" in network.inference_config.pipeline else PaperPurpose()


def _append_channels(pixels: Tensor, channels: Tensor) -> Tensor:
    """Append (1,C,H,W) `channels` in 0..1 to (H,W,*) uint8 `pixels`."""
    return torch.cat([pixels, (channels[0].movedim(0, -1) * 255).round().byte()], 2)
