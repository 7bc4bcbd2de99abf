"""The detail stage: a backbone and its degradation classifier, behind one interface."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dasl import DASL, AirNet, DGUNet, MPRNet
from mtair import MTAIR
from mtair.pooling import share_statistics
from mtair.prompts import amounts_to_logits
from restorelab.models.classifier import Classifier
from restorelab.models.config import DetailConfig, InferenceConfig
from restorelab.models.steering import can_skip_decoder, compute_amounts, make_detail_condition
from restorelab.names import DEGRADATIONS

BACKBONES: dict[str, type[MTAIR | DASL | MPRNet | DGUNet | AirNet]] = {
    "mtair": MTAIR,
    "dasl": DASL,
    "mprnet": MPRNet,
    "dgunet": DGUNet,
    "airnet": AirNet,
}
REGIONS_PER_AXIS = 3
# Blur in one region of a photo is depth of field, which is intended.
IS_REGIONAL = [name in ("noise", "rain") for name in DEGRADATIONS]


class Prediction(NamedTuple):
    stages: list[Tensor]  # Each of the backbone's stages' (B,3,H,W) output, not clamped
    latent: Tensor  # (B,C,h,w): the classifier's input
    degradation_logits: Tensor  # (B,5)
    prompt_logits: dict[int, Tensor]  # (B,5) for each level with a prompt block; 0 is the finest
    amounts: Tensor | None  # (B,5), if the network is steered

    @property
    def image(self) -> Tensor:
        return self.stages[-1]


class Encoding(NamedTuple):
    features: list[Tensor]  # One for each level, finest first. Decoding empties the list.
    logits: Tensor  # (B,5)


class Restorer(nn.Module, ABC):
    """A backbone, and a head (`diagnose`) that classifies the degradations in its latent.

    In every method, `original` is the photo and `image` is the photo after the scene stage, both
    (B,3,H,W) in 0..1 and of any size. `encode`, `decode` and `classify_crops` need a backbone with
    a separate encoder and decoder: MTAIR or DASL.
    """

    def __init__(self, config: DetailConfig, **backbone_options: Any) -> None:
        super().__init__()
        self.config = config
        self.has_toned_input = config.inference.input == "toned"
        input_channels = 6 if self.has_toned_input else 3
        backbone_class = BACKBONES[config.backbone]
        self.backbone = backbone_class(input_channels, **config.layers, **backbone_options)
        self.diagnose = nn.Sequential(
            nn.Linear(self.backbone.latent_width, 64), nn.GELU(), nn.Linear(64, len(DEGRADATIONS))
        )
        # If present, `restore` takes its decisions from it. It reads `extract_features`.
        self.classifier: Classifier | None = None

    @property
    def inference_config(self) -> InferenceConfig:
        return self.config.inference

    def forward(self, image: Tensor) -> Tensor:
        restored = self.predict(image, image).image
        return restored if self.training else restored.clamp(0, 1)

    @abstractmethod
    def predict(
        self, image: Tensor, original: Tensor, overrides: Tensor | None = None
    ) -> Prediction:
        """Classify and restore `image`. `overrides` (B,5) are amounts in 0..2, or AUTO."""

    def make_backbone_input(self, image: Tensor, original: Tensor) -> Tensor:
        """Return the backbone's input: normalised, padded and channels-last."""
        x = image
        if self.has_toned_input:
            # The difference shows haze, darkness and how far noise was amplified. The factor
            # brings a photo near to unit variance.
            x = 4 * torch.cat([image - 0.5, image - original], 1)
        height, width = image.shape[2:]
        multiple = self.backbone.size_multiple
        if height % multiple or width % multiple:
            x = F.pad(x, (0, -width % multiple, 0, -height % multiple), "replicate")
        return x.contiguous(memory_format=torch.channels_last)

    def encode(self, image: Tensor, original: Tensor) -> Encoding:
        """Run the encoder and the classifier."""
        features = self.unet.encode(self.make_backbone_input(image, original))
        return Encoding(features, self._classify(features[-1]))

    def decode(self, image: Tensor, features: list[Tensor], amounts: Tensor) -> Tensor:
        """Return `image` restored with (B,5) `amounts`, not clamped. Empties `features`."""
        output = self.unet.decode(features, self._make_condition(amounts))
        return self._add_residual(image, output.residuals[-1])

    def classify_crops(self, crops: Tensor, rows: int) -> Tensor:
        """Return one photo's (1,5) logits from `crops`: backbone inputs in a grid of `rows`."""
        means = self.unet.encode(crops)[-1].mean((2, 3))
        return self._classify(means.T.unflatten(1, (rows, -1))[None])

    def extract_features(self, image: Tensor, original: Tensor) -> Tensor:
        """Return (1,F) statistics, over a batch of one photo's crops, of their pooled latents and
        their logits."""
        with share_statistics({}):
            latent = self.unet.encode(self.make_backbone_input(image, original))[-1]
        pooled = latent.mean((2, 3))
        logits = self.diagnose(pooled).float()
        std, mean = torch.std_mean(pooled.float(), 0, correction=0)
        return torch.cat([mean, std, logits.mean(0), logits.amax(0), logits.amin(0)])[None]

    def collect_statistics(self, crops: Tensor, amounts: Tensor) -> None:
        """Run MTAIR's global pooling on one photo's `crops`, while its statistics are shared."""
        assert isinstance(self.backbone, MTAIR)
        condition = self._make_condition(amounts) if self.inference_config.steered else None
        self.backbone.collect_statistics(self.backbone.encode(crops), condition)

    def get_prompt_logits(self, amounts: Tensor) -> dict[int, Tensor]:
        """Return the (B,5) logits that (B,5) `amounts` give each level's prompt block."""
        logits = amounts_to_logits(self._make_condition(amounts))
        return {int(level): logits for level in getattr(self.backbone, "prompts", ())}

    @property
    def unet(self) -> MTAIR | DASL:
        assert isinstance(self.backbone, MTAIR | DASL)
        return self.backbone

    def _make_condition(self, amounts: Tensor) -> Tensor:
        return make_detail_condition(amounts, self.inference_config.scene_prompt_scale)

    def _add_residual(self, image: Tensor, padded_residual: Tensor) -> Tensor:
        height, width = image.shape[2:]
        scale = 1 / 8 if self.has_toned_input else 1
        return torch.add(image, padded_residual[:, :, :height, :width], alpha=scale)

    def _classify(self, latent: Tensor) -> Tensor:
        """Return (B,5) logits. With `part_margin`, one region's noise or rain can raise them."""
        logits = self.diagnose(latent.mean((2, 3))).float()
        margin = self.inference_config.part_margin
        if self.training or not margin:
            return logits
        rows, columns = (_compute_region_weights(length, latent) for length in latent.shape[2:])
        region_means = (rows @ latent @ columns.T).flatten(2).mT
        regional = self.diagnose(region_means).float().amax(1) - margin
        is_regional = torch.tensor(IS_REGIONAL, device=logits.device)
        return logits.maximum(regional).where(is_regional, logits)


