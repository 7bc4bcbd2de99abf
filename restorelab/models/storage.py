"""Saves and loads a model directory: `config.json`, the weights, and any fitted classifier."""

import functools
import hashlib
import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from mtair import MTAIR
from restorelab.atomic import atomic_write
from restorelab.errors import ModelError
from restorelab.models.classifier import Classifier
from restorelab.models.config import parse_architecture
from restorelab.models.factory import Network, build_network
from restorelab.models.files import (
    CLASSIFIER_FILE,
    CONFIG_FILE,
    WEIGHTS_FILE,
    ModelPaths,
    read_model_file,
)
from restorelab.models.hardware import get_inference_device, get_scan_kernel
from restorelab.models.migrations import FORMAT_VERSION
from restorelab.models.restorer import Restorer
from restorelab.models.scene import SceneStage

RECIPE_FILE = "recipe.toml"


def save_network(network: Network, directory: Path) -> None:
    """Write `network.config` and the weights, in fp16, to `directory`.

    A fitted classifier is removed, since it is valid only for the weights that it was fitted to.
    """
    tensors = {
        name: (tensor.half() if tensor.is_floating_point() else tensor).cpu().contiguous()
        for name, tensor in network.state_dict().items()
    }
    weights = safetensors.torch.save(tensors)
    document = {
        "format_version": FORMAT_VERSION,
        "architecture": network.config.to_architecture(),
        "sha256": hashlib.sha256(weights).hexdigest(),
    }
    with (
        atomic_write(directory / CONFIG_FILE) as config_path,
        atomic_write(directory / WEIGHTS_FILE) as weights_path,
    ):
        weights_path.write_bytes(weights)
        config_path.write_text(json.dumps(document, indent=2) + "\n")
    (directory / CLASSIFIER_FILE).unlink(missing_ok=True)


def save_classifier(classifier: Classifier, report: Mapping[str, Any], directory: Path) -> None:
    """Add `classifier` to the network in `directory`, and its `report` to config.json."""
    content = safetensors.torch.save(dict(classifier.named_buffers()))
    document = json.loads(read_model_file(directory / CONFIG_FILE)) | {
        "format_version": FORMAT_VERSION,
        "architecture": load_network(directory).config.to_architecture(),
        "classifier_sha256": hashlib.sha256(content).hexdigest(),
        "classifier_report": report,
    }
    with (
        atomic_write(directory / CONFIG_FILE) as config_path,
        atomic_write(directory / CLASSIFIER_FILE) as classifier_path,
    ):
        classifier_path.write_bytes(content)
        config_path.write_text(json.dumps(document, indent=2) + "\n")


def load_network(directory: Path) -> Network:
    """Return a new copy of the network in `directory`, of any format, on the CPU in eval mode.

    Raises:
        ModelError: If a file is missing, damaged or of a later format.
    """
    config_path = directory / CONFIG_FILE
    weights_path = directory / WEIGHTS_FILE
    try:
        document = json.loads(read_model_file(config_path))
        version = document["format_version"]
        if version not in range(1, FORMAT_VERSION + 1):
            raise ModelError(
                f"{config_path} has format version {version}, and this release "
                f"reads up to version {FORMAT_VERSION}. Upgrade Restoration Lab."
            )
        config = parse_architecture(document["architecture"])
        if version == 1 and _was_trained_without_prompt_loss(directory):
            config = config.with_overrides({"named_prompts": False})
        network = build_network(config)
        expected_checksum = document["sha256"]
    except (ValueError, LookupError, TypeError) as error:
        raise ModelError(f"{config_path} is damaged: {error!r}.") from error

    try:
        network.load_state_dict(_read_tensors(weights_path, expected_checksum), strict=True)
    except RuntimeError as error:
        raise ModelError(f"{weights_path} does not fit the network in {CONFIG_FILE}.") from error
    if checksum := document.get("classifier_sha256"):
        tensors = _read_tensors(directory / CLASSIFIER_FILE, checksum)
        network.classifier = Classifier.from_tensors(tensors)
    return network.eval()


def _read_tensors(path: Path, expected_checksum: str) -> dict[str, torch.Tensor]:
    content = read_model_file(path)
    if hashlib.sha256(content).hexdigest() != expected_checksum:
        raise ModelError(f"{path} is damaged: its checksum is not that in {CONFIG_FILE}.")
    return safetensors.torch.load(content)


def _was_trained_without_prompt_loss(directory: Path) -> bool:
    """In format 1, only the recipe records whether MTAIR's codebooks were tied to degradations."""
    recipe_path = directory / RECIPE_FILE
    if not recipe_path.is_file():
        return False
    recipe = tomllib.loads(read_model_file(recipe_path).decode("utf-8-sig"))
    return recipe.get("preset") == "mtair" and recipe.get("loss", {}).get("prompts") == 0


def load_networks(model: ModelPaths) -> tuple[Restorer, SceneStage]:
    """Return the detail and scene stages on their inference devices. Both are cached and shared."""
    detail = _load_for_inference(model.network.resolve(), model.checksums[0])
    scene = _load_for_inference(model.scene.resolve(), model.checksums[1])
    if not isinstance(detail, Restorer):
        raise ModelError(f"{model.network} is not a restoration model.")
    if not isinstance(scene, SceneStage):
        raise ModelError(f"{model.scene} is not a scene stage.")
    return detail, scene


@functools.lru_cache(maxsize=8)
def _load_for_inference(directory: Path, checksum: str) -> Network:
    """`checksum` is only part of the cache key, so that changed files are read again."""
    with torch.random.fork_rng(devices=[]):  # Initialising weights advances the caller's generator.
        network = load_network(directory).requires_grad_(False)
    device = torch.device("cpu") if isinstance(network, SceneStage) else get_inference_device()
    if isinstance(getattr(network, "backbone", None), MTAIR):
        get_scan_kernel(device)  # Raises SettingError now if a forced kernel does not work.
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
