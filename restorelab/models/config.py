"""A network's typed configuration: its layer sizes, and apart from them its inference settings.

Field names are the keys of the stored architecture, a flat table. A new field also needs a
migration (see `migrations`).
"""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, TypedDict

from pydantic import (
    BaseModel,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
)

from restorelab.models.migrations import Architecture, get_network_kind, migrate_architecture
from restorelab.names import DEGRADATIONS, SCENE_DEGRADATIONS

# The probabilities at which an automatic amount is 0 and 1: a number, or one per degradation.
Confidence = tuple[float | tuple[float, ...], float | tuple[float, ...]]
UNetName = Literal["mtair", "dasl"]
TEXTURE_KERNEL_SIZE = 4


# `defer_build` spares the command's start-up the validators that it never uses.
class _FrozenModel(BaseModel, frozen=True, extra="forbid", defer_build=True):
    pass


class _StageSettings(_FrozenModel, frozen=True):
    degradations: ClassVar[tuple[str, ...]]  # In the order of the stage's logits.

    confidence: Confidence = (0.5, 0.7)

    @field_validator("confidence")
    @classmethod
    def _validate_confidence(cls, confidence: Confidence) -> Confidence:
        count = len(cls.degradations)
        if any(isinstance(bound, tuple) and len(bound) != count for bound in confidence):
            raise ValueError(f"each bound must be one number or {count}, not {confidence}")
        return confidence

    @property
    def thresholds(self) -> dict[str, float]:
        """The probability above which each degradation counts as detected."""
        lower = self.confidence[0]
        if isinstance(lower, tuple):
            return dict(zip(self.degradations, lower, strict=True))
        return dict.fromkeys(self.degradations, lower)


class InferenceConfig(_StageSettings, frozen=True):
    """How the pipeline runs a detail stage."""

    degradations = DEGRADATIONS

    # "toned": the scene stage's output, and its difference from the photo.
    input: Literal["toned", "photo"] = "toned"
    # The stages that run automatically. Without "scene", this network corrects tone too.
    pipeline: tuple[str, ...] = ("scene", "detail")
    tile: PositiveInt = 1072
    float32_tile: PositiveInt = 944  # Without bf16, larger tiles take a 24 MP photo past 2 GB.
    named_prompts: bool = True  # Whether codebook i belongs to degradation i.
    steered: bool = False  # Whether the decoder is conditioned on the five amounts.
    shake: bool = False  # Whether the shake stage runs before it.
    mends_ringing: bool = False  # Whether it was trained to remove the deconvolution's ringing.
    scales: tuple[int, ...] = ()  # Downsampling factors at which a steered network also classifies.
    # Unless 0, noise or rain in a ninth of the photo counts too, with its logit lowered this much.
    part_margin: float = 0
    # Whether amounts of 0 return the input. False if it was trained on a sixth degradation.
    rests: bool = False
    # The factor on the amounts of haze and low light in the decoder's condition. With None they are
    # not scaled, and low light is dropped when all five amounts are positive.
    scene_prompt_scale: Annotated[float, Field(gt=0, le=1)] | None = None

    @field_validator("pipeline")
    @classmethod
    def _validate_pipeline(cls, pipeline: tuple[str, ...]) -> tuple[str, ...]:
        if pipeline not in (("scene", "detail"), ("detail",)):
            raise ValueError(f"must be ['scene', 'detail'] or ['detail'], not {list(pipeline)}")
        return pipeline

    @field_validator("scales")
    @classmethod
    def _validate_scales(cls, scales: tuple[int, ...]) -> tuple[int, ...]:
        if list(scales) != sorted({scale for scale in scales if scale > 1}):
            raise ValueError(f"must be above 1 and increasing, not {list(scales)}")
        return scales


class SceneInferenceConfig(_StageSettings, frozen=True):
    """How the pipeline runs a scene stage."""

    degradations = SCENE_DEGRADATIONS

    side: PositiveInt  # The thumbnail's height and width.


