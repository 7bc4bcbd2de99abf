"""Measurement of wall time and peak memory."""

import re
import statistics
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

Workload = Callable[[], object]


class Measurement(NamedTuple):
    seconds: float
    peak_gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {self.peak_gigabytes:.2f} GB"


def measure_seconds(workload: Workload, repeat_count: int = 3, *, warm_up: bool = False) -> float:
    """Return the median time of `repeat_count` calls, after an untimed call if `warm_up`."""
    if warm_up:
        workload()
    return statistics.median(timeit.repeat(workload, number=1, repeat=repeat_count))


def read_peak_gigabytes(pid: int) -> float:
    """Return the peak resident memory of a running Linux process, excluding its children."""
    match = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(match[1]) * 1024 / 1e9 if match else 0
