"""The state of a training run, and its checkpoint."""

import copy
import io
import json
import pickle
import platform
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import tomli_w
import torch

from restorelab.atomic import write_bytes_atomic
from restorelab.models.config import parse_architecture
from restorelab.models.factory import Network, build_network
from restorelab.models.files import (
    CONFIG_FILE,
    SCENE,
    WEIGHTS_FILE,
    ModelPaths,
    find_model,
    get_scene_directory,
    list_model_files,
    read_model_file,
)
from restorelab.models.hardware import has_fast_bfloat16
from restorelab.models.restorer import Restorer
from restorelab.models.scene import SceneStage
from restorelab.models.storage import RECIPE_FILE, load_network, save_network
from restorelab.names import BUNDLED_MODELS
from train.data.manifest import MANIFEST_FILE, ManifestEntry, read_training_entries, write_manifest
from train.engine.initialisation import load_initial_network
from train.engine.optimiser import make_optimisers
from train.engine.resuming import merge_resumed_recipe
from train.errors import TrainingError
from train.recipe import Recipe
from train.synthesis.purposes import get_purpose

CHECKPOINT_VERSION = 4
CHECKPOINT_FILE = "checkpoint.pt"
STATS_FILE = "training.json"


@dataclass
class TrainStats:
    """A run's cost, scores and provenance. The field names are the keys of STATS_FILE."""

    steps: int = 0
    skipped_steps: int = 0
    seconds: float = 0
    processor_seconds: float = 0
    hardware: str = ""
    processes: int = 1
    init_checksum: str | None = None
    teacher_checksum: str | None = None
    validation: list[dict[str, float]] = field(default_factory=list)
    earlier_runs: list[dict[str, Any]] = field(default_factory=list)


def contains_model(directory: Path) -> bool:
    return any((directory / name).exists() for name in (CHECKPOINT_FILE, WEIGHTS_FILE))