class PaperSceneInferenceConfig(SceneInferenceConfig, frozen=True):
    # How far the correction may raise a true black, in 8-bit levels. None is no limit.
    max_black_rise: PositiveFloat | None = None


class PlainSceneInferenceConfig(SceneInferenceConfig, frozen=True):
    mirrored: bool  # Whether the prediction is averaged with that for the flipped thumbnail.
    spares_backdrops: bool  # Whether a lit subject on uniform black is never brightened.


class _NetworkConfig(_FrozenModel, frozen=True):
    backbone: str
    layers: Mapping[str, Any]  # The backbone's keyword arguments, which its constructor validates.
    inference: _StageSettings

    @classmethod
    def _from_architecture(cls, architecture: Architecture) -> Self:
        """Sort the flat keys of the current format into fields, `inference` and `layers`."""
        settings_class: Any = cls.model_fields["inference"].annotation
        fields: dict[str, Any] = {"layers": {}, "inference": {}}
        for key, value in architecture.items():
            if key in settings_class.model_fields:
                fields["inference"][key] = value
            elif key in cls.model_fields.keys() - {"layers", "inference"}:
                fields[key] = value
            else:
                fields["layers"][key] = value
        return cls.model_validate(fields)

    def to_architecture(self) -> Architecture:
        """Return the flat stored form, with every key explicit and only JSON types."""
        fields = self.model_dump(mode="json")
        layers = fields.pop("layers")
        inference = fields.pop("inference")
        return {**fields, **layers, **inference}

    def with_overrides(self, overrides: Architecture) -> Self:
        """Return a validated copy in which the flat keys of `overrides` are replaced."""
        return self._from_architecture(self.to_architecture() | overrides)


class DetailConfig(_NetworkConfig, frozen=True):
    backbone: Literal[UNetName, "mprnet", "dgunet", "airnet"]
    inference: InferenceConfig


class PaperSceneConfig(_NetworkConfig, frozen=True):
    backbone: UNetName
    role: Literal["scene"]
    cell: int  # The size, in thumbnail pixels, of one pixel of the backbone's input.
    texture: NonNegativeInt  # The number of texture channels.
    inference: PaperSceneInferenceConfig

    @field_validator("cell")
    @classmethod
    def _validate_cell(cls, cell: int) -> int:
        if cell <= 0 or cell % TEXTURE_KERNEL_SIZE:
            raise ValueError(f"must be a positive multiple of {TEXTURE_KERNEL_SIZE}, not {cell}")
        return cell


class PlainSceneLayers(TypedDict):
    width: PositiveInt
    depth: NonNegativeInt
    texture: NonNegativeInt  # The number of texture channels.


class PlainSceneConfig(_NetworkConfig, frozen=True):
    backbone: Literal["scene"]
    layers: PlainSceneLayers
    inference: PlainSceneInferenceConfig


ModelConfig = DetailConfig | PaperSceneConfig | PlainSceneConfig

_CONFIG_CLASSES: dict[str, type[ModelConfig]] = {
    "detail": DetailConfig,
    "paper scene": PaperSceneConfig,
    "plain scene": PlainSceneConfig,
}


def parse_architecture(architecture: Architecture) -> ModelConfig:
    """Migrate and validate a flat architecture of any stored format.

    Raises:
        ValueError: With one line that names the invalid key.
    """
    if "backbone" not in architecture:
        raise ValueError("backbone: Field required")
    config_class = _CONFIG_CLASSES[get_network_kind(architecture)]
    try:
        return config_class._from_architecture(migrate_architecture(architecture))
    except ValidationError as error:
        first = error.errors()[0]
        key = first["loc"][1 if first["loc"][0] in ("layers", "inference") else 0]
        raise ValueError(f"{key}: {first['msg'].removeprefix('Value error, ')}") from error
