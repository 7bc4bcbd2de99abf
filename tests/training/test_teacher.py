from dataclasses import replace

import pytest
import torch

from restorelab.errors import ModelError
from tests.training.support import CPU, make_tiny_recipe
from train.engine.loop import create_samplers
from train.engine.objectives import restore_batch
from train.engine.run import TrainState
from train.engine.teacher import Teacher


@pytest.mark.parametrize(
    ("task", "is_distilled"),
    [("noise", True), ("low_light_pairs", True), ("downpour+jpeg", False), ("dull", False)],
)
def test_the_teacher_replaces_targets_except_for_new_and_clean_tasks(task, is_distilled, data_root):
    recipe = make_tiny_recipe("dasl", 'teacher={model="dasl", new=["downpour"]}', "steering=0")
    state = TrainState.start(recipe, CPU)
    sampler, _ = create_samplers(state, data_root)
    (batch,) = sampler.sample_batches({task: 1}, 1, 4, 32, seed=0)
    (plain,) = replace(sampler, replace_targets=None).sample_batches({task: 1}, 1, 4, 32, seed=0)
    assert torch.equal(batch.image, plain.image)
    expected = restore_batch(state.teacher, plain) if is_distilled else plain.target
    torch.testing.assert_close(batch.target, expected, atol=3e-3, rtol=0)
    assert torch.equal(batch.target, plain.target) != is_distilled


@pytest.mark.parametrize(("preset", "model"), [("mtair", "scene"), ("mprnet", "dasl")])
def test_a_teacher_with_another_purpose_is_rejected(preset, model):
    state = TrainState.start(make_tiny_recipe(preset, f'teacher.model="{model}"'), CPU)
    with pytest.raises(ModelError, match=f"{model} cannot teach"):
        Teacher(state)
