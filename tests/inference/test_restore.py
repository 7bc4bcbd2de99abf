import functools
import json
import shutil
import subprocess
import sys
from itertools import chain, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import restorelab
from restorelab import degradations as make
from restorelab.inference import explanation, tiling
from restorelab.inference.pipeline import restore_photo
from restorelab.inference.planning import create_plan
from restorelab.models import hardware
from restorelab.models.config import InferenceConfig
from restorelab.models.files import BUNDLED_DIRECTORY, ModelPaths
from restorelab.models.storage import load_networks
from restorelab.names import BUNDLED_MODELS, DEGRADATIONS
from restorelab.photo import read_photo
from restorelab.photo.comparison import PhotoPair
from restorelab.photo.tensors import to_array, to_tensor
from restorelab.settings import Settings
from tests.support import EXAMPLE, ROOT, compute_psnr, make_small_photo, save_image

each_model = pytest.mark.parametrize("model", BUNDLED_MODELS)
each_degradation = pytest.mark.parametrize("name", DEGRADATIONS)
MIN_GAIN = {"noise": 8, "rain": 8, "haze": 6, "blur": 1, "low light": 6}


@functools.cache
def restore_example(name, model="mtair"):
    return restorelab.restore(EXAMPLE[name].degraded, model)


@each_model
@each_degradation
def test_each_example_improves_and_is_classified(model, name):
    example = EXAMPLE[name]
    result = restore_example(name, model)
    gain = compute_psnr(result.image, example.clean) - compute_psnr(example.degraded, example.clean)
    assert gain > MIN_GAIN[name]
    assert name in result.found
    assert ("rain" in result.found) == (name == "rain")
    assert name in result.diagnosis


@each_degradation
def test_the_top_prompt_names_the_degradation(name):
    weights = restore_example(name).prompt_weights
    assert list(weights) == ["level 2", "level 3", "level 4"]
    assert all(sum(level.values()) == pytest.approx(1) for level in weights.values())
    assert max(weights["level 4"], key=weights["level 4"].get) == name
    assert restore_example(name, "dasl").prompt_weights == {}


@each_model
def test_clean_photos_and_flat_colours_are_unchanged(model):
    assert (
        compute_psnr(
            restorelab.restore(EXAMPLE["noise"].clean, model).image, EXAMPLE["noise"].clean
        )
        > 40
    )
    for colour in ((0, 0, 0), (255, 255, 255), (128, 128, 128), (200, 30, 60)):
        flat = np.full((70, 90, 3), colour, np.uint8)
        error = abs(restorelab.restore(flat, model).pixels.astype(int) - flat)
        assert error.max() <= 3


@each_model
@pytest.mark.parametrize("name", ["noise", "rain"])
def test_the_blocks_of_a_clean_jpeg_are_not_classified_as_rain_or_noise(model, name, tmp_path):
    photo = save_image(tmp_path / "a.jpg", read_photo(EXAMPLE[name].clean).colour, quality=75)
    result = restorelab.restore(photo, model)
    assert not {"rain", "noise"} & set(result.found)
    assert compute_psnr(result.photo, photo) > 45


@each_model
def test_heavy_rain_is_removed_behind_a_dry_foreground(model):
    clean = read_photo(EXAMPLE["noise"].clean)
    clean = clean.with_rgb(
        to_array(make.Foreground()(to_tensor(clean.to_rgb()), make.RandomSampler(0)))
    )
    heavy_rain = make.HeavyRain((0.05, 0.05), length=(15, 15))
    rainy = clean.with_rgb(to_array(heavy_rain(to_tensor(clean.to_rgb()), make.RandomSampler(0))))
    result = restorelab.restore(rainy, model, haze="off", low_light="off")
    assert "rain" in result.found
    assert compute_psnr(result.photo, clean) > compute_psnr(rainy, clean) + 4


@each_model
@each_degradation
def test_tiles_agree_with_the_whole(model, name):
    photo = read_photo(EXAMPLE[name].degraded)
    photo = read_photo(
        np.pad(photo.colour, [(0, 720 - n) for n in photo.size] + [(0, 0)], "reflect")
    )
    tiled, whole = (restore_photo(photo, ModelPaths(model), tile_size=n) for n in (432, 720))
    assert compute_psnr(tiled.photo, whole.photo) > 45
    assert [len(tiling.get_tile_regions(photo.size, n)) for n in (432, 720)] == [4, 1]


