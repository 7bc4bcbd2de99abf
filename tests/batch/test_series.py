"""One tone correction for the frames of a series."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from restorelab import PhotoError
from restorelab.batch.file_batch import FileBatch
from restorelab.batch.series import MAX_SAMPLE_COUNT, sample_frames
from restorelab.inference.cache import StageCache
from restorelab.inference.execution import run_to_completion
from restorelab.inference.pipeline import execute_plan
from restorelab.inference.planning import create_plan, get_corrected_image
from restorelab.inference.series import plan_series_tone
from restorelab.inference.tone import plan_tone
from restorelab.models.files import ModelPaths
from restorelab.photo import Photo, read_photo
from restorelab.settings import Settings
from tests.support import EXAMPLE, make_small_photo, save_image

MODEL = ModelPaths("dasl")
SETTINGS = Settings(noise="off", rain="off", blur="off", haze="off", low_light="on")


def run_series(inputs, output_directory, is_series=True):
    batch = FileBatch(output_directory, MODEL, SETTINGS, is_series=is_series)
    list(batch.run(inputs))
    return batch.outcomes


def save_frame(directory, level):
    """A dark scene whose right quarter has the brightness `level`."""
    pixels = make_small_photo(40, 160) // 6
    pixels[:, 120:] = level
    return save_image(directory / f"{level}.png", pixels)


def test_the_sample_spans_the_series():
    assert sample_frames([]) == []
    assert sample_frames("abc") == list("abc")
    sample = sample_frames(range(1000))
    assert (len(set(sample)), sample[0], sample[-1]) == (MAX_SAMPLE_COUNT, 0, 999)


def test_the_static_part_of_a_series_does_not_flicker(tmp_path):
    frames = [save_frame(tmp_path, level) for level in (5, 60, 240)]

    def measure_brightness(is_series):
        outcomes = run_series(frames, tmp_path / str(is_series), is_series)
        return [np.asarray(Image.open(o.item.target))[:, :60].mean() for o in outcomes]

    separate = measure_brightness(is_series=False)
    shared = measure_brightness(is_series=True)
    assert np.ptp(shared) < 1 < np.ptp(separate) / 5
    assert shared[1] == pytest.approx(separate[1], abs=0.01)


def test_a_result_is_done_only_in_a_series_with_the_same_correction(tmp_path):
    frames = [save_frame(tmp_path, level) for level in (5, 60, 240)]
    run_series(frames, tmp_path / "out")
    assert {o.status for o in run_series(frames[::-1], tmp_path / "out")} == {"already done"}
    for inputs, is_series in [(frames, False), (frames[1:], True)]:
        for outcome in run_series(inputs, tmp_path / "out", is_series):
            assert "was made with other options, or in another series" in outcome.message


def test_an_invalid_file_or_another_shape_fails_alone(tmp_path):
    (bad := tmp_path / "bad.png").write_text("not a photo")
    frames = [save_frame(tmp_path, level) for level in (5, 60)]
    outcomes = run_series([bad, save_image(tmp_path / "other.png"), *frames], tmp_path / "out")
    assert [outcome.status for outcome in outcomes] == ["failed", "failed", "restored", "restored"]
    assert "56×40 is not the shape of the series, 160×40" in outcomes[1].message
    assert "for the whole series" in outcomes[2].message
    with pytest.raises(PhotoError, match="No frame"):
        run_series([bad], tmp_path / "out")


def test_dehazing_does_not_clip_a_darker_exposure():
    hazy = read_photo(EXAMPLE["haze"].degraded).resize_to_fit(256)
    dark = replace(hazy, colour=hazy.colour // 2)

    def measure_black_fraction(tone):
        image = get_corrected_image(dark, tone)
        return float((image.read(image.full_region).amax(1) == 0).float().mean())

    own_tone = plan_series_tone(MODEL, {}, hazy, hazy)
    assert own_tone.amounts == plan_tone(MODEL, {}, StageCache(hazy)).amounts
    assert measure_black_fraction(own_tone) > 0.1
    assert measure_black_fraction(plan_series_tone(MODEL, {}, hazy, dark)) < 0.03
    assert plan_series_tone(MODEL, {"haze": 1}, hazy, dark).amounts["haze"] == 1


def test_a_cache_distinguishes_a_given_tone_from_the_photos_own():
    photo = Photo(make_small_photo() // 6)
    settings = replace(SETTINGS, noise="on")
    tone = plan_tone(MODEL, settings.amount_overrides, StageCache(Photo(make_small_photo())))

    def restore_with(cache):
        plan = create_plan(photo, MODEL, settings, cache, tone=tone)
        return plan.scores["noise"], run_to_completion(execute_plan(photo, MODEL, plan)).colour

    used_cache = create_plan(photo, MODEL, settings).cache
    np.testing.assert_equal(restore_with(used_cache), restore_with(None))
