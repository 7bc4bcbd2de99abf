"""Touch gestures, long text, contrast and focus."""

import re

from playwright.sync_api import expect

from tests.page.support import (
    expect_text,
    get_amount_slider,
    get_button,
    get_slider,
    upload_files,
    wait_until_idle,
    wait_until_ready,
)
from tests.support import save_image

PHONE_VIEWPORT = {"width": 390, "height": 560}
STEP_COUNT = 6


def test_a_vertical_swipe_on_a_slider_only_scrolls(page):
    page.set_viewport_size(PHONE_VIEWPORT)
    devtools = page.context.new_cdp_session(page)
    devtools.send("Emulation.setTouchEmulationEnabled", {"enabled": True})

    def swipe(slider, start_fraction, dx=0, dy=0):
        slider.evaluate("slider => slider.scrollIntoView({block: 'center'})")
        box = slider.bounding_box()
        x = box["x"] + start_fraction * box["width"]
        y = box["y"] + box["height"] / 2
        scroll_position = page.evaluate("scrollY")
        for step in range(STEP_COUNT + 1 if dx or dy else 1):
            point = {"x": x + dx * step / STEP_COUNT, "y": y + dy * step / STEP_COUNT}
            event = {"type": "touchMove" if step else "touchStart", "touchPoints": [point]}
            devtools.send("Input.dispatchTouchEvent", event)
        if dy:
            page.wait_for_function("position => scrollY < position", arg=scroll_position)
        devtools.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        wait_until_idle(page)

    page.get_by_role("button", name="Options").click()
    # One slider of the page's own, and one of Gradio's.
    for slider in (get_amount_slider(page, "rain"), get_slider(page, "Strength")):
        maximum = float(slider.get_attribute("max"))
        swipe(slider, 0.25)
        assert 0.15 < float(slider.input_value()) / maximum < 0.35
        swipe(slider, 0.25, dx=-100)
        expect(slider).to_have_value("0")
    get_button(page, "All automatic").click()
    swipe(get_amount_slider(page, "rain"), 0.85, dx=4, dy=90)
    expect(get_amount_slider(page, "rain")).to_have_attribute("aria-valuetext", "auto")
    expect(get_amount_slider(page, "rain")).to_have_value("1")
    swipe(get_slider(page, "Strength"), 0.85, dx=4, dy=90)
    expect(get_slider(page, "Strength")).to_have_value("0")


def test_a_long_diagnosis_shows_whole_lines_and_expands(page, tmp_path):
    page.set_viewport_size(PHONE_VIEWPORT)
    box = page.locator("#diagnosis")
    initial_height = box.bounding_box()["height"]
    expect(get_button(page, "More")).to_be_hidden()
    for degradation in ("noise", "rain", "haze", "blur", "low light"):
        get_amount_slider(page, degradation).fill("0")
    upload_files(page, "photo", save_image(tmp_path / "a.png"))
    expect_text(page, "diagnosis", "56×40 in")

    def count_lines(height_property):
        script = "(p, name) => p[name] / parseFloat(getComputedStyle(p).lineHeight)"
        return box.locator("p").evaluate(script, height_property)

    assert box.bounding_box()["height"] == initial_height
    assert count_lines("clientHeight") == 4 < count_lines("scrollHeight")
    get_button(page, "More").click()
    assert count_lines("clientHeight") == count_lines("scrollHeight")
    assert box.evaluate("box => box.scrollHeight === box.clientHeight")
    get_button(page, "Less").click()
    assert box.bounding_box()["height"] == initial_height


def compute_luminance(css_colour):
    """Return WCAG's relative luminance of `css_colour`, which is in rgb() notation."""
    channels = [int(text) / 255 for text in re.findall(r"\d+", css_colour)[:3]]
    red, green, blue = (
        x / 12.92 if x < 0.04045 else ((x + 0.055) / 1.055) ** 2.4 for x in channels
    )
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def test_the_selected_tab_has_enough_contrast_in_dark_mode(page):
    page.emulate_media(color_scheme="dark")
    page.reload()
    wait_until_ready(page)
    expect(page.locator("body.dark")).to_be_attached()
    text = page.get_by_role("tab", selected=True).evaluate("tab => getComputedStyle(tab).color")
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert background.startswith("rgb(")
    assert (compute_luminance(text) + 0.05) / (compute_luminance(background) + 0.05) >= 4.5


def test_focus_returns_to_its_button_after_full_screen(page, tmp_path):
    upload_files(page, "photo", save_image(tmp_path / "a.png"))
    expect_text(page, "diagnosis", "56×40 in")
    get_button(page, "Full screen").press("Enter")
    expect(get_button(page, "Exit full screen")).to_be_visible()
    # Escape is handled by the browser's own interface, which a headless one lacks.
    page.evaluate("document.activeElement.blur(); document.exitFullscreen()")
    expect(get_button(page, "Full screen")).to_be_focused()
