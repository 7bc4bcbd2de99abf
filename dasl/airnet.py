"""AirNet (Li et al. 2022): a contrastive embedding of the degradation guides the restoration."""

from collections.abc import Collection

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dasl.blocks import BackboneOutput, OperatorConfig, make_conv
from dasl.contrast import MomentumContrast

NEGATIVE_SLOPE = 0.1


class DeformableConv(nn.Module):
    """A 3x3 convolution with per-pixel tap offsets and modulation (Zhu et al. 2019)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.taps = make_conv(width, width)
        self.steer = make_conv(2 * width, 27, bias=True)
        for parameter in self.steer.parameters():
            nn.init.normal_(parameter, std=1e-4)  # It starts as an ordinary convolution.

    def forward(self, x: Tensor, guide: Tensor) -> Tensor:
        height, width = x.shape[2:]
        predicted = self.steer(torch.cat([x, guide], 1)).float().unflatten(1, (9, 3))
        rows = torch.arange(height, device=x.device) + 0.5
        columns = torch.arange(width, device=x.device) + 0.5
        output = x.new_zeros(())
        source = x.float()
        for tap, (dy, dx, modulation) in enumerate(predicted.permute(1, 2, 0, 3, 4)):
            i, j = divmod(tap, 3)
            grid = [(columns + j - 1 + dx) / width, (rows[:, None] + i - 1 + dy) / height]
            sampled = F.grid_sample(source, 2 * torch.stack(grid, -1) - 1, align_corners=False)
            weight = self.taps.weight[:, :, i, j, None, None]
            output = output + F.conv2d(sampled, weight) * modulation.sigmoid()[:, None].to(x.dtype)
        return output


def _make_pointwise_mlp(width: int) -> nn.Sequential:
    return nn.Sequential(
        make_conv(width, width, 1), nn.LeakyReLU(NEGATIVE_SLOPE), make_conv(width, width, 1)
    )


class GuidedUnit(nn.Module):
    """A deformable convolution and a spatial feature transform, both conditioned on `guide`."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.deform = DeformableConv(width)
        self.scale = _make_pointwise_mlp(width)
        self.shift = _make_pointwise_mlp(width)
        self.convolve = make_conv(width, width, bias=True)

    def forward(self, x: Tensor, guide: Tensor) -> Tensor:
        x = x + self.deform(x, guide) + x * self.scale(guide) + self.shift(guide)
        return self.convolve(F.leaky_relu(x, NEGATIVE_SLOPE))


class GuidedBlock(nn.Module):
    """Two guided units, of which DASL's SVEO replaces the second."""

    def __init__(self, width: int, operators: OperatorConfig) -> None:
        super().__init__()
        self.first = GuidedUnit(width)
        self.second = operators.make_sveo_block(width) if operators.has_sveo else GuidedUnit(width)

    def forward(self, x: Tensor, guide: Tensor) -> Tensor:
        y = F.leaky_relu(self.first(x, guide), NEGATIVE_SLOPE)
        return x + (
            self.second(y, guide) if isinstance(self.second, GuidedUnit) else self.second(y)
        )


class ResidualGroup(nn.Module):
    """Guided `modules` in sequence, then `end`, with a skip connection around them all."""

    def __init__(self, modules: list[nn.Module], end: nn.Module) -> None:
        super().__init__()
        self.links = nn.ModuleList(modules)
        self.end = end

    def forward(self, x: Tensor, guide: Tensor) -> Tensor:
        y = x
        for module in self.links:
            y = module(y, guide)
        return x + self.end(y)


class EncoderBlock(nn.Module):
    def __init__(self, in_channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(in_channels, width, 3, stride, 1, bias=False),
            nn.BatchNorm2d(width),
            nn.LeakyReLU(NEGATIVE_SLOPE),
            make_conv(width, width),
            nn.BatchNorm2d(width),
        )
        skip = nn.Conv2d(in_channels, width, 1, stride, bias=False)
        self.skip = nn.Sequential(skip, nn.BatchNorm2d(width))

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu(self.body(x) + self.skip(x), NEGATIVE_SLOPE)


class DegradationEncoder(nn.Module):
    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        embedding_size = 4 * width
        self.guide = EncoderBlock(in_channels, width, 1)
        self.deep = nn.Sequential(
            EncoderBlock(width, embedding_size // 2, 2),
            EncoderBlock(embedding_size // 2, embedding_size, 2),
        )
        self.head = nn.Sequential(
            nn.Linear(embedding_size, embedding_size),
            nn.LeakyReLU(NEGATIVE_SLOPE),
            nn.Linear(embedding_size, embedding_size),
        )

    def embed_latent(self, latent: Tensor) -> Tensor:
        """Return the unit-length embedding (B,C) of `latent` (B,C,H,W)."""
        return F.normalize(self.head(latent.mean((2, 3))).float())

    def forward(self, image: Tensor) -> Tensor:
        return self.embed_latent(self.deep(self.guide(image)))


class AirNet(nn.Module):
    """`groups` groups of `depth` guided blocks, each of `width` channels.

    `operators` and `ratio` are as in `DASL`. There is no bottleneck, so the SVAO ends the middle
    group.
    """

    def __init__(
        self,
        in_channels: int,
        width: int,
        groups: int,
        depth: int,
        operators: Collection[str] = (),
        ratio: int = 2,
    ) -> None:
        super().__init__()
        operator_config = OperatorConfig(operators, ratio)
        self.size_multiple = operator_config.size_multiple
        self.latent_width = 4 * width
        self.encoder = DegradationEncoder(in_channels, width)
        self.contrast = MomentumContrast(self.encoder, self.latent_width)

        def make_group(i: int) -> ResidualGroup:
            svao = operator_config.make_svao_block(width) if i == groups // 2 else nn.Identity()
            end = nn.Sequential(svao, make_conv(width, width, bias=True))
            return ResidualGroup([GuidedBlock(width, operator_config) for _ in range(depth)], end)

        self.stem = make_conv(in_channels, width, bias=True)
        self.body = ResidualGroup(
            [make_group(i) for i in range(groups)], make_conv(width, width, bias=True)
        )
        self.tail = make_conv(width, 3, bias=True)

    def forward(self, image: Tensor) -> BackboneOutput:
        """Return the one stage's residual, and the degradation encoder's latent."""
        guide = self.encoder.guide(image)
        restored = self.tail(self.body(self.stem(image), guide))
        return BackboneOutput([restored - image], self.encoder.deep(guide))

    def contrastive_loss(self, latent: Tensor, second_view: Tensor) -> Tensor:
        """Return the InfoNCE loss. `second_view` is another crop of each image of `latent`."""
        return self.contrast(self.encoder, self.encoder.embed_latent(latent), second_view)
