"""The job queue, the sessions and the viewer's layers, without a server."""

import io
import os
import threading
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from restorelab.inference.execution import run_to_completion
from restorelab.photo import Photo
from restorelab.ui import jobs, sessions
from restorelab.ui.jobs import Job, JobQueue, MemoryReservation, Sleep
from restorelab.ui.sessions import SessionStore, ViewRequest
from restorelab.ui.viewing import layers

TIMEOUT = 60


@pytest.fixture
def queue(monkeypatch, tmp_path):
    monkeypatch.setattr(jobs, "TIME_SLICE_SECONDS", 0.01)
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    with closing(JobQueue()) as queue:
        yield queue


def submit_job(queue, steps, inputs=()):
    queue.submit(job := Job(steps, inputs))
    return job


def reserve_and_run(pixel_count, stop_event=None, step=None):
    """Job steps that repeat `step` until `stop_event` is set, or end at once without one."""
    yield MemoryReservation(pixel_count)
    yield {"admitted": True}
    while stop_event and not stop_event.wait(0.002):
        yield step or {}


def test_a_sleeping_job_does_not_block_others(queue, monkeypatch):
    order = []
    timers = []
    monkeypatch.setattr(threading.Timer, "start", lambda timer: timers.append(timer))

    def run_steps(name, *steps):
        yield from steps
        order.append(name)

    sleeping = submit_job(queue, run_steps("sleeping", Sleep(0)))
    assert submit_job(queue, run_steps("other")).wait(TIMEOUT)
    timers[0].run()
    assert sleeping.wait(TIMEOUT)
    assert order == ["other", "sleeping"]


def test_one_job_of_each_size_class_is_admitted_at_a_time(queue):
    first = submit_job(queue, reserve_and_run(100_000_000, threading.Event()))
    second = submit_job(queue, reserve_and_run(100_000_000))
    assert submit_job(queue, reserve_and_run(1_000_000)).wait(TIMEOUT)
    assert first.get_status() == ({"admitted": True}, False, "Taking turns with 1 other job.")
    assert second.get_status() == ({}, False, "Waiting for a turn, behind 1 other job.")
    first.cancel()
    assert second.wait(TIMEOUT)
    assert second.error is None


def test_waiting_jobs_release_their_size_class_up_to_the_overflow_limit(queue):
    gpu_wait = Sleep(0.002, releases_size_class=True)
    waiting = [
        submit_job(queue, reserve_and_run(100_000_000, threading.Event(), gpu_wait))
        for _ in range(4)
    ]
    assert any(status.updates for status in waiting[2].watch_status(lambda: True))
    assert submit_job(queue, reserve_and_run(1)).wait(TIMEOUT)
    # Two fit in the overflow, the third keeps the size class, and so the fourth is not admitted.
    assert [bool(job.updates) for job in waiting] == [True, True, True, False]
    waiting[0].cancel()
    assert any(status.updates for status in waiting[3].watch_status(lambda: True))


def test_an_exception_or_a_full_queue_fails_only_that_job(queue, monkeypatch):
    failing = submit_job(queue, (1 / 0 for _ in range(1)))
    assert failing.wait(TIMEOUT)
    assert "The server failed (ZeroDivisionError)" in str(failing.error)
    monkeypatch.setattr(jobs, "MAX_QUEUE_LENGTH", 1)
    stop_event = threading.Event()
    first, second = (submit_job(queue, reserve_and_run(1, stop_event)) for _ in range(2))
    assert "queue is full" in str(second.error)
    stop_event.set()
    assert first.wait(TIMEOUT)
    assert first.error is None


def add_session_job(store, token, inputs=()):
    job = Job(reserve_and_run(1), inputs)
    store.get_or_create(token).views["view"].request = ViewRequest(1, job)
    return job


def test_files_do_not_expire_while_a_job_or_an_open_page_uses_them(queue, tmp_path):
    paths = {name: tmp_path / name for name in ("running", "open", "closed")}
    for path in paths.values():
        path.touch()
        os.utime(path, (0, 0))
    now = 0
    store = SessionStore(3600, [queue], clock=lambda: now)
    submit_job(queue, reserve_and_run(1, threading.Event()), [{"path": str(paths["running"])}])
    open_job, closed_job = (add_session_job(store, x, [str(paths[x])]) for x in ("open", "closed"))
    now = 3500
    store.record_heartbeat("open")
    now = 3601
    store.sweep(since=3000)
    assert [name for name, path in paths.items() if path.stat().st_mtime] == ["running", "open"]
    assert (store.record_heartbeat("open"), open_job.done) == (True, False)
    assert (store.record_heartbeat("closed"), closed_job.done) == (False, True)


def test_the_least_recently_seen_session_is_evicted_and_its_job_cancelled(monkeypatch):
    monkeypatch.setattr(sessions, "MAX_SESSIONS", 2)
    store = SessionStore(3600, [])
    session_jobs = [add_session_job(store, token) for token in "ab"]
    store.record_heartbeat("a")
    store.sweep(since=0)
    session_jobs.append(add_session_job(store, "c"))
    assert [job.done for job in session_jobs] == [False, True, False]


def fetch_tile(layer, name):
    return np.asarray(Image.open(io.BytesIO(layer.get_response(name).body)))


@pytest.mark.parametrize("channel_count", [1, 3])
def test_a_layer_serves_tiles_at_each_level_and_deletes_its_files(
    channel_count, monkeypatch, tmp_path
):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    monkeypatch.setattr(layers, "BAND_PIXELS", 5000)
    pixels = np.random.default_rng(0).integers(0, 256, (21, 1101, channel_count + 1), np.uint8)
    pixels_16bit = pixels.astype(np.uint16) * 257
    photo = Photo(pixels_16bit[..., :-1], pixels_16bit[..., -1:])
    layer = run_to_completion(layers.PyramidLayer.build(photo))
    np.testing.assert_array_equal(fetch_tile(layer, "0-2-0.png"), pixels[:, 1024:])
    expected = Image.fromarray(pixels).reduce(2).reduce(2)
    np.testing.assert_array_equal(fetch_tile(layer, "2-0-0.png"), expected)
    del layer
    assert list(tmp_path.iterdir()) == []


def test_a_linear_photo_is_displayed_gamma_encoded(monkeypatch, tmp_path):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    photo = Photo(np.full((4, 4, 3), 14146, np.uint16), profile=b"linear").encode_gamma()
    tile = run_to_completion(layers.PyramidLayer.build(photo)).read_region(0, np.s_[:, :])
    assert (tile.profile, np.unique(tile.pixels).tolist()) == (None, [128])
