import json
import os
import resource
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import islice

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import restorelab
from restorelab.models.files import BUNDLED_DIRECTORY, ModelPaths
from restorelab.models.storage import load_network
from tests.support import ROOT, make_small_photo, run_module, save_image
from tests.training.support import CPU, have_equal_weights, make_tiny_recipe, write_recipe
from train.data.manifest import create_entry, write_manifest
from train.data.photos import read_rgb
from train.engine import loading, loop
from train.engine.distributed import DistributedContext
from train.engine.event_log import EventLog
from train.engine.objectives import Criterion
from train.engine.optimiser import orthogonalise_matrices
from train.engine.run import TrainState
from train.engine.update import Updater
from train.errors import TrainingError
from train.recipe_files import read_recipe
from train.synthesis.tasks import PAIR_LABELS


@pytest.mark.parametrize("name", ["mtair", "dasl", "dasl-scene", "dasl-airnet"])
def test_a_resumed_run_matches_an_uninterrupted_one(name, data_root, tmp_path, monkeypatch):
    uninterrupted = TrainState.start(make_tiny_recipe(name), CPU)
    loop.train_model(uninterrupted, data_root, tmp_path / "uninterrupted")
    assert not have_equal_weights(
        uninterrupted.network, TrainState.start(make_tiny_recipe(name), CPU).network
    )
    # Without validation paths, one clean photo is held out, and no pair.
    pairs = {"noise_pairs"} if uninterrupted.recipe.validation.clean else PAIR_LABELS.keys()
    assert uninterrupted.stats.validation[-1].keys() == {"step", *uninterrupted.recipe.mix} - {
        "hazy",
        "dark",
        *pairs,
    }

    interrupted = TrainState.start(make_tiny_recipe(name), CPU)
    compute_losses = Criterion.__call__

    def interrupt_at_step_2(*arguments):
        if interrupted.stats.steps == 2:
            raise KeyboardInterrupt
        return compute_losses(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "CHECKPOINT_INTERVAL_SECONDS", 0)
        patch.setattr(Criterion, "__call__", interrupt_at_step_2)
        loop.train_model(interrupted, data_root, tmp_path / "interrupted")
    resumed = TrainState.resume(make_tiny_recipe(name), CPU, tmp_path / "interrupted")
    assert resumed.stats.steps == 2
    loop.train_model(resumed, data_root, tmp_path / "interrupted")
    assert have_equal_weights(resumed.network, uninterrupted.network)
    assert have_equal_weights(resumed.ema_model, uninterrupted.ema_model)


def test_the_commands_continue_from_bundled_weights_and_score_the_result(data_root, tmp_path):
    output = tmp_path / "run"
    arguments = [
        "fit",
        "dasl",
        "--init",
        "dasl",
        "--minutes",
        0.005,
        "--data",
        data_root,
        "--output",
        output,
    ]
    for override in ("stages=[{batch=2, patch=32}]", "optimiser.rate=1e-5", "validations=1"):
        arguments += ["--set", override]
    process = run_module("train", *arguments)
    assert process.returncode == 0, process.stderr
    assert "scan uses the" in process.stdout
    assert f"Training on 1 pair: {data_root / 'train/lol/input'} with" in process.stderr
    record = json.loads((output / "training.json").read_text())
    assert record["seconds"] >= 0.3
    bundled = json.loads((BUNDLED_DIRECTORY / "dasl/training.json").read_text())
    assert record["earlier_runs"] == [*bundled.pop("earlier_runs"), bundled]
    assert not have_equal_weights(load_network(output), load_network(BUNDLED_DIRECTORY / "dasl"))
    assert "already contains a model" in run_module("train", *arguments).stderr

    options = ["--data", data_root, "--test", "cbsd68-25", "--output", tmp_path]
    run_module("train", "evaluate", output, *options, check=True)
    scores = json.loads((tmp_path / "scorecard.json").read_text())["scores"]["cbsd68-25"]
    assert scores["input"]["psnr"] == pytest.approx(20.6, abs=0.5)
    assert scores[str(output)]["psnr"] > 27
    assert "CBSD68 σ25 (3)" in (tmp_path / "scorecard.md").read_text("utf-8")


