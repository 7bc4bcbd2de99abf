"""The schema of a training recipe. Field names are stored in recipes and checkpoints."""

from typing import Annotated, Any, Literal, Self

import torch
from pydantic import (
    BaseModel,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from restorelab.models.config import DetailConfig, ModelConfig, parse_architecture
from restorelab.models.factory import build_network
from restorelab.presets import PRESETS
from train.synthesis.steps import DECONVOLVED, TRANSFORMS
from train.synthesis.tasks import (
    CLEAN,
    FAULTLESS,
    PAIR_LABELS,
    UNLABELLED_PAIRS,
    UNPAIRED_LABELS,
    expand_task_weights,
    get_dataset_name,
)

BUDGET_KEYS = ("steps", "minutes")
Fraction = Annotated[float, Field(ge=0, le=1)]


class RecipeSection(BaseModel, extra="forbid", allow_inf_nan=False):
    pass


class DatasetDirectories(RecipeSection):
    """Each dataset's directories, under the data root. A dataset of pairs is also a task."""

    clean: list[str] = []
    faultless: list[str] = []
    hazy: list[str] = []
    dark: list[str] = []
    pairs: list[str] = []
    noise_pairs: list[str] = []
    rain_pairs: list[str] = []
    haze_pairs: list[str] = []
    blur_pairs: list[str] = []
    low_light_pairs: list[str] = []


class TrainingStage(RecipeSection):
    """The batch size of each process and the patch size, from the fraction `start` of the run."""

    start: Fraction = 0
    batch: PositiveInt
    patch: int = Field(ge=16, multiple_of=8)


class OptimiserConfig(RecipeSection):
    kind: Literal["muon", "adam"] = "muon"
    rate: PositiveFloat = 1.5e-3
    codebook_boost: PositiveFloat = 1
    weight_decay: NonNegativeFloat = 0.02
    warm_up: Fraction = 0.01
    decay_from: Fraction = 0.3
    decay: Literal["linear", "cosine"] = "linear"
    clip_norm: PositiveFloat = 2.0
    ema: Fraction = 0.998


class LossConfig(RecipeSection):
    pixel: Literal["log_mse", "l1", "charbonnier"] = "log_mse"
    floor: PositiveFloat = 2e-4
    edge: NonNegativeFloat = 0
    diagnosis: NonNegativeFloat = 0.3
    prompts: NonNegativeFloat = 0.3
    looks: NonNegativeFloat = 0
    orthogonality: NonNegativeFloat = 0
    decomposition: NonNegativeFloat = 0
    decomposed_patches: PositiveInt = 2
    decomposed_side: PositiveInt | None = None
    contrastive: NonNegativeFloat = 0
    contrastive_alone_until: Fraction = 0


class TeacherConfig(RecipeSection):
    """A model whose outputs replace the targets, except for the tasks and transforms in `new`."""

    model: str
    new: list[str] = []


class Recipe(RecipeSection):
    format_version: Literal[1]
    preset: str
    architecture: dict[str, Any] = {}
    seed: int = Field(0, ge=0, lt=2**31)
    steps: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    validations: PositiveInt = 10
    bfloat16: bool = True
    compile: bool = False
    memory_gigabytes: NonNegativeFloat = 6
    test_images: Literal["stop", "skip"] = "stop"
    steering: Fraction = 0.25
    train: DatasetDirectories
    validation: DatasetDirectories = DatasetDirectories()
    mix: dict[str, NonNegativeFloat]
    stages: list[TrainingStage] = Field(min_length=1)
    optimiser: OptimiserConfig = OptimiserConfig()
    loss: LossConfig = LossConfig()
    teacher: TeacherConfig | None = None

    @field_validator("preset")
    @classmethod
    def _check_preset(cls, preset: str) -> str:
        if preset not in PRESETS:
            raise ValueError(f"choose one of {', '.join(PRESETS)}")
        return preset

    @field_validator("mix")
    @classmethod
    def _check_mix(cls, mix: dict[str, float]) -> dict[str, float]:
        datasets = (FAULTLESS, *UNPAIRED_LABELS)
        for task in expand_task_weights(mix).keys() - {CLEAN, *PAIR_LABELS}:
            first, *others = task.split("+")
            if first not in (*datasets, *TRANSFORMS) or not set(others) <= TRANSFORMS.keys():
                raise ValueError(
                    f"{task!r} is not {CLEAN}, {', '.join(PAIR_LABELS)}, or transforms joined "
                    f"by +, optionally after {' or '.join(datasets)}: {', '.join(TRANSFORMS)}"
                )
        if not any(mix.values()):
            raise ValueError("needs a weight above 0")
        return {task: weight for task, weight in mix.items() if weight}

    @model_validator(mode="after")
    def _check_architecture(self) -> Self:
        if self.architecture:
            try:
                with torch.device("meta"):
                    build_network(self.network_config)
            except (TypeError, ValueError, LookupError, RuntimeError) as error:
                raise ValueError(f"architecture does not fit {self.preset}: {error}") from error
        return self

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if (self.steps is None) == (self.minutes is None):
            raise ValueError("give a budget in either steps or minutes")
        starts = [stage.start for stage in self.stages]
        if starts[0] != 0 or starts != sorted(set(starts)):
            raise ValueError(f"the stages' starts must increase from 0, but are {starts}")
        datasets = set(map(get_dataset_name, self.mix))
        for name in sorted(datasets - {CLEAN}):
            if not getattr(self.train, name):
                raise ValueError(f"mix has {name}, but train.{name} names no directory")
        unpaired = datasets.intersection(UNPAIRED_LABELS)
        if unpaired and isinstance(self.network_config, DetailConfig):
            raise ValueError(
                f"{min(unpaired)} photos have no targets, and so can only train a scene stage"
            )
        if CLEAN in datasets and not self.train.clean and not self.mix.keys() & PAIR_LABELS:
            raise ValueError("train.clean names no directory")
        if self.teacher and (unused := set(self.teacher.new) - self._mix_names):
            raise ValueError(f"teacher.new has {min(unused)!r}, which is in no task of the mix")
        if self.loss.contrastive and self.network_config.backbone != "airnet":
            raise ValueError("loss.contrastive is for AirNet only")
        if self.loss.contrastive_alone_until and not self.loss.contrastive:
            raise ValueError("loss.contrastive_alone_until needs loss.contrastive")
        return self

    @property
    def _mix_names(self) -> set[str]:
        """The tasks of the mix, and the transforms and datasets in them."""
        return {name for task in expand_task_weights(self.mix) for name in (task, *task.split("+"))}

    @property
    def network_config(self) -> ModelConfig:
        """The preset with `architecture` applied, less what this recipe cannot train."""
        config = parse_architecture(PRESETS[self.preset] | self.architecture)
        if not isinstance(config, DetailConfig):
            return config
        disabled = []
        trains_prompts = self.loss.prompts and "prompts" not in config.layers.get("without", ())
        if config.backbone == "mtair" and not trains_prompts:
            disabled += ["steered", "named_prompts"]
        if UNLABELLED_PAIRS in self.mix:  # Their degradation may be none of the five.
            disabled.append("rests")
        is_steered = config.inference.steered and "steered" not in disabled
        if not (is_steered and DECONVOLVED in self._mix_names):
            disabled.append("mends_ringing")
        return config.with_overrides(dict.fromkeys(disabled, False))

    @property
    def max_patch_size(self) -> int:
        return max(stage.patch for stage in self.stages)

    def get_stage(self, progress: float) -> TrainingStage:
        """Return the stage that applies at `progress`, in 0..1."""
        return [stage for stage in self.stages if stage.start <= progress][-1]
