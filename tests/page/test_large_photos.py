"""A tiled photo: its previews, and touch gestures in the viewer."""

import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect

import restorelab
from restorelab.photo import read_photo
from tests.page.instrumented_app import PREVIEW_ONLY_WIDTH
from tests.page.support import (
    download_file,
    expect_text,
    get_amount_slider,
    get_button,
    get_number_input,
    upload_files,
    wait_until_idle,
    wait_until_ready,
)
from tests.support import EXAMPLE, compute_psnr, save_image


def save_wide_photo(path, name):
    rows = read_photo(EXAMPLE[name].degraded).colour[130:226]
    return save_image(
        path, np.pad(rows, [(0, 0), (0, PREVIEW_ONLY_WIDTH - rows.shape[1]), (0, 0)], "reflect")
    )


def test_a_marked_preview_comes_first_and_is_never_the_download(
    page, resume_server, server_log, tmp_path
):
    photo = save_wide_photo(tmp_path / "strip.png", "noise")
    frame = page.locator("#result")

    def capture_preview():
        """Return a screenshot crop from each side of the divider."""
        expect(
            page.locator("#result[data-preview]:not([data-loading]) #preview:not([aria-busy])")
        ).to_be_attached()
        expect(page.locator(".caption.right")).to_have_text("MTAIR, preview")
        assert frame.evaluate("e => getComputedStyle(e, '::after').content") == '"Preview"'
        expect(page.locator("#download")).to_be_hidden()
        screenshot = np.asarray(Image.open(io.BytesIO(frame.screenshot())).convert("L"), float)
        y, x = (length // 2 for length in screenshot.shape)
        return screenshot[y - 30 : y + 30, x - 200 : x - 30], screenshot[
            y - 30 : y + 30, x + 30 : x + 200
        ]

    def measure_noise(pixels):
        return np.median(np.abs(np.diff(pixels)))

    upload_files(page, "photo", photo)
    capture_preview()
    get_button(page, "100%").click()
    expect(page.get_by_label("Zoom", exact=True)).to_have_text("100%")
    frame.locator(".openseadragon-canvas").press("ArrowRight")
    get_amount_slider(page, "noise").fill("1")
    noisy, denoised = capture_preview()
    assert measure_noise(denoised) < measure_noise(noisy) / 3
    get_amount_slider(page, "low light").fill("1")
    assert capture_preview()[1].mean() > denoised.mean() + 5

    resume_server()
    expect_text(page, "diagnosis", f"{PREVIEW_ONLY_WIDTH}×96 in")
    wait_until_idle(page)
    expect(page.locator(".caption.right")).to_have_text("MTAIR")
    start_count = server_log.read_text().count("Started")
    page.get_by_role("button", name="Options").click()
    get_number_input(page, "Strength").fill("0.5")
    page.get_by_role("radio", name="TIFF").check()
    wait_until_idle(page)
    expected = restorelab.restore(photo, noise=1, low_light=1, strength=0.5).photo
    assert compute_psnr(download_file(page, "Download TIFF", tmp_path), expected) > 55
    assert server_log.read_text().count("Started") == start_count


def test_touch_gestures_zoom_and_pan_to_the_edge_on_a_phone(browser, server_url, tmp_path):
    options = {"viewport": {"width": 390, "height": 720}, "has_touch": True, "is_mobile": True}
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.goto(server_url)
        wait_until_ready(page)
        upload_files(page, "photo", save_wide_photo(tmp_path / "strip.png", "haze"))
        expect_text(page, "diagnosis", f"{PREVIEW_ONLY_WIDTH}×96 in")
        wait_until_idle(page)
        cdp_session = context.new_cdp_session(page)
        bounds = page.locator("#result").bounding_box()

        def swipe_fingers(*fingers):
            """Each finger is a start and a stop, as fractions of the viewer's width."""
            for event_type, step in (
                ("touchStart", 0),
                *(("touchMove", i / 4) for i in range(1, 5)),
            ):
                positions = [start + step * (stop - start) for start, stop in fingers]
                y = bounds["y"] + 0.3 * bounds["height"]
                points = [{"x": bounds["x"] + x * bounds["width"], "y": y} for x in positions]
                cdp_session.send(
                    "Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points}
                )
            cdp_session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

        fit_scale = page.evaluate("lab.getViewport().scale")
        swipe_fingers((0.2, 0.05), (0.3, 0.45))
        assert page.evaluate("lab.getViewport().scale") > 2 * fit_scale
        for _ in range(4):
            swipe_fingers((0.95, 0.1))
        viewport = page.evaluate("lab.getViewport()")
        assert (
            viewport["x"] + viewport["width"] / viewport["scale"] / PREVIEW_ONLY_WIDTH / 2 > 0.999
        )
        assert page.evaluate("[scrollY, visualViewport.scale]") == [0, 1]
