"""The four-way scan on the CPU (D = 48, N = 16, 128²), compared with mambapy's parallel scan."""

from functools import partial

import torch
from mambapy.mamba import MambaBlock
from torch import Tensor

from benchmarks.harness.runner import measure_in_subprocess
from benchmarks.harness.scan_workload import make_scan_operands, run_forward_and_backward
from benchmarks.harness.timing import Workload
from mtair import four_way_scan
from mtair.scan.torch_backend import DIRECTIONS, to_sequences

REPEAT_COUNT = 9


def scan_with_mambapy(u: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    scan = partial(MambaBlock.selective_scan, None)
    return torch.stack([scan(u[k], delta[k], a[k].T, b[k], c[k], 0) for k in range(DIRECTIONS)])


def prepare_scan(use_mambapy: bool, backward: bool) -> Workload:
    u, delta, a, b, c = make_scan_operands(1, torch.device("cpu"))
    if use_mambapy:  # Reordering the pixels for each direction is excluded from its time.
        u, delta, b, c = (
            to_sequences(operand).movedim(2, 0).contiguous()
            for operand in (u[..., None, :].expand_as(delta), delta, b, c)
        )
    scan = scan_with_mambapy if use_mambapy else four_way_scan
    function = partial(run_forward_and_backward, scan) if backward else scan
    return partial(function, u, delta, a, b, c)


def main() -> None:
    for title, backward in (("Forward", False), ("Forward and backward", True)):
        baseline, ours = (
            measure_in_subprocess(partial(prepare_scan, use_mambapy, backward), REPEAT_COUNT)
            for use_mambapy in (True, False)
        )
        print(f"{title}: mambapy {baseline}; ours {ours}, {baseline.seconds / ours.seconds:.0f}×")