class PlainRestorer(Restorer):
    """The backbone runs unconditioned: the classifier only reports, and `overrides` are ignored."""

    def predict(
        self, image: Tensor, original: Tensor, overrides: Tensor | None = None
    ) -> Prediction:
        output = self.backbone(self.make_backbone_input(image, original))
        pooled = output.latent.mean((2, 3))
        # A network as its paper has it gets no gradient from the classifier.
        logits = self.diagnose(pooled if self.has_toned_input else pooled.detach()).float()
        stages = [self._add_residual(image, residual) for residual in output.residuals]
        return Prediction(stages, output.latent, logits, getattr(output, "prompt_logits", {}), None)


class SteeredRestorer(Restorer):
    """The decoder is conditioned on amounts, which come from the classifier or from `overrides`.

    With `rests`, in eval mode, an image whose amounts are all 0 is returned unchanged.
    """

    def __init__(self, config: DetailConfig) -> None:
        super().__init__(config, steered=True)

    def predict(
        self, image: Tensor, original: Tensor, overrides: Tensor | None = None
    ) -> Prediction:
        features, logits = self.encode(image, original)
        latent = features[-1]
        amounts = compute_amounts(logits, overrides, self.inference_config.confidence)
        restored = self._decode_where_needed(image, features, amounts)
        return Prediction([restored], latent, logits, self.get_prompt_logits(amounts), amounts)

    def _decode_where_needed(
        self, image: Tensor, features: list[Tensor], amounts: Tensor
    ) -> Tensor:
        if self.training or not self.inference_config.rests:
            return self.decode(image, features, amounts)
        if can_skip_decoder(self, amounts):
            return image
        is_degraded = amounts.sum(1)[:, None, None, None] > 0
        return self.decode(image, features, amounts).where(is_degraded, image)


def _compute_region_weights(length: int, like: Tensor) -> Tensor:
    """Return (REGIONS_PER_AXIS, length): each position's weight in each region's mean."""
    positions = torch.arange(length, device=like.device) + 0.5
    centres = torch.arange(REGIONS_PER_AXIS, device=like.device)[:, None] + 0.5
    distances = (positions * REGIONS_PER_AXIS / (positions[-1] + 0.5) - centres).abs()
    weights = (0.75 - distances).clamp(1e-4, 0.5)
    return (weights / weights.sum(1, keepdim=True)).to(like.dtype)
