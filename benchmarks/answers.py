"""The time saved by skipping tiles, and the page's latency, relative to a noisy photo's time."""

import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from playwright.sync_api import Page

import restorelab
from benchmarks.harness.photos import make_mosaic, save_jpeg, write_example
from benchmarks.harness.server import open_browser_page, start_server
from benchmarks.harness.timing import measure_seconds
from restorelab.degradations.mixture import degrade_photo
from restorelab.examples import EXAMPLES
from restorelab.names import BUNDLED_MODELS
from restorelab.photo import read_photo

# Measures from the next input event to the frame in which the viewer's right side has loaded.
START_LATENCY_TIMER = """() => {
    const link = document.querySelector(".save.right");
    const previousUrl = link.href;
    window.latencyMs = new Promise(resolve => {
        const pollViewer = startTime => {
            const isLoading = document.querySelector("#result[data-loading]");
            const hasChanged = link.href && link.href !== previousUrl;
            if (hasChanged && !isLoading) resolve(performance.now() - startTime);
            else requestAnimationFrame(() => pollViewer(startTime));
        };
        addEventListener("input", () => pollViewer(performance.now()), {once: true, capture: true});
    });
}"""
CONTROL_LABELS = {
    "strength": "number input for Strength",
    "haze": "Amount for haze",
    "noise": "Amount for noise",
}


def time_restoration(path: Path, model: str = "mtair", repeat_count: int = 3) -> float:
    workload = partial(restorelab.restore, read_photo(path), model)
    return measure_seconds(workload, repeat_count, warm_up=True)


def benchmark_skipping(directory: Path) -> None:
    clean = make_mosaic(EXAMPLES[1].clean, "12 MP")
    photos = {"clean": clean, "hazy": degrade_photo(clean, {"haze": 0.8})}
    paths = {name: save_jpeg(photo, directory / f"{name}.jpg") for name, photo in photos.items()}
    for model in BUNDLED_MODELS:
        noisy_seconds = time_restoration(write_example(directory, "12 MP"), model, 1)
        print(f"12 MP, {model}: noisy {noisy_seconds:.2f} s")
        for name, path in paths.items():
            seconds = time_restoration(path, model)
            found = restorelab.restore(path, model).found
            print(f"  {name}: {seconds:.2f} s, {seconds / noisy_seconds:.2f}×; found {found}")


def time_redraw(page: Page, action: Callable[[], object]) -> float:
    page.evaluate(START_LATENCY_TIMER)
    action()
    return float(page.evaluate("window.latencyMs")) / 1000


def measure_latencies(page: Page, url: str, path: Path) -> dict[str, float]:
    """Return the median seconds to the first preview, and from each control to its redraw."""

    def wait_until_idle() -> None:
        page.locator("body[data-updating]").wait_for(state="detached")

    def time_upload() -> float:
        page.goto(url)
        page.locator("body[data-ready]").wait_for()
        seconds = time_redraw(page, partial(page.set_input_files, "#photo input", path))
        wait_until_idle()
        return seconds

    def time_control(label: str, value: float) -> float:
        control = page.get_by_label(label).locator("visible=true")
        seconds = time_redraw(page, partial(control.fill, str(value)))
        page.wait_for_timeout(200)
        if page.locator("#cancel").is_visible():  # The full-size result is not timed.
            page.locator("#cancel").dispatch_event("click")
        wait_until_idle()
        page.wait_for_timeout(1000)
        return seconds

    latencies = {"first preview": statistics.median(time_upload() for _ in range(3))}
    page.get_by_role("button", name="Options").click()
    for name, label in CONTROL_LABELS.items():
        # Each value is new, so it misses the result cache.
        latencies[name] = statistics.median(time_control(label, value) for value in (0.5, 0.7, 0.9))
    return latencies


def main() -> None:
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        benchmark_skipping(directory)
        reference_seconds = time_restoration(write_example(directory, "1 MP"), repeat_count=7)
        print(f"A noisy 1 MP photo: {reference_seconds:.2f} s")
        with start_server() as (url, _), open_browser_page() as page:
            for size in ("1 MP", "12 MP", "24 MP"):
                latencies = measure_latencies(page, url, write_example(directory, size))
                entries = (
                    f"{name} {seconds:.2f} s ({seconds / reference_seconds:.1f}×)"
                    for name, seconds in latencies.items()
                )
                print(f"The page, {size}: {', '.join(entries)}", flush=True)
