import shutil
import sys

import pytest
from gradio_client import Client
from playwright.sync_api import expect, sync_playwright

from restorelab.atomic import write_bytes_atomic
from tests.page.support import wait_until_ready
from tests.support import run_server

expect.set_options(timeout=60_000)


@pytest.fixture(scope="package")
def server_log(tmp_path_factory):
    return tmp_path_factory.mktemp("server") / "log"


@pytest.fixture(scope="package")
def server_url(server_log):
    command = [sys.executable, "-m", "tests.page.instrumented_app", server_log.parent]
    with run_server(command, server_log) as url:
        yield url


@pytest.fixture
def set_delay(server_log):
    """Sets the server's longest delay, in seconds, before it reads or writes a photo."""

    def write_delay(seconds):
        write_bytes_atomic(server_log.with_name("delay"), str(seconds).encode())

    yield write_delay
    write_delay(0)


@pytest.fixture
def resume_server(server_log):
    """Pauses the jobs that `instrumented_app` describes, until the test calls this."""
    pause_file = server_log.with_name("pause")
    pause_file.touch()
    yield pause_file.unlink
    pause_file.unlink(missing_ok=True)


@pytest.fixture(scope="module")
def client(server_url, tmp_path_factory):
    return Client(server_url, verbose=False, download_files=tmp_path_factory.mktemp("downloads"))


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture
def page(browser, server_url, server_log):
    """The app in a new tab. An external request, a script error or a traceback fails the test."""
    context = browser.new_context(
        viewport={"width": 1366, "height": 768}, permissions=["clipboard-read", "clipboard-write"]
    )
    context.set_default_timeout(60_000)
    errors = []
    log_offset = len(server_log.read_text())

    def block_request(route):
        errors.append(route.request.url)
        route.abort()

    context.route(lambda url: not url.startswith((server_url, "blob:", "data:")), block_request)
    tab = context.new_page()
    tab.on("pageerror", lambda error: errors.append(error))
    tab.goto(server_url)
    wait_until_ready(tab)
    yield tab
    context.close()
    assert errors == []
    assert "Traceback" not in server_log.read_text()[log_offset:]
