"""The page while a response is pending, and the consistency of its scores with its images."""

import math
import re

import numpy as np
import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect

from tests.page.support import (
    download_batch_images,
    download_file,
    expect_text,
    get_number_input,
    read_image_pixels,
    upload_files,
    wait_until_idle,
)
from tests.support import EXAMPLE, compute_psnr, make_small_photo, save_image


def test_the_lab_marks_stale_images_and_keeps_its_controls(page, set_delay, tmp_path):
    page.get_by_role("tab", name="Swap lab").click()
    upload_files(page, "lab-own", save_image(tmp_path / "own.png"))
    astronaut = page.get_by_role("radio", name="Astronaut")
    expect(astronaut).not_to_be_checked()
    wait_until_idle(page)
    assert compute_psnr(read_image_pixels(page, "Clean"), make_small_photo()) == 100
    expect(get_number_input(page, "Last SVD rank")).to_have_value("40")
    expect(get_number_input(page, "Last SVD rank")).to_have_attribute("max", "40")
    expect_text(page, "lab-verdict", "^In the SVD")  # Not "partial".

    set_delay(math.inf)
    astronaut.check()
    expect(page.locator("#lab-own li")).to_have_count(0)
    expect(page.locator("#lab-pictures [aria-busy=true] img")).to_have_count(6)
    with page.expect_response("**/predict*"):  # It arrives during the blocked job.
        get_number_input(page, "Blend from degraded to clean").fill("0")
    set_delay(0)
    wait_until_idle(page)
    expect(astronaut).to_be_checked()
    expect(get_number_input(page, "Last SVD rank")).to_have_value("512")
    expect_text(page, "lab-verdict", r"partial swaps.*neither swap helps")
    assert (
        compute_psnr(read_image_pixels(page, "Clean vectors"), read_image_pixels(page, "Degraded"))
        == 100
    )
    assert compute_psnr(read_image_pixels(page, "Clean"), EXAMPLE["noise"].clean) == 100


EDIT_ON_APPEARANCE_JS = """(opener, selector) => new Promise((resolve) => {
  const editInput = () => {
    const input = document.querySelector(selector);
    if (!input?.checkVisibility({ visibilityProperty: true })) return setTimeout(editInput);
    input.value = 0.25;
    input.dispatchEvent(new Event("input", { bubbles: true }));
    requestAnimationFrame(() => requestAnimationFrame(resolve));
  };
  setTimeout(editInput);
  opener.click();
})"""


@pytest.mark.parametrize(
    ("role", "name", "container_id", "label"),
    [
        ("button", "Options", "options", "Strength"),
        ("tab", "Swap lab", "lab-tab", "Haze"),
        ("tab", "Batch", "batch-tab", "Strength"),
    ],
)
def test_input_just_as_a_control_appears_is_kept(page, role, name, container_id, label):
    selector = f"#{container_id} [aria-label='number input for {label}']"
    expect(page.locator(selector)).to_be_hidden()
    page.get_by_role(role, name=name).evaluate(EDIT_ON_APPEARANCE_JS, selector)
    wait_until_idle(page)
    expect(page.locator(selector)).to_be_visible()
    assert page.locator(selector).input_value() == "0.25"


def test_the_last_restoration_is_never_an_older_photo(page, set_delay, tmp_path):
    upload_files(page, "photo", save_image(tmp_path / "first.png"))
    expect_text(page, "diagnosis", "56×40 in")
    page.get_by_role("tab", name="Swap lab").click()
    page.get_by_role("radio", name="The last restoration").check()
    expect_text(page, "lab-verdict", "is used instead")
    wait_until_idle(page)

    set_delay(math.inf)
    page.get_by_role("tab", name="Restore").click()
    upload_files(page, "photo", save_image(tmp_path / "second.png", make_small_photo(30)))
    expect(page.locator("#result")).to_have_attribute("aria-busy", "true")
    page.get_by_role("tab", name="Swap lab").click()
    expect_text(page, "lab-verdict", "being restored")
    expect(page.locator("#lab-pictures")).to_be_hidden()
    set_delay(0)
    expect_text(page, "lab-verdict", "is used instead")
    assert compute_psnr(read_image_pixels(page, "Degraded"), make_small_photo(30)) == 100


