import json
import shutil

import pytest
import tomli_w
import torch

import restorelab
from restorelab.models.dinov2 import Dinov2Encoder
from restorelab.models.files import CLASSIFIER_FILE, ModelPaths
from restorelab.models.paper_scene import PaperScene
from restorelab.models.restorer import Restorer
from restorelab.models.storage import load_network
from restorelab.names import DEGRADATIONS
from restorelab.photo import read_photo
from tests.encoders import write_tiny_dinov2
from tests.support import ROOT, save_image
from tests.training.support import CPU
from train import __main__ as commands
from train.classifiers import dataset, regression
from train.classifiers.config import read_classifier_config
from train.classifiers.examples import ExampleStore
from train.data.manifest import create_entry, write_manifest
from train.data.photos import read_rgb
from train.data.sources import read_sources
from train.engine import loop
from train.engine.run import TrainState
from train.errors import TrainingError
from train.publishing.contents import write_model
from train.recipe_files import read_recipe

CLEAN_GROUP = {"directories": ["div2k", "bsds500"], "train": 6, "validate": 3}
TINY_CONFIG = {
    "heads": {
        name: {"false_positive_rate": 0.01, "ramp_width": 2, "l2": 0.01, "consistency": 0.1}
        for name in DEGRADATIONS
    },
    "scene": {
        "clean": CLEAN_GROUP | {"perturbed": 2},
        "haze": CLEAN_GROUP | {"steps": ["haze"], "present": ["haze"]},
        "dark": CLEAN_GROUP | {"directories": ["dark"], "present": ["low light"]},
    },
    "detail": {
        "clean": CLEAN_GROUP,
        "noise": CLEAN_GROUP | {"steps": ["noise_50"], "present": ["noise"]},
        "rain": CLEAN_GROUP | {"steps": ["haze", "rain"], "present": ["haze", "rain"]},
        "blur": CLEAN_GROUP | {"steps": ["defocus"], "present": ["blur"]},
    },
}


