"""Each feature's time through Python, the web API and the page."""

import json
import re
import statistics
import tempfile
from functools import partial
from pathlib import Path

import httpx
from gradio_client import Client, handle_file
from playwright.sync_api import Page, expect

import restorelab
from benchmarks.harness.photos import write_example
from benchmarks.harness.server import TIMEOUT_MS, open_browser_page, start_server
from benchmarks.harness.timing import Workload, measure_seconds
from restorelab.swap_analysis import analyse_pair

REPEAT_COUNTS = {"0.2 MP": 7, "1 MP": 7, "12 MP": 3}
LOADED_RESULT = "#result.filled:not([aria-busy], [data-loading])"
# Each slider's label, the alt text of an image that it changes, and the key to press.
LAB_SLIDERS = (
    ("Blend from degraded to clean", "Clean amplitude", "ArrowLeft"),
    ("First SVD rank", "Clean values", "ArrowRight"),
    ("Lowest frequency", "Clean amplitude", "ArrowRight"),
    ("Noise", "Degraded", "ArrowRight"),
)


def time_restoration(workload: Workload, size: str) -> float:
    # The first photo of each size is slower, while the heap grows.
    return measure_seconds(workload, REPEAT_COUNTS[size], warm_up=True)


def restore_over_http(connection: httpx.Client, path: Path) -> bytes:
    """Make the same requests as Gradio's client, on one connection and without its delays."""
    (upload,) = connection.post("upload", files={"files": (path.name, path.read_bytes())}).json()
    image = {"path": upload, "meta": {"_type": "gradio.FileData"}}
    inputs = [image, "mtair", "auto", "auto", 1, "png", False]
    event_id = connection.post("call/restore", json={"data": inputs}).json()["event_id"]
    restored, _ = json.loads(connection.get(f"call/restore/{event_id}").text.split("data:")[-1])
    return connection.get(restored["url"]).content


def time_upload(page: Page, url: str, path: Path) -> tuple[float, float]:
    """Return the seconds from selecting the file to the result, and then to the explanation."""

    def upload_photo() -> None:
        page.locator("#photo input[type=file]").set_input_files(path)
        page.locator("#download").wait_for()
        page.locator(LOADED_RESULT).wait_for()

    page.goto(url)
    page.locator("#photo").wait_for()
    wait_for_explanation = partial(page.wait_for_function, "document.querySelector('#verdict p')")
    return measure_seconds(upload_photo, 1), measure_seconds(wait_for_explanation, 1)


def move_slider(page: Page, label: str, alt_text: str, key: str) -> None:
    """Press `key` on the slider `label`, and wait until the image `alt_text` has reloaded."""
    image = page.get_by_alt_text(alt_text, exact=True).locator("visible=true")
    previous_url = image.get_attribute("src")
    page.get_by_label(f"range slider for {label}").press(key)
    page.wait_for_function(
        "([image, previousUrl]) => image.src !== previousUrl && image.complete",
        arg=[image.element_handle(), previous_url],
    )


def benchmark_lab_sliders(page: Page) -> None:
    page.get_by_role("tab", name="Swap lab").click()
    last_picture = page.locator("#lab-reconstructions img").last
    expect(last_picture).to_have_attribute("src", re.compile("png"), timeout=TIMEOUT_MS)
    for label, alt_text, key in LAB_SLIDERS:
        latencies = []
        for _ in range(7):
            page.wait_for_timeout(1500)
            latencies.append(measure_seconds(partial(move_slider, page, label, alt_text, key), 1))
        print(f"Lab slider {label!r}: {1000 * statistics.median(latencies):.0f} ms")


def benchmark_server(page: Page, url: str, directory: Path, size: str) -> dict[str, float]:
    """Return the seconds that each remote interface takes, and those of a local analysis."""
    path = write_example(directory, size)
    reference = write_example(directory, size, example_index=1)
    client = Client(url, verbose=False, download_files=directory)
    call_restore = partial(client.predict, handle_file(path), api_name="/restore")
    call_analyse = partial(
        client.predict, handle_file(path), handle_file(reference), api_name="/analyse"
    )
    with httpx.Client(base_url=f"{url}/gradio_api", timeout=None) as connection:
        timings = {
            "web API": time_restoration(call_restore, size),
            "plain HTTP": time_restoration(partial(restore_over_http, connection, path), size),
            "analyse": measure_seconds(partial(analyse_pair, path, reference), 1),
            "/analyse": measure_seconds(call_analyse, 1),
        }
    uploads = sorted(time_upload(page, url, path) for _ in range(3))
    timings["page"], timings["then its explanation"] = uploads[1]
    return timings


def main() -> None:
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        # Measured first, since even an idle server and browser would slow it down.
        python_timings = {
            size: time_restoration(
                partial(restorelab.restore, write_example(directory, size)), size
            )
            for size in REPEAT_COUNTS
        }
        with start_server() as (url, _), open_browser_page() as page:
            for size, python_seconds in python_timings.items():
                timings = {"Python": python_seconds} | benchmark_server(page, url, directory, size)
                entries = (f"{name} {seconds:.2f} s" for name, seconds in timings.items())
                ratio = timings["web API"] / python_seconds
                print(f"{size}: {', '.join(entries)}")
                print(f"  The web API takes {ratio:.2f}× Python's time", flush=True)
            benchmark_lab_sliders(page)
