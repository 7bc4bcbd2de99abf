"""Uploads a model repository or a Space, and changes nothing on the Hub that was not asked for."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from huggingface_hub import HfApi

from restorelab.models.files import HUB_ID
from restorelab.models.hub import translate_hub_errors
from train.errors import TrainingError
from train.publishing.contents import SPACE_DIRECTORIES, write_space

Hardware = Literal["cpu", "zerogpu"]
HUB_HARDWARE = {"cpu": "cpu-basic", "zerogpu": "zero-a10g"}
FREE_HARDWARE = HUB_HARDWARE["zerogpu"]
VISIBILITIES = {
    "public": "public",
    "private": "private",
    "protected": "protected: anyone can use the app, and its files are private",
}
DirectoryWriter = Callable[[Path], None]


def publish_model(
    write_files: DirectoryWriter, repository: str, public: bool, dry_run: Path | None
) -> str:
    """Upload the files that `write_files` creates, and return a status message."""
    _check_repository_id(repository)
    if dry_run:
        return f"{_write_dry_run(write_files, repository, public, dry_run)}."
    return f"{_upload_repository(write_files, repository, public, 'model')}."


def publish_space(
    repository: str,
    models: Sequence[str],
    hardware: Hardware | None,
    public: bool,
    dry_run: Path | None,
) -> str:
    """Without `hardware`, a Space keeps its own, and a new one gets what a free account can run."""
    _check_repository_id(repository)
    requested = HUB_HARDWARE[hardware] if hardware else None
    current = None if dry_run else _get_space_hardware(repository)
    effective = requested or current or FREE_HARDWARE
    write_files = partial(write_space, models=models, hardware=effective)
    if dry_run:
        return f"{_write_dry_run(write_files, repository, public, dry_run)} on {effective}."
    delete_patterns = [f"{name}/**" for name in SPACE_DIRECTORIES]
    status = _upload_repository(
        write_files,
        repository,
        public,
        "space",
        delete_patterns,
        space_sdk="gradio",
        space_hardware=effective,
    )
    if requested and current and requested != current:
        with translate_hub_errors(f"{status}, but cannot move it to {requested}"):
            HfApi().request_space_hardware(repository, requested)  # type: ignore[arg-type]
    return f"{status} on {effective}."


def _check_repository_id(repository: str) -> None:
    if not HUB_ID.fullmatch(repository):
        raise TrainingError(f"{repository!r} is not a repository id such as owner/name.")


def _get_space_hardware(repository: str) -> str | None:
    with translate_hub_errors(f"Cannot publish {repository}"):
        hub = HfApi()
        if not hub.repo_exists(repository, repo_type="space"):
            return None
        runtime = hub.get_space_runtime(repository)
    # A Space that is asleep or building has no current hardware, and cpu-basic needs no request.
    return runtime.requested_hardware or runtime.hardware or HUB_HARDWARE["cpu"]


def _write_dry_run(
    write_files: DirectoryWriter, repository: str, public: bool, directory: Path
) -> str:
    if directory.exists() and any(directory.iterdir()):
        raise TrainingError(
            f"{directory} is not empty; write_files the dry run to a new directory."
        )
    with tempfile.TemporaryDirectory() as temp_directory:
        write_files(Path(temp_directory))
        shutil.copytree(temp_directory, directory, dirs_exist_ok=True)
    visibility = "public" if public else "private"
    return f"Uploaded nothing. {directory} holds what the {visibility} {repository} would get"


def _upload_repository(
    write_files: DirectoryWriter,
    repository: str,
    public: bool,
    repo_type: Literal["model", "space"],
    delete_patterns: list[str] | None = None,
    **creation_options: Any,
) -> str:
    with tempfile.TemporaryDirectory() as directory:
        write_files(Path(directory))
        with translate_hub_errors(f"Cannot publish {repository}"):
            hub = HfApi()
            url = hub.create_repo(
                repository,
                private=not public,
                repo_type=repo_type,
                exist_ok=True,
                **creation_options,
            )
            visibility = _get_visibility(hub, repository, repo_type)
            if public and visibility == "private":
                raise TrainingError("it exists and is private. Make it public on the Hub first.")
            if not public and visibility != "private":
                raise TrainingError(
                    f"it exists and is {VISIBILITIES[visibility]}. "
                    "Pass --public, or choose another name."
                )
            hub.upload_folder(
                repo_id=repository,
                repo_type=repo_type,
                folder_path=directory,
                delete_patterns=delete_patterns,
            )
    return f"Published {url} ({VISIBILITIES[visibility]})"


def _get_visibility(hub: HfApi, repository: str, repo_type: str) -> str:
    """Read it from the Hub. A protected Space's `private` flag is set too, so that is not used."""
    if repo_type == "model":
        return "private" if hub.model_info(repository).private else "public"
    visibility = hub.space_info(repository, expand=["visibility"]).visibility
    if visibility not in VISIBILITIES:
        raise TrainingError(f"the Hub gives its visibility as {visibility!r}.")
    return visibility
