"""`restorelab figures`."""

import csv

import numpy as np
import pytest

import restorelab
from restorelab.cli.main import app
from tests.support import EXAMPLE, make_small_photo, save_image


def run_figures(*arguments, output_directory):
    app(["figures", *map(str, arguments), "--output", str(output_directory)], standalone_mode=False)


def read_figure_table(stem):
    assert stem.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
    assert "<svg" in stem.with_suffix(".svg").read_text("utf-8")
    return list(csv.DictReader(stem.with_suffix(".csv").read_text("utf-8-sig").splitlines()))


def test_the_swap_study_has_a_row_for_each_data_set(tmp_path):
    clean = make_small_photo() // 4 * 4
    save_image(tmp_path / "dark $\\x$/low/1.png", clean // 4)
    save_image(tmp_path / "dark $\\x$/high/1.png", clean)
    save_image(
        tmp_path / "rain/rain-0.png", np.where(np.eye(40, 56, dtype=bool)[..., None], 255, clean)
    )
    save_image(tmp_path / "rain/norain-0.png", clean)
    run_figures(
        "swaps", tmp_path / "dark $\\x$", tmp_path / "rain", output_directory=tmp_path / "out"
    )
    dark, rain = read_figure_table(tmp_path / "out/swap-study")
    assert float(dark["input"]) == pytest.approx(0.75 * np.sqrt(np.mean(clean**2.0)), rel=1e-3)
    assert float(dark["clean_values"]) < 0.1
    assert float(rain["clean_vectors"]) < float(rain["clean_values"])
    assert len((tmp_path / "out/swap-study-orders.csv").read_text("utf-8").splitlines()) == 81


def test_a_photo_is_reconstructed_at_the_chosen_ranks(tmp_path):
    rng = np.random.default_rng(0)
    rank_two = (rng.integers(0, 11, (30, 2)) @ rng.integers(0, 11, (2, 40))).astype(np.uint8)
    photo = save_image(tmp_path / "a.png", rank_two)
    run_figures("ranks", photo, "--rank", 1, "--rank", 2, output_directory=tmp_path)
    one, two = read_figure_table(tmp_path / "ranks")
    assert float(one["svd_psnr"]) < 40 < 90 < float(two["svd_psnr"])
    assert float(two["fft_psnr"]) < 30
    with pytest.raises(restorelab.SettingError, match="from 1 to 30"):
        run_figures("ranks", photo, "--rank", 31, output_directory=tmp_path)


def test_prompt_weights_are_written_for_a_directory(tmp_path):
    noisy = restorelab.photo.read_photo(EXAMPLE["noise"].degraded).colour[:96, :96]
    photo = save_image(tmp_path / "in/a.png", noisy)
    run_figures("prompts", photo.parent, output_directory=tmp_path)
    row = read_figure_table(tmp_path / "prompts")[0]
    assert float(row["noise"]) == restorelab.restore(photo).prompt_weights[row["level"]]["noise"]
    with pytest.raises(restorelab.SettingError, match="no prompts"):
        run_figures("prompts", photo, "--model", "dasl", output_directory=tmp_path)
