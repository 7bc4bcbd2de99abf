"""The comparison of a photo with its result, and the review's markup."""

import io
import re

import numpy as np
import pytest
from PIL import Image

from restorelab.batch.review.comparison import compare_photos
from restorelab.batch.review.markup import ReviewEntry, render_review
from restorelab.batch.review.report import is_report, write_report
from restorelab.photo import Photo


def make_flat_photo(level, size=(70, 90), channel_count=3):
    return Photo(np.full((*size, channel_count), level, np.uint8))


def decode_jpeg(content):
    return np.asarray(Image.open(io.BytesIO(content)))


@pytest.mark.parametrize("shape", [(1, 1, 3), (130, 70, 3), (3, 700, 1)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_the_change_is_the_rms_difference(shape, dtype):
    max_value = np.iinfo(dtype).max
    before, after = np.random.default_rng(0).integers(max_value, size=(2, *shape), dtype=dtype)
    expected = np.sqrt(np.mean((before / max_value - after / max_value) ** 2))
    assert compare_photos(Photo(before), Photo(after)).change == pytest.approx(expected, 1e-4)


def test_transparent_pixels_are_neither_counted_nor_shown():
    alpha = np.zeros((70, 90, 1), np.uint8)
    alpha[:, :45] = 255
    after = make_flat_photo(255).colour
    after[:, :45] = 51
    comparison = compare_photos(Photo(make_flat_photo(0).colour, alpha), Photo(after, alpha))
    assert comparison.change == pytest.approx(0.2)
    assert decode_jpeg(comparison.image_pairs[0].after)[:, 60:] == pytest.approx(128, abs=2)


def test_a_large_photo_gets_a_crop_of_its_largest_change():
    before, after = (make_flat_photo(100, (600, 1280)) for _ in range(2))
    after.colour[400:500, 900:1000] = 200
    overview, crop = compare_photos(before, after).image_pairs
    assert decode_jpeg(overview.after).shape == (300, 640, 3)
    assert (decode_jpeg(crop.after)[..., 0] > 150).sum() == 100 * 100
    assert decode_jpeg(crop.before).max() == 100


def test_failures_come_first_and_then_the_largest_changes():
    entries = [
        ReviewEntry(name, "x.png", "", compare_photos(make_flat_photo(0), make_flat_photo(level)))
        for name, level in [("same", 0), ("large", 255), ("small", 5)]
    ]
    html = render_review([*entries, ReviewEntry("bad", "", "error")], lambda _: "")
    assert re.findall(r"<h2><bdi>(\w+).*?<strong>(.*?)<", html) == [
        ("bad", "Failed"),
        ("large", "Changed by 100.0%"),
        ("small", "Changed by 2.0%"),
        ("same", "Unchanged"),
    ]


def test_names_and_messages_stay_text_in_a_report(tmp_path):
    text = '"><script>\udcff&'
    comparison = compare_photos(make_flat_photo(0), make_flat_photo(1))
    write_report([ReviewEntry(text, text, text, comparison, text)], text, tmp_path / "a.html")
    html = (tmp_path / "a.html").read_text("utf-8")
    assert "<script" not in html
    assert html.count(r"&quot;&gt;&lt;script&gt;\udcff&amp;") == 7
    assert is_report(tmp_path / "a.html")
