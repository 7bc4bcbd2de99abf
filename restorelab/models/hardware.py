"""Selects the device, the precision and the scan kernel."""

import os
from contextlib import AbstractContextManager

import torch

from mtair.scan.dispatch import ScanError, choose_scan
from restorelab.errors import SettingError
from restorelab.models.apple_gpu import matches_cpu
from restorelab.process import is_zerogpu

APPLE_GPU = torch.device("mps")


def get_inference_device() -> torch.device:
    """Return the detail stage's device. RESTORELAB_APPLE_GPU=0 excludes an Apple GPU."""
    enabled = torch.backends.mps.is_available() and os.environ.get("RESTORELAB_APPLE_GPU") != "0"
    return APPLE_GPU if enabled and matches_cpu(APPLE_GPU) else get_training_device()


def get_training_device() -> torch.device:
    """Return CUDA or the CPU. The Apple GPU's check covers neither gradients nor synthesis.

    ZeroGPU reports CUDA as available, but provides it only inside a `spaces.GPU` function.
    """
    return torch.device("cuda" if torch.cuda.is_available() and not is_zerogpu() else "cpu")


def has_fast_bfloat16(device: torch.device) -> bool:
    """Return whether `device` has bf16 instructions. Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def enable_mixed_precision(device: torch.device) -> AbstractContextManager[object]:
    """Return a context that autocasts to bf16 if that is fast on `device`."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device))


def get_scan_kernel(device: torch.device) -> str:
    """Return the name of MTAIR's scan kernel on `device`. The first call selects it."""
    try:
        return choose_scan(device)
    except ScanError as error:
        raise SettingError(str(error)) from error


def describe_scan(device: torch.device) -> str:
    return f"MTAIR's scan uses the {get_scan_kernel(device)} kernel."
