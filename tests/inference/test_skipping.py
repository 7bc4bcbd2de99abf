"""Only the work that a photo needs is done, and only once."""

from collections import Counter

import numpy as np
import pytest

import restorelab
from dasl import DASL
from mtair import MTAIR
from restorelab.degradations.mixture import degrade_photo
from restorelab.inference.cache import StageCache
from restorelab.inference.classification import crops
from restorelab.inference.deconvolution import job, search
from restorelab.inference.detail.passes import DetailJob
from restorelab.inference.execution import run_to_completion
from restorelab.inference.pipeline import execute_plan, make_result
from restorelab.inference.planning import create_plan, create_plan_stepwise
from restorelab.models.files import ModelPaths
from restorelab.names import BUNDLED_MODELS
from restorelab.photo import Photo, read_photo
from restorelab.settings import Settings
from tests.shaking import shake_photo
from tests.support import EXAMPLE, ROOT, compute_psnr, save_image

each_model = pytest.mark.parametrize("model", BUNDLED_MODELS)
CLEAN = read_photo(EXAMPLE["haze"].clean)


@pytest.fixture
def calls(monkeypatch):
    counts = Counter()

    def count_calls(owner, name, label):
        function = getattr(owner, name)

        def call_and_count(*arguments):
            counts[label] += 1
            return function(*arguments)

        monkeypatch.setattr(owner, name, call_and_count)

    count_calls(DetailJob, "_restore_tile", "tile")
    count_calls(crops.CropBatch, "__init__", "crops")
    count_calls(search, "estimate_kernel", "estimate")
    count_calls(job, "deconvolve", "deconvolve")
    for backbone_type in (MTAIR, DASL):
        count_calls(backbone_type, "encode", backbone_type)
    return counts


def restore_in_tiles(photo, model="mtair", cache=None, **overrides):
    paths = ModelPaths(model)
    plan = create_plan(photo, paths, Settings(**overrides), cache, tile_size=256)
    return make_result(photo, run_to_completion(execute_plan(photo, paths, plan)), plan)


@each_model
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_photo_that_needs_nothing_keeps_its_pixels(model, dtype, calls):
    photo = Photo(CLEAN.colour.astype(dtype) * (np.iinfo(dtype).max // 255))
    tiled = restore_in_tiles(photo, model)
    assert calls["tile"] == 0
    assert not np.shares_memory(tiled.pixels, photo.colour)
    for result in (tiled, restorelab.restore(photo, model)):
        np.testing.assert_array_equal(result.pixels, photo.colour)


@each_model
def test_haze_alone_takes_no_tiles_unless_blocking_is_amplified(model, calls, tmp_path):
    hazy = read_photo(EXAMPLE["haze"].degraded)
    skipped = restore_in_tiles(hazy, model)
    assert (skipped.found, calls["tile"]) == (("haze",), 0)
    assert compute_psnr(skipped.photo, restorelab.restore(hazy, model).photo) > 45

    calls.clear()
    blocky = read_photo(save_image(tmp_path / "a.jpg", hazy.colour, quality=25))
    restore_in_tiles(blocky, model, haze=1.3, noise=0, rain=0, blur=0)
    assert calls["tile"] > 1


@each_model
@pytest.mark.parametrize("name", ["noise", "rain"])
def test_a_degradation_in_one_corner_is_removed_and_the_rest_is_unchanged(model, name, request):
    if (model, name) == ("mtair", "rain"):
        reason = "MTAIR's classifier misses rain that covers only this fifth of the photo."
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    corner = np.s_[-190:, :280]
    rest = np.s_[:200]
    pixels = CLEAN.colour.copy()
    pixels[corner] = degrade_photo(CLEAN, {name: EXAMPLE[name].level}).colour[corner]
    gains = []
    for result in (restorelab.restore(pixels, model), restore_in_tiles(Photo(pixels), model)):
        assert name in result.found
        assert compute_psnr(result.pixels[rest], pixels[rest]) > 38
        before, after = (
            compute_psnr(x[corner], CLEAN.colour[corner]) for x in (pixels, result.pixels)
        )
        gains.append(after - before)
    assert min(gains) > 5


@pytest.mark.parametrize(("model", "backbone_type"), [("mtair", MTAIR), ("dasl", DASL)])
def test_an_untiled_photo_is_encoded_whole_only_once(model, backbone_type, monkeypatch):
    shapes = []
    encode = backbone_type.encode
    monkeypatch.setattr(backbone_type, "encode", lambda *a: shapes.append(a[1].shape) or encode(*a))
    photo = read_photo(EXAMPLE["noise"].degraded).crop(np.s_[:128, :128])
    assert restorelab.restore(photo, model).amounts["noise"] == 1
    # The scene stage's cells, twice; the classifier's crops; the photo.
    assert [shape[-1] for shape in shapes] == [32, 32, 64, 128]


def test_without_a_fitted_classifier_classifying_and_restoring_share_one_encoding(calls):
    photo = read_photo(EXAMPLE["noise"].degraded).crop(np.s_[:128, :128])
    restorelab.restore(photo, ROOT / "tests/stored/v4/mtair", noise="on", blur="off")
    assert calls[MTAIR] == 2  # The scene stage, and the detail stage.


def test_the_cache_skips_what_an_override_does_not_affect_and_changes_no_result(calls):
    photo = shake_photo()
    cache = StageCache(photo)
    restore_in_tiles(photo, cache=cache)
    assert calls["estimate"] and calls["deconvolve"]
    for overrides, repeated in (
        ({"noise": 0.5}, {"tile"}),
        ({"blur": 0.5}, {"crops"}),
        ({"haze": 0.3}, {"estimate", "deconvolve", "crops"}),
    ):
        calls.clear()
        cached = restore_in_tiles(photo, cache=cache, **overrides)
        assert repeated <= set(calls) <= {*repeated, "tile", MTAIR}
        uncached = restore_in_tiles(photo, **overrides)
        np.testing.assert_array_equal(cached.pixels, uncached.pixels)
        assert cached.diagnosis == uncached.diagnosis


def test_the_cache_of_a_cancelled_plan_is_still_valid():
    photo = shake_photo()
    cache = StageCache(photo)
    next(create_plan_stepwise(photo, ModelPaths("mtair"), cache=cache))
    resumed = restore_in_tiles(photo, cache=cache)
    np.testing.assert_array_equal(resumed.pixels, restore_in_tiles(photo).pixels)
