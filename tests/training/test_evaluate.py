"""The evaluate command, external results and the fine-tune report."""

import csv
import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.color import rgb2ycbcr
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import restorelab
from analysis.metrics import compute_luma_scores, ssim
from restorelab.photo import read_photo
from tests.support import EXAMPLE, compute_psnr, make_small_photo, save_image
from train import __main__ as commands
from train.errors import TrainingError
from train.evaluation import fine_tune_report
from train.evaluation.samples import read_cropped


@given(height=st.integers(11, 120), width=st.integers(11, 40), noise=st.floats(0.001, 0.3))
def test_psnr_and_ssim_match_scikit_image(height, width, noise):
    clean = make_small_photo(height, width) / 255
    noisy = (clean + np.random.default_rng(0).normal(0, noise, clean.shape)).clip(0, 1)
    expected = structural_similarity(noisy, clean, data_range=1, channel_axis=2)
    assert ssim(noisy, clean) == pytest.approx(expected, abs=1e-4)
    lumas = [rgb2ycbcr(x)[..., 0] for x in (clean, noisy)]
    gaussian_window = {"gaussian_weights": True, "use_sample_covariance": False}
    assert compute_luma_scores(noisy, clean) == pytest.approx(
        (
            peak_signal_noise_ratio(*lumas, data_range=255),
            structural_similarity(*lumas, data_range=255, **gaussian_window),
        ),
        abs=1e-3,
    )


@pytest.fixture
def pair_directory(tmp_path):
    for i, name in enumerate(["=a", "b", "c", "d<i>"]):
        clean = make_small_photo(200, 200)[40 * i : 40 * i + 50, :70] // 2 + 100
        save_image(tmp_path / f"pair_directory/target/{name}.png", clean)
        save_image(tmp_path / f"pair_directory/input/{name}.png", clean + 16)
        save_image(tmp_path / f"baseline/{name}.tif", 0 * clean if name == "c" else clean + 2)
    return tmp_path / "pair_directory"


def test_external_results_are_scored_with_the_models(pair_directory, tmp_path, capsys):
    output = tmp_path / "out"
    baseline = tmp_path / "baseline"
    commands.score_models(
        ["dasl"],
        output=output,
        pairs=[pair_directory],
        results=[baseline],
        luma=True,
        images=output,
    )
    assert "PSNR / SSIM of Y" in capsys.readouterr().out
    rows = csv.DictReader((output / "scores.csv").read_text("utf-8-sig").splitlines())
    scores = {(row["image"], row["method"]): float(row["psnr"]) for row in rows}
    assert scores["'=a", "baseline"] == pytest.approx(20 * np.log10(255 / 2), abs=1e-3)
    assert scores["b", "input"] == pytest.approx(20 * np.log10(255 / 16), abs=1e-3)
    page = (output / "worst.html").read_text()
    assert re.findall("reference: (.*)", page)[0] == "c"
    assert "d&lt;i&gt;" in page
    assert read_photo(output / "input/pair_directory/b.png").size == (48, 64)

    saved_results = (output / "dasl").rename(tmp_path / "saved_results")
    commands.score_models(["dasl"], output=output, pairs=[pair_directory], results=[saved_results])
    scores = json.loads((output / "scorecard.json").read_text())["scores"]["pair_directory/"]
    assert scores["saved_results"]["psnr"] == scores["dasl"]["psnr"]


def test_a_missing_or_resized_result_is_reported(pair_directory, tmp_path):
    def run_evaluation():
        commands.score_models(
            ["dasl"], output=tmp_path, pairs=[pair_directory], results=[tmp_path / "baseline"]
        )

    save_image(tmp_path / "baseline/=a.tif", make_small_photo(20, 20))
    with pytest.raises(TrainingError, match=r"=a\.tif differs in size from its input"):
        run_evaluation()
    (tmp_path / "baseline/=a.tif").unlink()
    with pytest.raises(TrainingError, match="no result named =a"):
        run_evaluation()


def test_the_fine_tune_report_scores_held_out_pairs(pair_directory, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(fine_tune_report, "EXAMPLES", [EXAMPLE["noise"]])
    run = tmp_path / "run"
    overrides = ["stages=[{batch=4, patch=32}]", "validations=1"]
    commands.fit_model("dasl", output=run, steps=12, fine_tune=pair_directory, overrides=overrides)
    table = capsys.readouterr().out

    def parse_psnrs(title):
        row = re.search(rf"\| {title} \(1\) .*", table)[0]
        return [float(psnr) for psnr in re.findall(r"([\d.]+) /", row)]

    degraded, clean = (
        read_cropped(pair_directory / role / "d<i>.png") for role in ("input", "target")
    )
    results = [restorelab.restore(degraded.colour, model).pixels for model in ("dasl", run)]
    expected = [compute_psnr(pixels, clean.colour) for pixels in (degraded.colour, *results)]
    assert parse_psnrs("Held out") == pytest.approx(expected, abs=0.01)
    assert expected[2] > expected[1]
    noisy, before, after = parse_psnrs("Example: noise")
    assert min(before, after) > noisy + 2
    page = (run / fine_tune_report.CROPS_FILE).read_text()
    assert float(re.search(r"after: ([\d.]+) dB", page)[1]) == pytest.approx(expected[2], abs=0.01)

    commands.score_models([str(run)], output=tmp_path, pairs=[pair_directory])
    assert "| pair_directory/ (1) |" in capsys.readouterr().out
    for role in ("input", "target"):
        (pair_directory / role / "d<i>.png").unlink()
    with pytest.raises(TrainingError, match="trained on every pair"):
        commands.score_models([str(run)], output=tmp_path, pairs=[pair_directory])


def test_fine_tuning_a_paper_preset_requires_init(pair_directory, tmp_path):
    with pytest.raises(TrainingError, match="mtair-paper has no bundled weights; name yours"):
        commands.fit_model("mtair-paper", output=tmp_path / "run", fine_tune=pair_directory)
