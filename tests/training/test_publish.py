import shutil
import subprocess
from itertools import product
from pathlib import Path
from unittest import mock

import huggingface_hub
import numpy as np
import pytest
from gradio_client import Client, handle_file

import restorelab
from restorelab.models.files import BUNDLED_DIRECTORY, ModelPaths
from tests.support import EXAMPLE, compute_psnr, make_small_photo, run_module, run_server
from tests.training.environments import create_environment
from train.errors import TrainingError
from train.evaluation.scorecard import read_model_scores
from train.publishing import contents, publish

# Enforces ZeroGPU's requirements: import before PyTorch, and picklable arguments and results.
MOCK_SPACES = """
import pickle, sys
assert "torch" not in sys.modules

def GPU(duration):
    def decorate(task):
        def remote(*arguments):
            print("GPU requested:", duration(*arguments), flush=True)
            for result in task(*pickle.loads(pickle.dumps(arguments))):
                yield pickle.loads(pickle.dumps(result))
        return remote
    return decorate

def gradio_auto_wrap(function):
    return function
"""


def list_files(directory):
    return {
        path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file()
    }


@pytest.mark.parametrize("hardware", ["cpu", "zerogpu"])
def test_the_dry_run_of_a_space_starts_without_the_repository(hardware, tmp_path):
    space = tmp_path / "space"
    model_directory = shutil.copytree(BUNDLED_DIRECTORY / "dasl", tmp_path / "mine")
    options = ["--hardware", hardware, "--model", model_directory, "--dry-run", space]
    process = run_module("train", "publish", "space", "owner/lab", *options)
    assert "Uploaded nothing" in process.stdout, process.stderr
    card = huggingface_hub.SpaceCard.load(space / "README.md").data
    assert (card.sdk, card.python_version, card.app_file) == ("gradio", "3.12", "app.py")
    requirements = (space / "requirements.txt").read_text()
    assert ("numba" in requirements, "gradio" in requirements, "/cpu" in requirements) == (
        True,
        False,
        hardware == "cpu",
    )
    assert ("torch>=2.8,<2.12\n" in requirements) == (hardware == "zerogpu")
    assert not [name for name in list_files(space) if name.endswith((".pyc", ".csv", ".toml"))]

    environment = {"PYTHONPATH": str(tmp_path / "site"), "PYTHONVERBOSE": "1"}
    if hardware == "zerogpu":
        (tmp_path / "site").mkdir()
        (tmp_path / "site/spaces.py").write_text(MOCK_SPACES)
        environment["SPACES_ZERO_GPU"] = "true"
    example = EXAMPLE["low light"]
    log = tmp_path / "log"
    python = create_environment(["gradio", *requirements.splitlines()], tmp_path / "environment")
    assert subprocess.run([python, "-c", "import pytest"], capture_output=True).returncode
    with run_server([python, "app.py"], log, cwd=space, **environment) as address:
        client = Client(address, verbose=False, download_files=tmp_path)
        for model in ("mtair", "mine"):
            file, _ = client.predict(handle_file(example.degraded), model, api_name="/restore")
            assert (
                compute_psnr(file, example.clean)
                > compute_psnr(example.degraded, example.clean) + 5
            )
    assert "GPU requested:" not in log.read_text()  # A small photo is not worth the quota.
    assert str(BUNDLED_DIRECTORY.parent) not in log.read_text()  # No module came from this clone.


def test_published_weights_have_a_card_and_load_by_their_hub_id(tmp_path, monkeypatch):
    directory = tmp_path / "repository"
    process = run_module(
        "train", "publish", "weights", "dasl", "owner/name", "--dry-run", directory
    )
    assert process.returncode == 0, process.stderr
    weights = {"config.json", "model.safetensors", "classifier.safetensors"}
    assert list_files(directory) == {"README.md", *weights, *(f"scene/{name}" for name in weights)}
    card = huggingface_hub.ModelCard.load(directory / "README.md")
    assert all(
        text in card.text for text in ("| Rain100L, every 2nd (50) |", "| bsds500 | 365 | Non-comm")
    )

    download = mock.create_autospec(huggingface_hub.snapshot_download, return_value=str(directory))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    from_hub, bundled = (
        restorelab.restore(make_small_photo(), m).pixels for m in ("owner/name", "dasl")
    )
    np.testing.assert_array_equal(from_hub, bundled)
    assert set(download.call_args.kwargs["allow_patterns"]) == list_files(directory) - {"README.md"}


