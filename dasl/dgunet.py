"""DGUNet (Mou et al. 2022): proximal gradient descent, unfolded into stages."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dasl.blocks import CAB, BackboneOutput, OperatorConfig, PReLU, ResidualBlock, make_conv
from dasl.operators import SVEO

LEVEL_COUNT = 4
NEGATIVE_SLOPE = 0.2


def _make_image_operator(hidden: int) -> ResidualBlock:
    return ResidualBlock(make_conv(3, hidden, bias=True), PReLU(), make_conv(hidden, 3, bias=True))


class GradientStep(nn.Module):
    """x - r Aᵀ(A x - y), where small networks approximate the unknown degradation A and Aᵀ."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.degrade = _make_image_operator(hidden)
        self.transpose = _make_image_operator(hidden)
        self.rate = nn.Parameter(torch.tensor([0.5]))

    def forward(self, estimate: Tensor, image: Tensor) -> Tensor:
        return estimate - self.rate * self.transpose(self.degrade(estimate) - image)


class HalfInstanceBlock(nn.Module):
    """Two convolutions, with instance normalisation of half the channels between them.

    DASL's SVEO replaces the second. It has two groups, which makes it smaller than a 3x3.
    """

    def __init__(self, in_channels: int, width: int, operators: OperatorConfig) -> None:
        super().__init__()
        self.skip = make_conv(in_channels, width, 1, bias=True)
        self.first = make_conv(in_channels, width, bias=True)
        self.norm = nn.GroupNorm(width // 2, width // 2)
        self.second = (
            SVEO(width, operators.ratio, gain=0.6, groups=2)
            if operators.has_sveo
            else make_conv(width, width, bias=True)
        )

    def forward(self, x: Tensor) -> Tensor:
        normed, identity = self.first(x).chunk(2, 1)
        y = torch.cat([self.norm(normed).to(identity.dtype), identity], 1)
        y = F.leaky_relu(y, NEGATIVE_SLOPE)
        return F.leaky_relu(self.second(y), NEGATIVE_SLOPE) + self.skip(x)


class StageFusion(nn.Module):
    """The previous stage's encoder and decoder features scale and shift this stage's."""

    def __init__(self, decoder_width: int, width: int) -> None:
        super().__init__()
        self.from_decoder = make_conv(decoder_width, width, bias=True)
        self.from_encoder = make_conv(width, width, bias=True)
        self.scale = make_conv(width, width, bias=True)
        self.shift = make_conv(width, width, bias=True)

    def forward(self, x: Tensor, encoded: Tensor, decoded: Tensor) -> Tensor:
        previous = F.leaky_relu(self.from_encoder(encoded) + self.from_decoder(decoded), 0.1)
        return x + x * self.scale(previous).sigmoid() + self.shift(previous)


class SubspaceMerge(nn.Module):
    """Projects the previous stage's features onto `rank` learnt basis maps, and merges them in."""

    def __init__(self, width: int, rank: int) -> None:
        super().__init__()
        self.basis = make_conv(2 * width, rank, bias=True)
        self.merge = make_conv(2 * width, width, bias=True)

    def forward(self, x: Tensor, features: Tensor) -> Tensor:
        basis = F.normalize(self.basis(torch.cat([x, features], 1)).flatten(2).float(), dim=2)
        with torch.autocast(x.device.type, enabled=False):
            # The ridge term keeps the projection defined on flat and tiny images.
            gram = basis @ basis.mT + 1e-4 * torch.eye(basis.shape[1], device=x.device)
            weights = torch.linalg.solve_ex(gram, basis @ features.flatten(2).float().mT)[0]
            projected = (weights.mT @ basis).reshape(features.shape).to(x.dtype)
        return x + self.merge(torch.cat([x, projected], 1))


class StageState(NamedTuple):
    """The outputs of a stage that the next stage reads."""

    estimate: Tensor
    features: Tensor
    encoded: Sequence[Tensor]
    decoded: Sequence[Tensor]
    latent: Tensor


class UnfoldedStage(nn.Module):
    """A gradient step, then a U-Net as the proximal map. `rank` is 0 for the first stage."""

    def __init__(
        self, widths: Sequence[int], hidden: int, rank: int, operators: OperatorConfig
    ) -> None:
        super().__init__()
        width_pairs = list(pairwise(widths))
        top_width = widths[0]
        bottom_width = widths[-1]
        self.descend = GradientStep(hidden)
        self.stem = nn.Sequential(make_conv(3, top_width), CAB.create_original(top_width, PReLU()))
        self.merge = SubspaceMerge(top_width, rank) if rank else None
        self.encoders = nn.ModuleList(
            HalfInstanceBlock(fine, coarse, operators) for fine, coarse in width_pairs
        )
        self.fusions = nn.ModuleList(
            StageFusion(fine, coarse) for fine, coarse in width_pairs if rank
        )
        self.downs = nn.ModuleList(
            nn.Conv2d(coarse, coarse, 4, 2, 1, bias=False) for _, coarse in width_pairs
        )
        self.bottleneck = nn.Sequential(
            HalfInstanceBlock(bottom_width, bottom_width, operators),
            operators.make_svao_block(bottom_width),
        )
        self.ups = nn.ModuleList(
            nn.ConvTranspose2d(coarse, fine, 2, 2) for fine, coarse in width_pairs
        )
        self.skips = nn.ModuleList(
            make_conv(coarse, fine, bias=True) for fine, coarse in width_pairs
        )
        self.decoders = nn.ModuleList(
            HalfInstanceBlock(2 * fine, fine, operators) for fine, _ in width_pairs
        )
        self.restore = make_conv(top_width, 3, 1)
        self.carry = ResidualBlock(make_conv(top_width, top_width, 1))

    def forward(self, image: Tensor, previous: StageState | None = None) -> StageState:
        estimate = self.descend(previous.estimate if previous else image, image)
        x = self.stem(estimate)
        x = self.merge(x, previous.features) if self.merge and previous else x
        encoded = []
        decoded: list[Tensor] = []
        for i, (encoder, down) in enumerate(zip(self.encoders, self.downs, strict=True)):
            x = encoder(x)
            x = self.fusions[i](x, previous.encoded[i], previous.decoded[i]) if previous else x
            encoded.append(x)
            x = down(x)
        x = latent = self.bottleneck(x)
        for i in reversed(range(len(encoded))):
            x = self.decoders[i](torch.cat([self.ups[i](x), self.skips[i](encoded[i])], 1))
            decoded.insert(0, x)
        return StageState(estimate + self.restore(x), self.carry(x), encoded, decoded, latent)


class DGUNet(nn.Module):
    """Maps (B,3,H,W), with H and W divisible by `self.size_multiple`, to one residual per stage.

    Args:
        width: The channel count of the U-Nets' finest level.
        step: The channels added at each coarser level.
        extra: The channels added in the last stage.
        stages: The stage count. All but the first and the last share their weights.
        rank: The dimension of the subspace through which a stage reads the previous one.
        hidden: The channel count in the gradient step's networks.
        operators, ratio: As in `DASL`.
    """

    def __init__(
        self,
        in_channels: int,
        width: int,
        step: int,
        extra: int,
        stages: int,
        rank: int,
        hidden: int,
        operators: Collection[str] = (),
        ratio: int = 2,
    ) -> None:
        super().__init__()
        operator_config = OperatorConfig(operators, ratio)
        widths = [width + i * step for i in range(LEVEL_COUNT)]
        # Instance normalisation needs more than one pixel at the bottleneck.
        self.size_multiple = 2 ** (LEVEL_COUNT - 1) * max(operator_config.size_multiple, 2)
        self.latent_width = widths[-1]
        self.middle_stage_count = stages - 2
        self.first = UnfoldedStage(widths, hidden, 0, operator_config)
        self.middle = UnfoldedStage(widths, hidden, rank, operator_config)
        self.descend = GradientStep(hidden)
        self.stem = nn.Sequential(
            make_conv(in_channels, width), CAB.create_original(width, PReLU())
        )
        self.tail = nn.Sequential(make_conv(2 * width, width + extra), make_conv(width + extra, 3))

    def forward(self, image: Tensor) -> BackboneOutput:
        """Return each stage's residual, and the last U-Net's bottleneck."""
        state = self.first(image)
        residuals = [state.estimate - image]
        for _ in range(self.middle_stage_count):
            state = self.middle(image, state)
            residuals.append(state.estimate - image)
        x = self.stem(self.descend(state.estimate, image))
        residuals.append(self.tail(torch.cat([x, state.features], 1)))
        return BackboneOutput(residuals, state.latent)
