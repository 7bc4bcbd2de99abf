import json
import shutil

import pytest

from restorelab.models.dinov2_weights import VARIABLE, find_dinov2_weights
from restorelab.models.files import BUNDLED_DIRECTORY, ModelPaths
from restorelab.names import BUNDLED_MODELS
from tests.support import EXAMPLE, ROOT
from train.evaluation.runner import evaluate_models
from train.evaluation.scorecard import (
    SampleResult,
    average_scores,
    format_markdown,
    format_quality_table,
    read_model_scores,
)
from train.evaluation.test_sets import select_test_sets

BUNDLED_SCORECARD = BUNDLED_DIRECTORY / "scorecard.json"


def test_tables_show_each_column_with_its_own_means():
    def make_result(over_40_db, diagnosed):
        scores = {
            "input": {"over_40_db": 1},
            "net": {"over_40_db": over_40_db, "diagnosed": diagnosed},
            "net, no scene stage": {"over_40_db": 1},
        }
        return SampleResult("name", scores)

    results = [make_result(1, 1), make_result(0, 0), make_result(1, 0), make_result(1, 0)]
    assert format_markdown(average_scores({"clean": results})).splitlines() == [
        "| PSNR / SSIM | input | net |",
        "| --- | --- | --- |",
        "| CBSD68, clean (4) | 100% at 40 dB+ | 75% at 40 dB+ (no scene stage: 100% at 40 dB+) |",
        "",
        "| Classification | net, diagnosed |",
        "| --- | --- |",
        "| CBSD68, clean (4) | 25% |",
    ]


def test_a_needless_tone_correction_shows_against_the_column_without_the_scene_stage(data_root):
    example = EXAMPLE["low light"]
    shutil.copy(example.degraded, data_root / "test/lol/input/1.png")
    shutil.copy(example.clean, data_root / "test/lol/target/1.png")
    shutil.rmtree(data_root / "test/cbsd68")
    shutil.copytree(
        data_root / "test/lol/input", data_root / "test/cbsd68"
    )  # A dark photo, labelled clean.
    models = {"mtair": ModelPaths("mtair")}
    scorecard = average_scores(
        evaluate_models(models, select_test_sets(["lol", "clean"]), data_root)
    )
    assert scorecard["lol"].keys() == {"input", "mtair"}
    assert scorecard["lol"]["mtair"]["psnr"] > scorecard["lol"]["input"]["psnr"] + 5
    clean = scorecard["clean"]
    assert clean["mtair"]["over_40_db"] == clean["mtair"]["diagnosed"] == 0
    assert clean["mtair"]["levels"] > 10 * clean["mtair, no scene stage"]["levels"]


def test_a_model_is_not_scored_on_amounts_that_it_does_not_support(data_root):
    models = {"steered": ModelPaths("dasl"), "unsteered": ModelPaths(ROOT / "tests/stored/v1/dasl")}
    evaluation = evaluate_models(models, select_test_sets(["noise-off"]), data_root)
    scores = average_scores(evaluation)["noise-off"]
    assert scores["steered"]["over_40_db"] == 1
    assert "unsteered" not in scores


@pytest.mark.parametrize("name", BUNDLED_MODELS)
def test_the_bundled_scorecard_has_every_default_set_for_these_weights(name):
    stored = read_model_scores(ModelPaths(name), BUNDLED_SCORECARD)
    assert stored.keys() == select_test_sets([]).keys()


@pytest.mark.parametrize("name", BUNDLED_MODELS)
def test_the_bundled_scorecard_is_reproduced_on_the_generated_sets(name, tmp_path, monkeypatch):
    monkeypatch.delenv(VARIABLE)
    if find_dinov2_weights() is None:
        pytest.skip("The scorecard was made with DINOv2, which cannot be downloaded.")
    model = ModelPaths(name)
    stored = read_model_scores(model, BUNDLED_SCORECARD)
    evaluation = evaluate_models({name: model}, select_test_sets(["flat", "scans"]), tmp_path)
    for set_name, scores in average_scores(evaluation).items():
        # The tolerance allows for bf16 against fp32, and is below one photo of nine.
        assert scores[name] == pytest.approx(stored[set_name]["restored"], rel=0.02, abs=0.05)


def test_the_manual_has_every_row_of_the_bundled_scorecard():
    scorecard = {
        set_name: {c: s for c, s in scores.items() if c.startswith(("input", *BUNDLED_MODELS))}
        for set_name, scores in json.loads(BUNDLED_SCORECARD.read_text())["scores"].items()
    }
    manual = (ROOT / "docs/scorecard.md").read_text("utf-8")
    assert set(format_quality_table(scorecard).splitlines()) <= set(manual.splitlines())
