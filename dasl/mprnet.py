"""MPRNet (Zamir et al. 2021): two U-Net stages on patches of the image, then one at full size."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from dasl.blocks import CAB, BackboneOutput, OperatorConfig, PReLU, ResidualBlock, make_conv

LEVEL_COUNT = 3


@dataclass(frozen=True)
class BlockFactory:
    """Creates sequences of CABs that share one activation. An SVEO replaces every second CAB."""

    activation: nn.Module
    operators: OperatorConfig

    def __call__(self, width: int, count: int) -> nn.Sequential:
        return nn.Sequential(
            *(
                self.operators.make_sveo_block(width)
                if self.operators.has_sveo and i % 2
                else CAB.create_original(width, self.activation)
                for i in range(count)
            )
        )


def _make_downsampler(in_channels: int, out_channels: int) -> nn.Sequential:
    # Average pooling equals bilinear downsampling by 2.
    return nn.Sequential(nn.AvgPool2d(2), make_conv(in_channels, out_channels, 1))


def _make_upsampler(in_channels: int, out_channels: int) -> nn.Sequential:
    # The two operations commute, and this order is cheaper.
    return nn.Sequential(
        make_conv(in_channels, out_channels, 1), nn.Upsample(scale_factor=2, mode="bilinear")
    )


class StageEncoder(nn.Module):
    """With `fuse`, each level adds the previous stage's encoder and decoder features."""

    def __init__(self, widths: Sequence[int], make_blocks: BlockFactory, fuse: bool) -> None:
        super().__init__()
        self.downs = nn.ModuleList(
            [nn.Identity(), *(_make_downsampler(fine, coarse) for fine, coarse in pairwise(widths))]
        )
        self.levels = nn.ModuleList(make_blocks(width, 2) for width in widths)
        self.levels[-1] = nn.Sequential(
            self.levels[-1], make_blocks.operators.make_svao_block(widths[-1])
        )
        self.fusions = nn.ModuleList(make_conv(2 * width, width, 1) for width in widths if fuse)

    def forward(self, x: Tensor, previous: Sequence[Tensor] = ()) -> list[Tensor]:
        features = []
        for i, (down, level) in enumerate(zip(self.downs, self.levels, strict=True)):
            x = level(down(x))
            x = x + self.fusions[i](previous[i]) if previous else x
            features.append(x)
        return features


class StageDecoder(nn.Module):
    def __init__(self, widths: Sequence[int], make_blocks: BlockFactory) -> None:
        super().__init__()
        self.levels = nn.ModuleList(make_blocks(width, 2) for width in widths)
        self.skips = nn.ModuleList(make_blocks(width, 1) for width in widths[:-1])
        self.ups = nn.ModuleList(_make_upsampler(coarse, fine) for fine, coarse in pairwise(widths))

    def forward(self, encoded: Sequence[Tensor]) -> list[Tensor]:
        features = [self.levels[-1](encoded[-1])]
        for i in reversed(range(len(self.ups))):
            features.insert(0, self.levels[i](self.ups[i](features[0]) + self.skips[i](encoded[i])))
        return features


class SupervisedAttention(nn.Module):
    """Ends a stage: predicts a residual, and gates the features by the restored image."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.restore = make_conv(width, 3, 1)
        self.mask = make_conv(3, width, 1)
        self.carry = make_conv(width, width, 1)

    def forward(self, x: Tensor, image: Tensor) -> tuple[Tensor, Tensor]:
        residual = self.restore(x)
        return x + self.carry(x) * self.mask(image + residual).sigmoid(), residual


def _split_halves(x: Tensor, axis: int) -> Tensor:
    """Halve each image along `axis`, giving a batch of twice the size."""
    return torch.cat(x.chunk(2, axis))


def _join_halves(x: Tensor, axis: int) -> Tensor:
    return torch.cat(x.chunk(2), axis)


class MPRNet(nn.Module):
    """Maps (B,3,H,W), with H and W divisible by `self.size_multiple`, to three stages' residuals.

    Args:
        width: The channel count of the U-Nets' finest level.
        step: The channels added at each coarser level.
        extra: The channels added in the last stage.
        depth: The block count in each of the last stage's three groups.
        operators, ratio: As in `DASL`.
    """

    def __init__(
        self,
        in_channels: int,
        width: int,
        step: int,
        extra: int,
        depth: int,
        operators: Collection[str] = (),
        ratio: int = 2,
    ) -> None:
        super().__init__()
        make_blocks = BlockFactory(PReLU(), OperatorConfig(operators, ratio))
        widths = [width + i * step for i in range(LEVEL_COUNT)]
        last_width = width + extra
        self.size_multiple = 2**LEVEL_COUNT * make_blocks.operators.size_multiple
        self.latent_width = widths[-1]
        self.stems = nn.ModuleList(
            nn.Sequential(make_conv(in_channels, width), make_blocks(width, 1)) for _ in range(3)
        )
        self.encoders = nn.ModuleList(
            StageEncoder(widths, make_blocks, fuse) for fuse in (False, True)
        )
        self.decoders = nn.ModuleList(StageDecoder(widths, make_blocks) for _ in range(2))
        self.ends = nn.ModuleList(SupervisedAttention(width) for _ in range(2))
        self.merges = nn.ModuleList([make_conv(2 * width, width), make_conv(2 * width, last_width)])
        self.groups = nn.ModuleList(
            ResidualBlock(make_blocks(last_width, depth), make_conv(last_width, last_width))
            for _ in range(LEVEL_COUNT)
        )

        def make_projection(level: int) -> nn.Sequential:
            ups = (_make_upsampler(widths[i], widths[i - 1]) for i in range(level, 0, -1))
            return nn.Sequential(*ups, make_conv(width, last_width, 1))

        self.from_encoder = nn.ModuleList(map(make_projection, range(LEVEL_COUNT)))
        self.from_decoder = nn.ModuleList(map(make_projection, range(LEVEL_COUNT)))
        self.tail = make_conv(last_width, 3)

    def forward(self, image: Tensor) -> BackboneOutput:
        """Return each stage's residual, and the second stage's bottleneck."""
        halves = _split_halves(image, 2)
        quarters = _split_halves(halves, 3)
        encoded = [_join_halves(level, 3) for level in self.encoders[0](self.stems[0](quarters))]
        decoded = self.decoders[0](encoded)
        features, first_residual = self.ends[0](decoded[0], halves)

        x = self.merges[0](torch.cat([self.stems[1](halves), features], 1))
        previous = [torch.cat(pair, 1) for pair in zip(encoded, decoded, strict=True)]
        encoded = [_join_halves(level, 2) for level in self.encoders[1](x, previous)]
        decoded = self.decoders[1](encoded)
        features, second_residual = self.ends[1](decoded[0], image)

        x = self.merges[1](torch.cat([self.stems[2](image), features], 1))
        for i, group in enumerate(self.groups):
            x = group(x) + self.from_encoder[i](encoded[i]) + self.from_decoder[i](decoded[i])
        residuals = [_join_halves(first_residual, 2), second_residual, self.tail(x)]
        return BackboneOutput(residuals, encoded[-1])
