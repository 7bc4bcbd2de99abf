"""The Swap lab's charts, verdict and pictures, and the pictures under a result."""

import re

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from restorelab.ui.tabs.lab_plots import CHARTS
from tests.page.support import (
    expect_text,
    get_amount_slider,
    get_button,
    get_number_input,
    read_image_pixels,
    upload_files,
    wait_until_idle,
)
from tests.support import compute_psnr, make_small_photo, save_image

SWAP_TITLES = ["Clean vectors", "Clean values", "Clean phase", "Clean amplitude"]


def open_lab(page, photo_path):
    page.get_by_role("tab", name="Swap lab").click()
    upload_files(page, "lab-own", photo_path)
    expect(page.get_by_role("radio", name="Astronaut")).not_to_be_checked()
    wait_until_idle(page)


def set_slider(page, label, value):
    get_number_input(page, label).fill(str(value))
    wait_until_idle(page)


def read_charts(page):
    return {key: page.locator(f"#lab-charts [data-key={key}] svg").inner_html() for key in CHARTS}


def test_charts_and_verdict_follow_the_sliders_and_the_theme(page, tmp_path):
    open_lab(page, save_image(tmp_path / "own.png"))
    set_slider(page, "Noise", 0)
    expect_text(page, "lab-verdict", "practically the same")
    expect(page.locator("#lab-pictures-swaps figcaption")).to_have_text(
        [f"{title} identical" for title in SWAP_TITLES]
    )
    set_slider(page, "Low light", 0.6)
    expect_text(page, "lab-verdict", "gain comes from ranks? 1.*This agrees with the DASL paper")
    expect(page.locator("#lab-reconstructions figcaption")).to_have_text(
        ["Rank 1", "Ranks 1 to 4", "Ranks 1 to 16", "Ranks 1 to 40"]
        + [f"Lowest {percent}% of frequencies" for percent in (4.3, 17.1, 68.6, 100.0)]
    )

    for label, value, expected_keys in (
        ("Last SVD rank", 5, {"gain", "clean_values", "clean_vectors"}),
        ("Highest frequency", 0.4, {"clean_amplitude", "clean_phase"}),
        ("Blend from degraded to clean", 0.5, set(CHARTS)),
    ):
        before = read_charts(page)
        set_slider(page, label, value)
        assert {
            key for key, svg in read_charts(page).items() if svg != before[key]
        } == expected_keys
    expect(page.locator("#lab-verdict")).not_to_contain_text("DASL")  # The swaps are partial.
    slider = get_number_input(page, "Highest frequency")
    slider.scroll_into_view_if_needed()
    for output in (page.locator("#lab-charts svg").last, page.locator("#lab-pictures")):
        output.evaluate("output => output.scrollIntoView()")
        for element in (output, slider):
            expect(element).to_be_in_viewport(ratio=0.99)

    with page.expect_download() as download:
        page.get_by_label("Save as SVG: Singular values by rank").click()
    assert download.value.suggested_filename == "singular-values-by-rank.svg"
    assert "Singular value</text>" in download.value.path().read_text()

    def get_text_brightness():
        text = page.locator("#lab-charts text").first
        return int(re.search(r"\d+", text.evaluate("text => getComputedStyle(text).fill"))[0])

    assert get_text_brightness() < 80
    page.evaluate("document.body.classList.add('dark')")
    assert get_text_brightness() > 200


def test_pictures_of_a_transparent_photo_open_in_the_viewer_on_a_phone(page, tmp_path):
    colour = make_small_photo()
    alpha = np.full(colour.shape[:2], 255, np.uint8)
    alpha[:, :20] = 0
    page.set_viewport_size({"width": 390, "height": 720})
    open_lab(page, save_image(tmp_path / "own.png", np.dstack([colour, alpha])))
    expect_text(page, "lab-verdict", "Transparency is ignored")
    clean = read_image_pixels(page, "Clean")
    assert np.array_equal(clean, colour)
    for title in ["Degraded", *SWAP_TITLES]:
        figure = page.locator("#lab-pictures figure", has_text=title)
        caption = figure.locator("figcaption")
        score = float(caption.inner_text().split()[-2])
        assert abs(compute_psnr(read_image_pixels(page, title), clean) - score) < 0.1
        box = caption.bounding_box()
        assert box["y"] + box["height"] <= figure.locator("button").bounding_box()["y"] + 0.5
        assert caption.evaluate("caption => caption.scrollWidth <= caption.clientWidth")
    introduction, controls = (
        page.locator(selector).bounding_box() for selector in ("#lab-introduction", "#lab-controls")
    )
    assert introduction["y"] < controls["y"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    get_button(page, "Enlarge: Clean vectors").focus()
    page.keyboard.press("Tab")  # One tab stop for each picture.
    button = get_button(page, "Enlarge: Clean values")
    expect(button).to_be_focused()
    page.keyboard.press("Enter")
    dialog = page.locator("#layer-dialog")
    expect(dialog.locator(".caption.left")).to_contain_text("Degraded")
    expect(dialog.locator(".caption.right")).to_contain_text("Clean values")
    assert dialog.locator("canvas").first.bounding_box()["height"] > 400
    expect(dialog.get_by_label("Left side").locator("option")).to_have_count(14)
    dialog.get_by_label("Left side").select_option("clean")
    with page.expect_download() as download:
        dialog.get_by_label("Save the left picture").click()
    assert np.array_equal(Image.open(download.value.path()), clean)
    page.keyboard.press("Escape")
    expect(button).to_be_focused()


def test_the_swaps_under_a_result_name_the_paper_and_open_in_the_viewer(page, tmp_path):
    upload_files(page, "photo", save_image(tmp_path / "dark.png", make_small_photo() // 6))
    for degradation in ("noise", "rain", "haze", "blur", "low light"):
        get_amount_slider(page, degradation).press("Home")
    wait_until_idle(page)
    expect(page.locator("#explanation-pictures")).to_contain_text("Clean amplitude identical")
    expect(page.locator("#restore-tab")).not_to_contain_text("100.0 dB")

    get_amount_slider(page, "low light").fill("1")
    claim = "the DASL paper, which places low light in the singular values"
    expect(page.locator("#verdict")).to_contain_text(claim)
    wait_until_idle(page)
    get_button(page, "Enlarge: Clean phase").click()
    expect(page.locator("#layer-dialog .caption.right")).to_contain_text("Clean phase")
    get_button(page, "Back").click()

    page.get_by_role("tab", name="Swap lab").click()
    page.get_by_role("radio", name="The last restoration").check()
    expect_text(page, "lab-verdict", f"{claim}.*is used instead")
