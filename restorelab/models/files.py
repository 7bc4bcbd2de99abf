"""Finds model directories. It imports no PyTorch, so a wrong name is rejected at once."""

import functools
import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from restorelab.errors import ModelError
from restorelab.names import BUNDLED_MODELS

BUNDLED_DIRECTORY = Path(__file__).parents[1] / "weights"
CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"
CLASSIFIER_FILE = "classifier.safetensors"  # Optional.
MODEL_FILES = (CONFIG_FILE, WEIGHTS_FILE, CLASSIFIER_FILE)
SCENE = "scene"
BUNDLED_SCENES: dict[str | Path, str] = {f"{name}-{SCENE}": name for name in BUNDLED_MODELS}
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


class ModelPaths:
    """The directories and checksums of a detail stage and its scene stage.

    `name` and `scene` are as `find_model` takes them. `scene` defaults to the model's `scene/`.
    """

    def __init__(self, name: str | Path, scene: str | Path | None = None) -> None:
        self.network = find_model(name)
        self.scene = find_model(scene) if scene else get_scene_directory(self.network)
        self.checksums = (_compute_checksum(self.network), _compute_checksum(self.scene))


def get_scene_directory(directory: Path) -> Path:
    """Return `directory`'s scene stage, or the plain one, which format 1 used if it had none."""
    return directory / SCENE if (directory / SCENE).is_dir() else BUNDLED_DIRECTORY / SCENE


def find_model(name: str | Path) -> Path:
    """Return the directory for `name`: a bundled model, an existing directory or a Hub id."""
    if name in (*BUNDLED_MODELS, SCENE):
        return BUNDLED_DIRECTORY / name
    if name in BUNDLED_SCENES:
        return BUNDLED_DIRECTORY / BUNDLED_SCENES[name] / SCENE
    if isinstance(name, str | Path) and name != "" and Path(name).is_dir():
        return Path(name)
    # A mistyped runs/mtair must not fetch an unrelated repository of that name.
    if isinstance(name, str) and HUB_ID.fullmatch(name) and not Path(name).parent.is_dir():
        from restorelab.models import hub

        scene_files = (f"{SCENE}/{filename}" for filename in MODEL_FILES)
        return hub.download_files(name, [*MODEL_FILES, *scene_files])
    choices = f"{', '.join(BUNDLED_MODELS)}, a model directory or a Hub id"
    raise ModelError(f"Unknown model {str(name)!r}; choose {choices}.")


def resolve_models(extra_models: Iterable[str | Path]) -> dict[str, ModelPaths]:
    """Return the bundled models and `extra_models`, each under a unique display name."""
    models = {name: ModelPaths(name) for name in BUNDLED_MODELS}
    for model in extra_models:
        name = Path(model).resolve().name
        while name in models:
            name += "-own"
        models[name] = ModelPaths(Path(model) if Path(model).is_dir() else model)
    return models


def list_model_files(directory: Path) -> list[Path]:
    """Return the paths of the files that define the network in `directory` and its results."""
    paths = (directory / filename for filename in MODEL_FILES)
    return [path for path in paths if path.name != CLASSIFIER_FILE or path.exists()]


def read_model_file(path: Path) -> bytes:
    """Return the content of `path`, or raise a ModelError that names it."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from error


def _compute_checksum(directory: Path) -> str:
    """Return the SHA-256 of the model's files, which are read again only if they changed."""
    paths = tuple(list_model_files(directory))
    stats = (path.stat() for path in paths if path.exists())
    cache_key = tuple((s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in stats)
    return _hash_files(paths, cache_key)


@functools.lru_cache(maxsize=32)
def _hash_files(paths: tuple[Path, ...], cache_key: object) -> str:
    return hashlib.sha256(b"".join(map(read_model_file, paths))).hexdigest()
