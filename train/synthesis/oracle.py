"""Simulates the scene stage in a detail network's examples, using the clean patch as an oracle.

A patch does not show what its tone should be, so the oracle corrects the input's tone, and the
remaining tone error is applied to the target too. The detail network then learns to leave tone
unchanged, and either stage can be retrained without the other.
"""

import torch
from torch import Tensor

from restorelab.degradations import RandomSampler, quantise
from restorelab.degradations.tone import apply_soft_gain
from restorelab.names import DETAIL_DEGRADATIONS, SCENE_DEGRADATIONS
from train.synthesis.amounts import get_remaining_fraction
from train.synthesis.steps import Transform

ExampleImages = tuple[Tensor, Tensor, Tensor]  # The degraded photo, the input and the target.


def degrade_with_oracle(
    transforms: list[Transform],
    clean: Tensor,
    distance: Tensor,
    amounts: Tensor,
    rng: RandomSampler,
) -> ExampleImages:
    """Apply `transforms` to (B,3,H,W) `clean`, and correct the tone of the input and the target.

    The target keeps the fraction of each labelled degradation that (B,5) `amounts` leave, and the
    largest of those fractions of each unlabelled one.
    """
    present = {transform.label for transform in transforms}
    remaining = {
        name: get_remaining_fraction(name, amounts)
        for name in DETAIL_DEGRADATIONS
        if name in present
    }
    max_remaining = torch.stack([*remaining.values(), 0 * amounts[:, :1, None, None]]).amax(0)

    def apply_with_same_draws(transform: Transform, image: Tensor) -> Tensor:
        with rng.preserve_state():
            return transform.apply(image, distance, rng)

    original = clean
    tone_only = clean  # With haze and low light, and no other degradation.
    target = clean
    for index, transform in enumerate(transforms):
        changes_tone = transform.label in SCENE_DEGRADATIONS
        degraded_target = apply_with_same_draws(transform, target) if index else None
        if changes_tone:
            tone_only = apply_with_same_draws(transform, tone_only)
        original = transform.apply(original, distance, rng)
        if degraded_target is None:
            degraded_target = original
        fraction = remaining.get(transform.label or "", max_remaining)
        target = degraded_target if changes_tone else target.lerp(degraded_target, fraction)
    original = quantise(original)
    target = target.lerp(quantise(target), max_remaining)

    image = original
    if "haze" in present:
        gain = (_compute_contrast(clean) / _compute_contrast(tone_only)).clamp(min=1)
        target, image = (
            (x - _compute_mean(tone_only)) * gain + _compute_mean(clean) for x in (target, original)
        )
    elif "low light" in present:
        target, image = _match_brightness(tone_only, clean, rng, target, original)
    return original, image.clamp(0, 1), target.clamp(0, 1)


def brighten_pair(dark: Tensor, target: Tensor, rng: RandomSampler) -> tuple[Tensor, Tensor]:
    """Return a (B,3,H,W) low-light input and its target, adjusted to the same mean colour."""
    (image,) = _match_brightness(dark, target, rng, dark)
    return image, (target + _compute_mean(image) - _compute_mean(target)).clamp(0, 1)


def _compute_mean(image: Tensor) -> Tensor:
    return image.mean((2, 3), keepdim=True)


def _compute_contrast(image: Tensor) -> Tensor:
    return (image - _compute_mean(image)).square().mean((1, 2, 3), keepdim=True).sqrt() + 1e-3


def _match_brightness(
    dark: Tensor, reference: Tensor, rng: RandomSampler, *images: Tensor
) -> list[Tensor]:
    """Apply to `images` the gain that maps the mean of `dark` to the mean of `reference`."""
    shoulder = rng.sample_uniform((0, 1), dark)
    dark_mean = _compute_mean(dark).clamp(min=1e-3)
    target_mean = _compute_mean(reference).clamp(max=0.98)
    gain = target_mean * (1 - shoulder * dark_mean) / (dark_mean * (1 - shoulder * target_mean))
    return [apply_soft_gain(image, gain.clamp(1, 60), shoulder).clamp(0, 1) for image in images]
