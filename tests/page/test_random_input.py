"""Rapid random input on a slow server and network: the page converges to the right result."""

import random
import re

import numpy as np
from playwright.sync_api import expect

import restorelab
from analysis import SWAPS, Pair, describe_swaps
from analysis.description import format_psnr
from restorelab.degradations.mixture import degrade_photo
from restorelab.names import DEGRADATIONS
from restorelab.photo import read_photo
from restorelab.ui.tabs.swap_panel import SWAP_TITLES
from tests.page.support import (
    download_batch_images,
    download_file,
    expect_text,
    get_amount_slider,
    get_number_input,
    get_slider,
    get_text,
    read_image_pixels,
    read_viewer_pixels,
    upload_files,
    wait_until_idle,
)
from tests.support import compute_psnr, make_small_photo, save_image

SEVERITY_LABELS = [name.capitalize() for name in DEGRADATIONS]
SWAP_LABELS = [
    "Blend from degraded to clean",
    "First SVD rank",
    "Last SVD rank",
    "Lowest frequency",
    "Highest frequency",
]
# Reorders requests and responses.
SLOW_NETWORK_JS = """() => {
    const originalFetch = window.fetch;
    let seed = 1;
    const nextDelay = () => (seed = seed * 16807 % 65537) % 80;
    const sleep = () => new Promise(resolve => setTimeout(resolve, nextDelay()));
    window.fetch = async (...request) => {
        await sleep();
        const response = await originalFetch(...request);
        await sleep();
        return response;
    };
}"""


def move_slider(page, rng, label):
    """Use a key, the reset button or the number input, which may be empty or out of range."""
    number_input = get_number_input(page, label)
    method = rng.choice(["key", "type", "type", "type", "reset", "invalid"])
    if method == "key":
        get_slider(page, label).press(rng.choice(["ArrowLeft", "ArrowRight", "PageUp", "PageDown"]))
    elif method == "reset":
        number_input.locator("+ button").click()
    elif method == "invalid":
        number_input.fill(rng.choice(["", "-3", "9999"]))
    else:
        number_input.fill(str(rng.randint(1, 30) if "rank" in label else rng.randint(1, 19) / 20))


def read_values(page, labels):
    page.evaluate("document.activeElement.blur()")
    return [float(get_number_input(page, label).input_value()) for label in labels]


def assert_lab_shows(page, degraded, clean):
    wait_until_idle(page)
    blend, *limits = read_values(page, SWAP_LABELS)
    wait_until_idle(page)
    pair = Pair(degraded.to_rgb(), clean.to_rgb())
    assert compute_psnr(read_image_pixels(page, "Degraded"), degraded) > 55
    assert compute_psnr(read_image_pixels(page, "Clean"), clean) > 55
    scores = {"input": pair.compute_psnr(degraded.to_rgb())}
    for name, band in zip(SWAPS, [limits[:2]] * 2 + [limits[2:]] * 2, strict=True):
        swapped = pair.swap(name, blend, tuple(band))
        scores[name] = pair.compute_psnr(swapped)
        assert compute_psnr(read_image_pixels(page, SWAP_TITLES[name]), swapped) > 50
        title = f"{SWAP_TITLES[name]} {format_psnr(scores[name])}"
        assert title in page.locator("#lab-pictures").inner_text()
    for figures in re.findall(r"\(.*?\)", describe_swaps(scores)):
        assert figures in get_text(page, "lab-verdict")


def test_the_lab_converges(page, set_delay, tmp_path):
    rng = random.Random(1)
    photo = make_small_photo(48, 64)
    clean = make_small_photo(40, 40)
    dark = clean // 3
    page.get_by_role("tab", name="Swap lab").click()
    upload_files(page, "lab-own", save_image(tmp_path / "own.png", photo))
    expect(page.get_by_role("radio", name="Astronaut")).not_to_be_checked()
    page.evaluate(SLOW_NETWORK_JS)
    set_delay(0.04)

    def apply_random_input(count, labels):
        for _ in range(count):
            move_slider(page, rng, rng.choice(labels))
            page.wait_for_timeout(rng.choice([0, 0, 40, 150]))

    apply_random_input(16, SEVERITY_LABELS + SWAP_LABELS)
    severities = dict(zip(DEGRADATIONS, read_values(page, SEVERITY_LABELS), strict=True))
    assert_lab_shows(page, degrade_photo(read_photo(photo), severities), read_photo(photo))

    apply_random_input(3, SEVERITY_LABELS)
    page.get_by_role("radio", name="Upload a pair").check()
    upload_files(page, "lab-degraded", save_image(tmp_path / "dark.png", dark))
    upload_files(page, "lab-clean", save_image(tmp_path / "clean.png", clean))
    wait_until_idle(page)
    apply_random_input(5, SWAP_LABELS)
    assert_lab_shows(page, read_photo(dark), read_photo(clean))


def test_restore_and_batch_converge(page, set_delay, tmp_path):
    rng = random.Random(2)
    noise_samples = np.random.default_rng(0).normal(0, 20, (48, 64, 3))
    photo = save_image(
        tmp_path / "a.png", (make_small_photo(48, 64) + noise_samples).clip(0, 255).astype(np.uint8)
    )

    def get_radio(name):
        return page.get_by_role("radio", name=name, exact=True)

    def toggle_radio(*names):
        next(get_radio(name) for name in names if not get_radio(name).is_checked()).press("Space")

    def apply_random_input(*extra_actions):
        actions = [
            lambda: move_slider(page, rng, "Strength"),
            lambda: toggle_radio("MTAIR", "DASL"),
            lambda: toggle_radio("PNG", "TIFF"),
            lambda: get_amount_slider(page, "noise").fill(f"{rng.randint(0, 8) / 4:g}"),
            *extra_actions,
        ]
        for action in rng.sample(actions * 2, 2 * len(actions) - 1):
            action()
            page.wait_for_timeout(rng.choice([0, 0, 40, 150]))

    def compute_expected():
        (strength,) = read_values(page, ["Strength"])
        model = "dasl" if get_radio("DASL").is_checked() else "mtair"
        file_format = "PNG" if get_radio("PNG").is_checked() else "TIFF"
        noise = get_amount_slider(page, "noise")
        noise_option = (
            "auto" if "auto" in noise.get_attribute("aria-valuetext") else noise.input_value()
        )
        return restorelab.restore(photo, model, noise=noise_option, strength=strength), file_format

    page.get_by_role("button", name="Options").click()
    page.evaluate(SLOW_NETWORK_JS)
    set_delay(0.04)
    upload_files(page, "photo", photo)
    expect_text(page, "diagnosis", "Restoring|64×48")
    for _ in range(2):
        apply_random_input()
        result, file_format = compute_expected()
        wait_until_idle(page)
        assert get_text(page, "diagnosis").startswith(result.diagnosis)
        assert (
            compute_psnr(download_file(page, f"Download {file_format}", tmp_path), result.photo)
            > 55
        )
        assert compute_psnr(read_viewer_pixels(page, "right"), result.photo) > 55

    page.get_by_role("tab", name="Batch").click()
    upload_files(page, "batch-files", [photo])
    start_button, stop_button = (
        page.get_by_role("button", name=name) for name in ("Restore all", "Cancel")
    )
    apply_random_input(start_button.click, start_button.click, stop_button.click)
    result, file_format = compute_expected()
    start_button.click()
    (image,) = download_batch_images(page, tmp_path).values()
    assert image.format == file_format
    assert compute_psnr(image, result.photo) > 55
