"""The spatial-channel prompt block (Eqs. 5 and 6)."""

from collections.abc import Collection

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mtair.ablations import PROMPT_PARTS, check_parts
from mtair.layers import ChannelAttention, DualInteraction
from mtair.pooling import get_statistics

CODEBOOK_COUNT = 5
STEERED_INIT_SCALE = 12


def prompt_weights(logits: Tensor) -> Tensor:
    """Return the codebook weights of (B,5) `logits` (Eq. 5), each between 0.084 and 0.405."""
    return logits.float().sigmoid().softmax(-1)


def amounts_to_logits(amounts: Tensor) -> Tensor:
    """Return the logits whose sigmoids are half of `amounts`, (B,5) in 0..2.

    Eq. 5's softmax is shift-invariant, so five amounts of 1 give the same weights as five of 0.
    At least one amount must therefore be 0.
    """
    return torch.logit(amounts.float() / 2, 1e-4)


class PromptBlock(nn.Module):
    """Modulates (B,C,H,W) features by a weighted sum of learnt codebooks.

    It returns the features, in the same shape, and the weights' (B,5) logits.

    Args:
        width: The channel count C, which `heads` must divide.
        side: The height and width of the spatial codebooks.
        without: Any of "channel prompt", "spatial prompt" and "prompt interaction" (Table VI).
        steered: Whether `forward` is given the logits, instead of predicting them.
    """

    def __init__(
        self,
        width: int,
        side: int,
        heads: int = 4,
        without: Collection[str] = (),
        steered: bool = False,
    ) -> None:
        super().__init__()
        check_parts(without, PROMPT_PARTS)
        if side < 1:
            raise ValueError(f"the spatial codebooks' side must be at least 1, not {side}")
        channel = torch.rand(CODEBOOK_COUNT, width) * 2
        spatial = torch.ones(CODEBOOK_COUNT, side, side)
        if steered:  # An amount changes a weight by only 0.1, so the codebooks must differ widely.
            channel = 1 + STEERED_INIT_SCALE * (channel - channel.mean(0))
        self.channel_codebooks = None if "channel prompt" in without else nn.Parameter(channel)
        self.spatial_codebooks = None if "spatial prompt" in without else nn.Parameter(spatial)
        if not steered:
            self.choose = nn.Sequential(
                nn.Linear(width, width // 2), nn.GELU(), nn.Linear(width // 2, CODEBOOK_COUNT)
            )
        has_interaction = "prompt interaction" not in without
        self.interaction = DualInteraction(width) if has_interaction else None
        self.attention = ChannelAttention(width, heads) if has_interaction else None

    def forward(self, x: Tensor, logits: Tensor | None = None) -> tuple[Tensor, Tensor]:
        if logits is None:
            logits = self.choose(*get_statistics(self, lambda: [x.mean((2, 3))]))
        weights = prompt_weights(logits)  # (B, 5)
        channel = spatial = x
        if self.channel_codebooks is not None:
            # Not a matrix product, which mixed precision would round before the codebooks cancel.
            prompt = (weights[:, :, None] * self.channel_codebooks).sum(1)
            channel = x * prompt.to(x.dtype)[:, :, None, None]
        if self.spatial_codebooks is not None:
            prompt = torch.tensordot(weights, self.spatial_codebooks, 1)[:, None]
            spatial = x * F.interpolate(prompt, x.shape[2:], mode="bilinear").to(x.dtype)
        if self.interaction and self.attention:
            return x + self.attention(x, self.interaction(channel, spatial)), logits
        return (channel + spatial) / 2, logits