def test_a_model_directory_uses_its_own_scene_stage(data_root, tmp_path):
    directory = shutil.copytree(BUNDLED_DIRECTORY / "dasl", tmp_path / "model")
    loop.train_model(
        TrainState.start(make_tiny_recipe("mtair-scene", steps=1), CPU),
        data_root,
        directory / "scene",
    )
    custom, bundled = (
        restorelab.restore(make_small_photo(), model).scores for model in (directory, "dasl")
    )
    assert custom["haze"] != bundled["haze"]


@pytest.mark.parametrize("name", ["dasl", "dasl-airnet"])
def test_a_non_finite_loss_never_reaches_a_checkpoint(name, data_root, tmp_path, monkeypatch):
    compute_losses = Criterion.__call__

    def compute_nan_losses(criterion, batch, *others):
        return compute_losses(criterion, batch._replace(image=batch.image * torch.nan), *others)

    monkeypatch.setattr(Criterion, "__call__", compute_nan_losses)
    with pytest.raises(TrainingError, match="no longer finite"):
        loop.train_model(
            TrainState.start(make_tiny_recipe(name, "validations=20", steps=100), CPU),
            data_root,
            tmp_path,
        )
    saved = TrainState.resume(make_tiny_recipe(name, "validations=20", steps=100), CPU, tmp_path)
    assert saved.stats.skipped_steps == saved.stats.steps > 0
    assert have_equal_weights(saved.network, TrainState.start(make_tiny_recipe(name), CPU).network)
    assert have_equal_weights(saved.ema_model, saved.network)
    moments = (t for o in saved.optimisers for state in o.state.values() for t in state.values())
    assert all(tensor.isfinite().all() for tensor in moments)


def test_a_repeatedly_killed_run_matches_an_uninterrupted_one(data_root, tmp_path):
    recipe = write_recipe(make_tiny_recipe("mprnet", "validations=12", steps=12), tmp_path)
    loop.train_model(
        uninterrupted := TrainState.start(read_recipe(str(recipe)), CPU),
        data_root,
        tmp_path / "uninterrupted",
    )
    output = tmp_path / "run"
    command = [sys.executable, "-m", "train", "fit", recipe, "--resume"]
    command += ["--data", data_root, "--output", output]
    environment = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    # Each step is followed by a checkpoint, so these fall before the first, and amid later ones.
    for line_count, delay in ((1, 0), (5, 0.005), (None, 0)):
        with subprocess.Popen(
            command, cwd=ROOT, stdout=subprocess.PIPE, env=environment
        ) as process:
            list(islice(process.stdout, line_count))
            if line_count:
                time.sleep(delay)
                process.kill()
        assert (process.returncode == 0) == (line_count is None)
    assert have_equal_weights(
        TrainState.resume(uninterrupted.recipe, CPU, output).network, uninterrupted.network
    )


def test_tensorboard_receives_scalars_and_images(data_root, tmp_path):
    loop.train_model(TrainState.start(make_tiny_recipe("dasl"), CPU), data_root, tmp_path)
    tags = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Tags()
    assert {"training/loss", "training/rate", "terms/pixel", "psnr/rain"} <= set(tags["scalars"])
    assert "input, result, target/rain" in tags["images"]


def test_a_test_image_in_the_data_stops_the_run(data_root, tmp_path, monkeypatch):
    test_image = data_root / "test/cbsd68/1.png"
    write_manifest(
        [create_entry(test_image, data_root, read_rgb(test_image))], tmp_path / "tests.csv"
    )
    monkeypatch.setattr(loading, "TEST_MANIFEST", tmp_path / "tests.csv")
    shutil.copy(test_image, data_root / "train/clic/holiday.png")
    with pytest.raises(TrainingError, match=r"holiday\.png is the test image"):
        loop.train_model(
            TrainState.start(make_tiny_recipe("dasl"), CPU), data_root, tmp_path / "run"
        )
    loop.train_model(
        TrainState.start(make_tiny_recipe("dasl", 'test_images="skip"'), CPU),
        data_root,
        tmp_path / "run",
    )
    assert "holiday" not in (tmp_path / "run/manifest.csv").read_text()


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda data_root: shutil.rmtree(data_root / "train/clic"), "no directory .*clic"),
        (
            lambda data_root: [p.unlink() for p in data_root.glob("train/clic/*")],
            "no photos in .*clic",
        ),
        (lambda data_root: save_image(data_root / "train/lol/input/2.png"), "2.png has no partner"),
        (lambda data_root: save_image(data_root / "train/lol/input/1.png"), "differ in size"),
        (lambda data_root: (data_root / "train/clic/x.png").write_text("x"), "x.png: not an image"),
        (
            lambda data_root: save_image(data_root / "train/clic/x.png", make_small_photo(8)),
            "x.png is smaller",
        ),
    ],
)
def test_invalid_data_is_reported_before_training(data_root, tmp_path, corrupt, message):
    corrupt(data_root)
    with pytest.raises(restorelab.RestoreLabError, match=message):
        loop.train_model(
            TrainState.start(make_tiny_recipe("dasl"), CPU), data_root, tmp_path / "run"
        )


