from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.ndimage import median_filter

from restorelab.degradations import RandomSampler
from restorelab.names import DEGRADATIONS
from restorelab.photo import read_photo
from restorelab.photo.tensors import to_tensor
from tests.support import EXAMPLE, compute_psnr, make_small_photo, save_image
from train.data.brackets import write_fused_pairs
from train.data.close_ups import CROP_SIZE, write_close_ups
from train.data.distance import estimate_distance
from train.data.photos import read_rgb
from train.data.rendering import RENDERERS, SEEDS, render_image
from train.data.rendering.night_skies import render_night_sky
from train.recipe_files import read_recipe
from train.synthesis import examples
from train.synthesis.amounts import extrapolate_targets, sample_amounts
from train.synthesis.purposes import UNKNOWN, DetailPurpose, ScenePurpose
from train.synthesis.tasks import expand_task_weights, get_transforms

PATCH = to_tensor(make_small_photo(64, 64)) / 255


def make_with_amounts(task, amounts, monkeypatch):
    monkeypatch.setattr(examples, "sample_amounts", lambda *_: torch.tensor([amounts]))
    return examples.make_examples(task, PATCH, RandomSampler(0), DetailPurpose(), steering=1)


@pytest.mark.parametrize("task", ["noise", "rain+noise", "camera_noise+jpeg", "haze+rain"])
def test_with_every_amount_at_zero_the_target_is_the_input(task, monkeypatch):
    batch = make_with_amounts(task, [0.0, 0, 1, 0, 0], monkeypatch)
    torch.testing.assert_close(batch.target, batch.image)


def test_the_target_keeps_only_the_degradation_that_is_off(monkeypatch):
    rainy = examples.make_examples("rain", PATCH, RandomSampler(0), DetailPurpose()).image
    kept, half, removed = (
        make_with_amounts("rain+noise", [1, amount, 0, 0, 0], monkeypatch)
        for amount in (0.0, 0.5, 1.0)
    )
    assert torch.equal(kept.image, removed.image)
    torch.testing.assert_close(removed.target, PATCH)
    torch.testing.assert_close(kept.target, rainy)
    assert (half.target - (rainy + PATCH) / 2).abs().mean() < 1 / 255


def test_an_amount_above_one_smooths_or_sharpens():
    amounts = torch.tensor([[1.0, 1, 2, 1, 2], [2, 0, 0, 0, 0], [0, 2, 0, 0, 0], [0, 0, 0, 2, 0]])
    targets = extrapolate_targets(PATCH.repeat(4, 1, 1, 1), amounts)
    plain, noise, rain, blur = targets.diff(dim=3).abs().mean((1, 2, 3))
    assert torch.equal(targets[:1], PATCH)
    assert max(noise, rain) < plain < blur


def test_amounts_are_randomised_with_the_given_probability_unless_unknown():
    labels = torch.tensor([[1.0, 0, -1, 1, 0]]).repeat(4000, 1)
    amounts = sample_amounts(labels, 0.3, RandomSampler(0))
    varied = (amounts != labels).float().mean(0)
    torch.testing.assert_close(varied, torch.tensor([0.3, 0.154, 0, 0.3, 0.154]), atol=0.03, rtol=0)
    assert 1.9 < amounts.max() <= 2


def test_some_examples_have_all_five_amounts_on():
    labels = torch.tensor([[1.0, 0, 0, 0, 0]]).repeat(4000, 1)
    amounts = sample_amounts(labels, 0.3, RandomSampler(0))
    assert 0.015 < (amounts == 1).all(1).float().mean() < 0.04


def test_the_target_of_a_hazy_photo_clears_the_fog_behind_a_dark_foreground():
    hazy = 0.35 * PATCH + 0.55
    hazy[..., 48:, :] = 0.3 * PATCH[..., 48:, :]
    batch = examples.make_examples("hazy", hazy, RandomSampler(0), ScenePurpose())
    before, after = (x[..., :40, :].diff().abs().mean() for x in (batch.image, batch.target))
    assert batch.labels.tolist() == [[0, 0, 1, 0, 0]]
    assert after > 1.5 * before
    assert 0 <= batch.target.min() <= batch.target.max() <= 1


def test_the_target_of_a_dark_photo_keeps_black_and_gains_less_with_highlights():
    dark = (0.15 * PATCH).repeat(2, 1, 1, 1)
    dark[..., :8, :8] = 0
    dark[1, :, -8:, -8:] = 1
    batch = examples.make_examples("dark", dark, RandomSampler(0), ScenePurpose())
    underexposed_gain, night_gain = batch.target.mean((1, 2, 3)) / dark.mean((1, 2, 3))
    assert batch.labels.tolist() == [[0, 0, 0, 0, 1]] * 2
    assert underexposed_gain > 1.3 * night_gain > 1.3 * 1.5
    assert batch.target[..., :8, :8].max() == 0
    assert batch.target.max() <= 1 + 1e-6


def test_a_dark_photo_is_labelled_well_lit_only_if_it_has_a_lit_subject():
    photos = torch.full((2, 3, 20, 20), 0.05)
    photos[1, :, :6, :6] = 0.8
    batch = examples.make_examples("clean", photos, RandomSampler(0), ScenePurpose())
    assert batch.labels[:, DEGRADATIONS.index("low light")].tolist() == [UNKNOWN, 0]


def test_a_night_sky_is_dark_with_isolated_bright_points():
    sky = np.asarray(render_night_sky(np.random.default_rng(1), (200, 160))).mean(2)
    assert sky.shape == (160, 200)
    assert np.median(sky) < 70
    assert 0 < np.mean(sky > median_filter(sky, 5) + 40) < 0.02


