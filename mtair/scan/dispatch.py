"""The four-way selective scan (2D-SSM), and the dispatch to its kernels.

Along each direction, per channel d and state n:

    h[t] = exp(delta[t, d] * a[n, d]) * h[t - 1] + delta[t, d] * u[t, d] * b[t, n]
    y[t, d] = sum over n of c[t, n] * h[t]

The directions are rows, columns, rows backwards and columns backwards. Their outputs are summed.
"""

import math
import os
from collections.abc import Callable
from importlib import import_module

import torch
import torch.nn.functional as F
from torch import Tensor

from mtair.scan import torch_backend
from mtair.scan.torch_backend import DIRECTIONS

KERNELS = ("mamba", "triton", "numba", "torch")
PREFERRED_KERNELS = {"cuda": ("mamba", "triton"), "cpu": ("numba",)}
KERNEL_ENV_VAR = "MTAIR_SCAN"

_selected_kernels: dict[str, tuple[str, Callable[..., Tensor]]] = {}


class ScanError(RuntimeError):
    """The requested kernel is unknown or does not work."""


def four_way_scan(
    u: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor, *, softplus: bool = False
) -> Tensor:
    """Scan `u` (B,H,W,D) with `delta` (B,H,W,4,D) >= 0, `a` (4,N,D) <= 0, `b`, `c` (B,H,W,4,N).

    With `softplus`, that function is first applied to `delta`, which may then have either sign.
    The result has the shape of `u`, in float32.
    """
    if u.device.type not in _selected_kernels:
        choose_scan(u.device)
    name, scan = _selected_kernels[u.device.type]
    u, delta, a, b, c = (tensor.float() for tensor in (u, delta, a, b, c))
    if softplus and name == "numba" and not torch.is_grad_enabled():
        return scan(u, delta, a, b, c, fuse_softplus=True)  # Saves passes over the largest operand.
    return scan(u, F.softplus(delta) if softplus else delta, a, b, c)


def choose_scan(device: torch.device, kernel: str | None = None) -> str:
    """Select the kernel for `device`'s type, and return its name.

    It is `kernel` (one of KERNELS), or the value of MTAIR_SCAN, or else the first preferred kernel
    that works. The selection persists until another `kernel` is passed.
    """
    if kernel is None and device.type in _selected_kernels:
        return _selected_kernels[device.type][0]
    requested = kernel or os.environ.get(KERNEL_ENV_VAR)
    if requested and requested not in KERNELS:
        raise ScanError(f"Unknown scan kernel {requested!r}; choose one of {', '.join(KERNELS)}.")
    for name in [requested] if requested else PREFERRED_KERNELS.get(device.type, ()):
        try:
            _selected_kernels[device.type] = name, _load_kernel(name, device)
            return name
        except Exception as error:  # mamba-ssm can import, and then raise anything when called.
            if requested:
                raise ScanError(f"The {name} scan does not work on {device}: {error!r}") from error
    _selected_kernels[device.type] = "torch", torch_backend.scan
    return "torch"


def _load_kernel(name: str, device: torch.device) -> Callable[..., Tensor]:
    """Import the kernel `name`, and check it against the PyTorch one on a tiny input."""
    scan: Callable[..., Tensor] = import_module(f"mtair.scan.{name}_backend").scan
    delta_shape = (1, 2, 3, DIRECTIONS, 2)
    u, delta, a, b, c = (
        torch.linspace(0.1, 1, math.prod(shape), device=device).view(shape)
        for shape in [(1, 2, 3, 2), delta_shape, (DIRECTIONS, 2, 2), delta_shape, delta_shape]
    )
    if not torch.allclose(scan(u, delta, -a, b, c), torch_backend.scan(u, delta, -a, b, c), 1e-3):
        raise ScanError("its output differs from the PyTorch kernel's")
    return scan
