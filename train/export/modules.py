"""Traceable equivalents of the modules that depend on the input size, or that ONNX lacks.

While a module is traced its sizes are tensors. An `if` or a `max` on one would fix the traced size
in the file, so these modules only do arithmetic on them.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dasl import SVAO, SVEO
from dasl.blocks import CAB
from mtair.blocks import VisionStateSpace
from mtair.scan import torch_backend
from train.export.recurrence import Recurrence


class TraceableStateSpace(VisionStateSpace):
    def scan(self, u: Tensor, step: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
        return torch_backend.scan(u, F.softplus(step), a, b, c, Recurrence.apply)


class TraceableCAB(CAB):
    """Computes with channels first, which is ONNX Runtime's layout."""

    def compute_local_gates(self, residual: Tensor) -> Tensor:
        (pool_rows, rows), (pool_columns, columns) = self.make_band_weights(residual)
        means = pool_rows @ (residual @ pool_columns.T)
        return rows @ self.gate(means.movedim(1, -1)).movedim(-1, 1) @ columns.T


class TraceableSVEO(SVEO):
    """Uses `pixel_shuffle`, which suits ONNX Runtime's channels-first layout.

    It does not pad, since the networks' sizes are multiples of `ratio`.
    """

    def forward(self, x: Tensor) -> Tensor:
        r = self.ratio
        channels = self.mix.out_features
        kernel = self.make_kernel().unflatten(0, (r * r, -1)).transpose(0, 1)
        kernel = kernel.reshape(
            channels, channels // (r * r), r, r
        )  # The exporter needs its shape.
        return F.pixel_shuffle(F.conv2d(x, kernel, stride=r), r)


class TraceableSVAO(SVAO):
    """The Fourier transform as products of real matrices, since a trace has no complex numbers."""

    def forward(self, x: Tensor) -> Tensor:
        return self.forward_windowed(x) if self.window else self.forward_global(x)

    def forward_global(self, x: Tensor) -> Tensor:
        height, width = x.shape[2:]
        cos_y, sin_y = _make_dft_matrices(height, height)
        cos_x, sin_x = _make_dft_matrices(width // 2 + 1, width)

        def transform_y(real: Tensor, imaginary: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
            return real @ cos_y + imaginary @ sin, imaginary @ cos_y - real @ sin

        real, imaginary = transform_y((x @ cos_x.T).mT, (x @ -sin_x.T).mT, sin_y)  # (B,C,fx,fy)
        gain = self.compute_gain(real, imaginary)
        real, imaginary = transform_y(real * gain, imaginary * gain, -sin_y)
        # Each frequency also represents its conjugate, except for DC and Nyquist.
        multiplicity = 1 + (2 * torch.arange(width // 2 + 1) % width > 0).float()[:, None]
        return real.mT @ (multiplicity * cos_x) - imaginary.mT @ (multiplicity * sin_x)


def _make_dft_matrices(frequency_count: int, length: int) -> tuple[Tensor, Tensor]:
    """Return the orthonormal DFT's cosines and sines, each (frequency_count, length)."""
    phase_indices = torch.arange(frequency_count)[:, None] * torch.arange(length) % length
    angle = 2 * math.pi * phase_indices.float() / length
    return angle.cos() / length**0.5, angle.sin() / length**0.5


TRACEABLE_CLASSES: dict[type[nn.Module], type[nn.Module]] = {
    VisionStateSpace: TraceableStateSpace,
    CAB: TraceableCAB,
    SVEO: TraceableSVEO,
    SVAO: TraceableSVAO,
}


def make_traceable(network: nn.Module) -> None:
    """Replace the classes of `network`'s modules in place. Their weights stay."""
    for module in network.modules():
        module.__class__ = TRACEABLE_CLASSES.get(type(module), type(module))
