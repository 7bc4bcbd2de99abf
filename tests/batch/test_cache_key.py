"""The cache key changes whenever a result can, and only then."""

import re
import shutil
import subprocess
import sys
from dataclasses import fields
from importlib.metadata import version

import numpy as np
import pytest

from restorelab.batch import cache_key
from restorelab.models.files import BUNDLED_DIRECTORY, ModelPaths
from restorelab.photo import SaveOptions
from restorelab.settings import Settings
from tests.support import ROOT, save_image

compute_uncached_digest = cache_key.compute_software_digest.__wrapped__


@pytest.fixture
def compute_key(tmp_path):
    source = save_image(tmp_path / "a.png")

    def compute(model="dasl", save_options=SaveOptions(), **settings):
        paths = ModelPaths(model)
        return cache_key.compute_cache_key(source, paths, Settings(**settings), save_options)

    return compute


def test_every_option_changes_the_key(compute_key):
    keys = [compute_key(**{field.name: 0.5}) for field in fields(Settings)]
    keys.append(compute_key(save_options=SaveOptions(keep_location=True)))
    keys.append(compute_key(save_options=SaveOptions(thumbnail=True)))
    keys.append(compute_key())
    assert len(set(keys)) == len(keys)


def test_equal_options_have_the_same_key(compute_key):
    expected = compute_key(noise=1.0, strength=1.0)
    assert compute_key(noise="on", strength=1) == expected
    assert compute_key(noise="1", strength=np.float32(1)) == expected


@pytest.mark.parametrize(
    "name", ["config.json", "model.safetensors", "scene/config.json", "scene/model.safetensors"]
)
def test_the_key_depends_on_the_content_of_the_model_files(compute_key, tmp_path, name):
    model = shutil.copytree(BUNDLED_DIRECTORY / "dasl", tmp_path / "model")
    assert compute_key(model) == compute_key()
    with (model / name).open("ab") as file:
        file.write(b" ")
    assert compute_key(model) != compute_key()


def test_the_digest_depends_on_the_content_of_the_source_files(tmp_path, monkeypatch):
    digests = [compute_uncached_digest()]
    for package in cache_key.SOURCE_PACKAGES:
        ignore = shutil.ignore_patterns("weights", "__pycache__")
        shutil.copytree(ROOT / package, tmp_path / package, ignore=ignore)
    monkeypatch.setattr(cache_key, "SOURCE_ROOT", tmp_path)
    assert compute_uncached_digest() == digests[0]
    for name in ("restorelab/inference/tiling.py", "mtair/network.py", "dasl/network.py"):
        with (tmp_path / name).open("a") as file:
            file.write("pass\n")
        digests.append(compute_uncached_digest())
    assert len(set(digests)) == len(digests)


@pytest.mark.parametrize("library", ["torch", "imagecodecs"])
def test_the_digest_depends_on_library_versions(tmp_path, monkeypatch, library):
    digest = compute_uncached_digest()
    metadata = tmp_path / f"{library}-0.dist-info/METADATA"
    metadata.parent.mkdir()
    metadata.write_text(f"Name: {library}\nVersion: {version(library)}.post1\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert compute_uncached_digest() != digest


def test_every_requirement_is_in_the_key_or_cannot_affect_results():
    requirements = re.findall(r"^[\w-]+", (ROOT / "requirements.txt").read_text(), re.MULTILINE)
    irrelevant = """cachetools filelock gradio huggingface-hub loky matplotlib pydantic rich
        safetensors scikit-image tensorboard tomli-w typer""".split()
    assert set(requirements) <= {*cache_key.LIBRARIES, *irrelevant}


def test_another_process_resumes_a_finished_batch_without_pytorch(tmp_path):
    program = (
        "import atexit, sys; from restorelab.__main__ import main;"
        "atexit.register(lambda: print('torch' in sys.modules)); main()"
    )
    source = save_image(tmp_path / "a.png")
    command = [sys.executable, "-c", program, "restore", source, "-m", "dasl", "-o", tmp_path / "o"]
    first = subprocess.check_output(command, text=True, cwd=ROOT)
    second = subprocess.check_output(command, text=True, cwd=ROOT)
    assert first.endswith("1 restored, 0 failed.\nTrue\n")
    assert second.endswith("0 restored, 1 already done, 0 failed.\nFalse\n")
