"""A scene stage whose backbone is a paper's network."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dasl import DASL
from mtair import MTAIR
from restorelab.models import scene_ops
from restorelab.models.black_point import limit_black_point
from restorelab.models.config import TEXTURE_KERNEL_SIZE, PaperSceneConfig
from restorelab.models.guided_correction import GLOBAL_PARAMETER_COUNT, GuidedCorrection
from restorelab.models.scene import Correction, SceneOutput, SceneStage
from restorelab.models.steering import can_skip_decoder, compute_amounts
from restorelab.names import DEGRADATIONS, SCENE_DEGRADATIONS


class PaperScene(SceneStage):
    """The backbone's input is the statistics and learnt texture features of the thumbnail's cells.

    The head `diagnose` classifies its latent, to which the photo's tone quantiles are added. The
    decoder, conditioned on the degradations to remove, predicts the maps, and the head `settle`
    the correction's global parameters. In eval mode, outputs are averaged over a horizontal flip.
    """

    config: PaperSceneConfig

    def __init__(self, config: PaperSceneConfig) -> None:
        super().__init__()
        self.config = config
        self.texture = nn.Conv2d(3, config.texture, TEXTURE_KERNEL_SIZE, TEXTURE_KERNEL_SIZE)
        backbone_class = MTAIR if config.backbone == "mtair" else DASL
        input_channels = scene_ops.CELL_FEATURE_COUNT + config.texture
        self.backbone = backbone_class(input_channels, **config.layers, steered=True)
        width = self.backbone.latent_width
        self.tones = nn.Sequential(
            nn.Linear(scene_ops.TONE_FEATURE_COUNT, width), nn.GELU(), nn.Linear(width, width)
        )
        self.diagnose = _build_head(width, len(SCENE_DEGRADATIONS))
        self.settle = _build_head(width, 2 + GLOBAL_PARAMETER_COUNT)
        with torch.no_grad():  # Mild initial corrections are not clamped, and so have gradients.
            self.backbone.tail.weight.mul_(0.1)

    def predict(self, thumbnails: Tensor, overrides: Tensor | None = None) -> SceneOutput:
        augmented = thumbnails if self.training else scene_ops.append_flipped(thumbnails)
        cells = scene_ops.compute_cell_statistics(augmented, self.config.cell)
        features = self._encode(augmented, cells)
        logits = self._merge_flips(self.diagnose(_pool_latent(features[-1])))
        amounts = compute_amounts(logits, overrides, self.confidence)
        if can_skip_decoder(self, amounts):
            return SceneOutput(logits, amounts)

        condition = _make_condition(amounts).repeat(len(augmented) // len(amounts), 1)
        output = self.backbone.decode(features, condition)
        head_output = self._merge_flips(self.settle(_pool_latent(output.latent)))
        map_offsets, parameters = head_output.split([2, GLOBAL_PARAMETER_COUNT], 1)
        grid_size = cells.shape[2]
        unpadded = output.residuals[0][..., :grid_size, :grid_size]
        maps, contrast = self._merge_flips(unpadded).split([2, 1], 1)
        maps = maps + map_offsets[:, :, None, None]
        with torch.autocast(maps.device.type, enabled=False):
            means = cells[: maps.shape[0], :3]
            correction = GuidedCorrection.from_outputs(means, maps, contrast, parameters, amounts)
            limited = self._limit_black_point(correction, thumbnails)
        return SceneOutput(logits, amounts, limited, maps)

    def _limit_black_point(self, correction: GuidedCorrection, thumbnails: Tensor) -> Correction:
        max_rise = self.config.inference.max_black_rise
        if max_rise is None or self.training:
            return correction
        # An amount of low light above 1 asks for brighter shadows too.
        scale = correction.amounts[:, 1:].clamp(min=1)
        return limit_black_point(correction, thumbnails, scale * max_rise / 255)

    def extract_features(self, thumbnails: Tensor) -> Tensor:
        """Return the pooled latent, the tone quantiles and the logits, averaged over a flip."""
        augmented = scene_ops.append_flipped(thumbnails)
        cells = scene_ops.compute_cell_statistics(augmented, self.config.cell)
        pooled = _pool_latent(self._encode(augmented, cells)[-1])
        features = [pooled, scene_ops.compute_tone_features(cells), self.diagnose(pooled)]
        return scene_ops.average_flipped(torch.cat(features, 1).float())

    def _encode(self, thumbnails: Tensor, cells: Tensor) -> list[Tensor]:
        features = self.backbone.encode(self._make_backbone_input(thumbnails, cells))
        tones = self.tones(scene_ops.compute_tone_features(cells))
        features[-1] = features[-1] + tones[:, :, None, None]
        return features

    def _make_backbone_input(self, thumbnails: Tensor, cells: Tensor) -> Tensor:
        # Logarithms, and filters of zero mean, so that faint detail in fog or darkness shows.
        logarithm = (thumbnails + 0.03).log()
        filters = self.texture.weight - self.texture.weight.mean((2, 3), keepdim=True)
        with torch.autocast(thumbnails.device.type, enabled=False):
            texture = F.conv2d(logarithm, 8 * filters, self.texture.bias, TEXTURE_KERNEL_SIZE)
        texture = F.avg_pool2d(texture.abs().log1p(), self.config.cell // TEXTURE_KERNEL_SIZE)
        x = torch.cat([scene_ops.compute_cell_features(cells), texture], 1)
        if padding := -cells.shape[2] % self.backbone.size_multiple:
            x = F.pad(x, (0, padding, 0, padding))
        return x.contiguous(memory_format=torch.channels_last)

    def _merge_flips(self, outputs: Tensor) -> Tensor:
        return outputs.float() if self.training else scene_ops.average_flipped(outputs.float())


def _build_head(width: int, output_count: int) -> nn.Module:
    return nn.Sequential(
        nn.LayerNorm(2 * width),
        nn.Linear(2 * width, width),
        nn.GELU(),
        nn.Linear(width, output_count),
    )


def _pool_latent(latent: Tensor) -> Tensor:
    return torch.cat([latent.mean((2, 3)), latent.amax((2, 3))], 1)


def _make_condition(amounts: Tensor) -> Tensor:
    """Return the decoder's (B,5) amounts, each 0 or 1. The (B,2) `amounts` scale its maps later."""
    active = dict(zip(SCENE_DEGRADATIONS, (amounts > 0).float().unbind(1), strict=True))
    return torch.stack([active.get(name, 0 * amounts[:, 0]) for name in DEGRADATIONS], 1)