class TrainState:
    def __init__(self, recipe: Recipe, network: Network, device: torch.device) -> None:
        self.recipe = recipe
        self.device = device
        if isinstance(network, SceneStage):  # Inference must use the size that it was trained at.
            network.config = network.config.with_overrides({"side": recipe.stages[-1].patch})
        self.network: Network = network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.purpose = get_purpose(network)
        self.ema_model = copy.deepcopy(self.network).eval().requires_grad_(False)
        self.optimisers = make_optimisers(self.network, recipe.optimiser)
        self.stats = TrainStats()
        self.manifest: set[ManifestEntry] = set()
        self.teacher: Network | None = None
        # The scene stage that the model will be used with. It is copied into the output.
        self.scene_directory = get_scene_directory(
            find_model(recipe.preset if recipe.preset in BUNDLED_MODELS else SCENE)
        )

    @classmethod
    def open(
        cls,
        recipe: Recipe,
        device: torch.device,
        directory: Path,
        *,
        resume: bool = False,
        init: str | None = None,
        teacher: str | None = None,
        has_explicit_budget: bool = False,
    ) -> Self:
        """Resume the run in `directory`, or start it if it has no checkpoint yet."""
        if not contains_model(directory):
            if teacher:
                raise TrainingError(
                    f"--teacher is only for resuming, and {directory} has no checkpoint. "
                    "A new run takes its teacher from the recipe's teacher.model."
                )
            return cls.start(recipe, device, init)
        if not resume:
            raise TrainingError(
                f"{directory} already contains a model. Use --resume or another --output."
            )
        state = cls.resume(recipe, device, directory, has_explicit_budget, teacher)
        # A restarted job repeats its command, so these options are accepted if they are unchanged.
        for option, model, checksum in (
            ("--init", init, state.stats.init_checksum),
            ("--teacher", teacher, state.stats.teacher_checksum),
        ):
            if model and _get_checksum(model) != checksum:
                raise TrainingError(
                    f"{directory} has no record of {option} {model} with its current weights. "
                    f"Omit {option} to resume it, or choose another --output."
                )
        return state

    @classmethod
    def start(cls, recipe: Recipe, device: torch.device, init: str | None = None) -> Self:
        """Start from random weights, or from those of the model `init`."""
        if init is None:
            torch.manual_seed(recipe.seed)
            state = cls(recipe, build_network(recipe.network_config), device)
        else:
            directory = find_model(init)
            state = cls(recipe, load_initial_network(recipe, directory), device)
            state.scene_directory = get_scene_directory(directory)
            state.stats.init_checksum = _get_checksum(directory)
            if (directory / STATS_FILE).exists():
                previous = json.loads((directory / STATS_FILE).read_text("utf-8"))
                state.stats.earlier_runs = [*previous.pop("earlier_runs"), previous]
                state.manifest = set(read_training_entries([directory]))
        if recipe.teacher:  # The preset's own name means self-distillation from `init`.
            name = recipe.teacher.model
            state._load_teacher(init if init and name == recipe.preset else name)
        return state

    @classmethod
    def resume(
        cls,
        recipe: Recipe,
        device: torch.device,
        directory: Path,
        has_explicit_budget: bool = False,
        teacher: str | None = None,
    ) -> Self:
        """Load the checkpoint in `directory`. `teacher` is used only if it stores no teacher."""
        path = directory / CHECKPOINT_FILE
        try:
            checkpoint = torch.load(path, device, weights_only=True)
        except (OSError, EOFError, RuntimeError, pickle.UnpicklingError) as error:
            raise TrainingError(f"Cannot resume: {path} is missing or damaged.") from error
        if checkpoint["format_version"] > CHECKPOINT_VERSION:
            raise TrainingError(f"{path} comes from a later release. Upgrade Restoration Lab.")
        stored = Recipe.model_validate(checkpoint["recipe"])
        recipe = merge_resumed_recipe(stored, recipe, directory, has_explicit_budget)
        state = cls(recipe, _deserialise_network(checkpoint), device)
        state.ema_model.load_state_dict(checkpoint["average"])
        for optimiser, saved in zip(state.optimisers, checkpoint["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
        state.scene_directory = get_scene_directory(directory)
        state.stats = TrainStats(**checkpoint["record"])
        state.manifest = {ManifestEntry(*entry) for entry in checkpoint["manifest"]}
        if state.progress > 1 and (recipe.steps, recipe.minutes) != (stored.steps, stored.minutes):
            raise TrainingError(
                f"{directory} is past that budget: it has trained for {state.stats.steps} steps, "
                f"in {state.stats.seconds / 60:.1f} minutes."
            )
        if "teacher" in checkpoint:
            state.teacher = _deserialise_network(checkpoint["teacher"]).eval()
        elif recipe.teacher and teacher:
            state._load_teacher(teacher)
        elif recipe.teacher:  # Format 1 has no checksum, so the name cannot be verified.
            raise TrainingError(
                f"{path} stores only its teacher's name, {recipe.teacher.model!r}, which may now "
                "mean other weights. Give the original model's directory with --teacher. The "
                "bundled models are in restorelab/weights/ of the release that started the run."
            )
        return state

    def _load_teacher(self, model: str) -> None:
        directory = find_model(model)
        self.teacher = load_network(directory)
        self.stats.teacher_checksum = _get_checksum(directory)

    @property
    def steering(self) -> float:
        """The recipe's probability of randomising an amount, or 0 if the network is unsteered."""
        is_steered = isinstance(self.network, Restorer) and self.network.inference_config.steered
        return self.recipe.steering if is_steered else 0

    @property
    def progress(self) -> float:
        """The fraction of the budget that is spent."""
        if self.recipe.minutes:
            return self.stats.seconds / (60 * self.recipe.minutes)
        assert self.recipe.steps
        return self.stats.steps / self.recipe.steps

    def save_checkpoint(self, directory: Path) -> None:
        """Write the checkpoint, and make `directory` a model directory with the EMA weights."""
        self.stats.hardware = self.describe_hardware()
        recipe = self.recipe.model_dump(exclude_none=True)
        stats = asdict(self.stats)
        checkpoint = {
            "format_version": CHECKPOINT_VERSION,
            "recipe": recipe,
            **_serialise_network(self.network),
            "average": self.ema_model.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self.optimisers],
            "record": stats,
            "manifest": [tuple(entry) for entry in self.manifest],
        }
        if self.teacher:  # Its name may later refer to other weights.
            checkpoint["teacher"] = _serialise_network(self.teacher)
        if isinstance(self.network, Restorer) and not (directory / SCENE / CONFIG_FILE).exists():
            # config.json comes last, since its presence means that the copy is complete.
            for path in reversed(list_model_files(self.scene_directory)):
                write_bytes_atomic(directory / SCENE / path.name, read_model_file(path))
        buffer = io.BytesIO()  # Given a file, torch.save turns a full disk into a RuntimeError.
        torch.save(checkpoint, buffer)
        write_bytes_atomic(directory / CHECKPOINT_FILE, buffer.getvalue())
        save_network(self.ema_model, directory)
        write_manifest(sorted(self.manifest), directory / MANIFEST_FILE)
        write_bytes_atomic(directory / RECIPE_FILE, tomli_w.dumps(recipe).encode())
        stats_text = json.dumps(stats | {"recipe": recipe}, indent=1) + "\n"
        write_bytes_atomic(directory / STATS_FILE, stats_text.encode())

    def describe_hardware(self) -> str:
        precision = "bf16" if self.recipe.bfloat16 and has_fast_bfloat16(self.device) else "fp32"
        if self.device.type == "cuda":
            return f"{torch.cuda.get_device_name(self.device)}, {precision}"
        return f"{platform.machine()} CPU, {torch.get_num_threads()} thread(s), {precision}"


def _get_checksum(model: str | Path) -> str:
    return ModelPaths(model).checksums[0]


def _serialise_network(network: Network) -> dict[str, Any]:
    return {"architecture": network.config.to_architecture(), "network": network.state_dict()}


def _deserialise_network(saved: dict[str, Any]) -> Network:
    network = build_network(parse_architecture(saved["architecture"]))
    network.load_state_dict(saved["network"])
    return network
