"""The app on a loopback port, and a browser to drive it."""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Page, sync_playwright

TIMEOUT_MS = 300_000


@contextmanager
def start_server() -> Iterator[tuple[str, int]]:
    """Start the app on a free port, and yield its URL and process id."""
    command = [sys.executable, "-u", "-m", "restorelab", "app", "--host", "127.0.0.1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            # Gradio prints the URL once it is listening.
            for line in process.stdout or ():
                if match := re.search(r"http://127\.0\.0\.1:\d+", line):
                    yield match[0], process.pid
                    return
            raise RuntimeError(f"The server exited with status {process.wait()}.")
        finally:
            process.terminate()


@contextmanager
def open_browser_page() -> Iterator[Page]:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.add_init_script("sessionStorage.clear()")  # Otherwise a reload restores the session.
        yield page
