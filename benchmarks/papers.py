"""The forward pass of the paper-size networks, compared with the most similar baselines."""

from functools import partial

import torch

import restorelab
from benchmarks.harness.runner import measure_baseline, print_comparison
from benchmarks.harness.timing import Workload
from restorelab.models.hardware import enable_mixed_precision

BASELINES = {"mtair-paper": "Restormer", "dasl-mprnet": "MPRNet"}
REPEAT_COUNTS = {256: 3, 512: 1}  # By image size.


def prepare_preset(preset: str, size: int) -> Workload:
    network = restorelab.build(preset).eval().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    image = torch.rand(1, 3, size, size)

    def run_forward() -> None:
        with torch.inference_mode(), enable_mixed_precision(image.device):
            network(image)

    return run_forward


def main() -> None:
    for preset, baseline_name in BASELINES.items():
        for size, repeat_count in REPEAT_COUNTS.items():
            baseline = measure_baseline(baseline_name, (size, size), repeat_count=repeat_count)
            print(f"{size}²: {baseline_name} {baseline}")
            print_comparison(preset, partial(prepare_preset, preset, size), baseline, repeat_count)
