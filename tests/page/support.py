"""Helpers for driving the page."""

import io
import re
import zipfile
from urllib.parse import urljoin
from urllib.request import urlopen

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from tests.page.instrumented_app import PAUSED_WIDTH
from tests.support import make_small_photo, save_image


def save_pausing_photo(path, height=40):
    """Save a photo whose job stays at 50% until `resume_server` is called."""
    return save_image(path, make_small_photo(height, PAUSED_WIDTH))


def wait_until_ready(page):
    expect(page.locator("body[data-ready]")).to_be_attached()


def wait_until_idle(page):
    """Wait until no view is marked as stale."""
    # Gradio dispatches a change event in the browser's next task.
    page.evaluate("new Promise(resolve => requestAnimationFrame(() => setTimeout(resolve)))")
    expect(page.locator("body[data-updating], [aria-busy=true], [data-loading]")).to_have_count(0)


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def get_amount_slider(page, degradation):
    return page.get_by_label(f"Amount for {degradation}").locator("visible=true")


def get_slider(page, label):
    return page.get_by_label(f"range slider for {label}").locator("visible=true")


def get_number_input(page, label):
    return page.get_by_label(f"number input for {label}").locator("visible=true")


def get_text(page, element_id):
    return page.locator(f"#{element_id} p").text_content()


def expect_text(page, element_id, pattern):
    expect(page.locator(f"#{element_id} p")).to_have_text(re.compile(pattern))


def upload_files(page, picker_id, files):
    """Return once the upload has finished."""
    page.locator(f"#{picker_id} input[type=file]").set_input_files(files)
    expect(page.locator(f"#{picker_id} [role=alert]")).not_to_contain_text("Uploading")


def download_file(page, label, directory):
    with page.expect_download() as download:
        page.get_by_text(label, exact=True).click()
    path = directory / download.value.suggested_filename
    download.value.save_as(path)
    return path


def download_batch_images(page, directory):
    wait_until_idle(page)
    label = page.locator("#batch-zip").text_content()
    with zipfile.ZipFile(download_file(page, label, directory)) as archive:
        return {name: Image.open(io.BytesIO(archive.read(name))) for name in archive.namelist()}


def read_viewer_pixels(page, side):
    """Return the image behind the save link of the viewer's "left" or "right" `side`."""
    wait_until_idle(page)
    return _fetch_pixels(page, page.get_by_label(f"Save the {side} picture").get_attribute("href"))


def read_image_pixels(page, alt_text):
    """Return an image output's pixels, once the browser has loaded it."""
    image = page.get_by_alt_text(alt_text, exact=True).locator("visible=true").last
    image.scroll_into_view_if_needed()
    expect(image).not_to_have_js_property("naturalWidth", 0)
    return _fetch_pixels(page, image.get_attribute("src"))


def _fetch_pixels(page, url):
    with urlopen(urljoin(page.url, url)) as response:
        return np.asarray(Image.open(io.BytesIO(response.read())))
