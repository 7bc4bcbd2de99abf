import json
import os
import socket
import subprocess
import sys

import pytest
import torch

from restorelab.models.files import ModelPaths
from tests.support import ROOT
from tests.training.support import make_tiny_recipe, write_recipe
from train.evaluation.runner import evaluate_models
from train.evaluation.scorecard import average_scores
from train.evaluation.test_sets import select_test_sets

LAUNCHERS = {
    "torchrun": "torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port",
    "accelerate": "accelerate.commands.launch --multi_gpu --num_processes 2 "
    "--main_process_ip 127.0.0.1 --main_process_port",
}
# Runs the real command, and saves each process's targets and final weights.
INSTRUMENTED_MAIN = """
import os, sys, torch
from train import __main__
from train.engine import loop
from train.engine import objectives

targets = []
compute_losses = objectives.Criterion.__call__
train_model = loop.train_model

def record_targets(self, batch, *others):
    targets.append(batch.target)
    return compute_losses(self, batch, *others)

def record_weights(state, *others):
    train_model(state, *others)
    torch.save((targets, state.network.state_dict()), f"{sys.argv[0]}.{os.environ['RANK']}")

objectives.Criterion.__call__ = record_targets
loop.train_model = record_weights
__main__.app()
"""


def run_launcher(launcher, *arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", *LAUNCHERS[launcher].split(), *map(str, [port, *arguments])]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "CUDA_VISIBLE_DEVICES": ""}
    process = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.mark.parametrize(
    ("launcher", "preset", "budget"),
    [("torchrun", "dasl-airnet", ["--steps", 3]), ("accelerate", "dasl", ["--minutes", 0.01])],
)
def test_two_processes_get_different_batches_and_equal_weights(
    launcher, preset, budget, data_root, tmp_path
):
    script = tmp_path / "script.py"
    recipe = write_recipe(make_tiny_recipe(preset), tmp_path)
    script.write_text(INSTRUMENTED_MAIN)
    stdout = run_launcher(
        launcher, script, "fit", recipe, *budget, "--data", data_root, "--output", tmp_path / "run"
    )
    (targets, weights), (other_targets, other_weights) = (
        torch.load(f"{script}.{i}") for i in (0, 1)
    )
    assert len(targets) == len(other_targets) > 0
    assert not any(map(torch.equal, targets, other_targets))
    assert all(map(torch.equal, weights.values(), other_weights.values()))
    assert stdout.count("Trained for") == 1
    assert json.loads((tmp_path / "run/training.json").read_text())["processes"] == 2


def test_two_processes_score_each_image_once(data_root, tmp_path):
    tests = ["--test", "cbsd68-25", "--test", "lol"]  # Three images, and fewer than processes.
    run_launcher(
        "torchrun",
        "-m",
        "train",
        "evaluate",
        "dasl",
        *tests,
        "--data",
        data_root,
        "--output",
        tmp_path,
    )
    distributed = json.loads((tmp_path / "scorecard.json").read_text())["scores"]
    single_process = evaluate_models(
        {"dasl": ModelPaths("dasl")}, select_test_sets(tests[1::2]), data_root
    )
    for name, scores in average_scores(single_process).items():
        assert distributed[name]["dasl"] == pytest.approx(scores["dasl"], abs=0.02)
    assert distributed["cbsd68-25"]["dasl"]["images"] == 3
