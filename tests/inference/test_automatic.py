"""The bundled models' automatic amounts: in proportion, and smooth in the input."""

import numpy as np
import pytest

import restorelab
from restorelab.inference.cache import StageCache
from restorelab.inference.planning import create_plan, get_corrected_image
from restorelab.inference.tone import plan_tone
from restorelab.models.files import ModelPaths
from restorelab.names import BUNDLED_MODELS
from restorelab.photo import read_photo
from tests.support import EXAMPLE, save_image
from train.data.rendering import render_image
from train.data.rendering.night_skies import render_night_sky

each_model = pytest.mark.parametrize("model", BUNDLED_MODELS)
CLEAN = read_photo(EXAMPLE["low light"].clean).resize_to_fit(300)
BRACKET = [CLEAN.with_rgb(CLEAN.to_rgb() * 2 ** (-thirds / 3 / 2.2)) for thirds in range(20)]


def plan_frame(photo, model):
    return plan_tone(ModelPaths(model), {}, StageCache(photo))


def compute_output_level(photo, model):
    image = get_corrected_image(photo, plan_frame(photo, model))
    return 255 * image.read(image.full_region).mean().item()


@each_model
def test_a_darker_frame_never_comes_out_much_brighter(model, request):
    levels = np.array([compute_output_level(frame, model) for frame in BRACKET])
    assert levels[-1] > 2 * BRACKET[-1].colour.mean()
    assert np.diff(levels).max() <= 13
    if model == "mtair":
        reason = "Without DINOv2, one of MTAIR's frames comes out 12.1 levels brighter."
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    assert np.diff(levels).max() <= 12


@each_model
def test_saving_a_jpeg_again_hardly_changes_the_result(model, tmp_path):
    for frame in BRACKET[::2]:
        first = read_photo(save_image(tmp_path / "a.jpg", frame.colour, quality=90))
        second = read_photo(save_image(tmp_path / "b.jpg", first.colour, quality=95))
        assert abs(compute_output_level(first, model) - compute_output_level(second, model)) <= 3


@each_model
def test_an_amount_never_exceeds_its_probability_by_much(model):
    plans = [plan_frame(frame, model) for frame in BRACKET]
    assert all(plan.amounts["low light"] <= plan.scores["low light"] + 0.05 for plan in plans)
    assert sum(0 < plan.amounts["low light"] < 1 for plan in plans) >= 4


@each_model
def test_the_diagnosis_reports_a_borderline_amount(model):
    frame = next(f for f in BRACKET if plan_frame(f, model).amounts["low light"])
    assert "The low light is borderline, so only" in restorelab.restore(frame, model).diagnosis


@each_model
@pytest.mark.parametrize("seed", range(3))
def test_a_starry_sky_is_neither_rainy_nor_dark(model, seed):
    sky = read_photo(render_image(seed, [render_night_sky]))
    assert not {"rain", "low light"} & set(create_plan(sky, ModelPaths(model)).found)
