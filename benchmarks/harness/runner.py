"""Measures each workload in a separate process, to isolate its peak memory."""

import ctypes
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple
from unittest import mock

import torch

from benchmarks.harness.baselines import prepare_baseline
from benchmarks.harness.timing import Measurement, Workload, measure_seconds, read_peak_gigabytes
from restorelab.models.hardware import has_fast_bfloat16
from restorelab.process import M_TRIM_THRESHOLD

M_MMAP_MAX = -4
# A picklable function that returns the workload. Its own time is not measured.
Setup = Callable[[], Workload]


class Baseline(NamedTuple):
    float32: Measurement
    bfloat16: Measurement | None  # None if the processor has no bf16 instructions.

    def __str__(self) -> str:
        return f"fp32 {self.float32}" + (f"; bf16 {self.bfloat16}" if self.bfloat16 else "")


def measure_in_subprocess(setup: Setup, repeat_count: int, bfloat16: bool = True) -> Measurement:
    """Return the median time on the CPU after one warm-up call, and the peak memory."""
    with (
        mock.patch.dict(os.environ, CUDA_VISIBLE_DEVICES=""),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        return pool.submit(_measure_workload, setup, repeat_count, bfloat16).result()


def measure_baseline(
    name: str, tile_size: tuple[int, int], tile_count: int = 1, repeat_count: int = 3
) -> Baseline:
    """Measure the network `name` on one tile, and multiply its time by `tile_count`."""

    def measure_precision(bfloat16: bool) -> Measurement:
        setup = partial(prepare_baseline, name, tile_size, bfloat16)
        tile = measure_in_subprocess(setup, repeat_count)
        return tile._replace(seconds=tile.seconds * tile_count)

    has_bfloat16 = has_fast_bfloat16(torch.device("cpu"))
    return Baseline(measure_precision(False), measure_precision(True) if has_bfloat16 else None)


def print_comparison(name: str, setup: Setup, baseline: Baseline, repeat_count: int = 3) -> None:
    """Print each precision's speed-up over the baseline in fp32, and bf16's over it in bf16."""
    for bfloat16 in (True, False) if baseline.bfloat16 else (False,):
        measurement = measure_in_subprocess(setup, repeat_count, bfloat16)
        line = f"{measurement}, {baseline.float32.seconds / measurement.seconds:.1f}× its fp32"
        if bfloat16 and baseline.bfloat16:
            line += f", {baseline.bfloat16.seconds / measurement.seconds:.1f}× its bf16"
        print(f"  {name}, {'bf16' if bfloat16 else 'fp32'}: {line}", flush=True)


def _measure_workload(setup: Setup, repeat_count: int, bfloat16: bool) -> Measurement:
    # The allocator keeps its memory. Otherwise page faults dominate the baselines' time.
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, -1)
    if not bfloat16:
        mock.patch("restorelab.models.hardware.has_fast_bfloat16", return_value=False).start()
    seconds = measure_seconds(setup(), repeat_count, warm_up=True)
    return Measurement(seconds, read_peak_gigabytes(os.getpid()))
