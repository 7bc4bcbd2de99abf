"""No work is lost to a reload, a disconnection, Cancel or another user's job."""

from gradio_client import handle_file
from PIL import Image
from playwright.sync_api import expect

import restorelab
from tests.page.support import (
    download_batch_images,
    download_file,
    expect_text,
    get_amount_slider,
    get_button,
    get_number_input,
    save_pausing_photo,
    upload_files,
    wait_until_idle,
    wait_until_ready,
)
from tests.support import compute_psnr, make_small_photo, save_image


def test_a_job_survives_a_reload_and_a_lost_connection(page, resume_server, server_log, tmp_path):
    photo = save_pausing_photo(tmp_path / "long.png", height=41)
    get_amount_slider(page, "haze").fill("0.5")
    upload_files(page, "photo", photo)
    expect_text(page, "diagnosis", "Restoring: 50%")
    get_button(page, "Cancel").click()
    expect_text(page, "diagnosis", "Cancelled")
    get_button(page, "Try again").click()
    expect_text(page, "diagnosis", "Restoring: 50%")

    page.reload()
    expect_text(page, "diagnosis", "Restoring: 50%")
    expect(get_amount_slider(page, "haze")).to_have_value("0.5")
    resume_server()
    expect_text(page, "diagnosis", "57×41 in")
    wait_until_idle(page)
    assert server_log.read_text().count("Started 57x41.") == 1  # The cancelled job was resumed.

    page.context.set_offline(True)
    get_amount_slider(page, "haze").fill("0.25")
    expect(page.locator("body[data-offline]")).to_be_attached()
    page.context.set_offline(False)
    expect_text(page, "diagnosis", "haze was set to 0.25")
    expected = restorelab.restore(photo, haze=0.25).photo
    assert compute_psnr(download_file(page, "Download PNG", tmp_path), expected) > 55

    other_tab = page.context.new_page()
    other_tab.goto(page.url)
    wait_until_ready(other_tab)
    expect_text(other_tab, "diagnosis", "Choose, drop or paste")
    expect(other_tab.locator("#photo li")).to_have_count(0)


def test_a_slider_resets_to_its_default_after_a_reload(page):
    labels_by_tab = {
        "Batch": "Strength",
        "Swap lab": "Blend from degraded to clean",
        "Restore": "Strength",
    }

    def iterate_number_inputs():
        for tab, label in labels_by_tab.items():
            page.get_by_role("tab", name=tab).click()
            if tab == "Restore":
                page.get_by_role("button", name="Options").click()
            yield get_number_input(page, label)

    for number_input in iterate_number_inputs():
        number_input.fill("0.5")
    wait_until_idle(page)
    page.reload()
    wait_until_ready(page)
    for number_input in iterate_number_inputs():
        expect(number_input).to_have_value("0.5")
        number_input.locator("+ button").click()
        expect(number_input).to_have_value("1")


def test_a_batch_keeps_finished_results_and_yields_between_photos(
    page, client, resume_server, server_log, tmp_path
):
    first = save_image(tmp_path / "first.png", make_small_photo(42))
    page.get_by_role("tab", name="Batch").click()
    upload_files(page, "batch-files", [first, save_pausing_photo(tmp_path / "long.png")])
    get_button(page, "Restore all").click()
    expect_text(page, "batch-report", "Restoring: 75%. 1 restored, 0 failed, 1 to do")
    page.reload()
    expect_text(page, "batch-report", "Restoring: 75%")
    get_button(page, "Cancel").click()
    expect_text(page, "batch-report", "Cancelled. Press Restore all to do the rest")
    assert list(download_batch_images(page, tmp_path)) == ["first.png"]

    upload_files(page, "batch-files", [save_image(tmp_path / "last.png", make_small_photo(43))])
    expect_text(page, "batch-report", "1 restored, 0 failed, 2 to do")
    get_button(page, "Restore all").click()
    expect_text(page, "batch-report", "Restoring: 50%")
    other = client.submit(
        handle_file(save_image(tmp_path / "b.png", make_small_photo(44))), api_name="/restore"
    )
    report = page.locator("#batch-report")
    expect(report).to_have_attribute("data-notice", "Taking turns with 1 other job.")
    page.get_by_role("tab", name="Restore").click()
    upload_files(page, "photo", save_image(tmp_path / "c.png", make_small_photo(45)))
    queue_message = "Waiting for a turn, behind 2 other jobs."
    expect(page.locator("#diagnosis")).to_have_attribute("data-notice", queue_message)

    resume_server()
    assert Image.open(other.result()[0]).size == (56, 44)
    page.get_by_role("tab", name="Batch").click()
    expect_text(page, "batch-report", "^3 restored")
    get_button(page, "Cancel").click()
    assert list(download_batch_images(page, tmp_path)) == ["first.png", "last.png", "long.png"]
    started = [
        line.split()[1]
        for line in server_log.read_text().splitlines()
        if line.startswith("Started")
    ]
    assert started[-6:] == ["56x42.", "57x40.", "57x40.", "56x44.", "56x45.", "56x43."]
