"""The Batch tab: its review, its list of files, and what stops a run."""

import io
import zipfile

import numpy as np
import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect

import restorelab
from restorelab.limits import MAX_PAGE_BATCH
from restorelab.ui.tabs.batch import _get_limit_error
from tests.page.support import (
    download_batch_images,
    expect_text,
    get_amount_slider,
    get_button,
    save_pausing_photo,
    upload_files,
    wait_until_idle,
)
from tests.support import compute_psnr, make_small_photo, save_image


@pytest.fixture(autouse=True)
def open_batch_tab(page):
    page.get_by_role("tab", name="Batch").click()


@pytest.fixture
def pending_uploads(page):
    """The upload requests, each blocked until the test continues it."""
    routes = []
    page.route("**/gradio_api/upload*", lambda route: routes.append(route))
    return routes


def start_upload(page, files):
    with page.expect_request("**/gradio_api/upload*"):
        page.locator("#batch-files input[type=file]").set_input_files(files)
    expect_text(page, "batch-files", "Uploading")


def get_article(page, name):
    return page.locator("#batch-review article").filter(has=page.get_by_role("group", name=name))


def test_the_zip_follows_the_choices_in_the_review(page, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "Acme"
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] = "N"
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.BodySerialNumber] = "SN12345678"
    dark = make_small_photo() // 5
    files = [
        save_image(tmp_path / "white.png", np.full((40, 56, 3), 255, np.uint8)),
        save_image(tmp_path / "dark.png", dark, exif=exif),
    ]
    upload_files(page, "batch-files", files)
    get_amount_slider(page, "low light").fill("1.05")
    get_button(page, "Restore all").click()
    expect_text(page, "batch-report", "^2 restored")
    headings = page.locator("#batch-review h2")
    expect(headings).to_have_text(["dark.png → dark.png", "white.png → white.png"])
    article = get_article(page, "dark.png")
    expect(article).to_contain_text("The correction for low light was set to 1.05")
    article.scroll_into_view_if_needed()
    for side in ("Before", "After"):
        expect(page.get_by_alt_text(f"{side}: dark.png")).to_have_js_property("naturalWidth", 56)
    restored = download_batch_images(page, tmp_path)["dark.png"]
    assert np.asarray(restored).mean() > dark.mean() + 1

    article.get_by_label("Keep the original").check()
    page.reload()
    expect(article.get_by_label("Keep the original")).to_be_checked()
    link = page.locator("#batch-zip")
    expect(link).to_have_text("Download the zip (2, with 1 original)")
    response = page.request.get(link.evaluate("link => link.href"))
    content = zipfile.ZipFile(io.BytesIO(response.body())).read("dark.png")
    original = Image.open(io.BytesIO(content))
    assert np.array_equal(original, dark)
    assert original.getexif()[ExifTags.Base.Make] == "Acme"
    assert ExifTags.IFD.GPSInfo not in original.getexif()
    assert b"SN12345678" not in content

    article.get_by_label("Keep the result").check()
    assert np.array_equal(download_batch_images(page, tmp_path)["dark.png"], restored)


def test_a_photo_is_steered_in_restore_and_sent_back(page, tmp_path):
    files = [save_image(tmp_path / "a.png"), save_image(tmp_path / "b.png", make_small_photo(41))]
    upload_files(page, "batch-files", files)
    page.get_by_role("radio", name="DASL").check()
    get_button(page, "Restore all").click()
    before = download_batch_images(page, tmp_path)
    article = get_article(page, "b.png")
    article.get_by_label("Keep the original").check()
    article.get_by_role("button", name="Open in Restore").click()
    expect_text(page, "diagnosis", "56×41 in")
    get_amount_slider(page, "haze").fill("1.5")
    expect_text(page, "diagnosis", "haze was set to 1.5")
    get_button(page, "Send back to Batch").click()

    expect(article).to_contain_text("haze was set to 1.5")
    expect(article.get_by_label("Keep the result")).to_be_checked()
    after = download_batch_images(page, tmp_path)
    assert compute_psnr(after["b.png"], restorelab.restore(files[1], "dasl", haze=1.5).photo) > 55
    assert np.array_equal(after["a.png"], before["a.png"])

    article.get_by_role("button", name="Use the batch's options").click()
    expect(article).to_contain_text("Found")
    expect(article).not_to_contain_text("haze was set")
    expect_text(page, "batch-report", "^2 restored")
    assert np.array_equal(download_batch_images(page, tmp_path)["b.png"], before["b.png"])


