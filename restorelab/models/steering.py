"""Computes the amounts that steer a network, from its logits and the user's overrides."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from restorelab.models.config import Confidence
from restorelab.names import DEGRADATIONS

AUTO = -1.0  # The override that leaves an amount to the classifier.


def to_override_tensor(amounts: Mapping[str, float], names: Sequence[str]) -> Tensor:
    """Return the (1, len(names)) overrides, with AUTO for each name that `amounts` lacks."""
    return torch.tensor([[amounts.get(name, AUTO) for name in names]], dtype=torch.float32)


def compute_amounts(logits: Tensor, overrides: Tensor | None, confidence: Confidence) -> Tensor:
    """Return (B,N) amounts for (B,N) `logits`.

    An automatic amount rises linearly from 0 to 1 between the `confidence` probabilities, so
    similar photos get similar results. `overrides` (B,N) replace it where they are not AUTO.
    """
    lower, upper = (torch.tensor(bound, device=logits.device) for bound in confidence)
    automatic = ((logits.detach().float().sigmoid() - lower) / (upper - lower)).clamp(0, 1)
    return automatic if overrides is None else torch.where(overrides < 0, automatic, overrides)


def can_skip_decoder(network: nn.Module, amounts: Tensor) -> bool:
    """Return whether all `amounts` are 0, unless training or a trace needs the whole graph."""
    return not (network.training or torch.jit.is_tracing() or amounts.any())


def make_detail_condition(amounts: Tensor, scene_prompt_scale: float | None) -> Tensor:
    """Return the (B,5) values that condition a detail stage's decoder on (B,5) `amounts`.

    MTAIR's softmax (Eq. 5) sees only their differences, so the smallest value is lost. The scene
    stage has already applied haze and low light, which makes theirs the values to give up: they
    are multiplied by `scene_prompt_scale`, and the smallest value is added to the other three.
    """
    indices = torch.arange(len(DEGRADATIONS), device=amounts.device)
    is_low_light = indices == DEGRADATIONS.index("low light")
    if scene_prompt_scale is None:
        return amounts.masked_fill(is_low_light & (amounts > 0).all(1, keepdim=True), 0)
    is_scene = is_low_light | (indices == DEGRADATIONS.index("haze"))
    scaled = torch.where(is_scene, scene_prompt_scale * amounts, amounts)
    return torch.where(is_scene, scaled, scaled + scaled.amin(1, keepdim=True))
