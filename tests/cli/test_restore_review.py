"""`restorelab restore` with `--dry-run`, `--json` and `--report`."""

import base64
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from restorelab import console
from restorelab.cli.main import app
from tests.support import make_small_photo, save_image


@pytest.fixture
def run_restore(tmp_path, monkeypatch, capsys):
    """Runs the command in `tmp_path`, and returns its exit status, output and error output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(app, "registered_callback", None)  # It changes process-wide settings.

    def run_restore(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            console.run(app, ["restore", "--model", "dasl", *arguments])
        return exit_info.value.code, *capsys.readouterr()

    return run_restore


@pytest.fixture
def photos(tmp_path):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] = "N"
    save_image(tmp_path / "photos/a.png", exif=exif)
    save_image(tmp_path / "photos/sub/<b>\x1b.png", make_small_photo() // 5)
    (tmp_path / "photos/bad.png").write_text("not a photo")
    return "photos"


def read_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def parse_json_lines(text):
    return {Path(record["source"]).name: record for record in map(json.loads, text.splitlines())}


def test_a_dry_run_prints_the_plans_and_writes_nothing(run_restore, photos, tmp_path):
    tree = read_tree(tmp_path)
    status, output, errors = run_restore(photos, "--dry-run", "--haze", "0.5", "-o", "new/out")
    assert read_tree(tmp_path) == tree
    assert status == 1
    assert errors.startswith("Error: bad.png: not an image")
    first, second, summary = output.splitlines()
    assert re.fullmatch(r"photos/a.png → new/out/a.png \(.*haze 0.50.*\): Found .*", first)
    assert second.startswith(r"photos/sub/<b>\x1b.png → new/out/sub/<b>\x1b.png")
    assert summary == "2 to restore, 1 failed. Nothing was written."


def test_a_dry_run_predicts_the_json_of_the_real_run(run_restore, photos, tmp_path):
    planned = parse_json_lines(run_restore(photos, "--json", "--dry-run")[1])
    _, output, errors = run_restore(photos, "--json")
    restored = parse_json_lines(output)
    assert errors == "2 restored, 1 failed.\n"
    assert list(restored) == ["a.png", "bad.png", "<b>\x1b.png"]
    assert planned["a.png"] == restored["a.png"] | {"status": "planned"}
    assert restored["a.png"]["target"] == "restored/a.png"
    assert len(restored["a.png"]["scores"]) == len(restored["a.png"]["amounts"]) == 5
    assert restored["bad.png"].keys() == restored["a.png"].keys()
    assert "not an image" in restored["bad.png"]["error"]

    (tmp_path / "restored/a.png").write_text("edited")
    tree = read_tree(tmp_path)
    records = parse_json_lines(run_restore(photos, "--json", "--dry-run")[1])
    assert [record["status"] for record in records.values()] == ["failed", "failed", "already done"]
    assert run_restore(photos, "--dry-run", "--overwrite")[1].count("Found") == 2
    assert read_tree(tmp_path) == tree


def test_a_report_is_self_contained_and_the_same_after_resuming(run_restore, photos, tmp_path):
    arguments = [photos, "--low-light", "on", "--keep-location", "--report", "new/review.html"]
    run_restore(*arguments)
    html = (tmp_path / "new/review.html").read_text("utf-8")
    assert "not an image" in html
    assert "sub/&lt;b&gt;" in html
    assert str(tmp_path) not in html
    assert not re.search("href=|url[(]|<script", html)
    images = {}
    for alt_text, url in re.findall(r'alt="(.*?)" src="(.*?)"', html):
        content = base64.b64decode(url.removeprefix("data:image/jpeg;base64,"))
        images[alt_text] = Image.open(io.BytesIO(content))
        assert not images[alt_text].getexif()
    assert len(images) == 4
    for side, directory in [("Before", "photos"), ("After", "restored")]:
        expected = np.asarray(Image.open(tmp_path / directory / "a.png"), float)
        assert np.abs(np.asarray(images[f"{side}: a.png"]) - expected).mean() < 4

    assert "2 already done" in run_restore(*arguments)[1]
    resumed = (tmp_path / "new/review.html").read_text("utf-8")
    assert resumed.partition("<article")[2] == html.partition("<article")[2]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--report", "photos/a.png", "--overwrite"], "must end in .html"),
        (["--report", "mine.html"], "exists and is not a report"),
        (["--report", "mine.html", "--overwrite", "mine.html"], "is also an input"),
        (["--report", "mine.html/a.html"], "Cannot write to the directory"),
        (["--report", "a.html", "--dry-run"], "--dry-run writes nothing"),
        (["--dry-run", "--output", "mine.html/out"], "Cannot write to the directory"),
    ],
)
def test_an_invalid_option_fails_before_any_write(run_restore, photos, tmp_path, options, cause):
    (tmp_path / "mine.html").write_text("my page")
    tree = read_tree(tmp_path)
    status, _, errors = run_restore(photos, *options)
    assert status == 1
    assert cause in errors
    assert read_tree(tmp_path) == tree
