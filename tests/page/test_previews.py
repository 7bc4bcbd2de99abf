"""Previews and the result cache, without a server."""

from types import SimpleNamespace

import numpy as np
import pytest
from cachetools import LRUCache
from hypothesis import given
from hypothesis import strategies as st

import restorelab
from restorelab.degradations.mixture import degrade_photo
from restorelab.inference import tiling
from restorelab.inference.detail.passes import DetailJob
from restorelab.inference.execution import run_local, run_to_completion
from restorelab.models.files import ModelPaths
from restorelab.photo import Photo, SaveOptions, read_photo
from restorelab.photo.photo import FULL_REGION
from restorelab.settings import Settings
from restorelab.ui.restoration import RestoreRequest
from restorelab.ui.viewing import result_cache
from restorelab.ui.viewing.layers import Layer
from restorelab.ui.viewing.previews import CompositeLayer, Patch, Viewport
from restorelab.ui.viewing.result_cache import ResultCache
from tests.support import EXAMPLE, compute_psnr, make_small_photo, save_image

APP = SimpleNamespace(run_on_gpu=None, create_executor=lambda notes: run_local)
ZOOMED_VIEWPORT = Viewport(x=0.8, y=0.3, width=256, height=160, scale=1)


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch, tmp_path):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    get_tile_regions = tiling.get_tile_regions
    for module in ("tiling", "detail.planning"):
        monkeypatch.setattr(
            f"restorelab.inference.{module}.get_tile_regions",
            lambda size, _: get_tile_regions(size, 304),
        )


@pytest.fixture
def hazy_photo(tmp_path):
    clean = read_photo(EXAMPLE["haze"].clean).resize(320, 512)
    return save_image(
        tmp_path / "hazy.png", degrade_photo(clean, {"haze": 0.5, "noise": 0.2}).colour
    )


def make_request(model="mtair", **settings):
    return RestoreRequest(model, ModelPaths(model), Settings(**settings), "png", SaveOptions())


def restore_cached(cache, path, request, viewport=None):
    """Return the cache entry, the result and the previews."""
    entry = run_to_completion(cache.load_entry(path, request))
    previews = []
    steps = entry.get_or_restore(APP, request, lambda fraction: {}, previews.append, viewport)
    return entry, run_to_completion(steps), previews


def read_layer(layer):
    return layer.read_region(0, FULL_REGION)


@pytest.mark.parametrize("model", ["mtair", "dasl"])
def test_previews_approximate_the_result_in_the_viewport_and_overall(hazy_photo, model):
    entry, result, previews = restore_cached(
        ResultCache(), hazy_photo, make_request(model), ZOOMED_VIEWPORT
    )
    region = ZOOMED_VIEWPORT.get_region((320, 512))
    assert region[0].start < 0.3 * 320 < region[0].stop < 220
    assert 250 < region[1].start < 0.8 * 512 < region[1].stop
    expected = restorelab.restore(hazy_photo, model).photo
    assert compute_psnr(read_layer(result.layer), expected) == 100
    assert len(previews) == 2
    for preview in previews:
        assert compute_psnr(preview.read_region(0, region), expected.crop(region)) > 37
    overview, restored, original = (
        read_layer(layer).resize_to_fit(256)
        for layer in (previews[1], result.layer, entry.input_layer)
    )
    assert compute_psnr(overview, restored) > 33 > 20 > compute_psnr(original, restored)


