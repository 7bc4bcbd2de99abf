"""`restorelab restore`."""

import shutil

import pytest

from tests.support import EXAMPLE, compute_psnr, run_module


def test_valid_photos_are_restored_and_other_files_are_reported(tmp_path):
    example = EXAMPLE["noise"]
    photos = tmp_path / "photos"
    photos.mkdir()
    shutil.copy(example.degraded, photos)
    for name in ("[red]\x1b[2J.jpg", "notes.txt", "clip.mov"):
        (photos / name).write_text("not a photo")
    process = run_module(
        "restorelab", "restore", photos, "--output", tmp_path / "out", "--model", "mtair"
    )
    assert process.returncode == 1
    # A background thread records the error, so the order of the lines varies.
    notice, error = sorted(process.stderr.splitlines())
    assert error.startswith(r"Error: [red]\x1b[2J.jpg: not an image")
    assert notice.endswith("RESTORELAB_DINOV2 is off")
    assert "Found noise" in process.stdout
    assert "1 restored, 1 failed, 2 skipped (no photo extension)." in process.stdout
    assert compute_psnr(tmp_path / "out/noise.png", example.clean) > 28


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--model", "x"], "Unknown model 'x'"),
        (["--output", "README.md/out"], "Cannot write to the directory"),
    ],
)
def test_an_invalid_option_is_reported_in_one_line(options, cause):
    process = run_module("restorelab", "restore", EXAMPLE["noise"].degraded, *options)
    assert process.returncode == 1
    assert process.stderr.startswith(f"Error: {cause}")
    assert process.stderr.count("\n") == 1
