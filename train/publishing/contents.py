"""Writes the files of a model repository or a Space."""

import json
import re
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path

from restorelab.atomic import write_bytes_atomic
from restorelab.models.files import MODEL_FILES, SCENE, ModelPaths, list_model_files, resolve_models
from restorelab.models.storage import load_networks
from restorelab.names import BUNDLED_MODELS
from train.evaluation.scorecard import Scores
from train.publishing.model_card import render_model_card

ROOT = Path(__file__).parents[2]
APP_DIRECTORIES = ("analysis", "dasl", "mtair", "restorelab", "examples")
SPACE_DIRECTORIES = (*APP_DIRECTORIES, "models")
ZEROGPU_TORCH = "torch>=2.8,<2.12"  # The versions that ZeroGPU lists.
# An allowlist, so that unrelated files in a clone are not uploaded.
APP_SUFFIXES = (".py", ".css", ".js", ".md", ".png", ".jpg")
SPACE_TEXT = """
# Restoration Lab

Upload a noisy, rainy, hazy, blurred or dark photo, and get it back restored at full size.
The bundled weights inherit research-only terms from their training data.
"""


def write_model(
    directory: Path, model: ModelPaths, repository: str, scores: Mapping[str, Scores] | None
) -> None:
    _copy_weights(model, directory)
    card = render_model_card(model, repository, scores)
    write_bytes_atomic(directory / "README.md", card.encode())


def write_space(directory: Path, models: Sequence[str], hardware: str) -> None:
    """Write the app with the extra `models`. `hardware` is a Hub name, such as cpu-basic."""
    for name in APP_DIRECTORIES:
        for path in (ROOT / name).rglob("*"):
            if path.suffix in APP_SUFFIXES or path.name in MODEL_FILES:
                _copy_file(path, directory / path.relative_to(ROOT))
    arguments = ["app"]
    for name, model in resolve_models(models).items():
        if name not in BUNDLED_MODELS:
            _copy_weights(model, directory / "models" / name)
            arguments += ["--model", f"models/{name}"]
    app = (ROOT / "app.py").read_text("utf-8").replace('["app"]', json.dumps(arguments))

    package = metadata.metadata("restorelab")
    front_matter = package["Description"].split("---")[1]
    # The Space installs Gradio itself, and only training requirements TensorBoard.
    requirements = [line for line in package.get_all("Requires-Dist", []) if "extra ==" not in line]
    requirements = [line for line in requirements if not re.match("gradio|tensorboard", line)]
    if hardware.startswith("cpu"):
        requirements.insert(0, "--extra-index-url https://download.pytorch.org/whl/cpu")
    elif hardware.startswith("zero"):
        requirements = [
            ZEROGPU_TORCH if re.match(r"torch\b", line) else line for line in requirements
        ]
    texts = {
        "app.py": app,
        "README.md": f"---{front_matter}---\n{SPACE_TEXT}",
        "requirements.txt": "\n".join(requirements) + "\n",
    }
    for name, text in texts.items():
        write_bytes_atomic(directory / name, text.encode())


def _copy_weights(model: ModelPaths, directory: Path) -> None:
    """Copy both stages, but no manifest or recipe, which hold the user's file names."""
    load_networks(model)  # Rejects damaged files before the upload.
    for source, target in ((model.network, directory), (model.scene, directory / SCENE)):
        for path in list_model_files(source):
            _copy_file(path, target / path.name)


def _copy_file(source: Path, target: Path) -> None:
    write_bytes_atomic(target, source.read_bytes())
