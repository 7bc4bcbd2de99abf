"""The baseline networks, untrained, in eager mode."""

import sys
from importlib import import_module
from unittest import mock

import torch

from benchmarks.harness.timing import Workload

NETWORKS: dict[str, tuple[str, dict[str, object]]] = {
    "NAFNet-32": (
        "spandrel.architectures.NAFNet",
        {"width": 32, "enc_blk_nums": [1, 1, 1, 28], "middle_blk_num": 1, "dec_blk_nums": [1] * 4},
    ),
    "Restormer": ("spandrel_extra_arches.architectures.Restormer", {}),
    "MPRNet": (
        "spandrel_extra_arches.architectures.MPRNet",
        {"n_feat": 80, "scale_unetfeats": 48, "scale_orsnetfeats": 32},
    ),
}


def prepare_baseline(name: str, size: tuple[int, int], bfloat16: bool) -> Workload:
    """Return a forward pass at `size` (H,W): in fp32 as published, or in channels-last bf16."""
    # spandrel imports torchvision for other networks, and that fails with a CPU-only torch.
    for submodule in ("", ".ops", ".transforms", ".transforms.functional", ".models", ".utils"):
        sys.modules[f"torchvision{submodule}"] = mock.MagicMock()
    module, options = NETWORKS[name]
    # Another of its networks is decorated with torch.jit.script, which PyTorch has removed.
    with mock.patch("torch.jit.script", lambda function: function, create=True):
        network_class = getattr(import_module(module), module.split(".")[-1])
    network = network_class(**options).eval()
    image = torch.rand(1, 3, *size)
    if bfloat16:
        network = network.to(torch.bfloat16, memory_format=torch.channels_last)
        image = image.to(torch.bfloat16, memory_format=torch.channels_last)
    return torch.inference_mode()(lambda: network(image))
