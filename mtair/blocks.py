"""The blocks of a U-Net level. Each maps (B,C,H,W) to the same shape, where C is `width`."""

import math
from collections.abc import Collection

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mtair.ablations import BLOCK_PARTS, check_parts
from mtair.layers import ChannelAttention, ChannelNorm, DualInteraction, GatedFeedForward
from mtair.scan.dispatch import four_way_scan
from mtair.scan.torch_backend import DIRECTIONS

# Mamba initialises delta in 0.001..0.1, a time constant of up to 1,000 steps. Training patches
# are far shorter, so on whole images such states would reach values never seen in training.
INITIAL_DELTA_RANGE = (0.05, 0.5)


class VisionStateSpace(nn.Module):
    """The Mamba branch (Eq. 2), with `states` states per channel."""

    def __init__(self, width: int, states: int) -> None:
        super().__init__()
        rank = math.ceil(width / 16)
        self.selection_sizes = [rank, states, states]
        self.expand = nn.Linear(width, width, bias=False)
        self.gate = nn.Linear(width, width, bias=False)
        self.project = nn.Linear(width, width, bias=False)
        self.select = nn.Linear(width, DIRECTIONS * sum(self.selection_sizes), bias=False)
        self.step_weight = nn.Parameter(torch.randn(DIRECTIONS, rank, width) * (3 * rank) ** -0.5)
        delta = torch.empty(DIRECTIONS, width).uniform_(*map(math.log, INITIAL_DELTA_RANGE)).exp()
        self.step_bias = nn.Parameter(delta.expm1().log())
        rates = torch.arange(1.0, states + 1)
        self.log_rate = nn.Parameter(rates.log()[:, None].repeat(DIRECTIONS, 1, width))
        self.skip = nn.Parameter(torch.ones(width))
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        x = x.movedim(1, -1)  # (B, H, W, D)
        u = F.silu(self.expand(x))
        # Splitting the weights, not the activations, leaves each operand contiguous.
        weights = self.select.weight.unflatten(0, (DIRECTIONS, -1)).split(self.selection_sizes, 1)
        delta, b, c = (F.linear(u, weight.flatten(0, 1)) for weight in weights)
        # delta is the scan's largest operand: write it once, in float32, with the bias fused.
        with torch.autocast(x.device.type, enabled=False):
            weight = torch.block_diag(*self.step_weight).T
            bias = self.step_bias.flatten()
            delta = delta.to(weight.dtype).movedim(-1, 1)
            delta = F.conv2d(delta, weight[..., None, None], bias).movedim(1, -1)
        delta, b, c = (t.unflatten(-1, (DIRECTIONS, -1)) for t in (delta, b, c))
        y = self.scan(u, delta, -self.log_rate.exp(), b, c)
        y = self.norm((u * self.skip.to(u.dtype)).add_(y.to(u.dtype)))
        return self.project(y * F.silu(self.gate(x))).movedim(-1, 1)

    def scan(self, u: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
        """Scan with softplus(`delta`). The ONNX export overrides this method."""
        return four_way_scan(u, delta, a, b, c, softplus=True)


class HybridBlock(nn.Module):
    """M-T DHB: channel attention in parallel with the scan, interaction, then feed-forward.

    `heads` must divide `width`. `states` is the scan's state size and `expansion` the
    feed-forward's factor. `without` can omit "scan", "attention" or "interaction" (Table V);
    without the scan, this is Restormer's block.
    """

    def __init__(
        self,
        width: int,
        heads: int,
        states: int = 16,
        expansion: float = 2.66,
        without: Collection[str] = (),
    ) -> None:
        super().__init__()
        check_parts(without, BLOCK_PARTS)
        self.norm = ChannelNorm(width)
        self.attention = None if "attention" in without else ChannelAttention(width, heads)
        self.state_space = None if "scan" in without else VisionStateSpace(width, states)
        has_interaction = self.attention and self.state_space and "interaction" not in without
        self.interaction = DualInteraction(width) if has_interaction else None
        self.feed_forward = nn.Sequential(ChannelNorm(width), GatedFeedForward(width, expansion))

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(x)
        streams = [self.attention(normed, normed)] if self.attention else []
        streams += [self.state_space(normed)] if self.state_space else []
        x = x + self.interaction(*streams) if self.interaction else sum(streams, x)
        return x + self.feed_forward(x)


class ConvBlock(nn.Sequential):
    """A residual pair of 3x3 convolutions: the fastest block on a CPU at high resolution."""

    def __init__(self, width: int) -> None:
        super().__init__(
            nn.Conv2d(width, width, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, width, 3, padding=1, bias=False),
        )

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).add_(x)
