"""A server whose decoder crashes, whose GPU quota runs out, and which is then restarted."""

import os
import sys
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
from gradio_client import handle_file
from gradio_client.exceptions import AppError
from PIL import Image
from playwright.sync_api import expect

import restorelab
from restorelab.photo import read_photo
from tests.crash_injection import CRASH_MESSAGE, write_crash_hook
from tests.page.support import (
    download_batch_images,
    download_file,
    expect_text,
    upload_files,
    wait_until_idle,
)
from tests.support import EXAMPLE, compute_psnr, run_server, save_image

# As on ZeroGPU, a job must survive pickling, and a spent quota raises Gradio's error.
MOCK_SPACES = """
import pickle, sys

def GPU(duration):
    def decorate(task):
        def run_task(job):
            print("GPU requested for", duration(job), flush=True)
            if job.image.size[0] == 101:
                raise sys.modules["gradio"].Error("You have exceeded your ZeroGPU quota")
            for tile in task(pickle.loads(pickle.dumps(job))):
                yield pickle.loads(pickle.dumps(tile))
        return run_task
    return decorate

def gradio_auto_wrap(function):
    return function
"""
APP_SCRIPT = """
from restorelab.process import tune_process; tune_process()
import runpy
from restorelab.ui import zerogpu
zerogpu.MIN_GPU_PIXELS = 100 * 100
runpy.run_path("app.py", run_name="__main__")
"""


def make_noisy_photo(height):
    """A clean photo would need no tiles, and so no GPU."""
    return read_photo(EXAMPLE["noise"].degraded).colour[90 : 90 + height, 180:280]


@pytest.fixture(scope="module")
def server_log(tmp_path_factory):
    return tmp_path_factory.mktemp("server") / "log"


@pytest.fixture(scope="module")
def start_server(server_log):
    """Starts the server, after stopping the previous one."""
    server_log.with_name("spaces.py").write_text(MOCK_SPACES)
    python_path = os.pathsep.join([str(write_crash_hook(server_log.parent)), *sys.path])
    with ExitStack() as stack:

        def start_server(port=None):
            stack.close()
            options = {"port": port, "PYTHONPATH": python_path, "SPACES_ZERO_GPU": "true"}
            return stack.enter_context(
                run_server([sys.executable, "-c", APP_SCRIPT], server_log, **options)
            )

        yield start_server


@pytest.fixture(scope="module")
def server_url(start_server):
    return start_server()


def test_the_api_reports_a_decoder_crash_and_serves_the_next_photo(client, tmp_path):
    with pytest.raises(AppError, match=f"fatal.png: {CRASH_MESSAGE}"):
        client.predict(handle_file(save_image(tmp_path / "fatal.png")), api_name="/restore")
    file, _ = client.predict(handle_file(save_image(tmp_path / "a.png")), api_name="/restore")
    assert Image.open(file).size == (56, 40)


@pytest.mark.parametrize(("height", "call_count"), [(99, 0), (100, 1)])
def test_the_gpu_is_used_only_from_the_minimum_size(
    client, server_log, height, call_count, tmp_path
):
    photo = save_image(tmp_path / "a.png", make_noisy_photo(height))
    previous_count = server_log.read_text().count("GPU requested for")
    file, diagnosis = client.predict(handle_file(photo), api_name="/restore")
    assert server_log.read_text().count("GPU requested for") - previous_count == call_count
    assert "CPU" not in diagnosis
    assert compute_psnr(file, restorelab.restore(photo).photo) > 55


def test_the_page_recovers_from_a_crash_a_spent_quota_and_a_restart(
    page, server_url, start_server, tmp_path
):
    upload_files(page, "photo", save_image(tmp_path / "fatal.png"))
    expect_text(page, "diagnosis", f"fatal.png: {CRASH_MESSAGE}")
    photo = save_image(tmp_path / "a.png", make_noisy_photo(101))
    upload_files(page, "photo", photo)
    expect_text(page, "diagnosis", "quota may be spent.*CPU did the work.*100×101 in")
    assert (
        compute_psnr(download_file(page, "Download PNG", tmp_path), restorelab.restore(photo).photo)
        > 55
    )
    wait_until_idle(page)

    page.get_by_role("tab", name="Batch").click()
    batch_files = [save_image(tmp_path / "b.png"), save_image(tmp_path / "c.png")]
    upload_files(page, "batch-files", batch_files)
    wait_until_idle(page)
    page.get_by_role("tab", name="Restore").click()

    start_server(urlsplit(server_url).port)
    expect_text(page, "diagnosis", "a.png is not an upload on this server, or no longer is")
    expect(page.locator("#download")).to_be_hidden()
    upload_files(page, "photo", photo)
    expect_text(page, "diagnosis", "100×101 in")

    page.get_by_role("tab", name="Batch").click()
    expect_text(page, "batch-report", "choose them again: b.png, c.png")
    upload_files(page, "batch-files", batch_files[::-1])
    expect(page.locator("#batch-files li span")).to_have_text(["b.png", "c.png"])
    page.get_by_role("button", name="Restore all").click()
    expect_text(page, "batch-report", "^2 restored, 0 failed.$")
    assert list(download_batch_images(page, tmp_path)) == ["b.png", "c.png"]
