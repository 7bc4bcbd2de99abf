"""Degradations at a camera's size, and residuals from a downsampled copy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import restorelab
from restorelab.inference.classification import fitted, multi_scale
from restorelab.inference.classification.crops import CropBatch
from restorelab.inference.lazy_image import LazyImage, Residual
from restorelab.inference.pipeline import restore_photo
from restorelab.inference.planning import create_plan
from restorelab.models.files import ModelPaths
from restorelab.names import BUNDLED_MODELS
from restorelab.photo import Photo, read_photo
from restorelab.settings import Settings
from tests.support import EXAMPLE, compute_psnr

each_model = pytest.mark.parametrize("model", BUNDLED_MODELS)


@pytest.fixture(autouse=True)
def scale_size_limits_down(monkeypatch):
    """A photo of 576 px then stands for one from a camera."""
    monkeypatch.setattr(multi_scale, "MIN_DOWNSAMPLED_SIZE", 192)
    monkeypatch.setattr(fitted, "MAX_OVERVIEW_PIXELS", 192**2)


def read_crop(path):
    return read_photo(path).colour[60:252, 160:352]


def triple_size(pixels):
    return np.array(Image.fromarray(pixels).resize((576, 576), Image.Resampling.BICUBIC))


@each_model
@pytest.mark.parametrize("name", ["rain", "noise", "blur"])
def test_a_photo_at_three_times_the_size_gets_the_same_diagnosis_and_result(model, name):
    photo = read_crop(EXAMPLE[name].degraded)
    small, large = (restorelab.restore(p, model) for p in (photo, triple_size(photo)))
    assert large.found == small.found == (name,)
    assert f"{name} (at 1/" in large.diagnosis
    assert large.amounts[name] == 1
    expected = triple_size(small.pixels)
    assert compute_psnr(large.pixels, expected) > compute_psnr(triple_size(photo), expected) + 5


@each_model
def test_the_softness_of_a_large_photo_is_not_corrected(model):
    photo = read_photo(triple_size(read_crop(EXAMPLE["noise"].clean)))
    result = restore_photo(photo, ModelPaths(model), tile_size=400)
    assert result.found == ()
    assert np.array_equal(result.pixels, photo.colour)
    assert bool(result.prompt_weights) == (model == "mtair")


def test_a_degradation_found_only_when_downsampled_is_removed_at_that_scale(monkeypatch):
    classifier_type = multi_scale.MultiScaleClassifier
    monkeypatch.setattr(classifier_type, "_measure_severity", lambda *arguments: 1)
    photo = triple_size(read_crop(EXAMPLE["noise"].degraded))
    get_crops = classifier_type.get_crops

    def get_crops_black_at_full_size(classifier, factor=1):
        if factor > 1:
            return get_crops(classifier, factor)
        return CropBatch(LazyImage(Photo(np.zeros_like(photo))), classifier.network, 20)

    monkeypatch.setattr(classifier_type, "get_crops", get_crops_black_at_full_size)
    assert "noise (at 1/3 size)" in restorelab.restore(photo).diagnosis


def test_off_keeps_a_large_degradation():
    photo = triple_size(read_crop(EXAMPLE["rain"].degraded))
    assert compute_psnr(restorelab.restore(photo, rain="off").pixels, photo) > 40


def test_fine_degradations_of_a_large_photo_are_removed_at_full_size():
    photo = np.tile(read_crop(EXAMPLE["noise"].degraded), (2, 2, 1))
    assert "worked on the noise." in restorelab.restore(photo).diagnosis


@given(top=st.integers(0, 40), left=st.integers(0, 60), size=st.integers(3, 70))
def test_a_region_of_a_lazy_image_is_that_of_the_whole(top, left, size):
    rng = np.random.default_rng(0)
    photo = Photo(rng.integers(60, 200, (50, 71, 3), np.uint8))
    residual = rng.normal(0, 0.05, (size, size + 5, 3)).astype(np.float32)
    image = LazyImage(photo).add_residual(Residual.from_array(residual))
    whole = image.read(image.full_region)
    part = image.read((slice(top, 50), slice(left, 71)))
    np.testing.assert_allclose(part, whole[..., top:, left:], atol=1e-5)


@each_model
def test_coarse_noise_is_found_in_a_photo_that_is_its_own_overview(model, monkeypatch):
    monkeypatch.setattr(fitted, "MAX_OVERVIEW_PIXELS", 576**2)
    monkeypatch.setattr(fitted, "MIN_HALVED_SIZE", 288)
    photo = Photo(triple_size(read_crop(EXAMPLE["noise"].degraded)))
    settings = Settings(noise="off", rain="off", blur="off")
    assert "noise" in create_plan(photo, ModelPaths(model), settings).found
