"""`restorelab.restore` on a decoded photo, compared with NAFNet-32's forward pass."""

import tempfile
from functools import partial
from pathlib import Path

import restorelab
from benchmarks.harness.photos import SIZES, write_example
from benchmarks.harness.runner import measure_baseline, print_comparison
from benchmarks.harness.timing import Workload
from restorelab.names import BUNDLED_MODELS
from restorelab.photo import read_photo

# Rows and columns of non-overlapping tiles. Untiled, NAFNet would need over 20 GB for 12 MP.
BASELINE_GRIDS = {"0.2 MP": (1, 1), "1 MP": (1, 1), "2.4 MP": (1, 2), "12 MP": (3, 4)}


def prepare_restoration(model: str, size: str) -> Workload:
    with tempfile.TemporaryDirectory() as directory:
        return partial(restorelab.restore, read_photo(write_example(Path(directory), size)), model)


def main() -> None:
    for size, (row_count, column_count) in BASELINE_GRIDS.items():
        height, width = SIZES[size]
        tile_size = height // row_count, width // column_count
        baseline = measure_baseline("NAFNet-32", tile_size, row_count * column_count)
        print(f"{size}: NAFNet-32 {baseline}")
        for model in BUNDLED_MODELS:
            print_comparison(model, partial(prepare_restoration, model, size), baseline)
