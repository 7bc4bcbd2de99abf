import json
import shutil
from pathlib import Path

import pytest

from restorelab.models.files import BUNDLED_DIRECTORY, ModelPaths
from restorelab.models.storage import load_network, save_network
from tests.training.support import CPU, have_equal_weights, make_tiny_recipe, write_recipe
from train import __main__ as commands
from train.engine.resuming import lock_directory, merge_resumed_recipe
from train.engine.run import TrainState
from train.errors import TrainingError

TEACHER_OVERRIDE = 'teacher.model="dasl"'


def save_random_model(directory, seed):
    state = TrainState.start(make_tiny_recipe("dasl", f"seed={seed}"), CPU)
    save_network(state.network, directory)
    return str(directory)


@pytest.fixture(scope="module")
def started_run(tmp_path_factory):
    """Return a run at step 3 that has a teacher, and the model that was its --init."""
    directory = tmp_path_factory.mktemp("started_run")
    state = TrainState.start(
        make_tiny_recipe("dasl", TEACHER_OVERRIDE), CPU, save_random_model(directory / "init", 1)
    )
    state.stats.steps = 3
    state.save_checkpoint(directory / "run")
    return directory / "run", str(directory / "init")


def test_another_recipe_is_rejected_with_its_differences_and_changes_no_file(started_run, tmp_path):
    directory = shutil.copytree(started_run[0], tmp_path / "run")
    before = {path: path.read_bytes() for path in directory.rglob("*.*")}
    other = write_recipe(
        make_tiny_recipe("dasl", TEACHER_OVERRIDE, "seed=7", "mix.rain=0"), tmp_path
    )
    with pytest.raises(TrainingError, match=r"seed was 0, and is now 7; mix\.rain was .* unset"):
        commands.fit_model(str(other), output=directory, resume=True)
    assert {path: path.read_bytes() for path in before} == before


def test_a_budget_may_increase_and_decreases_only_explicitly(tmp_path):
    stored = make_tiny_recipe("dasl", steps=10)
    longer = stored.model_copy(update={"steps": 20, "validations": 3, "compile": True})
    assert merge_resumed_recipe(stored, longer, tmp_path, has_explicit_budget=False) == longer
    for budget in ({"steps": 5}, {"steps": None, "minutes": 90}):
        requested = stored.model_copy(update=budget)
        assert (
            merge_resumed_recipe(stored, requested, tmp_path, has_explicit_budget=True) == requested
        )
        with pytest.raises(TrainingError, match="steps was 10"):
            merge_resumed_recipe(stored, requested, tmp_path, has_explicit_budget=False)


def test_an_exceeded_budget_is_rejected(started_run):
    with pytest.raises(TrainingError, match="past that budget: it has trained for 3 steps"):
        TrainState.resume(
            make_tiny_recipe("dasl", TEACHER_OVERRIDE, steps=2),
            CPU,
            started_run[0],
            has_explicit_budget=True,
        )


def test_init_with_resume_must_match_the_initial_weights(started_run):
    directory, init = started_run
    recipe = make_tiny_recipe("dasl", TEACHER_OVERRIDE)
    assert TrainState.open(recipe, CPU, directory, resume=True, init=init).stats.steps == 3
    with pytest.raises(TrainingError, match="Omit --init"):
        TrainState.open(recipe, CPU, directory, resume=True, init="dasl")


def test_self_distillation_uses_the_init_model_and_records_its_checksum(started_run):
    directory, init = started_run
    teacher = TrainState.resume(make_tiny_recipe("dasl", TEACHER_OVERRIDE), CPU, directory).teacher
    assert have_equal_weights(teacher, load_network(directory.with_name("init")))
    record = json.loads((directory / "training.json").read_text())
    assert record["teacher_checksum"] == ModelPaths(init).checksums[0]


def test_the_stored_teacher_is_independent_of_its_directory(started_run, tmp_path):
    teacher_directory = tmp_path / "teacher"
    recipe = make_tiny_recipe(
        "dasl", f"teacher.model={json.dumps(save_random_model(teacher_directory, 2))}"
    )
    state = TrainState.start(recipe, CPU, started_run[1])
    original = load_network(teacher_directory)
    shutil.copytree(BUNDLED_DIRECTORY / "scene", teacher_directory, dirs_exist_ok=True)
    state.save_checkpoint(tmp_path / "run")
    assert have_equal_weights(TrainState.resume(recipe, CPU, tmp_path / "run").teacher, original)


def test_the_teacher_option_cannot_replace_a_teacher(started_run, tmp_path):
    directory, init = started_run
    recipe = make_tiny_recipe("dasl", TEACHER_OVERRIDE)
    assert TrainState.open(recipe, CPU, directory, resume=True, teacher=init).stats.steps == 3
    with pytest.raises(TrainingError, match="Omit --teacher"):
        TrainState.open(recipe, CPU, directory, resume=True, teacher="dasl")
    with pytest.raises(TrainingError, match="--teacher is only for resuming"):
        TrainState.open(recipe, CPU, tmp_path, teacher=init)


def test_init_drops_steering_if_the_recipe_cannot_train_it(started_run):
    recipe = make_tiny_recipe("dasl", "architecture.steered=false")
    network = TrainState.start(recipe, CPU, started_run[1]).network
    assert not network.inference_config.steered
    assert not network.inference_config.mends_ringing
    assert have_equal_weights(network.diagnose, load_network(Path(started_run[1])).diagnose)


def test_two_runs_cannot_share_a_directory(tmp_path):
    with lock_directory(tmp_path), pytest.raises(TrainingError, match="Another run is training"):
        commands.fit_model("dasl", output=tmp_path)
