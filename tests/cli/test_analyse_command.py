"""`restorelab analyse`."""

import csv
import json

import pytest

from restorelab import PhotoError
from restorelab.cli.analyse import analyse_paths, format_report
from restorelab.swap_analysis import analyse_pair
from tests.support import EXAMPLE, make_small_photo, run_module, save_image


def test_the_command_prints_the_same_json_as_the_web_api():
    example = EXAMPLE["low light"]
    process = run_module("restorelab", "analyse", example.degraded, example.clean, "--json")
    report = json.loads(process.stdout)
    scores = report["psnr"]
    swaps = ["clean_vectors", "clean_values", "clean_phase", "clean_amplitude"]
    assert list(scores) == ["input", *swaps]
    assert scores["clean_values"] > scores["clean_vectors"] + 5
    expected = analyse_pair(example.degraded, example.clean)
    assert report == expected | {"psnr": pytest.approx(expected["psnr"], abs=1e-3)}


def test_a_study_writes_tables_and_plots(tmp_path):
    for name, height in (("=1+1", 40), ("é, b", 30)):
        save_image(tmp_path / f"dark/{name}.png", make_small_photo(height) // 4)
        save_image(tmp_path / f"light/{name}.tif", make_small_photo(height))
    report = analyse_paths(tmp_path / "dark", tmp_path / "light", tmp_path / "study")
    assert "in 0 of 2 pairs" in format_report(report)
    assert report["milliseconds"].keys() == {"svd", "fft"}
    rows = list(csv.DictReader((tmp_path / "study/swaps.csv").read_text("utf-8-sig").splitlines()))
    assert [row["file"] for row in rows] == ["'=1+1.png", "é, b.png"]
    assert len((tmp_path / "study/orders.csv").read_text("utf-8").splitlines()) == 31
    assert len(list((tmp_path / "study").glob("*.png"))) == 3

    save_image(tmp_path / "dark/alone.png")
    with pytest.raises(PhotoError, match=r"alone\.png has no partner"):
        analyse_paths(tmp_path / "dark", tmp_path / "light")


def test_a_data_set_is_analysed_on_its_test_split(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("restorelab.cli.analyse.time_decompositions", dict)
    for split, divisor in (("Train", 1), ("Test", 4)):
        save_image(tmp_path / split / "Low/low01.png", make_small_photo() // divisor)
        save_image(tmp_path / split / "Normal/normal01.png")
    low = tmp_path / "Test/Low"
    normal = tmp_path / "Test/Normal"
    scores = analyse_paths(tmp_path)["psnr"]
    assert f"Analysing 1 pair: {low} with {normal}\n" in capsys.readouterr().err
    assert scores == analyse_paths(low, normal)["psnr"]
    assert scores["input"] < 20
    with pytest.raises(PhotoError, match="Give the clean photo too"):
        analyse_paths(low / "low01.png")


def test_a_size_mismatch_is_reported_with_both_sizes(tmp_path):
    degraded = save_image(tmp_path / "a.png")
    reference = save_image(tmp_path / "b.png", make_small_photo(30))
    with pytest.raises(PhotoError, match="56×40 but its reference is 56×30"):
        analyse_paths(degraded, reference)
