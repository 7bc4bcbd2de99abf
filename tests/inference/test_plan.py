"""The contract of plans, their execution, and the cache."""

import dataclasses
import pickle

import numpy as np
import pytest

from restorelab.inference import cache as cache_module
from restorelab.inference import tiling
from restorelab.inference.cache import StageCache
from restorelab.inference.deconvolution.job import DeconvolutionJob
from restorelab.inference.detail.passes import DetailJob
from restorelab.inference.execution import run_local, run_to_completion
from restorelab.inference.pipeline import execute_plan, restore_photo, restore_stepwise
from restorelab.inference.planning import create_plan
from restorelab.inference.summary import summarize_plan
from restorelab.models.files import ModelPaths
from restorelab.models.storage import save_network
from restorelab.photo import Photo, read_photo
from restorelab.presets import assemble
from restorelab.settings import Settings
from tests.shaking import shake_photo
from tests.support import EXAMPLE, compute_psnr, get_small_architecture

MODEL = ModelPaths("dasl")
NOISY = read_photo(EXAMPLE["noise"].degraded).crop(np.s_[:160, :400])
SETTINGS = Settings(haze=0.5)


@pytest.fixture(scope="module")
def plan():
    return create_plan(NOISY, MODEL, SETTINGS, tile_size=200)


@pytest.fixture(scope="module")
def restored(plan):
    return run_to_completion(execute_plan(NOISY, MODEL, plan))


def test_a_plan_is_immutable(plan):
    with pytest.raises(dataclasses.FrozenInstanceError):
        plan.found = ()
    for mapping in (plan.amounts, plan.scores, plan.tone.amounts, plan.detail.amounts):
        with pytest.raises(TypeError):
            mapping["haze"] = 0


def test_the_diagnosis_needs_no_execution():
    plan = create_plan(NOISY, MODEL, SETTINGS)
    assert summarize_plan(plan) == restore_photo(NOISY, MODEL, SETTINGS).diagnosis
    assert summarize_plan(plan.with_strength(0.5)).endswith("applied at 50% strength.")


def test_a_plan_gives_the_same_result_again_and_without_its_cache():
    plan = create_plan(NOISY, MODEL, SETTINGS)
    uncached = dataclasses.replace(plan, cache=StageCache(NOISY))
    first, *others = (
        run_to_completion(execute_plan(NOISY, MODEL, p)) for p in (plan, plan, uncached)
    )
    assert compute_psnr(first, NOISY) < 25
    for other in others:
        np.testing.assert_array_equal(other.colour, first.colour)


@pytest.mark.parametrize("region", [np.s_[32:128, 192:320], np.s_[0:160, 32:400]])
def test_a_region_is_close_to_that_part_of_the_result(plan, restored, region):
    preview = run_to_completion(execute_plan(NOISY, MODEL, plan, region=region))
    assert compute_psnr(preview, restored.crop(region)) > 38


def test_a_scale_is_close_to_the_downsampled_result(plan, restored):
    preview = run_to_completion(execute_plan(NOISY, MODEL, plan, scale=0.5))
    expected = restored.resize(80, 200)
    assert compute_psnr(preview, expected) > compute_psnr(NOISY.resize(80, 200), expected) + 6


def test_every_tile_goes_through_the_executor_which_may_wait_and_pickle():
    job_types = []

    def run_delayed(job):
        job_types.append(type(job))
        yield None
        yield from run_local(pickle.loads(pickle.dumps(job)))

    steps = list(restore_stepwise(shake_photo(), MODEL, Settings(noise=1), run_delayed))
    assert job_types == [DeconvolutionJob, DetailJob]
    assert sum(step.waiting for step in steps) == 2
    assert steps[-1] == (1, False)


def test_a_missing_tile_is_an_error():
    regions = tiling.get_row_bands((4, 2), 4)
    steps = tiling.blend_tiles(np.empty((4, 2, 3)), regions, [np.zeros((2, 2, 3))], overlap=0)
    with pytest.raises(RuntimeError, match="1 of 2 tiles"):
        run_to_completion(steps)


@pytest.mark.parametrize("tile_size", [200, 400])
def test_a_network_that_is_not_steered_is_classified_before_execution(tile_size, tmp_path):
    save_network(assemble(get_small_architecture("mtair-paper") | {"refinement": 1}), tmp_path)
    plan = create_plan(NOISY.crop(np.s_[:120]), ModelPaths(tmp_path), tile_size=tile_size)
    assert plan.detail.is_tiled == (tile_size == 200)
    assert (len(plan.scores), dict(plan.amounts)) == (5, {})
    assert [sum(w.values()) for w in plan.prompt_weights.values()] == pytest.approx([1] * 4)


def test_the_cache_evicts_the_least_recently_used_to_stay_within_its_bytes(monkeypatch):
    monkeypatch.setattr(cache_module, "BASE_BYTES", 25_000)
    cache = StageCache(Photo(np.zeros((1, 1, 3), np.uint8)))
    for key in "abac":
        cache.get_or_compute(key, lambda: np.zeros(10_000, np.uint8))
    assert len(cache.put("too large", np.zeros(30_000, np.uint8))) == 30_000
    assert cache.nbytes == 20_000
    assert [cache.pop(key) is not None for key in "abc"] == [True, False, True]


def test_the_cache_of_another_photo_is_refused(plan):
    with pytest.raises(ValueError, match="another photo"):
        create_plan(shake_photo(), MODEL, cache=plan.cache)
