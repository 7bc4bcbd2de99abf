"""The `looks` loss: penalties for artefacts of tone correction that PSNR misses."""

import torch
from torch import Tensor

CLIPPING_LEVEL = 0.97
MIN_BRIGHTNESS = 0.4


def looks_loss(image: Tensor, result: Tensor, target: Tensor) -> Tensor:
    """Penalise colour casts, clipping and darkening in `result`, beyond `image` and `target`.

    The images are (B,3,H,W).
    """
    allowed_chroma = _compute_chroma(image).maximum(_compute_chroma(target))
    colour_cast = (_compute_chroma(result) - allowed_chroma).relu()
    clipped_highlights = (result - image.maximum(target).clamp(min=CLIPPING_LEVEL)).relu()
    clipped_shadows = (-result).relu()
    min_brightness = _compute_brightness(target).clamp(max=MIN_BRIGHTNESS)
    darkening = (min_brightness - _compute_brightness(result)).relu()
    return (
        2 * colour_cast.mean()
        + 20 * clipped_highlights.mean()
        + 10 * clipped_shadows.mean()
        + 2 * darkening.mean()
    )


def _compute_half_means(image: Tensor) -> Tensor:
    """Return the mean colours of the upper and lower halves, (B,3,2,1): sky and ground."""
    return torch.stack([half.mean((2, 3)) for half in image.chunk(2, 2)], 2)[..., None]


def _compute_brightness(image: Tensor) -> Tensor:
    return _compute_half_means(image).mean(1, keepdim=True)


def _compute_chroma(image: Tensor) -> Tensor:
    """Return the distance of each half's mean colour from grey."""
    offset = _compute_half_means(image) - _compute_brightness(image)
    return (offset.square().sum(1, keepdim=True) + 1e-6).sqrt()
