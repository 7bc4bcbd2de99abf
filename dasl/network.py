"""DASL's operators on a U-Net of MPRNet's channel-attention blocks."""

from collections.abc import Collection, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from dasl.blocks import CAB, OPERATORS, BackboneOutput, OperatorConfig, make_conv
from dasl.operators import SVAO, SVEO

AMOUNT_COUNT = 5


class Conditioning(nn.Module):
    """A gain and an offset for each channel (FiLM), from (B,5) amounts. It is not in the paper."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.codebooks = nn.Parameter(torch.randn(AMOUNT_COUNT, 2 * width))

    def forward(self, x: Tensor, amounts: Tensor) -> Tensor:
        # Scaled by 1/8, so that these codebooks can share the learning rate of MTAIR's.
        modulation = (amounts[:, :, None] / 8 * self.codebooks).sum(1)
        gain, offset = modulation[:, :, None, None].chunk(2, 1)
        return torch.addcmul(offset.to(x.dtype), x, (1 + gain).to(x.dtype))


class DASL(nn.Module):
    """A U-Net with an SVAO at the bottleneck, and an SVEO in every second block above it.

    The input is (B, in_channels, H, W), with H and W divisible by `self.size_multiple`.

    Args:
        widths: Each level's channel count, finest first.
        depths: Each level's block count.
        gate_spacing: The grid of the blocks' local gates, in input pixels; 0 makes them global.
        svao_window: The SVAO's window, in input pixels; 0 makes it global.
        operators: Which of "sveo" and "svao" to include.
        ratio: The SVEO's unshuffle factor.
        steered: Whether the `amounts` given to `decode` condition the skips and the latent.
    """

    def __init__(
        self,
        in_channels: int,
        widths: Sequence[int],
        depths: Sequence[int],
        gate_spacing: int = 0,
        svao_window: int = 0,
        operators: Collection[str] = OPERATORS,
        ratio: int = 2,
        steered: bool = False,
    ) -> None:
        super().__init__()
        operator_config = OperatorConfig(operators, ratio)
        last_level = len(widths) - 1
        self.size_multiple = 2 ** (last_level - 1) * max(operator_config.size_multiple, 2)
        self.latent_width = widths[-1]

        def make_block(level: int, has_sveo: bool) -> CAB:
            width = widths[level]
            first = make_conv(width, width, bias=True)
            second = SVEO(width, ratio, gain=0.6) if has_sveo else make_conv(width, width)
            body = nn.Sequential(first, nn.ReLU(inplace=True), second)
            return CAB(width, body, bias=True, spacing=gate_spacing >> level)

        def make_level(level: int) -> nn.Sequential:
            has_sveo = operator_config.has_sveo and level < last_level
            return nn.Sequential(
                *(make_block(level, has_sveo and i % 2 == 1) for i in range(depths[level]))
            )

        self.stem = make_conv(in_channels, widths[0], bias=True)
        self.encoders = nn.ModuleList(map(make_level, range(last_level)))
        self.decoders = nn.ModuleList(map(make_level, range(last_level)))
        self.downs = nn.ModuleList(
            nn.Conv2d(fine, coarse, 2, 2, bias=False) for fine, coarse in pairwise(widths)
        )
        self.ups = nn.ModuleList(
            nn.ConvTranspose2d(coarse, fine, 2, 2, bias=False) for fine, coarse in pairwise(widths)
        )
        self.svao = SVAO(widths[-1], svao_window >> last_level) if "svao" in operators else None
        self.bottleneck = make_level(last_level)
        self.tail = make_conv(widths[0], 3)
        self.conditioning = nn.ModuleList(map(Conditioning, widths[1:] if steered else ()))

    def encode(self, x: Tensor) -> list[Tensor]:
        """Return each level's features, finest first."""
        x = self.stem(x)
        features = []
        for encoder, down in zip(self.encoders, self.downs, strict=True):
            features.append(encoder(x))
            x = down(features[-1])
        return [*features, self.bottleneck(x + self.svao(x) if self.svao else x)]

    def decode(self, features: list[Tensor], amounts: Tensor | None = None) -> BackboneOutput:
        """Decode `features` from `encode`, with `amounts` (B,5) in 0..2 if the network is steered.

        The list is emptied, so that each level's memory is freed after its use.
        """
        for i, conditioning in enumerate(self.conditioning, 1):
            features[i] = conditioning(features[i], amounts)
        x = latent = features.pop()
        for i in reversed(range(len(features))):
            x = self.decoders[i](self.ups[i](x).add_(features.pop()))
        return BackboneOutput([self.tail(x)], latent)

    def forward(self, x: Tensor, amounts: Tensor | None = None) -> BackboneOutput:
        return self.decode(self.encode(x), amounts)