def test_only_a_detail_amount_needs_the_network_for_a_preview(hazy_photo, monkeypatch):
    cache = ResultCache()
    changes = [{"strength": 0.4}, {"haze": 0.5}, {"haze": 0, "low_light": 0.3}]
    expected = [restorelab.restore(hazy_photo, **settings).photo for settings in changes]
    entry, first_result, _ = restore_cached(cache, hazy_photo, make_request())
    restore_cached(cache, hazy_photo, make_request("dasl"))
    monkeypatch.delattr(DetailJob, "run")

    exact, *approximate = (
        read_layer(entry.get_instant_layer(make_request(**settings))) for settings in changes
    )
    assert compute_psnr(exact, expected[0]) == 100
    for preview, photo in zip(approximate, expected[1:], strict=True):
        assert compute_psnr(preview, photo) > 37
        assert compute_psnr(read_layer(first_result.layer), photo) < 25
    assert entry.get_instant_layer(make_request(noise=0.5)) is None
    hazy_photo.unlink()
    request = make_request(strength=0.4)._replace(file_format="tiff")
    assert restore_cached(cache, hazy_photo, request)[1] is first_result


def test_changing_the_strength_resumes_with_the_remaining_tiles(hazy_photo, monkeypatch):
    expected = restorelab.restore(hazy_photo).photo
    regions = []
    restore_tile = DetailJob._restore_tile

    def record_tile(job, region, *arguments):
        regions.append(region)
        return restore_tile(job, region, *arguments)

    monkeypatch.setattr(DetailJob, "_restore_tile", record_tile)
    cache = ResultCache()
    fractions = []
    entry = run_to_completion(cache.load_entry(hazy_photo, make_request()))
    steps = entry.get_or_restore(APP, make_request(), fractions.append)
    while not regions:
        next(steps)
    steps.close()
    result = run_to_completion(
        entry.get_or_restore(APP, make_request(strength=0.5), fractions.append)
    )
    assert fractions == sorted(fractions)
    assert regions == tiling.get_tile_regions((320, 512), 304)
    assert compute_psnr(result.restored, expected) == 100


def test_the_cache_is_bounded_and_evicts_the_least_recently_used(tmp_path, monkeypatch):
    path = save_image(tmp_path / "a.png")
    entry_bytes = restore_cached(ResultCache(), path, make_request())[0].nbytes
    assert entry_bytes > 2 * make_small_photo().nbytes
    entries = LRUCache(2 * entry_bytes, result_cache._entries.getsizeof)
    monkeypatch.setattr(result_cache, "_entries", entries)
    caches = [ResultCache() for _ in range(3)]
    for cache in caches:
        restore_cached(cache, path, make_request())
    assert [cache.get_entry(path) is not None for cache in caches] == [False, True, True]
    for amount in (0.2, 0.4, 0.6, 0.8):
        entry, last_result, _ = restore_cached(caches[1], path, make_request(noise=amount))
    assert caches[2].get_entry(path) is None
    assert entry.nbytes == entries.currsize <= 2 * entry_bytes
    assert [*entry.results.values()][-1] is last_result
    caches.clear()
    assert entries.currsize == 0


class BlackLayer(Layer):
    def read_region(self, level, region):
        return Photo(np.zeros((*self.get_level_size(level), 3), np.uint8)[region])


@given(
    size=st.tuples(st.integers(1, 1500), st.integers(1, 1500)),
    centre=st.tuples(st.floats(0, 1), st.floats(0, 1)),
    scale=st.floats(0, 16),
)
def test_a_patch_covers_its_region_at_every_level(size, centre, scale):
    region = Viewport(x=centre[0], y=centre[1], scale=scale).get_region(size)
    white = BlackLayer(size).read_region(0, region)
    white.colour[:] = 255
    composite = CompositeLayer(BlackLayer(size), [Patch(region, white)])
    for level in range(composite.max_level + 1):
        expected = BlackLayer(size).read_region(level, FULL_REGION).colour
        expected[tuple(slice(s.start >> level, -(-s.stop >> level)) for s in region)] = 255
        for tile in (FULL_REGION, np.s_[512:1024, 0:512]):
            np.testing.assert_array_equal(composite.read_region(level, tile).colour, expected[tile])


@pytest.mark.parametrize("value", [None, "x", {"x": 7}, {"width": 0}, {"scale": "nan"}])
def test_an_invalid_viewport_becomes_the_default(value):
    assert Viewport.from_client(value) == Viewport()
