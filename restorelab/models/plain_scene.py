"""A scene stage of plain convolutions, for model directories without a scene stage of their own."""

from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from restorelab.degradations.tone import apply_soft_gain
from restorelab.models import scene_ops
from restorelab.models.config import PlainSceneConfig
from restorelab.models.scene import SceneOutput, SceneStage
from restorelab.models.steering import compute_amounts

GRID_SIZE = 24  # Cells per axis.


class SmoothCorrection(NamedTuple):
    """Smooth maps (B,C,h,w) that span the photo: a soft gain, then a gain and offset for haze."""

    light_gain: Tensor
    shoulder: Tensor
    haze_gain: Tensor
    haze_offset: Tensor

    @classmethod
    def from_outputs(cls, maps: Tensor, parameters: Tensor, amounts: Tensor) -> Self:
        """Create the correction from the fields of a `PlainSceneEstimate` and (B,2) `amounts`."""
        haze, low_light = amounts[:, :, None, None].split(1, 1)
        airlight, balance, shoulder = parameters[:, :, None, None].split([3, 3, 1], 1)
        depth, log_gain = F.softplus(maps).split(1, 1)
        haze_gain = (haze * (depth / 2).clamp(max=2)).exp()
        light_gain = (low_light * (2 * log_gain + balance / 8).clamp(0, 4.5)).exp()
        haze_offset = (0.85 + airlight / 4) * (1 - haze_gain)
        return cls(light_gain, shoulder.sigmoid(), haze_gain, haze_offset)

    def apply(
        self, crop: Tensor, size: tuple[int, int] | None = None, corner: tuple[int, int] = (0, 0)
    ) -> Tensor:
        gain, haze_gain, offset = (
            scene_ops.upsample_maps(maps, crop, size, corner)
            for maps in (self.light_gain, self.haze_gain, self.haze_offset)
        )
        return torch.addcmul(offset, apply_soft_gain(crop, gain, self.shoulder), haze_gain)


class PlainSceneEstimate(NamedTuple):
    logits: Tensor  # (B,2): haze, low light
    maps: Tensor  # (B,2,h,w): optical depth, log gain
    parameters: Tensor  # (B,7): airlight, white balance, shoulder


class ContextBlock(nn.Module):
    """Updates the local features from a global context vector, then the vector from them."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 3, padding=1)
        self.broadcast = nn.Linear(2 * width, width)
        self.gather = nn.Sequential(
            nn.Linear(4 * width, 2 * width), nn.GELU(), nn.Linear(2 * width, 2 * width)
        )

    def forward(self, x: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        x = x + self.second(F.relu(self.first(x) + self.broadcast(context)[:, :, None, None]))
        pooled = torch.cat([context, x.mean((2, 3)), x.amax((2, 3))], 1)
        return x, context + self.gather(pooled)


class PlainScene(SceneStage):
    """Its input is each cell's statistics, and texture features that tell pale colour from haze."""

    config: PlainSceneConfig

    def __init__(self, config: PlainSceneConfig) -> None:
        super().__init__()
        self.config = config
        width = config.layers["width"]
        texture_channels = config.layers["texture"]
        self.texture = _build_texture_encoder(texture_channels) if texture_channels else None
        self.stem = nn.Sequential(
            nn.Conv2d(scene_ops.CELL_FEATURE_COUNT + texture_channels, width, 2, 2),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1),
        )
        self.tones = nn.Sequential(
            nn.Linear(scene_ops.TONE_FEATURE_COUNT, 2 * width),
            nn.GELU(),
            nn.Linear(2 * width, 2 * width),
        )
        self.blocks = nn.ModuleList(ContextBlock(width) for _ in range(config.layers["depth"]))
        self.map_head = nn.Conv2d(width, 2, 3, padding=1, padding_mode="replicate")
        self.summary_head = nn.Linear(2 * width, 9)

    def predict(self, thumbnails: Tensor, overrides: Tensor | None = None) -> SceneOutput:
        if self.config.inference.mirrored and not self.training:
            estimate = self._estimate(scene_ops.append_flipped(thumbnails))
            logits, maps, parameters = map(scene_ops.average_flipped, estimate)
        else:
            logits, maps, parameters = self._estimate(thumbnails)
        if self.config.inference.spares_backdrops and not self.training:
            logits = logits.clone()
            logits[_has_black_backdrop(thumbnails), 1] = -torch.inf
        amounts = compute_amounts(logits, overrides, self.confidence)
        correction = SmoothCorrection.from_outputs(maps, parameters, amounts)
        return SceneOutput(logits, amounts, correction, maps)

    def _estimate(self, thumbnails: Tensor) -> PlainSceneEstimate:
        cell_size = max(thumbnails.shape[2] // GRID_SIZE, 1)
        cells = scene_ops.compute_cell_statistics(thumbnails, cell_size)
        features = [scene_ops.compute_cell_features(cells)]
        if self.texture:
            pixels = (4 * thumbnails - 2).contiguous(memory_format=torch.channels_last)
            features.append(F.adaptive_avg_pool2d(self.texture(pixels), cells.shape[2]))
        x = self.stem(torch.cat(features, 1).contiguous(memory_format=torch.channels_last))

        context = self.tones(scene_ops.compute_tone_features(cells))
        for block in self.blocks:
            x, context = block(x, context)
        logits, parameters = self.summary_head(context).float().split([2, 7], 1)
        # Sharp maps would draw halos round dark and bright objects.
        maps = scene_ops.box_filter(self.map_head(x).float())
        return PlainSceneEstimate(logits, maps, parameters)


def _build_texture_encoder(width: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(3, 16, 4, 4),
        nn.ReLU(inplace=True),
        nn.Conv2d(16, width, 3, 2, padding=1),
        nn.ReLU(inplace=True),
        nn.Conv2d(width, width, 3, 2, padding=1),
    )


def _has_black_backdrop(thumbnails: Tensor) -> Tensor:
    """Return (B,): whether most pixels have one tone, and the brightest are already bright."""
    brightness = thumbnails.amax(1).flatten(1).float()
    low, middle, high = brightness.quantile(brightness.new_tensor([0.1, 0.6, 0.98]), 1)
    return (middle - low < 1.5 / 255) & (high > 0.8)
