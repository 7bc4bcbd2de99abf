import sys

import numpy as np
import pytest
from gradio_client import Client, handle_file

import restorelab
from restorelab.models.files import BUNDLED_DIRECTORY, ModelPaths
from restorelab.models.storage import load_network
from tests.support import compute_psnr, make_small_photo, run_module, run_server, save_image
from tests.training.support import CPU, PUBLISHED_LAYOUTS, have_equal_weights, make_tiny_recipe
from train.data.layouts import find_pairs
from train.engine import loop
from train.engine.fine_tuning import adapt_recipe
from train.engine.loading import DatasetLoader
from train.engine.run import TrainState
from train.evaluation.runner import evaluate_models
from train.evaluation.scorecard import average_scores, format_markdown
from train.evaluation.test_sets import select_test_sets


@pytest.mark.parametrize("name", ["Rain100L", "Rain200L", "RESIDE", "GoPro", "LOL"])
def test_the_publishers_layouts_are_paired_without_their_test_splits(data_root, name):
    files = [data_root / "papers" / file for file in PUBLISHED_LAYOUTS[name]]
    inputs = files[:2] if name == "RESIDE" else files[:1]
    assert find_pairs(data_root / "papers" / name) == [(path, files[-1]) for path in inputs]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["hazy/1_1_1.jpg", "gt/2.png"], "1_1_1.jpg has no partner"),
        (["rainy/rain-002.png", "norain-001.png"], "rain-002.png has no partner"),
        (["input/1.png", "goal/1.png"], "needs both input/ and target/"),
        (["1.png"], "no pairs in"),
    ],
)
def test_a_directory_that_cannot_be_paired_is_reported(tmp_path, names, message):
    for name in names:
        save_image(tmp_path / name)
    with pytest.raises(restorelab.PhotoError, match=message):
        find_pairs(tmp_path)


def test_a_few_photos_are_held_out_for_validation(tmp_path):
    for i in range(41):
        save_image(tmp_path / f"{i:02}.png", make_small_photo(20 + i))
    recipe = adapt_recipe(make_tiny_recipe("dasl"), tmp_path)
    loader = DatasetLoader(recipe, tmp_path, CPU, lambda name, pixels: pixels)
    training, validation, manifest = loader.load_datasets()
    assert [files[0].stem for files in validation["clean"].files] == ["19", "39"]
    assert len(training["clean"].files) == len(manifest) == 39


def test_fine_tuning_on_pairs_and_opening_the_result_takes_two_commands(tmp_path):
    clean = make_small_photo(96, 96)
    tinted = (clean * np.array([1, 0.94, 1])).astype(np.uint8)
    photo = save_image(tmp_path / "my scans/input/a.png", tinted)
    save_image(tmp_path / "my scans/target/a.jpg", clean, quality=100, subsampling=0)
    output = tmp_path / "fine_tuned"
    options = ["--set", "stages=[{batch=4, patch=32}]", "--steps", 30]
    process = run_module(
        "train", "fit", "dasl", "--fine-tune", tmp_path / "my scans", "--output", output, *options
    )
    assert process.returncode == 0, process.stderr
    assert "Nothing could be held out" in process.stdout
    assert not have_equal_weights(load_network(output), load_network(BUNDLED_DIRECTORY / "dasl"))

    command = [sys.executable, "-m", "restorelab", "app", "--model", output]
    with run_server(command, tmp_path / "log") as address:
        client = Client(address, verbose=False, download_files=tmp_path)
        fine_tuned, bundled = (
            client.predict(handle_file(photo), name, api_name="/restore")[0]
            for name in ("fine_tuned", "dasl")
        )
    assert compute_psnr(fine_tuned, clean) > compute_psnr(bundled, clean) + 0.5


def test_a_paper_model_restores_without_the_scene_stage_and_is_scored_on_own_pairs(
    data_root, tmp_path
):
    loop.train_model(
        TrainState.start(make_tiny_recipe("mtair-paper"), CPU), data_root, tmp_path / "run"
    )
    result = restorelab.restore(make_small_photo() // 10, tmp_path / "run")
    assert "brightened" not in result.diagnosis
    with pytest.raises(restorelab.SettingError, match="cannot be steered for haze"):
        restorelab.restore(make_small_photo(), tmp_path / "run", haze="off")
    assert list(result.prompt_weights["level 1"]) == [f"codebook {i}" for i in range(1, 6)]
    tests = select_test_sets([], [data_root / "papers/GoPro"])
    assert "| GoPro/ (1) |" in format_markdown(
        average_scores(evaluate_models({"x": ModelPaths(tmp_path / "run")}, tests, data_root))
    )
