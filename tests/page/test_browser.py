import io
import re

import imagecodecs
import numpy as np
from PIL import Image
from playwright.sync_api import expect

import restorelab
from restorelab.limits import MAX_PAGE_BATCH, MAX_UPLOAD_BYTES
from restorelab.ui.tabs.steering import KERNEL_LABEL
from tests.page.support import (
    download_batch_images,
    download_file,
    expect_text,
    get_amount_slider,
    get_button,
    get_slider,
    read_image_pixels,
    read_viewer_pixels,
    upload_files,
    wait_until_idle,
    wait_until_ready,
)
from tests.photo.test_raw import write_dng
from tests.support import (
    EXAMPLE,
    ROOT,
    compute_psnr,
    make_small_photo,
    save_image,
    write_png_with_size,
)

PHONE_VIEWPORT = {"width": 390, "height": 720}


def test_an_example_is_restored_steered_and_explained(page, tmp_path):
    example = EXAMPLE["noise"]
    get_button(page, "Noise").click()
    expect_text(page, "diagnosis", r"Found noise.*512×512 in \d")
    result = download_file(page, "Download PNG", tmp_path)
    assert (result.name, Image.open(result).format) == ("noise-restored.png", "PNG")
    assert compute_psnr(result, example.clean) > compute_psnr(example.degraded, example.clean) + 8
    assert compute_psnr(read_viewer_pixels(page, "right"), result) == 100
    expect(page.locator("#verdict")).to_contain_text("the restored photo is used instead")
    for swap in ("vectors", "values", "phase", "amplitude"):
        assert read_image_pixels(page, f"Clean {swap}").shape == (512, 512, 3)

    page.evaluate("scrollTo(0, 0)")
    for selector in ("#photo", "#diagnosis", "#download", "#viewer", "#model", "#amounts"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
    page.set_viewport_size(PHONE_VIEWPORT)
    for selector in ("#photo", "#diagnosis", "#download", "#viewer", "#model"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_VIEWPORT["width"]

    def get_weight():
        wait_until_idle(page)
        return float(page.get_by_label("Prompt weight for noise").get_attribute("value"))

    auto_weight = get_weight()
    expect(get_amount_slider(page, "noise")).to_have_attribute("aria-valuetext", "1.00 auto")
    expect(page.locator("#findings strong")).to_have_text(["99%"])
    get_amount_slider(page, "noise").press("Home")
    expect_text(page, "diagnosis", "noise was turned off")
    assert get_weight() < auto_weight - 0.05
    assert compute_psnr(read_viewer_pixels(page, "right"), example.degraded) > 40
    get_button(page, "All automatic").click()
    assert get_weight() == auto_weight

    get_button(page, "Remove noise.png").click()
    expect_text(page, "diagnosis", "Choose, drop or paste")
    for selector in ("#verdict", "#download", "#result canvas", "#findings strong"):
        expect(page.locator(selector)).to_be_hidden()


def test_the_viewer_keeps_its_viewport_across_layers_models_and_a_reload(page, tmp_path):
    dark = np.asarray(Image.open(EXAMPLE["low light"].degraded))[200:264, :576]  # Two tiles wide.
    upload_files(page, "photo", save_image(tmp_path / "dark.png", dark))
    get_amount_slider(page, "low light").fill("1")
    expect_text(page, "diagnosis", "low light was forced on")
    wait_until_idle(page)
    frame = page.locator("#result")
    zoom = page.get_by_label("Zoom", exact=True)

    def capture_centre():
        """Return a screenshot crop from each side of the divider."""
        wait_until_idle(page)
        screenshot = np.asarray(Image.open(io.BytesIO(frame.screenshot())).convert("RGB"))
        y, x = (length // 2 for length in screenshot.shape[:2])
        return screenshot[y - 20 : y + 20, x - 60 : x - 20], screenshot[
            y - 20 : y + 20, x + 20 : x + 60
        ]

    get_button(page, "100%").click()
    expect(zoom).to_have_text("100%")
    get_button(page, "Zoom in").click()
    expect(zoom).to_have_text("200%")
    left, right = capture_centre()
    assert right.mean() > 1.5 * left.mean()

    page.get_by_label("Right side").select_option("DASL's result")
    expect_text(page, "other-diagnosis", "DASL: Found")
    dasl_result = restorelab.restore(dark, "dasl", low_light=1).photo
    assert compute_psnr(read_viewer_pixels(page, "right"), dasl_result) > 50
    page.locator("#model").get_by_role("radio", name="DASL").press("Space")
    expect(page.locator("#inside")).to_contain_text("DASL's two operators")
    assert compute_psnr(read_viewer_pixels(page, "right"), dasl_result) > 50
    expect(zoom).to_have_text("200%")
    assert (
        read_image_pixels(page, "SVEO").shape
        == read_image_pixels(page, "SVAO").shape
        == (64, 512, 3)
    )

    page.get_by_label("Right side").select_option("Removed by the scene stage")
    assert read_viewer_pixels(page, "right").mean() < 120  # Light was added.
    page.reload()
    wait_until_ready(page)
    expect(page.locator(".caption.right")).to_contain_text("Removed by the scene stage")
    expect(zoom).to_have_text("200%")
    assert abs(capture_centre()[0].mean() - left.mean()) < 1


def test_a_photo_can_be_pasted_or_in_a_format_that_browsers_cannot_decode(page, tmp_path):
    page.evaluate(
        """bytes => navigator.clipboard.write([new ClipboardItem(
            {"image/png": new Blob([new Uint8Array(bytes)], {type: "image/png"})})])""",
        list(save_image(tmp_path / "a.png").read_bytes()),
    )
    page.keyboard.press("Control+V")
    expect_text(page, "diagnosis", "56×40 in")
    upload_files(page, "photo", ROOT / "tests/files/turned.heic")
    expect_text(page, "diagnosis", "96×64 in")
    assert compute_psnr(read_viewer_pixels(page, "left"), make_small_photo(64, 96)) > 33
    get_button(page, "Paste").click()
    expect_text(page, "diagnosis", "56×40 in")


def test_the_picker_accepts_raw_and_uncommon_formats(page, tmp_path):
    files = [save_image(tmp_path / f"a.{suffix}") for suffix in ("jp2", "ppm", "tga")]
    (tmp_path / "a.jxl").write_bytes(imagecodecs.jpegxl_encode(make_small_photo()))
    write_dng(tmp_path / "a.dng")
    page.get_by_role("tab", name="Batch").click()
    expect(page.locator("#batch-files input")).to_be_attached()
    expect(page.locator("input[type=file][accept]")).to_have_count(0)
    upload_files(page, "batch-files", [*files, tmp_path / "a.jxl", tmp_path / "a.dng"])
    get_button(page, "Restore all").click()
    expect_text(page, "batch-report", "^5 restored, 0 failed")


def test_an_invalid_file_shows_its_error_and_keeps_the_result(page, tmp_path):
    upload_files(page, "photo", save_image(tmp_path / "<img src=x> ${a} good.png"))
    expect_text(page, "diagnosis", "56×40 in")
    expect(page.locator("#photo li span")).to_have_text("<img src=x> ${a} good.png")
    (tmp_path / "**a** & b.png").write_text("not a photo")
    (tmp_path / "logo.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg"/>')
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "cut.png").write_bytes(EXAMPLE["noise"].degraded.read_bytes()[:9000])
    write_png_with_size(tmp_path / "bomb.png", 20000, 20000)
    save_image(tmp_path / "shot.nef", format="TIFF")
    for name, message in {
        "**a** & b.png": "b.png: not an image",
        "logo.svg": "an SVG is a drawing",
        "empty.jpg": "the file is empty",
        "bomb.png": "105 megapixels",
        "shot.nef": "not a camera raw file",
        "cut.png": "truncated",
    }.items():
        upload_files(page, "photo", tmp_path / name)
        expect_text(page, "diagnosis", f"{message}.*earlier result is still shown")
    expect(page.locator("#cancel")).to_be_hidden()
    assert (
        compute_psnr(
            download_file(page, "Download PNG", tmp_path), read_viewer_pixels(page, "right")
        )
        == 100
    )


def test_the_lab_renders_swaps_for_each_source(page, tmp_path):
    page.get_by_role("tab", name="Swap lab").click()
    expect_text(page, "lab-verdict", "mostly in the singular vectors")
    wait_until_idle(page)
    for selector in ("#lab-verdict", "#lab-pictures"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
    assert compute_psnr(read_image_pixels(page, "Clean"), EXAMPLE["noise"].clean) == 100
    expect(page.locator("#lab-charts svg")).to_have_count(5)
    for method in ("SVD", "FFT"):
        assert read_image_pixels(page, f"{method} reconstruction for rank 4").std() > 10

    page.set_viewport_size(PHONE_VIEWPORT)
    get_slider(page, "Noise").press("Home")
    get_slider(page, "Low light").press("End")
    expect_text(page, "lab-verdict", "mostly in the singular values")
    expect(page.locator("#lab-pictures")).to_contain_text(re.compile(r"Clean values [23]\d\."))
    get_slider(page, "Blend from degraded to clean").press("Home")
    expect(page.locator("#lab-pictures")).to_contain_text(
        re.compile(r"Degraded (\S+) dB[\s\S]*values \1 dB")
    )
    get_slider(page, "Blend from degraded to clean").press("End")
    get_slider(page, "Lowest frequency").press("ArrowRight")
    expect(page.locator("#lab-pictures")).to_contain_text(
        re.compile(r"values [23]\d\.[\s\S]*amplitude \d\.")
    )
    get_slider(page, "First SVD rank").press("End")
    expect(page.locator("#lab-pictures")).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#lab-pictures")).to_contain_text(
        re.compile(r"Degraded (\S+) dB[\s\S]*values \1 dB")
    )

    page.get_by_role("radio", name="Upload a pair").check()
    upload_files(page, "lab-degraded", save_image(tmp_path / "a.png", make_small_photo(30)))
    upload_files(page, "lab-clean", save_image(tmp_path / "b.png"))
    expect_text(page, "lab-verdict", "56×30 but its reference is 56×40")
    expect(page.locator("#lab-pictures")).to_be_hidden()

    page.get_by_role("radio", name="The last restoration").check()
    expect_text(page, "lab-verdict", "Restore a photo first")


def test_a_batch_is_downloaded_as_a_zip(page, tmp_path):
    (tmp_path / "bad.png").write_text("not a photo")
    with (oversized := tmp_path / "huge.png").open("wb") as file:
        file.truncate(MAX_UPLOAD_BYTES + 1)
    page.get_by_role("tab", name="Batch").click()
    files = [
        save_image(tmp_path / "a.jpg"),
        oversized,
        tmp_path / "bad.png",
        save_image(tmp_path / "a.png"),
    ]
    upload_files(page, "batch-files", files)
    expect_text(page, "batch-files", "huge.png is over the limit of 200 MB")
    get_button(page, "Restore all").click()
    report = r"^2 restored, 1 failed.\sbad.png → failed: not an image"
    expect_text(page, "batch-report", report)
    expect(page.locator("#batch-review")).to_contain_text(re.compile("a.jpg → a.png.*Found"))
    sizes = {name: image.size for name, image in download_batch_images(page, tmp_path).items()}
    assert sizes == {"a-png.png": (56, 40), "a.png": (56, 40)}

    upload_files(
        page, "batch-files", [save_image(tmp_path / f"{i}.png") for i in range(MAX_PAGE_BATCH - 2)]
    )
    expect_text(page, "batch-files", "Over the limit of 50 photos, and not added: 47.png")


def test_the_kernel_is_shown_while_the_shake_stage_acts(page):
    get_button(page, "Shake").click()
    expect_text(page, "diagnosis", "shake stage .from neither paper. undid")
    path = read_image_pixels(page, KERNEL_LABEL)
    assert 0.02 < (path > 128).mean() < 0.3
    page.get_by_label("Left side").select_option("shake")
    page.get_by_label("Right side").select_option("detail")
    assert read_viewer_pixels(page, "left").std() > 15
    get_amount_slider(page, "blur").press("Home")
    expect_text(page, "diagnosis", "blur was turned off")
    expect(page.get_by_alt_text(KERNEL_LABEL)).to_have_count(0)
    assert read_viewer_pixels(page, "left").std() == 0