def test_a_deconvolved_example_lies_between_the_shaken_patch_and_the_sharp_one():
    sharp = to_tensor(make_small_photo(96, 96)).expand(16, -1, -1, -1) / 255
    batch = examples.make_examples(
        "deconvolved", sharp, RandomSampler(0), DetailPurpose(), steering=1
    )
    shaken, deconvolved = (
        (x - sharp).square().mean((1, 2, 3)) for x in (batch.original, batch.image)
    )
    assert torch.equal(batch.target, sharp)
    assert batch.amounts.tolist() == [[0, 0, 0, 1, 0]] * 16
    assert 0.1 < (deconvolved / shaken).median() < 0.8


def test_close_ups_are_aligned_crops_of_the_pairs_that_differ_only_by_noise(tmp_path):
    clean = read_photo(EXAMPLE["noise"].clean).resize(CROP_SIZE + 30, 2 * CROP_SIZE).colour
    noisy = (clean + np.random.default_rng(0).normal(0, 4, clean.shape)).clip(0, 255)
    noisy[:, :CROP_SIZE] = np.roll(noisy[:, :CROP_SIZE], 25, 0)  # Something moved there.
    save_image(tmp_path / "whole/input/a.png", noisy.astype(np.uint8))
    save_image(tmp_path / "whole/target/a.png", clean)
    write_close_ups(tmp_path / "whole", tmp_path / "set")
    (crop,), (target,) = (tmp_path.glob(f"set/{role}/*") for role in ("input", "target"))
    assert (
        compute_psnr(target, clean[:CROP_SIZE, CROP_SIZE:].copy())
        > 40
        > compute_psnr(crop, target)
        > 33
    )


def test_mist_increases_with_distance_and_its_target_keeps_the_farthest():
    distance = torch.linspace(1, 0, 64)[:, None].expand(32, 1, 64, 64)
    source = torch.cat([PATCH.expand(32, -1, -1, -1), distance], 1)
    batch = examples.make_examples("horizon+mist", source, RandomSampler(0), ScenePurpose())
    far, near = (
        [x[:, :, rows].diff(dim=3).abs().mean() for x in (batch.image, batch.target, PATCH)]
        for rows in (slice(8), slice(-8, None))
    )
    assert far[0] < far[1] < 0.8 * far[2]
    assert near[0] / near[2] > 3 * far[0] / far[2]
    assert near[1] > 0.9 * near[2]


def test_training_thumbnails_are_resized_as_in_inference(tmp_path):
    photos = [read_photo(EXAMPLE[name].clean).resize(400, 300) for name in ("haze", "noise")]
    pair = torch.cat([torch.from_numpy(photo.colour) for photo in photos], 2)
    thumbnail = ScenePurpose().create_preprocessor(24, tmp_path)("low_light_pairs", pair)
    expected = np.dstack([photo.resize(32, 32).colour for photo in photos])
    np.testing.assert_array_equal(thumbnail, expected)


def test_the_sky_is_farther_than_the_ground():
    photo = to_tensor(read_photo(EXAMPLE["haze"].clean).resize(128, 128).to_rgb())
    distance = estimate_distance(photo)[0, 0]
    assert 0 <= distance.min() <= distance.max() <= 1
    assert distance[:30, 90:].mean() > 0.9 > 0.2 > distance[-10:].mean()


def test_brackets_are_grouped_by_scene_and_dark_ones_get_a_lit_target(tmp_path):
    scenes = [read_photo(EXAMPLE[name].clean).resize(96, 96).to_rgb() for name in ("haze", "noise")]
    exposures = [scene * gain for scene in scenes for gain in (0.15, 0.7, 1.6)]
    for number, pixels in enumerate(exposures, 8):
        save_image(tmp_path / f"in/{number}.png", (pixels.clip(0, 1) * 255).astype(np.uint8))
    write_fused_pairs(tmp_path / "in", tmp_path, "set")
    pairs = tmp_path / "validate/set/target/8.jpg", tmp_path / "train/set/target/11.jpg"
    assert set(tmp_path.glob("*/set/target/*")) == set(pairs)
    for path, scene in zip(pairs, scenes, strict=True):
        target = read_rgb(path).numpy() / 255
        assert 0.35 < target.mean() < 0.65
        assert np.corrcoef(target.ravel(), scene.ravel())[0, 1] > 0.9


def test_rendered_images_are_deterministic_and_their_splits_are_disjoint():
    images = [render_image(seed).tobytes() for seed in range(len(RENDERERS))]
    assert len(set(images)) == len(RENDERERS)
    assert render_image(3).tobytes() == images[3]
    assert len(set().union(*SEEDS.values())) == sum(map(len, SEEDS.values()))


def test_optional_transforms_are_sampled_independently():
    weights = expand_task_weights({"rain?+noise?+jpeg": 9, "rain+jpeg": 1, "haze?": 3})
    assert weights == pytest.approx(
        {"rain+noise+jpeg": 1, "rain+jpeg": 3, "noise+jpeg": 2, "jpeg": 4, "haze": 1, "clean": 2}
    )


def test_the_bundled_mix_has_every_pair_and_triple_of_degradations():
    label_sets = [
        {transform.label for transform in get_transforms(k)}
        for k in expand_task_weights(read_recipe("mtair").mix)
    ]
    for count in (2, 3):
        assert all(
            set(degradations) in label_sets for degradations in combinations(DEGRADATIONS, count)
        )
