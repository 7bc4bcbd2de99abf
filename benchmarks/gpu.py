"""The scan's kernels, and a training step of `mtair-paper`, on CUDA."""

from functools import partial

import torch

from benchmarks.harness.scan_workload import make_scan_operands, run_forward_and_backward
from benchmarks.harness.timing import Workload, measure_seconds
from mtair import choose_scan, four_way_scan
from mtair.scan.dispatch import ScanError
from restorelab.names import DEGRADATIONS
from train.engine.distributed import DistributedContext
from train.engine.objectives import Criterion, sum_losses
from train.engine.run import TrainState
from train.engine.update import Updater
from train.recipe_files import read_recipe
from train.synthesis.examples import Batch

DEVICE = torch.device("cuda")
WARM_UP_STEPS = 4


def measure_milliseconds(workload: Workload, repeat_count: int = 7) -> float:
    def run_synchronously() -> None:
        workload()
        torch.cuda.synchronize()

    return 1000 * measure_seconds(run_synchronously, repeat_count, warm_up=True)


def benchmark_scans() -> None:
    for batch_size in (1, 8):
        operands = make_scan_operands(batch_size, DEVICE)
        for kernel in ("mamba", "triton", "torch"):
            try:
                choose_scan(DEVICE, kernel)
            except ScanError as error:
                print(f"{kernel}: not measured. {error}")
                continue
            forward_ms, total_ms = (
                measure_milliseconds(partial(scan, *operands), 3 if kernel == "torch" else 15)
                for scan in (four_way_scan, partial(run_forward_and_backward, four_way_scan))
            )
            print(
                f"{kernel}, batch {batch_size}: forward {forward_ms:.2f} ms; "
                f"forward and backward {total_ms:.2f} ms"
            )


def prepare_training_step(*overrides: str) -> Workload:
    """Return a warmed-up step of the paper's recipe with `overrides`, on one fixed batch."""
    recipe = read_recipe("mtair-paper", overrides)
    state = TrainState.start(recipe, DEVICE)
    stage = recipe.stages[0]
    criterion = Criterion(state.network, recipe.loss, recipe.bfloat16, recipe.compile)
    updater = Updater(state, DistributedContext())
    image, target = torch.rand(2, stage.batch, 3, stage.patch, stage.patch, device=DEVICE)
    labels = image.new_zeros(stage.batch, len(DEGRADATIONS))
    batch = Batch(image, image, target, labels, labels)

    def run_step() -> None:
        updater.step(sum_losses(criterion(batch, stage.patch, 0.5).values()), 0.5)

    for _ in range(WARM_UP_STEPS):
        run_step()
    return run_step


def main() -> None:
    if not torch.cuda.is_available():
        print("Not measured: there is no GPU.")
        return
    print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
    torch.backends.cudnn.benchmark = True
    default_kernel = choose_scan(DEVICE)
    benchmark_scans()
    print(f"A training step, with the {choose_scan(DEVICE, default_kernel)} scan:")
    eager_ms = measure_milliseconds(prepare_training_step("compile=false", "bfloat16=false"))
    recipe_ms = measure_milliseconds(prepare_training_step())
    print(
        f"eager fp32 {eager_ms:.0f} ms; the recipe's settings {recipe_ms:.0f} ms "
        f"({eager_ms / recipe_ms:.1f}×)"
    )