@each_model
@each_degradation
def test_bfloat16_agrees_with_float32(model, name, monkeypatch):
    photo = read_photo(EXAMPLE[name].degraded).crop(np.s_[100:260, 150:310])
    results = []
    for fast in (True, False):
        monkeypatch.setattr(hardware, "has_fast_bfloat16", lambda device, fast=fast: fast)
        results.append(restorelab.restore(photo, model).photo)
    assert compute_psnr(*results) > 50


@pytest.mark.parametrize(("size", "has_more_tiles"), [((1100, 1100), False), ((3024, 4032), True)])
def test_float32_gets_smaller_tiles_but_the_same_photos_are_untiled(
    size, has_more_tiles, monkeypatch
):
    photo = read_photo(np.zeros((*size, 3), np.uint8))
    counts = []
    for fast in (True, False):
        monkeypatch.setattr(hardware, "has_fast_bfloat16", lambda device, fast=fast: fast)
        plan = create_plan(photo, ModelPaths("dasl"), Settings(noise="on"))
        counts.append(len(tiling.get_tile_regions(size, plan.detail.full_size_pass.tile_size)))
    assert (counts[1] > counts[0]) == has_more_tiles


@given(height=st.integers(1, 3000), width=st.integers(1, 30000))
def test_tiles_cover_the_photo_and_stay_small(height, width):
    regions = tiling.get_tile_regions((height, width), InferenceConfig().tile)
    for axis, length in enumerate((height, width)):
        spans = sorted({(region[axis].start, region[axis].stop) for region in regions})
        assert (spans[0][0], spans[-1][1]) == (0, length)
        assert all(a[1] - b[0] == tiling.OVERLAP for a, b in pairwise(spans))
    assert (
        max((r.stop - r.start) * (c.stop - c.start) for r, c in regions)
        <= tiling.MAX_UNTILED_AREA * InferenceConfig().tile ** 2
    )
    samples = [*chain(*tiling.get_crop_grid((height, width), 192))]
    assert 6 <= len(samples) <= 45
    assert len({(r.stop - r.start, c.stop - c.start) for r, c in samples}) == 1
    assert all(
        0 <= r.start < r.stop <= height and 0 <= c.start < c.stop <= width for r, c in samples
    )


@pytest.mark.parametrize("name", ["haze", "low light"])
def test_a_large_photo_gets_the_tone_of_its_small_copy(name):
    small = read_photo(EXAMPLE[name].degraded)
    large = restorelab.restore(small.resize(*(2 * n for n in small.size)), "dasl")
    assert (
        compute_psnr(large.photo.resize(32, 32), restore_example(name, "dasl").photo.resize(32, 32))
        > 38
    )


@pytest.mark.parametrize("name", ["haze", "low light"])
def test_a_mirrored_photo_gets_the_mirrored_correction(name):
    pixels = read_photo(EXAMPLE[name].degraded).colour
    plain, mirrored = (
        create_plan(read_photo(x.copy()), ModelPaths("mtair")).tone.correction
        for x in (pixels, pixels[:, ::-1])
    )
    image = to_tensor(pixels.copy()) / 255
    np.testing.assert_allclose(plain.apply(image), mirrored.apply(image.flip(3)).flip(3), atol=2e-3)


@each_model
@pytest.mark.parametrize("size", [(1, 1), (3, 2), (16, 20000), (9000, 1), (1, 200_000)])
def test_odd_sizes(model, size):
    pixels = np.resize(make_small_photo(), (*size, 3))
    assert restorelab.restore(pixels, model).pixels.shape == pixels.shape


def test_paths_images_and_arrays_give_one_result(tmp_path):
    pixels = np.asarray(Image.open(EXAMPLE["noise"].degraded))[:64, :80]
    path = save_image(tmp_path / "a.png", pixels)
    expected = restorelab.restore(pixels).pixels
    for source in (path, str(path), Image.open(path), np.asfortranarray(pixels)):
        np.testing.assert_array_equal(restorelab.restore(source).image, expected)
    for deep in (pixels / 255, pixels.astype(np.uint16) * 257):
        result = restorelab.restore(deep)
        assert result.pixels.dtype.kind == deep.dtype.kind
        assert len(np.unique(result.pixels)) > 1000
        assert compute_psnr(result.pixels, expected) > 50


