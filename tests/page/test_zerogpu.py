"""The ZeroGPU executor in the job queue, with a mock of the `spaces` package."""

import contextvars
import importlib
import pickle
import sys
import threading
from contextlib import closing
from types import SimpleNamespace

import gradio as gr
import pytest

import restorelab
from restorelab.inference import tiling
from restorelab.inference.execution import run_to_completion
from restorelab.models.files import ModelPaths
from restorelab.photo import read_photo
from restorelab.ui.app_state import AppState
from restorelab.ui.jobs import Job
from restorelab.ui.restoration import RestoreRequest, load_photo, run_restoration
from restorelab.ui.viewing.previews import Viewport
from restorelab.ui.viewing.result_cache import ResultCache
from tests.support import EXAMPLE, compute_psnr, save_image

TIMEOUT = 60
quota_owner = contextvars.ContextVar("quota_owner", default=None)


class MockSpaces:
    """Like `spaces` 0.53: blocks until a GPU is granted, and holds it until the generator ends."""

    def __init__(self):
        self.requested = threading.Event()
        self.granted = threading.Event()
        self.released = threading.Event()
        self.quota_owners = []
        self.tile_count = 0
        self.max_tile_count = None  # The call fails after this many.

    def decorate_task(self, task):
        def run_task(job):
            self.quota_owners.append(quota_owner.get())
            self.requested.set()
            assert self.granted.wait(TIMEOUT)
            try:
                for tile in task(pickle.loads(pickle.dumps(job))):
                    if self.tile_count == self.max_tile_count:
                        raise RuntimeError("GPU task aborted")
                    self.tile_count += 1
                    yield tile
            finally:
                self.released.set()

        return run_task


@pytest.fixture
def spaces():
    return MockSpaces()


@pytest.fixture
def app(spaces, monkeypatch, tmp_path):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    monkeypatch.setitem(
        sys.modules, "spaces", SimpleNamespace(GPU=lambda duration: spaces.decorate_task)
    )
    zerogpu = importlib.reload(importlib.import_module("restorelab.ui.zerogpu"))
    zerogpu.MIN_GPU_PIXELS = 30_000
    get_tile_regions = tiling.get_tile_regions
    for module in ("tiling", "detail.planning"):
        monkeypatch.setattr(
            f"restorelab.inference.{module}.get_tile_regions",
            lambda size, _: get_tile_regions(size, 128),
        )
    models = {"dasl": ModelPaths("dasl")}
    zerogpu.register_models(models.values())
    with gr.Blocks():
        app = AppState(models, 3600)
    app.run_on_gpu = zerogpu.run_on_gpu
    with closing(app):
        yield app
    spaces.granted.set()


@pytest.fixture
def large_photo(tmp_path):
    pixels = read_photo(EXAMPLE["noise"].degraded).colour[:64]
    return save_image(tmp_path / "large.png", pixels)


def restore_for_api(app, path):
    request = RestoreRequest.create(app, "dasl", {}, 1, "png", False)
    photo = yield from load_photo(path, request)
    return (yield from run_restoration(app, photo, request, lambda fraction: {}))


def restore_for_page(app, path):
    request = RestoreRequest.create(app, "dasl", {}, 1, "png", False)
    cache = ResultCache()
    entry = yield from cache.load_entry(path, request)
    viewport = Viewport(width=128, height=64)
    return (yield from entry.get_or_restore(app, request, lambda fraction: {}, viewport=viewport))


def submit_job(app, steps):
    app.submit_job(job := Job(steps))
    return job


@pytest.mark.parametrize("restore_file", [restore_for_api, restore_for_page])
def test_waiting_for_a_gpu_delays_no_job_of_the_same_size_class(
    app, spaces, restore_file, large_photo, tmp_path
):
    context = contextvars.copy_context()
    context.run(quota_owner.set, "first user")
    waiting = context.run(submit_job, app, restore_file(app, large_photo))
    assert spaces.requested.wait(TIMEOUT)
    other = submit_job(app, restore_for_api(app, save_image(tmp_path / "small.png")))
    assert other.wait(TIMEOUT / 2)
    assert (other.error, waiting.done) == (None, False)
    spaces.granted.set()
    assert waiting.wait(TIMEOUT)
    assert waiting.error is None
    assert spaces.quota_owners == ["first user"]  # One call: previews use no quota.


def test_the_gpu_is_released_while_another_job_has_the_worker(app, spaces, large_photo, tmp_path):
    first = submit_job(app, restore_for_api(app, large_photo))
    assert spaces.requested.wait(TIMEOUT)

    def occupy_worker():
        request = RestoreRequest.create(app, "dasl", {}, 1, "png", False)
        yield from load_photo(save_image(tmp_path / "small.png"), request)
        spaces.granted.set()
        return spaces.released.wait(TIMEOUT / 2), first.done

    second = submit_job(app, occupy_worker())
    assert first.wait(TIMEOUT)
    assert second.result == (True, False)
    assert spaces.tile_count > 1
    expected = restorelab.restore(large_photo, "dasl")
    assert compute_psnr(first.result.photo, expected.photo) == 100
    assert first.result.diagnosis == expected.diagnosis


@pytest.mark.parametrize("restore_file", [restore_for_api, restore_for_page])
def test_cancelling_releases_the_gpu_after_one_tile(app, spaces, restore_file, large_photo):
    steps = restore_file(app, large_photo)
    while not spaces.requested.is_set():
        next(steps)
    steps.close()
    spaces.granted.set()
    assert spaces.released.wait(TIMEOUT)
    assert spaces.tile_count == 1


def test_the_cpu_finishes_a_failed_gpu_call(app, spaces, large_photo):
    spaces.max_tile_count = 1
    spaces.granted.set()
    result = run_to_completion(restore_for_api(app, large_photo))
    assert result.diagnosis.endswith("so the CPU did the work.")
    assert compute_psnr(result.photo, restorelab.restore(large_photo, "dasl").photo) == 100
