"""The interface of a scene stage, which estimates haze and low light once, from a thumbnail."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Protocol

import torch.nn.functional as F
from torch import Tensor, nn

from restorelab.models.classifier import Classifier
from restorelab.models.config import Confidence, PaperSceneConfig, PlainSceneConfig


class Correction(Protocol):
    def apply(
        self, crop: Tensor, size: tuple[int, int] | None = None, corner: tuple[int, int] = (0, 0)
    ) -> Tensor:
        """Correct a (B,3,h,w) `crop` in 0..1. The result is not clamped.

        The crop lies at `corner` (top, left) in a photo of `size` (height, width). By default it
        is the whole photo.
        """


class SceneOutput(NamedTuple):
    logits: Tensor  # (B,2): haze, low light
    amounts: Tensor  # (B,2)
    correction: Correction | None = None  # May be None if all amounts are 0.
    maps: Tensor | None = None  # (B,2,h,w): optical depth and log gain, before their softplus


class SceneStage(nn.Module, ABC):
    config: PaperSceneConfig | PlainSceneConfig

    def __init__(self) -> None:
        super().__init__()
        # If present, it decides in place of the head in `predict`. It reads `extract_features`.
        self.classifier: Classifier | None = None

    @property
    def side(self) -> int:
        """The height and width of the thumbnails that `predict` takes."""
        return self.config.inference.side

    @property
    def confidence(self) -> Confidence:
        return self.config.inference.confidence

    @abstractmethod
    def predict(self, thumbnails: Tensor, overrides: Tensor | None = None) -> SceneOutput:
        """Classify (B,3,side,side) `thumbnails` in 0..1, and estimate their correction.

        `overrides` (B,2) are amounts in 0..2, or AUTO.
        """

    def extract_features(self, thumbnails: Tensor) -> Tensor:
        """Return the (B,F) features of `thumbnails` that a fitted classifier reads."""
        return self.predict(thumbnails).logits

    def forward(self, image: Tensor) -> Tensor:
        """Correct (B,3,H,W) in 0..1. Unlike in `restore`, the thumbnail is not rounded."""
        thumbnails = F.interpolate(image, (self.side, self.side), mode="bilinear", antialias=True)
        correction = self.predict(thumbnails).correction
        return correction.apply(image).clamp(0, 1) if correction else image
