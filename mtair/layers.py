"""Layers that the hybrid block and the prompt block share.

Tensors are (B,C,H,W) in channels-last memory format, so moving C to the last axis copies nothing.
`width` in a constructor is the channel count C.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mtair.pooling import get_statistics

GATE_REDUCTION = 8


def make_pointwise_conv(in_channels: int, out_channels: int) -> nn.Conv2d:
    return nn.Conv2d(in_channels, out_channels, 1, bias=False)


def _make_separable_conv(in_channels: int, out_channels: int) -> nn.Sequential:
    """Return a 1x1 convolution followed by a depthwise 3x3."""
    depthwise = nn.Conv2d(out_channels, out_channels, 3, padding=1, groups=out_channels, bias=False)
    return nn.Sequential(make_pointwise_conv(in_channels, out_channels), depthwise)


class ChannelNorm(nn.LayerNorm):
    """LayerNorm over each pixel's channels."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.movedim(1, -1)).movedim(-1, 1)


class ChannelAttention(nn.Module):
    """Transposed attention (Eq. 1), with keys and values from `context` (Eq. 6)."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        if heads < 1 or width % heads:
            raise ValueError(f"a width of {width} cannot be split evenly among {heads} heads")
        self.heads = heads
        self.query = _make_separable_conv(width, width)
        self.key = _make_separable_conv(width, width)
        self.value = _make_separable_conv(width, width)
        self.temperature = nn.Parameter(torch.ones(heads, 1, 1))
        self.project = make_pointwise_conv(width, width)

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        batch_size, channels, height, width = x.shape
        # Normalising the small Gram matrix equals normalising Q and K, and copies neither.
        gram, q_square, k_square = get_statistics(self, lambda: self._compute_moments(x, context))
        cosine = gram / ((q_square[:, :, None] + 1e-6) * (k_square[:, None] + 1e-6)).sqrt()
        head_index = torch.arange(channels, device=x.device) // (channels // self.heads)
        scores = cosine * self.temperature.flatten()[head_index, None]
        attention = scores.masked_fill(head_index[:, None] != head_index, -torch.inf).softmax(-1)
        fused_weight = self.project.weight.flatten(1) @ attention
        v = _flatten_pixels(self.value(context))
        return (v @ fused_weight.mT).view(batch_size, height, width, channels).movedim(-1, 1)

    def _compute_moments(self, x: Tensor, context: Tensor) -> list[Tensor]:
        """Return Qᵀ K (B,C,C), and the squared norms (B,C) of the channels of Q and of K."""
        q = _flatten_pixels(self.query(x))
        k = _flatten_pixels(self.key(context))
        gram = (q[0].T @ k[0])[None] if len(q) == 1 else q.mT @ k  # On a CPU, bmm copies q first.
        return [gram.float(), q.square().sum(1).float(), k.square().sum(1).float()]


def _flatten_pixels(x: Tensor) -> Tensor:
    """Reshape (B,C,H,W) to (B,H*W,C)."""
    return x.movedim(1, -1).flatten(1, 2)


class DualInteraction(nn.Module):
    """A channel stream and a spatial stream gate each other, then merge (Eqs. 3 and 4)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.channel_gate = _make_gate(width, width)
        self.spatial_gate = _make_gate(width, 1)
        self.merge = make_pointwise_conv(width, width)

    def forward(self, channel: Tensor, spatial: Tensor) -> Tensor:
        (mean,) = get_statistics(self, lambda: [channel.mean((2, 3))])
        per_channel = self.channel_gate(mean)[:, :, None, None]
        per_pixel = self.spatial_gate(spatial.movedim(1, -1)).movedim(-1, 1)
        return self.merge((channel * per_pixel).add_(spatial * per_channel))


def _make_gate(in_features: int, out_features: int) -> nn.Sequential:
    hidden = max(in_features // GATE_REDUCTION, 1)
    return nn.Sequential(
        nn.Linear(in_features, hidden), nn.ReLU(), nn.Linear(hidden, out_features), nn.Sigmoid()
    )


class GatedFeedForward(nn.Module):
    """Restormer's GDFN, with about `expansion` times `width` hidden channels."""

    def __init__(self, width: int, expansion: float) -> None:
        super().__init__()
        hidden = 8 * math.ceil(width * expansion / 8)  # Unaligned channel counts are slow.
        self.gate = _make_separable_conv(width, hidden)
        self.value = _make_separable_conv(width, hidden)
        self.project = make_pointwise_conv(hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        gate = F.gelu(self.gate(x).movedim(1, -1)).movedim(-1, 1)  # Faster when contiguous.
        return self.project(gate.mul_(self.value(x)))
