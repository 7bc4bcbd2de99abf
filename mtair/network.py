"""The MTAIR U-Net."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mtair.ablations import BLOCK_PARTS, PROMPT_PARTS, check_parts
from mtair.blocks import ConvBlock, HybridBlock
from mtair.layers import make_pointwise_conv
from mtair.prompts import PromptBlock, amounts_to_logits


class MTAIROutput(NamedTuple):
    residuals: list[Tensor]  # Each stage's (B,3,H,W) residual, to be added to the image.
    latent: Tensor
    prompt_logits: dict[int, Tensor]  # (B,5) for each level with a prompt block; 0 is the finest.


class MTAIR(nn.Module):
    """A U-Net with prompt blocks on its skip connections and its latent.

    The input is (B, in_channels, H, W), with H and W divisible by `self.size_multiple`.
    Each sequence has one entry per level, finest first.

    Args:
        widths: Channel counts.
        depths: Block counts.
        heads: Attention heads. A level with 0 has convolution blocks instead of attention blocks.
        prompt_sides: Sizes of the spatial codebooks. A level with 0 has no prompt block.
        states: The scan's state size N.
        expansion: The feed-forward's expansion factor.
        convolutions: Counts of extra convolution blocks at the start of each level.
        hybrid_levels: How many of the finest levels have the scan; None means all.
        refinement: The count of refinement blocks. Above 0, the layout is Restormer's: resampling
            has 3x3 convolutions, and the finest decoder level has twice the channels.
        without: The parts that an ablation omits.
        steered: Whether the `amounts` given to `decode` set the prompt logits.
    """

    def __init__(
        self,
        in_channels: int,
        widths: Sequence[int],
        depths: Sequence[int],
        heads: Sequence[int],
        prompt_sides: Sequence[int],
        states: int,
        expansion: float,
        convolutions: Sequence[int] = (),
        hybrid_levels: int | None = None,
        refinement: int = 0,
        without: Collection[str] = (),
        steered: bool = False,
    ) -> None:
        super().__init__()
        check_parts(without, (*BLOCK_PARTS, "prompts", *PROMPT_PARTS))
        block_ablations = set(without) & set(BLOCK_PARTS)
        prompt_ablations = set(without) & set(PROMPT_PARTS)
        self.size_multiple = 2 ** (len(widths) - 1)
        self.latent_width = widths[-1]

        def make_block(level: int, width: int, is_hybrid: bool) -> nn.Module:
            if not heads[level]:
                return ConvBlock(width)
            ablations = block_ablations if is_hybrid else {"scan"}
            return HybridBlock(width, heads[level], states, expansion, ablations)

        def make_level(level: int, width: int) -> nn.Sequential:
            is_hybrid = hybrid_levels is None or level < hybrid_levels
            return nn.Sequential(
                *(ConvBlock(width) for _ in range(convolutions[level] if convolutions else 0)),
                *(make_block(level, width, is_hybrid) for _ in range(depths[level])),
            )

        out_width = 2 * widths[0] if refinement else widths[0]
        make_down = _make_unshuffle_conv if refinement else _make_strided_conv
        make_up = _make_shuffle_conv if refinement else _make_transposed_conv
        self.stem = nn.Conv2d(in_channels, widths[0], 3, padding=1, bias=not refinement)
        self.encoders = nn.ModuleList(make_level(i, width) for i, width in enumerate(widths))
        self.prompts = nn.ModuleDict(
            {
                str(i): PromptBlock(widths[i], size, without=prompt_ablations, steered=steered)
                for i, size in enumerate(prompt_sides)
                if size and "prompts" not in without
            }
        )
        self.downs = nn.ModuleList(make_down(fine, coarse) for fine, coarse in pairwise(widths))
        self.ups = nn.ModuleList(make_up(coarse, fine) for fine, coarse in pairwise(widths))
        self.merges = nn.ModuleList(
            nn.Identity() if refinement and i == 0 else make_pointwise_conv(2 * width, width)
            for i, width in enumerate(widths[:-1])
        )
        self.decoders = nn.ModuleList(
            make_level(i, width) for i, width in enumerate([out_width, *widths[1:-1]])
        )
        self.refinement = nn.Sequential(
            *(make_block(0, out_width, is_hybrid=False) for _ in range(refinement))
        )
        self.tail = nn.Conv2d(out_width, 3, 3, padding=1, bias=False)

    def encode(self, x: Tensor) -> list[Tensor]:
        """Return each level's features, finest first."""
        features = [self.encoders[0](self.stem(x))]
        for down, encoder in zip(self.downs, self.encoders[1:], strict=True):
            features.append(encoder(down(features[-1])))
        return features

    def _apply_prompts(self, features: list[Tensor], amounts: Tensor | None) -> dict[int, Tensor]:
        """Replace each prompted level's entry in `features`, and return the logits used."""
        steering_logits = None if amounts is None else amounts_to_logits(amounts)
        logits = {}
        for key, block in self.prompts.items():
            level = int(key)
            features[level], logits[level] = block(features[level], steering_logits)
        return logits

    def decode(self, features: list[Tensor], amounts: Tensor | None = None) -> MTAIROutput:
        """Decode `features` from `encode`, with `amounts` (B,5) in 0..2 if the network is steered.

        The list is emptied, so that each level's memory is freed after its use.
        """
        logits = self._apply_prompts(features, amounts)
        x = latent = features.pop()
        for i in reversed(range(len(features))):
            x = self.decoders[i](_merge_skip(self.ups[i], self.merges[i], x, features.pop()))
        return MTAIROutput([self.tail(self.refinement(x))], latent, logits)

    def collect_statistics(self, features: list[Tensor], amounts: Tensor | None = None) -> None:
        """Run the part of `decode` that pools over the image, within `share_statistics`."""
        if any(isinstance(block, HybridBlock) for block in self.decoders.modules()):
            self.decode(features, amounts)
        else:
            self._apply_prompts(features, amounts)

    def forward(self, x: Tensor, amounts: Tensor | None = None) -> MTAIROutput:
        return self.decode(self.encode(x), amounts)


def _merge_skip(up: nn.Module, merge: nn.Module, x: Tensor, skip: Tensor) -> Tensor:
    if not (isinstance(up, nn.ConvTranspose2d) and isinstance(merge, nn.Conv2d)):
        return merge(torch.cat([up(x), skip], 1))
    # Both are linear, so fusing their weights avoids allocating the network's largest tensor.
    up_weight, skip_weight = merge.weight.chunk(2, 1)
    fused_weight = F.conv2d(up.weight, up_weight)
    return F.conv_transpose2d(x, fused_weight, stride=2).add_(F.conv2d(skip, skip_weight))


# 2x2 kernels of stride 2 are a pixel (un)shuffle and a 1x1 convolution in one operation.
def _make_strided_conv(in_channels: int, out_channels: int) -> nn.Module:
    return nn.Conv2d(in_channels, out_channels, 2, 2, bias=False)


def _make_transposed_conv(in_channels: int, out_channels: int) -> nn.Module:
    return nn.ConvTranspose2d(in_channels, out_channels, 2, 2, bias=False)


def _make_unshuffle_conv(in_channels: int, out_channels: int) -> nn.Module:
    convolution = nn.Conv2d(in_channels, out_channels // 4, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.PixelUnshuffle(2))


def _make_shuffle_conv(in_channels: int, out_channels: int) -> nn.Module:
    convolution = nn.Conv2d(in_channels, out_channels * 4, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.PixelShuffle(2))
