import numpy as np

from restorelab.photo import read_photo
from tests.support import make_small_photo
from train.evaluation.metrics import BRIGHTENING, DEHAZING, TONE

CLEAN = make_small_photo(128, 128) / 255


def compute_metric(metric, result, before):
    return metric.compute(read_photo(result.clip(0, 1)), read_photo(before))


def test_dehazing_requires_more_contrast_and_no_colour_cast():
    grey = CLEAN.mean(2, keepdims=True).repeat(3, 2)
    hazy = 0.5 * grey + 0.4
    results = grey, hazy, grey * np.array([1.1, 1, 0.8])
    assert [compute_metric(DEHAZING, x, hazy)["cleared"] for x in results] == [True, False, False]


def test_brightening_and_clipping_are_scored_separately():
    dark = CLEAN / 5
    outcomes = [
        tuple(compute_metric(BRIGHTENING, dark * gain, dark).values()) for gain in (1, 3, 12)
    ]
    assert outcomes == [(0, 0), (1, 0), (1, 1)]


def test_noise_keeps_the_tone_and_a_gain_does_not():
    noisy = CLEAN + np.random.default_rng(0).normal(0, 0.02, CLEAN.shape)
    assert [compute_metric(TONE, x, CLEAN)["over_40_db"] for x in (noisy, CLEAN * 1.1)] == [
        True,
        False,
    ]
