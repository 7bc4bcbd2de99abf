"""The Restore tab's controls always describe the result that it shows."""

import json
import math

from playwright.sync_api import expect

import restorelab
from tests.page.support import (
    download_file,
    expect_text,
    get_amount_slider,
    get_button,
    get_text,
    upload_files,
    wait_until_idle,
    wait_until_ready,
)
from tests.support import compute_psnr, make_small_photo, save_image


def test_the_controls_roll_back_after_a_wrong_file_or_cancel(page, set_delay, tmp_path):
    photo = save_image(tmp_path / "good.png")
    page.get_by_role("button", name="Options").click()
    upload_files(page, "reference", save_image(tmp_path / "clean.png", make_small_photo() // 2))
    upload_files(page, "photo", photo)
    expect_text(page, "diagnosis", "Scored against clean.png.*56×40 in")
    wait_until_idle(page)

    (tmp_path / "wrong.png").write_text("not a photo")
    upload_files(page, "photo", tmp_path / "wrong.png")
    expect_text(page, "diagnosis", "wrong.png: not an image.*earlier result is still shown")
    expect(page.locator("#photo li span")).to_have_text(["good.png"])
    expect(page.locator("#reference li span")).to_have_text(["clean.png"])
    wait_until_idle(page)
    assert "wrong.png" in get_text(page, "diagnosis")
    slider = get_amount_slider(page, "haze")
    slider.fill("0.5")
    expect_text(page, "diagnosis", "Scored against clean.png.*haze was set to 0.5.*56×40 in")
    wait_until_idle(page)

    set_delay(math.inf)
    slider.fill("1.5")
    get_button(page, "Cancel").click()
    expect_text(page, "diagnosis", "Cancelled. The earlier result is still shown")
    expect(slider).to_have_value("0.5")
    expected = restorelab.restore(photo, haze=0.5).photo
    assert compute_psnr(download_file(page, "Download PNG", tmp_path), expected) > 55
    set_delay(0)
    get_button(page, "Try again").click()
    expect_text(page, "diagnosis", "haze was set to 1.5")
    expect(slider).to_have_value("1.5")


def test_a_reference_does_not_carry_over_to_the_next_photo(page, tmp_path):
    upload_files(page, "photo", save_image(tmp_path / "first.png"))
    page.get_by_role("button", name="Options").click()
    upload_files(page, "reference", save_image(tmp_path / "clean.png"))
    expect_text(page, "diagnosis", "Scored against clean.png")
    wait_until_idle(page)
    page.reload()
    wait_until_ready(page)
    expect_text(page, "diagnosis", "Scored against clean.png")

    upload_files(page, "photo", save_image(tmp_path / "second.png", make_small_photo()[::-1]))
    expect_text(page, "diagnosis", "^Found.*56×40 in")
    page.get_by_role("button", name="Options").click()
    expect(page.locator("#reference input")).to_be_attached()
    expect(page.locator("#reference li")).to_have_count(0)


def test_a_borderline_amount_does_not_read_as_zero(page):
    finding = {"score": 0.8502, "found": True, "amount": 0.002, "weight": None}
    findings = dict.fromkeys(["noise", "rain", "haze", "blur", "low_light"], finding)
    findings["rain"] = finding | {"found": False, "amount": 0}
    page.evaluate("json => lab.publish('findings', json)", json.dumps(findings))
    expect(get_amount_slider(page, "haze")).to_have_attribute("aria-valuetext", "<0.01 auto")
    expect(get_amount_slider(page, "rain")).to_have_attribute("aria-valuetext", "0.00 auto")


def test_other_layers_open_in_a_dialog_that_returns_focus(page, tmp_path):
    upload_files(page, "photo", save_image(tmp_path / "a.png"))
    expect_text(page, "diagnosis", "56×40 in")
    wait_until_idle(page)
    page.evaluate(
        """() => lab.showLayers({
            layers: lab.getLatest("stages").layers, left: "scene", right: "detail",
            returnFocusTo: document.querySelector("#download"),
        })
        && null"""
    )
    dialog = page.locator("#layer-dialog")
    expect(dialog.locator(".caption.left")).to_contain_text("Removed by the scene stage")
    dialog.get_by_label("Right side").select_option("after-scene")
    expect(dialog.locator(".caption.right")).to_have_text("After the scene stage")
    wait_until_idle(page)
    page.keyboard.press("Escape")
    expect(dialog).to_have_count(0)
    expect(page.locator("#download")).to_be_focused()
    expect(page.locator(".caption.right")).to_have_text("MTAIR")


def test_a_batch_photo_is_steered_and_sent_back(page, tmp_path):
    send_button = get_button(page, "Send back to Batch")
    upload_files(page, "photo", save_image(tmp_path / "a.png"))
    expect_text(page, "diagnosis", "56×40 in")
    expect(send_button).to_be_hidden()
    amounts = dict.fromkeys(["noise", "rain", "blur", "low_light"], "auto") | {"haze": 0.5}
    photo = {
        "name": "b.png",
        "path": page.request.post(
            f"{page.url}gradio_api/upload",
            multipart={
                "files": {
                    "name": "b.png",
                    "mimeType": "image/png",
                    "buffer": (tmp_path / "a.png").read_bytes(),
                }
            },
        ).json()[0],
        "model": "dasl",
        "amounts": amounts,
        "strength": 0.5,
    }
    page.get_by_role("tab", name="Batch").click()
    page.evaluate("photo => lab.openInRestore(photo)", photo)
    expect_text(page, "diagnosis", "DASL.*haze was set to 0.5.*50% strength")
    get_amount_slider(page, "rain").fill("0")
    wait_until_idle(page)
    send_button.click()
    expect(page.get_by_role("tab", selected=True)).to_have_text("Batch")
    expected = photo | {"amounts": amounts | {"rain": 0}}
    assert page.evaluate("lab.getLatest('steered')") == expected