def test_grey_stays_grey_and_alpha_is_untouched():
    grey = np.asarray(Image.open(EXAMPLE["low light"].degraded).convert("L").reduce(3))
    assert restorelab.restore(grey).image.mode == "L"
    alpha = np.random.default_rng(0).integers(0, 256, grey.shape, np.uint8)
    result = restorelab.restore(np.dstack([grey, grey, grey, alpha])).pixels
    np.testing.assert_array_equal(result[..., 3], alpha)
    assert np.ptp(result[..., :3], axis=2).max() == 0


def test_a_bright_subject_on_black_keeps_its_background():
    pixels = np.full((100, 100, 3), (1, 4, 5), np.uint8)
    pixels[30:55, 20:80] = (250, 10, 20)
    assert restorelab.restore(pixels).pixels[70:].max() < 10


def test_a_cut_out_on_transparent_black_is_not_classified_as_dark():
    pixels = np.zeros((300, 300, 4), np.uint8)
    pixels[100:200, 100:200] = np.dstack(
        [make_small_photo(100, 100) // 4 * 3, np.full((100, 100), 255)]
    )
    assert restorelab.restore(pixels).scores["low light"] < 0.5


def test_strength_blends_from_the_input():
    photo = read_photo(EXAMPLE["haze"].degraded).resize_to_fit(120)
    none, half, full = (
        restorelab.restore(photo, strength=s).pixels.astype(int) for s in (0, 0.5, 1)
    )
    np.testing.assert_array_equal(none, photo.colour)
    assert abs(2 * half - none - full).max() <= 2


@pytest.mark.parametrize(
    ("name", "scene_dominates", "expected_operators"),
    [("haze", True, []), ("noise", False, ["SVEO", "SVAO"])],
)
def test_differences_show_which_stage_changed_the_photo(name, scene_dominates, expected_operators):
    """Haze alone needs no pass of the detail stage, so its operators change nothing."""
    photo = read_photo(EXAMPLE[name].degraded)
    model = ModelPaths("dasl")
    plan = create_plan(photo, model)
    crop = PhotoPair.from_photos(photo, restore_example(name, "dasl").photo, 128)
    stages = explanation.compute_stage_differences(photo, plan, crop)
    assert (stages["scene"].levels > stages["detail"].levels) == scene_dominates
    assert stages["shake"].levels == 0
    operators = explanation.compute_operator_differences(photo, model, plan, crop)
    assert [name for name, change in operators.items() if change.levels > 0] == expected_operators
    assert not any(module._forward_hooks for module in load_networks(model)[0].modules())


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[-1000] ^= 1
    path.write_bytes(content)


def edit_config(**changes):
    return lambda path: path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("model.safetensors", lambda path: path.unlink(), "Cannot read .*model.safetensors"),
        (
            "model.safetensors",
            lambda path: path.write_text("pointer"),
            "model.safetensors is damaged",
        ),
        ("model.safetensors", flip_bit, "model.safetensors is damaged"),
        ("config.json", lambda path: path.unlink(), "Cannot read .*config.json"),
        ("config.json", lambda path: path.write_text("{"), "config.json is damaged"),
        ("config.json", edit_config(format_version=99), "config.json has format version 99"),
        (
            "config.json",
            edit_config(architecture={"backbone": "dasl", "widths": [8, 8], "depths": [1, 1]}),
            "model.safetensors does not fit",
        ),
    ],
)
def test_missing_or_damaged_weights_are_named(tmp_path, file, damage, message):
    directory = shutil.copytree(BUNDLED_DIRECTORY / "dasl", tmp_path / "model")
    restorelab.restore(make_small_photo(), directory)
    damage(directory / file)
    with pytest.raises(restorelab.ModelError, match=message):
        restorelab.restore(make_small_photo(), directory)


@pytest.mark.parametrize(
    ("model", "message"), [("nafnet", "Unknown model"), ("scene", "not a restoration")]
)
def test_other_names_are_refused(model, message):
    with pytest.raises(restorelab.ModelError, match=message):
        restorelab.restore(make_small_photo(), model)


@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        (
            "restorelab.__main__, restorelab.batch.runner, restorelab.swap_analysis, "
            "train.__main__",
            {"torch", "gradio"},
        ),
        ("train.engine.loop, train.evaluation.runner", {"gradio"}),
        ("mtair, dasl, analysis.figures", {"restorelab", "train"}),
    ],
)
def test_light_modules_do_not_import_heavy_ones(modules, absent):
    program = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True, cwd=ROOT).split()
    assert not absent & set(loaded)