def test_the_buttons_account_for_an_upload_in_progress(page, pending_uploads, tmp_path):
    start_upload(page, [save_image(tmp_path / "removed.png")])
    get_button(page, "Remove all").click()
    with page.expect_response("**/gradio_api/upload*"):
        pending_uploads.pop().continue_()

    start_upload(page, [save_image(tmp_path / "kept.png")])
    get_button(page, "Restore all").click()
    expect_text(page, "batch-files", "The batch starts after the upload")
    pending_uploads.pop().continue_()
    expect_text(page, "batch-report", "^1 restored, 0 failed.$")
    expect(page.locator("#batch-files li span")).to_have_text(["kept.png"])


def test_the_list_shows_its_count_and_rejects_files_over_the_limit(page, tmp_path):
    files = [save_image(tmp_path / f"{index}.png") for index in range(MAX_PAGE_BATCH + 2)]
    count = page.locator("#batch-files output")
    upload_files(page, "batch-files", files[:2])
    expect(count).to_have_text("2 of 50")
    upload_files(page, "batch-files", files)
    expect(count).to_have_text("50 of 50")
    expect_text(
        page, "batch-files", "^Over the limit of 50 photos, and not added: 50.png, 51.png.$"
    )
    expect(page.locator("#batch-files li")).to_have_count(MAX_PAGE_BATCH)


def test_a_change_that_stops_the_run_is_named(page, resume_server, tmp_path):
    upload_files(page, "batch-files", [save_pausing_photo(tmp_path / "long.png")])
    get_button(page, "Restore all").click()
    expect_text(page, "batch-report", "Restoring")
    for amount in ("0.5", "0.6"):
        get_amount_slider(page, "haze").fill(amount)
        wait_until_idle(page)
        expect_text(page, "batch-report", "^Stopped, because an option changed")
    get_button(page, "Restore all").click()
    expect_text(page, "batch-report", "Restoring")
    upload_files(page, "batch-files", [save_image(tmp_path / "other.png")])
    expect_text(page, "batch-report", "^Stopped, because the list changed")

    resume_server()
    get_button(page, "Restore all").click()
    expect_text(page, "batch-report", "^2 restored")
    get_amount_slider(page, "haze").fill("0.7")
    expect_text(page, "batch-report", "^The earlier results were made with other options")
    expect(page.locator("#batch-review article")).to_have_count(0)


def test_a_series_gets_one_tone_correction(page, tmp_path):
    frames = [make_small_photo(40, 160) // 6 for _ in range(2)]
    frames[1][:, 120:] = 240
    files = [save_image(tmp_path / f"{index}.png", frame) for index, frame in enumerate(frames)]
    upload_files(page, "batch-files", files)
    get_amount_slider(page, "low light").fill("1.05")
    page.get_by_label("One tone correction for all").check()
    get_button(page, "Restore all").click()
    expect(get_article(page, "1.png")).to_contain_text("for the whole series")
    images = download_batch_images(page, tmp_path).values()
    first, second = (np.asarray(image)[:, :60].mean() for image in images)
    assert first > frames[0][:, :60].mean() + 5
    assert second == pytest.approx(first, abs=2)


def test_the_server_refuses_more_photos_than_the_picker_accepts():
    error = _get_limit_error([None] * (MAX_PAGE_BATCH + 1))
    assert error == "51 photos are over the limit of 50 in one batch."
