"""Blocks that DASL's backbones share. `width` in a constructor is a channel count."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dasl.operators import SVAO, SVEO

GATE_REDUCTION = 4
OPERATORS = ("sveo", "svao")


class BackboneOutput(NamedTuple):
    """The output of every backbone in this package."""

    residuals: list[Tensor]  # Each stage's (B,3,H,W) residual, to be added to the image.
    latent: Tensor


def make_conv(in_channels: int, out_channels: int, size: int = 3, bias: bool = False) -> nn.Conv2d:
    """Return a convolution with an odd kernel `size`, padded to preserve height and width."""
    return nn.Conv2d(in_channels, out_channels, size, padding=size // 2, bias=bias)


class ResidualBlock(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class PReLU(nn.PReLU):
    """One learnt slope. For inference on a CPU, an in-place leaky ReLU is many times faster."""

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cpu and not torch.is_grad_enabled():
            return F.leaky_relu_(x, self.weight.item())
        return super().forward(x)


@dataclass(frozen=True)
class OperatorConfig:
    """Which of DASL's operators a backbone has, and the SVEO's ratio."""

    names: Collection[str]
    ratio: int

    def __post_init__(self) -> None:
        if unknown := set(self.names) - set(OPERATORS):
            raise ValueError(f"operators has {unknown.pop()!r}, which is not one of {OPERATORS}")

    @property
    def has_sveo(self) -> bool:
        return "sveo" in self.names

    @property
    def size_multiple(self) -> int:
        """The number that must divide the height and width of a block's input."""
        return self.ratio if self.has_sveo else 1

    def make_sveo_block(self, width: int) -> nn.Module:
        """Return an SVEO with a skip connection, to replace a residual block."""
        return ResidualBlock(SVEO(width, self.ratio, gain=0.1))

    def make_svao_block(self, width: int) -> nn.Module:
        """Return an SVAO with a skip connection, or the identity if the SVAO is disabled."""
        return ResidualBlock(SVAO(width)) if "svao" in self.names else nn.Identity()


class CAB(nn.Module):
    """Channel-attention block: adds `body`'s output, gated by its channel means.

    With `spacing` above 0, the means are local, on a grid of that many pixels. A tile then gets
    the same gates as it would within the whole image.
    """

    def __init__(self, width: int, body: nn.Module, bias: bool, spacing: int = 0) -> None:
        super().__init__()
        self.body = body
        self.spacing = spacing
        hidden = max(width // GATE_REDUCTION, 1)
        squeeze = nn.Linear(width, hidden, bias)
        excite = nn.Linear(hidden, width, bias)
        if bias:  # With so few units, every ReLU could otherwise be inactive at initialisation.
            nn.init.constant_(squeeze.bias, 0.3)
        self.gate = nn.Sequential(squeeze, nn.ReLU(), excite, nn.Sigmoid())

    @classmethod
    def create_original(cls, width: int, activation: nn.Module) -> "CAB":
        """Return MPRNet's CAB: two 3x3 convolutions around `activation`, with global gates."""
        body = nn.Sequential(make_conv(width, width), activation, make_conv(width, width))
        return cls(width, body, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        residual = self.body(x)
        if not self.spacing:
            return x + residual * self.gate(residual.mean((2, 3)))[:, :, None, None]
        return torch.addcmul(x, residual, self.compute_local_gates(residual))

    def compute_local_gates(self, residual: Tensor) -> Tensor:
        """Return a gate in 0..1 for each element of `residual`, (B,C,H,W)."""
        (pool_rows, upsample_rows), (pool_columns, upsample_columns) = self.make_band_weights(
            residual
        )
        means = pool_columns @ _multiply_rows(pool_rows, residual.movedim(1, -1))
        return _multiply_rows(upsample_rows, upsample_columns @ self.gate(means)).movedim(-1, 1)

    def make_band_weights(self, x: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield two matrices per spatial axis: triangular pooling over four bands of `spacing`
        pixels (bands, length), and linear upsampling (length, bands)."""
        for length in x.shape[2:]:
            bands = torch.arange((length + self.spacing - 1) // self.spacing, device=x.device)
            positions = (torch.arange(length, device=x.device) + 0.5) / self.spacing - 0.5
            distance = (positions - bands[:, None]).abs()
            pool = (2 - distance).relu()
            upsample = (1 - distance).relu()
            pool = pool / pool.sum(1, keepdim=True)
            upsample = upsample / upsample.sum(0, keepdim=True)
            yield pool.to(x.dtype), upsample.T.to(x.dtype)


def _multiply_rows(weights: Tensor, x: Tensor) -> Tensor:
    """Apply `weights` (M,H) to `x` (B,H,W,C). `@` would copy `x` to fold it into one matrix."""
    product = torch.bmm(weights.expand(len(x), -1, -1), x.flatten(2))
    return product.unflatten(2, x.shape[2:])