def test_the_zip_matches_the_current_options(page, set_delay, tmp_path):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] = "N"
    page.get_by_role("tab", name="Batch").click()
    upload_files(page, "batch-files", [save_image(tmp_path / "a.jpg", exif=exif)])
    gps_checkbox = page.get_by_role("checkbox", name="Keep the GPS position")
    start_button, stop_button = (
        page.get_by_role("button", name=name) for name in ("Restore all", "Cancel")
    )

    def has_gps_position():
        return ExifTags.IFD.GPSInfo in download_batch_images(page, tmp_path)["a.png"].getexif()

    gps_checkbox.check()
    start_button.click()
    assert has_gps_position()
    gps_checkbox.uncheck()
    expect_text(page, "batch-report", "press Restore all")
    expect(page.locator("#batch-zip")).to_be_hidden()

    set_delay(math.inf)
    start_button.click()
    expect_text(page, "batch-report", "Restoring")
    stop_button.click()
    expect_text(page, "batch-report", "Cancelled")
    start_button.click()
    expect_text(page, "batch-report", "Restoring")
    set_delay(0)
    assert not has_gps_position()


def test_scores_match_the_download_and_the_displayed_swaps(page, tmp_path):
    clean = make_small_photo(64, 64)
    page.get_by_role("button", name="Options").click()
    page.get_by_role("radio", name="JPEG").check()
    upload_files(page, "reference", save_image(tmp_path / "clean.png", clean))
    upload_files(page, "photo", save_image(tmp_path / "same.png", clean))
    expect(page.locator("#verdict")).to_contain_text("Against your reference")
    result = download_file(page, "Download JPEG", tmp_path)
    expect(page.locator("#verdict")).to_contain_text(
        f"the result {compute_psnr(result, clean):.2f} dB"
    )

    def replace_photo(path):
        upload_files(page, "photo", path)
        expect(page.locator("#reference li")).to_have_count(0)
        upload_files(page, "reference", tmp_path / "clean.png")

    replace_photo(save_image(tmp_path / "grey.png", clean.mean(2).astype(np.uint8)))
    expect_text(page, "diagnosis", "Scored against clean.png.*64×64 in")
    wait_until_idle(page)
    expect(page.locator("#verdict")).to_contain_text("Against your reference")
    label = re.search(r"Clean amplitude (\S+) dB", page.locator("body").inner_text())
    assert (
        abs(compute_psnr(read_image_pixels(page, "Clean amplitude"), clean) - float(label[1])) < 0.2
    )

    replace_photo(save_image(tmp_path / "other.png"))
    expect_text(page, "diagnosis", "reference was not used: clean.png is not the size.*56×40 in")


def test_a_job_queued_while_the_stream_is_closing_is_still_shown(page, tmp_path):
    page.get_by_role("tab", name="Batch").click()
    page.evaluate(
        """() => {
            const originalFetch = window.fetch;
            let release;
            window.fetch = async (url, options) => {
                const response = await originalFetch(url, options);
                if (release && response.url.includes("queue/join")) setTimeout(release, 100);
                if (release || !response.url.includes("queue/data")) return response;
                const body = await response.text();
                await new Promise(resolve => { release = resolve; window.isStreamBlocked = true; });
                window.fetch = originalFetch;
                return new Response(body, response);
            };
        }"""
    )
    page.get_by_role("button", name="Restore all").click()
    page.wait_for_function("window.isStreamBlocked")
    page.get_by_role("tab", name="Restore").click()
    upload_files(page, "photo", save_image(tmp_path / "a.png"))
    expect_text(page, "diagnosis", "56×40 in")