def test_a_missing_hub_model_is_reported_and_a_mistyped_path_is_not_downloaded(
    tmp_path, monkeypatch
):
    download = mock.Mock(side_effect=OSError("404\nnot found"))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(
        restorelab.ModelError, match=r"runs/mtair is not a directory.*404 not found"
    ):
        ModelPaths("runs/mtair")
    (tmp_path / "runs").mkdir()
    with pytest.raises(restorelab.ModelError, match="Unknown model"):
        ModelPaths("runs/mtair")
    assert download.call_count == 1


def test_scores_of_other_weights_are_rejected(tmp_path):
    (tmp_path / "scorecard.json").write_text('{"checksums": {"dasl": ["0", "0"]}, "scores": {}}')
    with pytest.raises(TrainingError, match="does not score these weights"):
        read_model_scores(ModelPaths("dasl"), tmp_path / "scorecard.json")


@pytest.fixture(scope="module")
def api():
    return mock.create_autospec(huggingface_hub.HfApi)


@pytest.fixture
def hub(api, monkeypatch):
    """A mock Hub client with a private Space. It records the uploaded requirements."""
    api.reset_mock()
    monkeypatch.setattr(publish, "HfApi", api)
    monkeypatch.setattr(contents, "APP_DIRECTORIES", ())
    hub = api.return_value
    hub.space_info.return_value = huggingface_hub.SpaceInfo(id="owner/lab", visibility="private")

    def record_upload(folder_path, **_):
        hub.requirements = "".join(path.read_text() for path in Path(folder_path).glob("req*.txt"))

    hub.upload_folder.side_effect = record_upload
    return hub


@pytest.mark.parametrize("public", [False, True])
@pytest.mark.parametrize(
    ("repo_type", "visibility"),
    [*product(["model", "space"], ["public", "private"]), ("space", "protected")],
)
def test_an_upload_requires_the_requested_visibility(public, repo_type, visibility, hub):
    hub.model_info.return_value.private = visibility == "private"
    hub.space_info.return_value.visibility = visibility
    hub.repo_exists.return_value = False

    def run_publish():
        if repo_type == "model":
            return publish.publish_model(lambda directory: None, "owner/lab", public, None)
        return publish.publish_space("owner/lab", [], None, public, None)

    if is_allowed := public == (visibility != "private"):
        assert f"({visibility}" in run_publish()
    else:
        with pytest.raises(restorelab.RestoreLabError, match=f"it exists and is {visibility}"):
            run_publish()
    assert hub.create_repo.call_args.kwargs["private"] != public
    assert hub.upload_folder.called == is_allowed


@pytest.mark.parametrize(
    ("current", "requested", "expected", "is_moved"),
    [
        (None, None, "zero-a10g", False),
        (None, "cpu", "cpu-basic", False),
        ({"requested": "zero-a10g"}, None, "zero-a10g", False),
        ({"current": "cpu-upgrade"}, None, "cpu-upgrade", False),
        ({"current": "cpu-basic", "requested": "t4-small"}, None, "t4-small", False),
        ({"current": "zero-a10g"}, "zerogpu", "zero-a10g", False),
        ({"current": "zero-a10g"}, "cpu", "cpu-basic", True),
    ],
)
def test_space_hardware_changes_only_on_request_and_selects_pytorch(
    current, requested, expected, is_moved, hub
):
    hub.repo_exists.return_value = bool(current)
    runtime = huggingface_hub.SpaceRuntime({"stage": "RUNNING", "hardware": current})
    hub.get_space_runtime.return_value = runtime
    assert publish.publish_space("owner/lab", [], requested, False, None).endswith(
        f" on {expected}."
    )
    assert hub.create_repo.call_args.kwargs["space_hardware"] == expected
    assert (
        hub.request_space_hardware.call_args_list == [mock.call("owner/lab", expected)] * is_moved
    )
    assert ("/cpu" in hub.requirements, "<2.12" in hub.requirements) == (
        "cpu" in expected,
        "zero" in expected,
    )
