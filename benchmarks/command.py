"""The command's time and peak memory, from a cold start."""

import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL.PngImagePlugin import putchunk

from benchmarks.harness.photos import SIZES, write_example
from benchmarks.harness.timing import Measurement, read_peak_gigabytes

OVERSIZED = "Rejecting 400 MP"


def measure_python(*arguments: object, expected_status: int) -> Measurement:
    command = [sys.executable, *map(str, arguments)]
    start_time = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak_gigabytes = 0.0
    while process.poll() is None:
        peak_gigabytes = max(peak_gigabytes, read_peak_gigabytes(process.pid))
        time.sleep(0.01)
    if process.returncode != expected_status:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Measurement(time.perf_counter() - start_time, peak_gigabytes)


def write_oversized_png(path: Path) -> Path:
    """Write a PNG header that declares 20000×20000 RGB pixels, with no pixel data."""
    with path.open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        putchunk(file, b"IHDR", struct.pack(">II5B", 20000, 20000, 8, 2, 0, 0, 0))
        putchunk(file, b"IDAT")
        putchunk(file, b"IEND")
    return path


def main() -> None:
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        restore = ("-m", "restorelab", "restore", "--overwrite", "--output", directory / "out")
        commands = {
            "import torch": ("-c", "import torch"),
            "--help": ("-m", "restorelab", "--help"),
            OVERSIZED: (*restore, write_oversized_png(directory / "oversized.png")),
        } | {size: (*restore, write_example(directory, size)) for size in SIZES}
        medians = {}
        for title, arguments in commands.items():
            repeat_count = 3 if title == "0.2 MP" or title not in SIZES else 1
            measurements = sorted(
                measure_python(*arguments, expected_status=1 if title == OVERSIZED else 0)
                for _ in range(repeat_count)
            )
            medians[title] = measurements[repeat_count // 2]
            ratio = medians[title].seconds / medians["import torch"].seconds
            print(f"{title}: {medians[title]}, {ratio:.2f}× import torch", flush=True)
