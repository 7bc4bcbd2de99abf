"""Samples the amounts that a steered network trains on, and makes targets for amounts above 1."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from restorelab.degradations import RandomSampler
from restorelab.degradations.filters import convolve_normalised, make_gaussian_kernel
from restorelab.names import DEGRADATIONS, DETAIL_DEGRADATIONS


def sample_amounts(labels: Tensor, probability: float, rng: RandomSampler) -> Tensor:
    """Return (B,5) `labels` with some entries replaced by random amounts in 0..2.

    A label of 1 is replaced with `probability`, and a label of 0 with a third of it. With a
    quarter of it, most of an example's labels of 0 become 1. An unknown (negative) label is kept,
    which leaves that amount to the classifier.
    """
    replace_draw, mode_draw = rng.uniform((0, 1), 2, *labels.shape)
    # With fewer fractional amounts, a network learns only off and on.
    fractional = rng.uniform((0, 1), *labels.shape) + (mode_draw > 0.85)
    replacement = torch.where(mode_draw < 0.35, 1 - labels, fractional)
    is_replaced = (replace_draw < probability * (1 + 2 * labels) / 3) & (labels >= 0)
    # Independent draws would almost never turn four or five amounts on together.
    is_combined = rng.uniform((0, 1), len(labels), 1) < probability / 4
    is_forced = is_combined & (labels == 0) & (rng.uniform((0, 1), *labels.shape) < 0.8)
    return replacement.where(is_replaced, labels).masked_fill(is_forced, 1)


def get_amount(degradation: str, amounts: Tensor) -> Tensor:
    """Return the column of (B,5) `amounts` for `degradation`, as (B,1,1,1)."""
    return amounts[:, DEGRADATIONS.index(degradation), None, None, None]


def get_remaining_fraction(degradation: str, amounts: Tensor) -> Tensor:
    """Return the fraction of `degradation` that the target keeps, as (B,1,1,1) in 0..1."""
    return (1 - get_amount(degradation, amounts)).relu()


def _smooth_texture(image: Tensor) -> Tensor:
    """Remove low-contrast texture and preserve edges."""
    kernel = make_gaussian_kernel(image.new_full((1, 1, 1, 1), 2), 5)
    mean = convolve_normalised(image, kernel)
    variance = convolve_normalised((image - mean).square().mean(1, keepdim=True), kernel)
    return mean.lerp(image, variance / (variance + 0.07**2))


def _remove_streaks(image: Tensor) -> Tensor:
    """Remove thin, bright, vertical lines by a morphological opening."""
    for sign in (-1, 1):
        image = sign * F.max_pool2d(sign * image, (1, 5), 1, (0, 2))
    return image


def _sharpen_edges(image: Tensor) -> Tensor:
    kernel = make_gaussian_kernel(image.new_full((1, 1, 1, 1), 1.6), 5)
    return image.lerp(convolve_normalised(image, kernel), -1.2)


_FILTERS_AT_MAX_AMOUNT: dict[str, Callable[[Tensor], Tensor]] = {
    "noise": _smooth_texture,
    "rain": _remove_streaks,
    "blur": _sharpen_edges,
}


def extrapolate_targets(target: Tensor, amounts: Tensor) -> Tensor:
    """Return (B,3,H,W) `target`, smoothed or sharpened where (B,5) `amounts` exceed 1.

    An amount of 1 removes the degradation, so a larger one can only overcorrect.
    """
    detail_amounts = [get_amount(name, amounts).flatten() for name in DETAIL_DEGRADATIONS]
    rows = torch.stack(detail_amounts).gt(1).any(0).nonzero()[:, 0]
    if not len(rows):
        return target
    selected = target[rows]
    for name in DETAIL_DEGRADATIONS:
        excess = (get_amount(name, amounts[rows]) - 1).relu()
        selected = selected.lerp(_FILTERS_AT_MAX_AMOUNT[name](selected), excess)
    return target.index_copy(0, rows, selected.clamp(0, 1))