@pytest.mark.parametrize("shape", [(2, 16, 48), (2, 48, 16)])
def test_muon_updates_are_nearly_orthogonal(shape):
    values = torch.linalg.svdvals(orthogonalise_matrices(torch.randn(shape) * 1e-4).float())
    assert 0.6 < values.min() <= values.max() < 1.25


def test_a_run_copies_the_scene_stage_of_its_preset(data_root, tmp_path):
    loop.train_model(TrainState.start(make_tiny_recipe("dasl", steps=1), CPU), data_root, tmp_path)
    paths = ModelPaths(tmp_path)
    assert paths.scene == tmp_path / "scene"
    assert paths.checksums[1] == ModelPaths("dasl").checksums[1]


def test_without_the_prompt_loss_prompts_are_unnamed_and_unsteered(data_root, tmp_path):
    loop.train_model(
        TrainState.start(make_tiny_recipe("mtair", "loss.prompts=0", steps=1), CPU),
        data_root,
        tmp_path,
    )
    assert (
        "codebook 1" in restorelab.restore(make_small_photo(), tmp_path).prompt_weights["level 2"]
    )
    with pytest.raises(restorelab.SettingError, match="cannot be steered for rain"):
        restorelab.restore(make_small_photo(), tmp_path, rain="off")


def test_a_non_finite_gradient_leaves_weights_ema_and_momentum_unchanged():
    state = TrainState.start(make_tiny_recipe("dasl", steps=100), CPU)
    state.stats.steps = 50  # At step 0, the EMA equals the weights.
    updater = Updater(state, DistributedContext())

    def take_step(scale):
        updater.step(scale * sum(p.square().sum() for p in state.network.parameters()), 0.5)
        moments = [t for o in state.optimisers for s in o.state.values() for t in s.values()]
        tensors = [*state.network.parameters(), *state.ema_model.parameters(), *moments]
        return [tensor.clone() for tensor in tensors]

    before = take_step(1)
    assert all(map(torch.equal, before, take_step(torch.nan)))
    assert not all(map(torch.equal, before, take_step(1)))


@contextmanager
def limit_file_size(max_bytes):
    """Make write() fail as on a full disk: with an OSError that has no filename."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_failed_checkpoint_write_names_the_file_and_keeps_the_previous_one(tmp_path):
    state = TrainState.start(make_tiny_recipe("dasl"), CPU)
    state.save_checkpoint(tmp_path)
    state.stats.steps = 1
    with pytest.raises(OSError) as error, limit_file_size(20_000):
        state.save_checkpoint(tmp_path)
    assert str(tmp_path / "checkpoint.pt") in str(error.value)
    assert TrainState.resume(state.recipe, CPU, tmp_path).stats.steps == 0


def test_a_failed_tensorboard_write_names_the_file(tmp_path):
    event_log = EventLog(tmp_path, 1)
    with pytest.raises(OSError) as error, limit_file_size(1000):
        event_log.add_image("noise", torch.rand(3, 64, 64), 1)
    assert str(tmp_path / "events.out.tfevents") in str(error.value)


def test_tensorboard_discards_the_steps_after_the_resumed_checkpoint(tmp_path):
    for first_step, value in ((1, 0.0), (3, 1.0)):
        event_log = EventLog(tmp_path, first_step)
        for step in range(first_step, 5):
            event_log.add_scalar("loss", value, step)
    events = EventAccumulator(str(tmp_path)).Reload().Scalars("loss")
    assert [(event.step, event.value) for event in events] == [(1, 0), (2, 0), (3, 1), (4, 1)]
