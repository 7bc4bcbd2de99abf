"""Helpers for making test files and running the programs."""

import os
import socket
import struct
import subprocess
import sys
import time
import urllib.request
import zlib
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from analysis import psnr
from restorelab.examples import EXAMPLES
from restorelab.models.hardware import get_inference_device
from restorelab.photo import read_photo
from restorelab.presets import PRESETS

DEVICE = get_inference_device()
ROOT = Path(__file__).parent.parent
# Each backbone at a size that trains in moments.
SMALL = {
    "mtair": {"widths": [32, 32, 32, 32], "depths": [1, 1, 1, 1], "states": 2},
    "dasl": {"widths": [8, 16, 16, 16], "depths": [0, 2, 2, 1]},
    "mprnet": {"width": 16, "step": 4, "extra": 4, "depth": 2},
    "dgunet": {"width": 16, "step": 4, "extra": 4, "stages": 3, "rank": 2, "hidden": 8},
    "airnet": {"width": 8, "groups": 2, "depth": 1},
    "scene": {"side": 96},
}
SMALL_SCENES = {
    "mtair-scene": {"widths": [16, 16, 32, 32], "depths": [0, 0, 1, 1], "states": 2, "side": 96},
    "dasl-scene": {"widths": [16, 16, 16, 16], "depths": [0, 0, 2, 1], "side": 96},
}
EXAMPLE = {example.degradation: example for example in EXAMPLES}


def get_small_sizes(preset):
    return SMALL_SCENES.get(preset) or SMALL[PRESETS[preset]["backbone"]]


def get_small_architecture(preset):
    return PRESETS[preset] | get_small_sizes(preset)


def compute_psnr(photo, reference):
    return psnr(read_photo(photo).to_rgb(), read_photo(reference).to_rgb())


def make_small_photo(height=40, width=56):
    """Part of a real photo, (H,W,3) uint8, with no symmetry."""
    pixels = np.asarray(Image.open(EXAMPLE["noise"].clean))
    return pixels[90 : 90 + height, 180 : 180 + width].copy()


def save_image(path, pixels=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(make_small_photo() if pixels is None else pixels).save(path, **options)
    return path


def write_png_with_size(path, width, height):
    """A tiny file whose header promises a huge picture."""
    content = bytearray(save_image(path).read_bytes())
    content[16:24] = struct.pack(">II", width, height)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    return path


def run_module(module, *arguments, **options):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT, **options)


@contextmanager
def run_server(command, log, cwd=ROOT, port=None, **environment):
    """Start the app on a loopback port, by default a free one, and yield its address."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = port or probe.getsockname()[1]
    address = f"http://127.0.0.1:{port}"
    environment = os.environ | {"GRADIO_SERVER_PORT": str(port)} | environment
    with log.open("w") as output:
        server = subprocess.Popen(command, cwd=cwd, env=environment, stdout=output, stderr=output)
    try:
        for _ in range(900):
            assert server.poll() is None, log.read_text()
            try:
                urllib.request.urlopen(f"{address}/config").close()
                break
            except OSError:
                time.sleep(0.2)
        yield address
    finally:
        server.terminate()
        server.wait(30)
    assert server.returncode == 0, log.read_text()
