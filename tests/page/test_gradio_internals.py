"""Fails when a Gradio release stops using a private name that the page assigns to."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor

import gradio as gr
import pytest

from restorelab.ui import gradio_internals
from tests.support import ROOT


def test_a_generator_handler_sends_whole_values(monkeypatch):
    monkeypatch.setattr(gr.utils, "diff", gr.utils.diff)  # Undoes the assignment afterwards.
    with gr.Blocks() as page:
        gr.Button().click(lambda: None, None, gr.JSON())

    def stream_second_value(run_id):
        page.handle_streaming_diffs(page.fns[0], [{"a": 1, "b": 1}], "session", run_id, False)
        return page.handle_streaming_diffs(
            page.fns[0], [{"a": 1, "b": 2}], "session", run_id, False
        )

    whole_value = [[["replace", [], {"a": 1, "b": 2}]]]
    assert stream_second_value("before") != whole_value
    gradio_internals.disable_stream_diffs()
    assert stream_second_value("after") == whole_value


@pytest.mark.parametrize(
    ("loop_name", "expected_seconds"),
    [
        ("start_processing", gradio_internals.QUEUE_POLL_SECONDS),
        ("start_progress_updates", gradio_internals.PROGRESS_POLL_SECONDS),
    ],
)
def test_the_idle_queue_polls_at_the_assigned_interval(loop_name, expected_seconds, monkeypatch):
    page = gr.Blocks().queue()
    gradio_internals.reduce_queue_polling(page)
    intervals = []

    async def record_sleep(seconds):
        intervals.append(seconds)
        page._queue.stopped = True

    monkeypatch.setattr(asyncio, "sleep", record_sleep)
    # In a thread, since Playwright may be running an event loop in this one.
    with ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, getattr(page._queue, loop_name)()).result(60)
    assert intervals == [expected_seconds]


def test_no_other_module_uses_these_names():
    pattern = re.compile(r"\._queue\b|\._id\b|utils\.\w+ = ")
    paths = (ROOT / "restorelab").rglob("*.py")
    assert [p.name for p in paths if pattern.search(p.read_text("utf-8"))] == [
        "gradio_internals.py"
    ]