@pytest.fixture
def fit_classifiers(data_root, tmp_path, monkeypatch):
    monkeypatch.setenv("RESTORELAB_DINOV2", str(write_tiny_dinov2(tmp_path / "encoder")))
    for path in [*data_root.glob("*/div2k/*"), *data_root.glob("*/bsds500/*")]:
        dark_path = path.parents[1] / "dark" / f"{path.parent.name}-{path.name}"
        save_image(dark_path, read_photo(path).colour // 8)

    def run_command(directory=None, stage="both", config=TINY_CONFIG):
        directory = directory or shutil.copytree(ROOT / "tests/stored/v4/mtair", tmp_path / "model")
        path = tmp_path / "classifiers.toml"
        path.write_text(tomli_w.dumps(config))
        commands.fit_classifiers([directory], stage, data_root, tmp_path / "cache", path)
        return directory

    return run_command


def read_report(directory):
    return json.loads((directory / "config.json").read_text())["classifier_report"]


def test_the_calibrated_logit_is_the_true_log_odds_at_equal_priors():
    """Unit Gaussians at -1 and 1 have a log likelihood ratio of 2x."""
    labels = (torch.arange(20_000) < 7000).float()
    x = (2 * labels - 1 + torch.randn(20_000))[:, None]
    features = 50 * x + 300
    shrunk = regression.fit_regression(features, labels, l2=1)
    calibrated = regression.calibrate_regression(shrunk, features, labels)
    expected = 2 * x[:, 0]
    assert (shrunk.compute_logits(features) - expected).abs().mean() > 1
    assert (calibrated.compute_logits(features) - expected).abs().mean() < 0.1


def test_a_feature_that_changes_under_perturbation_loses_its_weight():
    labels = (torch.arange(400) % 2).float()
    features = labels[:, None] + torch.randn(400, 2)
    weight = regression.fit_regression(features, labels, 0.01, torch.tensor([[10.0, 0]])).weight
    assert abs(weight[0]) < 0.02 * weight[1]


def test_the_lower_bound_gives_the_false_positive_rate():
    logits = torch.linspace(-5, 5, 1000)
    lower, upper = regression.choose_bounds(logits, 0.02, ramp_width=3)
    assert (logits > lower).sum() == 19
    assert upper - lower == pytest.approx(3)
    assert regression.choose_bounds(logits - 20, 0.02, 3).tolist() == [-1, 2]


def test_the_command_fits_both_stages_and_a_second_run_uses_its_cache(
    fit_classifiers, data_root, monkeypatch
):
    directory = fit_classifiers()
    scores = read_report(directory / "scene")["validation"]
    assert scores["low light, with DINOv2"]["found"] == 3
    assert not any(row["false_positives"] for row in scores.values())
    photo = read_photo(data_root / "validate/div2k/0.png").colour
    assert restorelab.restore(photo, directory).found == ()
    assert "low light" in restorelab.restore(photo // 8, directory).found

    checksums = ModelPaths(directory).checksums
    monkeypatch.delattr(Restorer, "extract_features")
    monkeypatch.delattr(ExampleStore, "_create")
    for owner, name in ((PaperScene, "extract_features"), (Dinov2Encoder, "embed")):
        monkeypatch.setattr(owner, name, None)
    assert ModelPaths(fit_classifiers(directory)).checksums == checksums


def test_a_test_image_is_left_out_of_the_fit(fit_classifiers, data_root, tmp_path, monkeypatch):
    path = data_root / "train/div2k/0.png"
    write_manifest([create_entry(path, data_root, read_rgb(path))], tmp_path / "tests.csv")
    monkeypatch.setattr(dataset, "TEST_MANIFEST", tmp_path / "tests.csv")
    assert read_report(fit_classifiers(stage="detail"))["training_photos"] == 4 * 5


def test_further_training_keeps_only_the_scene_classifier(fit_classifiers, data_root, tmp_path):
    directory = fit_classifiers()
    recipe = read_recipe("mtair", ["stages=[{batch=2, patch=16}]", "validations=1"], steps=1)
    state = TrainState.start(recipe, CPU, str(directory))
    loop.train_model(state, data_root, tmp_path / "run")
    assert load_network(tmp_path / "run").classifier is None
    assert ModelPaths(tmp_path / "run").checksums[1] == ModelPaths(directory).checksums[1]
    assert load_network(fit_classifiers(tmp_path / "run", "detail")).classifier


def test_a_published_model_has_its_classifiers_and_credits_their_data(fit_classifiers, tmp_path):
    model = ModelPaths(fit_classifiers())
    write_model(tmp_path / "upload", model, "owner/name", None)
    assert len([*(tmp_path / "upload").rglob(CLASSIFIER_FILE)]) == 2
    assert ModelPaths(tmp_path / "upload").checksums == model.checksums
    card = (tmp_path / "upload/README.md").read_text("utf-8")
    assert "- div2k: Research only" in card and "facebook/dinov2-small" in card


@pytest.mark.parametrize(
    ("group", "message"),
    [
        ({"steps": ["fug"]}, r"scene\.haze\.steps: unknown step 'fug'"),
        ({"present": ["fog"]}, "unknown degradation 'fog'"),
        ({"directories": ["absent"]}, "no directory .*absent"),
        ({}, "photos with and without haze"),
    ],
)
def test_a_bad_configuration_is_named(fit_classifiers, group, message):
    groups = TINY_CONFIG["scene"] | {"haze": CLEAN_GROUP | group}
    with pytest.raises(TrainingError, match=message):
        fit_classifiers(stage="scene", config=TINY_CONFIG | {"scene": groups})


@pytest.mark.parametrize(("stage", "message"), [("scene", "of its own"), ("detail", "not steered")])
def test_a_stage_that_takes_no_classifier_is_rejected(fit_classifiers, tmp_path, stage, message):
    with pytest.raises(TrainingError, match=message):
        fit_classifiers(shutil.copytree(ROOT / "tests/stored/v1/dasl", tmp_path / "old"), stage)


def test_the_default_groups_name_only_directories_that_the_data_command_writes():
    written = {"rendered", "night-skies"}
    for source in read_sources():
        written |= {source.name, *(files.folder.split("/")[1] for files in source.files)}
    config = read_classifier_config()
    for group in (*config.scene.values(), *config.detail.values()):
        assert {name.split("/")[0] for name in group.directories} <= written
