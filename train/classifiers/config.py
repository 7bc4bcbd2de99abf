"""The photos and settings that classifiers are fitted with."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    BaseModel,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    ValidationError,
    field_validator,
)

from restorelab.names import DEGRADATIONS
from train.errors import TrainingError
from train.synthesis.steps import TRANSFORMS

DEFAULT_CONFIG = Path(__file__).with_name("classifiers.toml")
StageName = Literal["scene", "detail"]


class PhotoGroup(BaseModel, extra="forbid", frozen=True):
    """Photos that share their labels. A degradation that is not listed is absent."""

    directories: list[str] = Field(min_length=1)  # Under train/ and, where they exist, validate/.
    train: NonNegativeInt  # The number of photos from each split.
    validate_count: NonNegativeInt = Field(0, alias="validate")
    perturbed: NonNegativeInt = 0  # Training photos that are also re-saved, and darkened.
    weight: PositiveFloat = 1  # Of each photo in the fit.
    steps: list[str] = []  # Transforms of the training mixes, applied in order.
    jpeg_quality: tuple[int, int] | None = None  # Applied last.
    present: list[str] = []
    unknown: list[str] = []
    check_tone: bool = False  # Low light is unknown where a photo's tones contradict its label.
    full_size: bool = False  # Whether a large photo is cropped without downsampling.

    @property
    def is_real(self) -> bool:
        return not (self.steps or self.jpeg_quality)

    @field_validator("steps")
    @classmethod
    def _validate_steps(cls, steps: list[str]) -> list[str]:
        if unknown := set(steps) - TRANSFORMS.keys():
            raise ValueError(f"unknown step {min(unknown)!r}")
        return steps

    @field_validator("present", "unknown")
    @classmethod
    def _validate_labels(cls, labels: list[str]) -> list[str]:
        if unknown := set(labels) - set(DEGRADATIONS):
            raise ValueError(f"unknown degradation {min(unknown)!r}")
        return labels


class HeadSettings(BaseModel, extra="forbid", frozen=True):
    false_positive_rate: Annotated[float, Field(gt=0, lt=1)]  # On real validation photos.
    ramp_width: PositiveFloat  # The logits over which the amount rises from 0 to 1.
    l2: PositiveFloat
    consistency: NonNegativeFloat = 0  # Weighs the squared change of the logit under perturbation.


class ClassifierConfig(BaseModel, extra="forbid", frozen=True):
    heads: dict[str, HeadSettings]
    scene: dict[str, PhotoGroup]
    detail: dict[str, PhotoGroup]

    @field_validator("heads")
    @classmethod
    def _validate_heads(cls, heads: dict[str, HeadSettings]) -> dict[str, HeadSettings]:
        if heads.keys() != set(DEGRADATIONS):
            raise ValueError(f"must have exactly {', '.join(DEGRADATIONS)}")
        return heads


def read_classifier_config(path: Path = DEFAULT_CONFIG) -> ClassifierConfig:
    try:
        return ClassifierConfig.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        reason = first["msg"].removeprefix("Value error, ")
        raise TrainingError(f"{path}: {key}: {reason}.") from error
    except ValueError as error:
        raise TrainingError(f"{path} is not valid TOML: {error}.") from error
