"""tests/stored holds tiny runs of each format version, written by releases that used it."""

import inspect
import re
import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import restorelab
from restorelab.models import hardware
from restorelab.models.config import InferenceConfig
from restorelab.models.restorer import BACKBONES
from restorelab.models.storage import load_network
from restorelab.photo import read_photo
from restorelab.photo.tensors import to_tensor
from tests.support import EXAMPLE, ROOT, make_small_photo
from tests.training.support import CPU, have_equal_weights
from train import __main__ as commands
from train.engine import loop
from train.engine.run import TrainState
from train.errors import TrainingError
from train.recipe_files import read_recipe

V1 = ROOT / "tests/stored/v1"
V4 = ROOT / "tests/stored/v4"
V5 = ROOT / "tests/stored/v5"
parametrize_stored_runs = pytest.mark.parametrize(
    "directory",
    sorted(p.parent for p in ROOT.glob("tests/stored/*/*/config.json")),
    ids=lambda p: f"{p.parent.name}/{p.name}",
)


@parametrize_stored_runs
def test_stored_weights_reproduce_their_stored_output(directory):
    network = load_network(directory)
    image = to_tensor(make_small_photo(12, 20)) / 255
    with torch.no_grad():
        if directory.name in ("scene", "mtair-scene"):
            output = network.predict(F.interpolate(image, (96, 96)), torch.ones(1, 2)).maps
        else:
            output = network(image)
    np.testing.assert_allclose(output, np.load(directory / "output.npy"), atol=1e-4)


@parametrize_stored_runs
def test_a_stored_run_resumes_with_its_own_recipe(directory, data_root, tmp_path):
    run_directory = shutil.copytree(directory, tmp_path / "run")
    state = TrainState.resume(
        read_recipe(str(run_directory / "recipe.toml"), steps=5), CPU, run_directory
    )
    assert state.stats.steps == 3
    assert all(optimiser.state for optimiser in state.optimisers)
    loop.train_model(state, data_root, run_directory)
    assert TrainState.resume(state.recipe, CPU, run_directory).stats.steps == 5


@pytest.mark.parametrize("model", ["mtair", "dasl"])
@pytest.mark.parametrize("name", ["haze", "low light"])
@pytest.mark.parametrize("stored", ["with-own-scene", "without-scene"])
def test_a_model_of_format_1_reproduces_its_stored_result(
    model, name, stored, tmp_path, monkeypatch
):
    """The first results come from 0.1.0, and the second from 0.3.0 with its bundled scene stage."""
    monkeypatch.setattr(hardware, "has_fast_bfloat16", lambda device: False)
    directory = shutil.copytree(V1 / model, tmp_path / "model")
    overrides = {}
    if stored == "with-own-scene":
        shutil.copytree(V1 / "scene", directory / "scene")
        overrides = {"haze": "on", "low_light": "on"}
    result = restorelab.restore(
        read_photo(EXAMPLE[name].degraded).colour[::12, ::12], directory, **overrides
    )
    expected = np.load(V1 / f"{stored}.npz")[f"{model} {name.replace(' ', '-')}"]
    np.testing.assert_allclose(result.pixels, expected, atol=1)


def test_a_scene_stage_of_format_1_does_not_brighten_a_black_background():
    spotlit = torch.zeros(1, 3, 96, 96)
    spotlit[..., 30:60, 30:60] = 0.9
    assert load_network(V1 / "scene").predict(spotlit).logits[0, 1] == -torch.inf


@pytest.mark.parametrize(("weight", "first"), [("0.2", "noise"), ("0", "codebook 1")])
def test_prompts_of_format_1_are_named_only_after_a_prompt_loss(weight, first, tmp_path):
    recipe = shutil.copytree(V1 / "mtair", tmp_path / "model") / "recipe.toml"
    recipe.write_text(re.sub(r"prompts = .*", f"prompts = {weight}", recipe.read_text()))
    prompt_weights = restorelab.restore(make_small_photo(), recipe.parent).prompt_weights
    assert {next(iter(level)) for level in prompt_weights.values()} == {first}


