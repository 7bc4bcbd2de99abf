"""A trained model as one module, for use in other PyTorch code."""

import copy
from pathlib import Path

import torch
from torch import Tensor, nn

from restorelab.errors import PhotoError
from restorelab.models.files import ModelPaths
from restorelab.models.restorer import Restorer
from restorelab.models.scene import SceneStage
from restorelab.models.steering import AUTO
from restorelab.models.storage import load_networks
from restorelab.models.thumbnail import make_thumbnail
from restorelab.names import DEGRADATIONS, SCENE_DEGRADATIONS


class EndToEndModel(nn.Module):
    """The scene stage, then the detail stage without tiling, with every amount on "auto"."""

    def __init__(self, detail: Restorer, scene: SceneStage) -> None:
        super().__init__()
        self.scene = scene if "scene" in detail.inference_config.pipeline else None
        self.detail = detail

    def forward(self, image: Tensor) -> Tensor:
        if image.ndim != 4 or image.shape[1] != 3 or not image.is_floating_point():
            raise PhotoError(
                f"Expected floats of shape (B, 3, H, W), not {image.dtype} of {tuple(image.shape)}."
            )
        tone_corrected, overrides = self._correct_tone(image)
        restored = self.detail.predict(tone_corrected, image, overrides).image
        restored = restored if self.training else restored.clamp(0, 1)
        # A greyscale input must give a greyscale output.
        max_chroma = (image - image[:, :1]).abs().amax((1, 2, 3), keepdim=True)
        return torch.where(max_chroma > 0, restored, restored.mean(1, keepdim=True))

    def _correct_tone(self, image: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the scene stage's output, and its amounts as the detail stage's overrides."""
        if self.scene is None:
            return image, None
        thumbnails = make_thumbnail(image, self.scene.side)
        scene_amounts = None
        if self.scene.classifier and not self.training:
            features = self.scene.extract_features(thumbnails)
            scene_amounts = self.scene.classifier.latent(features).amounts
        output = self.scene.predict(thumbnails, scene_amounts)
        amounts = dict(zip(SCENE_DEGRADATIONS, output.amounts.unbind(1), strict=True))
        auto = torch.full_like(output.amounts[:, 0], AUTO)
        overrides = torch.stack([amounts.get(name, auto) for name in DEGRADATIONS], 1)
        corrected = output.correction.apply(image).clamp(0, 1) if output.correction else image
        return corrected, overrides


def load(model: str | Path = "mtair") -> EndToEndModel:
    """Return a trained model that maps (B,3,H,W) in 0..1 to the same shape and range.

    `model` is "mtair", "dasl", a model directory or a Hub id. The module is on the CPU, in eval
    mode, and has its own copy of the weights.
    """
    shared = EndToEndModel(*load_networks(ModelPaths(model)))
    return copy.deepcopy(shared).cpu().requires_grad_().eval()
