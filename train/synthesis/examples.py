"""Turns source patches into the labelled training examples of one task."""

from contextlib import nullcontext
from typing import NamedTuple

import torch
from torch import Tensor

from restorelab.degradations import RandomSampler, quantise
from restorelab.names import DEGRADATIONS
from train.synthesis.amounts import sample_amounts
from train.synthesis.pseudo_targets import PSEUDO_TARGETS
from train.synthesis.purposes import UNKNOWN, Purpose
from train.synthesis.ringing import blur_and_deconvolve
from train.synthesis.steps import DECONVOLVED
from train.synthesis.tasks import (
    PAIR_LABELS,
    UNLABELLED_PAIRS,
    UNPAIRED_LABELS,
    get_dataset_name,
    get_transforms,
)


class Batch(NamedTuple):
    original: Tensor  # (B,3,H,W) in 0..1: the degraded photo.
    image: Tensor  # The network's input: `original` after any tone correction.
    target: Tensor
    labels: Tensor  # (B,5): 1, 0 or UNKNOWN for each degradation.
    amounts: Tensor  # (B,5): the amounts that `target` was made for.

    def crop_images(self, start: int, size: int) -> "Batch":
        """Return the batch with its images cropped to `size` pixels from `start` on both axes."""
        span = slice(start, start + size)
        original, image, target = (tensor[..., span, span] for tensor in self[:3])
        return self._replace(original=original, image=image, target=target)


def make_examples(
    task: str, source: Tensor, rng: RandomSampler, purpose: Purpose, steering: float = 0
) -> Batch:
    """Synthesise one example of `task` from each source patch.

    Args:
        source: (B,C,H,W) in 0..1. A photo has RGB and optionally a distance channel. A pair has
            the input's RGB, the target's, and optionally the tone-corrected input's.
        steering: The probability that the amount of a present degradation is randomised.
    """
    labels = _make_labels(task, source)
    purpose.adjust_labels(labels, task, source)
    # The shake stage always requests an amount of 1, and blends the result itself.
    is_deconvolved = DECONVOLVED in task.split("+")
    amounts = sample_amounts(labels, steering, rng) if steering and not is_deconvolved else labels
    if task in PAIR_LABELS:
        original, image, target = purpose.split_pair(task, source, amounts, rng)
    else:
        photo, distance = _split_distance(source)
        transforms = get_transforms(task)
        for transform in transforms:
            if not transform.is_degradation:
                with rng.preserve_state() if transform.shares_rng_state else nullcontext():
                    photo = quantise(transform.apply(photo, distance, rng, purpose.uses_thumbnails))
        degradations = [transform for transform in transforms if transform.is_degradation]
        original, image, target = purpose.degrade_photo(degradations, photo, distance, amounts, rng)
    if is_deconvolved:
        original, image = blur_and_deconvolve(image, rng)
    if make_target := PSEUDO_TARGETS.get(get_dataset_name(task)):
        target = make_target(target)
    return Batch(original, image, target, labels, amounts)


def _make_labels(task: str, source: Tensor) -> Tensor:
    default = UNKNOWN if task == UNLABELLED_PAIRS else 0
    labels = source.new_full((len(source), len(DEGRADATIONS)), default)
    present = {PAIR_LABELS.get(task), *(transform.label for transform in get_transforms(task))}
    present.add(UNPAIRED_LABELS.get(get_dataset_name(task)))
    for name in present.intersection(DEGRADATIONS):
        labels[:, DEGRADATIONS.index(name)] = 1
    return labels


def _split_distance(source: Tensor) -> tuple[Tensor, Tensor]:
    """Return the RGB and the distance channel. Without one, distance increases with height."""
    photo = source[:, :3]
    if source.shape[1] > 3:
        return photo, source[:, 3:]
    ramp = torch.linspace(1, 0, source.shape[2], device=source.device)[:, None]
    return photo, ramp.expand_as(photo[:, :1])