def test_an_unsteered_model_rejects_detail_overrides():
    with pytest.raises(restorelab.SettingError, match="cannot be steered for noise and blur"):
        restorelab.restore(make_small_photo(), V1 / "dasl", noise="off", blur=0.5)
    result = restorelab.restore(make_small_photo() // 8, V1 / "dasl", haze="off", low_light=0.5)
    assert result.amounts == {"haze": 0, "low light": 0.5}
    assert "The scene stage (from neither paper) brightened" in result.diagnosis


def test_init_keeps_the_weights_of_an_unsteered_network_and_leaves_it_unsteered(
    data_root, tmp_path
):
    recipe = read_recipe("mtair", ["stages=[{batch=2, patch=16}]", "validations=1"], steps=1)
    state = TrainState.start(recipe, CPU, str(V1 / "mtair"))
    assert have_equal_weights(state.network, load_network(V1 / "mtair"))
    loop.train_model(state, data_root, tmp_path / "run")
    assert not load_network(tmp_path / "run").inference_config.steered


def test_a_checkpoint_of_format_1_needs_its_original_teacher(data_root, tmp_path):
    directory = shutil.copytree(V1 / "dasl", tmp_path / "run")
    checkpoint = torch.load(directory / "checkpoint.pt")
    checkpoint["recipe"]["teacher"] = {"model": "dasl", "new": []}  # All that 0.3.0 stored of it.
    torch.save(checkpoint, directory / "checkpoint.pt")
    options = {"output": directory, "root": data_root, "resume": True, "steps": 4}
    options["overrides"] = ['teacher.model="dasl"']
    with pytest.raises(TrainingError, match=r"only its teacher's name, 'dasl'.*--teacher"):
        commands.fit_model(str(directory / "recipe.toml"), **options)
    commands.fit_model(str(directory / "recipe.toml"), teacher=str(V1 / "mtair"), **options)
    state = TrainState.resume(read_recipe(str(directory / "recipe.toml")), CPU, directory)
    assert state.stats.steps == 4
    assert have_equal_weights(state.teacher, load_network(V1 / "mtair"))


def test_a_checkpoint_of_format_4_contains_its_teacher():
    state = TrainState.resume(read_recipe(str(V4 / "mtair/recipe.toml")), CPU, V4 / "mtair")
    assert state.recipe.teacher.model == "mtair"
    assert state.teacher.config == state.network.config  # Tiny, unlike the bundled mtair.


@pytest.mark.parametrize("name", ["haze", "low light"])
def test_a_model_of_format_4_restores_a_photo_as_release_0_8_did(name, monkeypatch):
    monkeypatch.setattr(hardware, "has_fast_bfloat16", lambda device: False)
    pixels = read_photo(EXAMPLE[name].degraded).colour[::12, ::12]
    overrides = {"noise": "on", "rain": 0.5, "blur": "off", "haze": "on", "low_light": "on"}
    result = restorelab.restore(pixels, V4 / "mtair", **overrides)
    np.testing.assert_allclose(result.pixels, np.load(V4 / "results.npz")[name], atol=1)


@pytest.mark.parametrize("name", ["haze", "low light"])
def test_a_model_of_format_5_decides_with_its_stored_classifiers(name, monkeypatch):
    monkeypatch.setattr(hardware, "has_fast_bfloat16", lambda device: False)
    result = restorelab.restore(read_photo(EXAMPLE[name].degraded).colour[::12, ::12], V5 / "mtair")
    expected = np.load(V5 / "results.npz")
    assert list(result.amounts.values()) == pytest.approx(expected[f"{name} amounts"], abs=1e-3)
    np.testing.assert_allclose(result.pixels, expected[name], atol=1)


@pytest.mark.parametrize("backbone", BACKBONES.values())
def test_inference_settings_and_layer_sizes_have_distinct_keys(backbone):
    """Both are stored in one flat table of config.json."""
    shared = inspect.signature(backbone).parameters.keys() & InferenceConfig.model_fields
    assert shared <= {"steered"}
