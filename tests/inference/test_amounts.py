"""The five amounts, the diagnosis, and photos that need no change."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

import restorelab
from restorelab.degradations.mixture import degrade_photo
from restorelab.inference.pipeline import restore_photo
from restorelab.inference.planning import create_plan
from restorelab.inference.summary import summarize_plan
from restorelab.models.files import ModelPaths
from restorelab.models.storage import load_network, load_networks, save_network
from restorelab.names import BUNDLED_MODELS, DEGRADATIONS
from restorelab.photo import read_photo
from restorelab.settings import Settings, get_option_name
from tests.support import EXAMPLE, compute_psnr, make_small_photo, run_module, save_image

each_model = pytest.mark.parametrize("model", BUNDLED_MODELS)


def read_example(name):
    photo = read_photo(EXAMPLE[name].degraded)
    return (
        photo.resize_to_fit(240)
        if name in ("haze", "low light")
        else photo.crop(np.s_[40:280, 140:380])
    )


@each_model
@pytest.mark.parametrize("name", DEGRADATIONS)
def test_off_keeps_the_degradation_and_a_greater_amount_changes_more(model, name):
    photo = read_example(name)
    option = get_option_name(name)
    others = {} if name in ("noise", "rain") else {"noise": "off", "rain": "off"}
    results = {
        a: restorelab.restore(photo, model, **others, **{option: a})
        for a in ("off", 0.5, 1, "on", 1.5)
    }
    off, less, one, on, more = (compute_psnr(result.photo, photo) for result in results.values())
    assert off > 40
    assert off > less > one + 2
    assert one == on > more + 0.1
    assert compute_psnr(results[1.5].photo, results[1].photo) < 50
    assert [result.amounts[name] for result in results.values()] == [0, 0.5, 1, 1, 1.5]
    assert f"{name} was turned off" in results["off"].diagnosis
    assert f"{name} was set to 1.5" in results[1.5].diagnosis


@each_model
def test_with_rain_off_only_the_noise_is_removed(model):
    rainy = read_example("rain")
    dry = read_photo(EXAMPLE["rain"].clean).crop(np.s_[40:280, 140:380])
    both = degrade_photo(rainy, {"noise": 0.3})
    kept, removed = (
        restorelab.restore(both, model, rain=amount).photo for amount in ("off", "auto")
    )
    assert compute_psnr(kept, rainy) > max(compute_psnr(both, rainy), compute_psnr(kept, dry)) + 4
    assert compute_psnr(removed, dry) > compute_psnr(kept, dry) + 4


def test_the_wrong_prompt_shows_in_the_weights_and_lowers_the_psnr():
    clean = read_photo(EXAMPLE["noise"].clean).crop(np.s_[40:280, 140:380])
    right, wrong = (
        restorelab.restore(read_example("noise"), **overrides)
        for overrides in ({}, {"noise": "off", "rain": "on"})
    )
    weights = wrong.prompt_weights["level 2"]
    assert max(weights, key=weights.get) == "rain"
    assert compute_psnr(wrong.photo, clean) < compute_psnr(right.photo, clean) - 3


@each_model
def test_all_five_on_differs_from_all_five_off(model):
    photo = read_example("noise")
    tiny = 1e-3
    result = restorelab.restore(photo, model, noise=1, rain=1, blur=1, haze=tiny, low_light=tiny)
    assert compute_psnr(result.photo, photo) < 25
    assert result.amounts["low light"] == tiny


@each_model
def test_every_tile_gets_the_amounts_of_the_whole_photo(model, monkeypatch):
    photo = read_photo(np.tile(read_photo(EXAMPLE["noise"].degraded).colour, (1, 2, 1))[:200])
    network = load_networks(ModelPaths(model))[0]
    predict = network.predict
    amounts = []

    def record_amounts(*arguments):
        prediction = predict(*arguments)
        amounts.append(tuple(prediction.amounts[0].tolist()))
        return prediction

    monkeypatch.setattr(type(network), "predict", staticmethod(record_amounts))
    restore_photo(photo, ModelPaths(model), Settings(blur=0.5), tile_size=304)
    assert len(amounts) > 1
    assert set(amounts) == {(1, 0, 0, 0.5, 0)}


@pytest.mark.parametrize("option", ["haze", "low_light"])
def test_a_correction_can_be_forced_on_a_photo_that_needs_none(option):
    clean = read_photo(EXAMPLE["noise"].clean).resize_to_fit(200)
    assert compute_psnr(restorelab.restore(clean, **{option: "on"}).photo, clean) < 40


@each_model
def test_each_change_is_credited_to_the_stage_that_made_it(model):
    hazy, noisy = (
        restorelab.restore(read_example(name), model).diagnosis for name in ("haze", "noise")
    )
    assert f"{model.upper()}'s scene stage raised the contrast" in hazy
    assert f"{model.upper()}'s detail stage worked on the noise." in noisy
    assert "scene stage" not in noisy


def test_a_score_below_its_threshold_is_only_a_hint():
    plan = create_plan(read_photo(np.full((32, 32, 3), 128, np.uint8)), ModelPaths("dasl"))
    scores = {"noise": 0.6, "rain": 0.9, "haze": 0.7, "blur": 0.1, "low light": 0.0}
    assert summarize_plan(replace(plan, scores=scores, found=("rain", "noise"))) == (
        "Found rain (90% likely) and noise (60% likely). "
        "There may be haze (70%); its correction can be forced on."
    )


def test_degradations_above_their_thresholds_are_found_likeliest_first():
    photo = degrade_photo(read_example("rain"), {"noise": 0.1, "haze": 0.6})
    plan = create_plan(photo, ModelPaths("dasl"))
    scores = [plan.scores[name] for name in plan.found]
    assert len(scores) > 1
    assert scores == sorted(scores, reverse=True)
    assert set(plan.found) == {name for name, amount in plan.amounts.items() if amount}


@each_model
@pytest.mark.parametrize("paper", [(255, 255, 255), (225, 222, 210), (30, 30, 36)])
def test_a_page_of_text_is_unchanged(model, paper):
    page = Image.new("RGB", (420, 320), paper)
    font = ImageFont.load_default(13)
    for line in range(16):
        words = f"{line:2} | It is a page, and {line * 37} little lines of it look alike."
        ImageDraw.Draw(page).text(
            (12, 8 + 19 * line), words, "#444" if paper[0] > 99 else "#ccc", font
        )
    assert compute_psnr(restorelab.restore(page, model).photo, page) > 40


@each_model
def test_an_empty_sky_is_unchanged(model):
    sky = (
        np.linspace((100, 150, 225), (205, 220, 240), 300)[:, None].repeat(400, 1).astype(np.uint8)
    )
    assert compute_psnr(restorelab.restore(sky, model).photo, sky) > 40


@each_model
def test_brightening_a_dark_photo_saturates_no_lights(model):
    dark = read_photo(EXAMPLE["low light"].degraded).resize_to_fit(240).colour
    dark[20:60, 30:90] = 200
    brightened = restorelab.restore(dark, model, low_light="on").pixels
    assert brightened.mean() > 1.5 * dark.mean()
    assert (brightened.max(2) >= 250).mean() < 0.002


@pytest.mark.parametrize(
    "options",
    [
        {"strength": 2},
        {"strength": float("nan")},
        {"haze": True},
        {"noise": 2.5},
        {"rain": -1},
        {"blur": "much"},
        {"blur": "nan"},
        {"low_light": None},
        {"noise": np.ones(2)},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(restorelab.SettingError, match=next(iter(options))):
        restorelab.restore(make_small_photo(), **options)


def test_the_command_takes_the_same_amounts(tmp_path):
    photo = save_image(tmp_path / "a.png", read_example("noise").colour)
    options = ["--noise", "0.5", "--rain", "off", "--blur", "on", "--low-light", "0.2"]
    run_module("restorelab", "restore", photo, "-o", tmp_path / "out", *options, check=True)
    expected = restorelab.restore(photo, noise=0.5, rain="off", blur="on", low_light=0.2)
    assert compute_psnr(tmp_path / "out/a.png", expected.photo) > 50


def test_each_degradation_can_have_its_own_confidence(tmp_path):
    network = load_network(ModelPaths("mtair").network)
    never_noise = [[1, 0.3, 0.3, 0.3, 0.3], [2, 0.5, 0.5, 0.5, 0.5]]
    network.config = network.config.with_overrides({"confidence": never_noise})
    save_network(network, tmp_path)
    noisy, rainy = (restorelab.restore(read_example(name), tmp_path) for name in ("noise", "rain"))
    assert (noisy.amounts["noise"], rainy.amounts["rain"]) == (0, 1)
    assert (noisy.found, rainy.found) == ((), ("rain",))
