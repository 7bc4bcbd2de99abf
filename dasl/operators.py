"""DASL's two operators. Both map (B,C,H,W) to the same shape."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class SVEO(nn.Module):
    """Singular vector operator: unshuffle, a nearly orthogonal 1x1 convolution, shuffle.

    Args:
        width: The channel count C.
        ratio: The unshuffle factor r, so the convolution has C r² channels.
        gain: The scale of the orthogonal initialisation.
        groups: The number of diagonal blocks in the convolution's matrix. It must divide C r².
    """

    def __init__(self, width: int, ratio: int = 2, gain: float = 1.0, groups: int = 1) -> None:
        super().__init__()
        self.ratio = ratio
        self.groups = groups
        channels = width * ratio**2
        if ratio < 1:
            raise ValueError(f"ratio must be at least 1, not {ratio}")
        if groups < 1 or channels % groups:
            raise ValueError(f"{channels} unshuffled channels cannot be split into {groups} groups")
        self.mix = nn.Linear(channels // groups, channels, bias=False)
        for matrix in self.get_group_matrices().detach():
            nn.init.orthogonal_(matrix, gain)  # type: ignore[arg-type]

    def get_group_matrices(self) -> Tensor:
        """Return the square matrix of each group, (groups, C r² / groups, C r² / groups)."""
        return self.mix.weight.unflatten(0, (self.groups, -1))

    def make_kernel(self) -> Tensor:
        """Return a (C r², C, r, r) kernel that, at stride r, fuses the unshuffle and the 1x1."""
        matrix = self.mix.weight
        if self.groups > 1:
            matrix = torch.block_diag(*self.get_group_matrices())
        return matrix.unflatten(1, (self.ratio, self.ratio, -1)).movedim(-1, 1)

    def forward(self, x: Tensor) -> Tensor:
        batch_size, channels, height, width = x.shape
        r = self.ratio
        if height % r or width % r:
            padded = F.pad(x, (0, -width % r, 0, -height % r), "replicate")
            return self.forward(padded)[:, :, :height, :width]
        y = F.conv2d(x, self.make_kernel(), stride=r)
        # Shuffling with channels last moves whole pixels, unlike F.pixel_shuffle.
        y = y.movedim(1, -1).unflatten(3, (r, -1)).transpose(2, 3)
        return y.reshape(batch_size, height, width, channels).movedim(-1, 1)


class SVAO(nn.Module):
    """Singular value operator: 1x1 convolutions on the Fourier amplitude, with the phase kept.

    They have no bias, so the operator is invariant to how amplitudes scale with the image size.
    `width` is the channel count. With `window` above 0, a larger input is processed in overlapping
    squares of that size, so a tile gets the same result as it would within the whole image.
    """

    def __init__(self, width: int, window: int = 0) -> None:
        super().__init__()
        self.window = window
        self.amplitude = nn.Sequential(
            nn.Linear(width, width, bias=False), nn.ReLU(), nn.Linear(width, width, bias=False)
        )

    def forward(self, x: Tensor) -> Tensor:
        return (
            self.forward_windowed(x)
            if 0 < self.window < max(x.shape[2:])
            else self.forward_global(x)
        )

    def forward_windowed(self, x: Tensor) -> Tensor:
        """Apply the operator to each window of `x`, and blend the overlaps."""
        rows, row_weights = _get_windows(x.shape[2], self.window, x.device)
        columns, column_weights = _get_windows(x.shape[3], self.window, x.device)
        # (B, window row, window column, y, x, C)
        windows = x.movedim(1, -1)[:, rows[:, None, :, None], columns[None, :, None, :]]
        y = (
            self.forward_global(windows.flatten(0, 2).movedim(-1, 1))
            .movedim(1, -1)
            .reshape(windows.shape)
        )
        y = torch.einsum("bijrcd,irh->bhjcd", y, row_weights.to(y.dtype))
        return torch.einsum("bhjcd,jcw->bhwd", y, column_weights.to(y.dtype)).movedim(-1, 1)

    def forward_global(self, x: Tensor) -> Tensor:
        """Apply the operator with one FFT over all of `x`."""
        # torch.compile gets the strides of an FFT wrong unless it runs over the last axes.
        components = torch.view_as_real(torch.fft.rfft2(x.float().contiguous(), norm="ortho"))
        gain = self.compute_gain(components[..., 0], components[..., 1])
        spectrum = torch.view_as_complex((components * gain[..., None]).contiguous())
        y = torch.fft.irfft2(spectrum, s=x.shape[2:], norm="ortho")
        return y.to(x.dtype, memory_format=torch.channels_last)

    def compute_gain(self, real: Tensor, imaginary: Tensor) -> Tensor:
        """Return each frequency's ratio of output to input amplitude, in the inputs' shape."""
        # The epsilon keeps the gain and its gradient finite at zero amplitude.
        amplitude = (real.square() + imaginary.square() + 1e-6).sqrt()
        transformed = self.amplitude(amplitude.movedim(1, -1).contiguous()).movedim(-1, 1)
        return transformed.abs() / amplitude  # A negative amplitude would invert the phase.


def _get_windows(length: int, window: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the indices (count, size) of windows that overlap by a fifth along one axis, and the
    weights (count, size, length) that blend them."""
    # No `min` or `range` of the length, which tracing for export would freeze at one size.
    axis = torch.arange(length, device=device)
    stride = window - window // 5
    offsets = axis[:window]
    last_start = length - offsets.shape[0]
    starts = torch.arange(0, last_start + stride, stride, device=device).clamp(max=last_start)
    positions = starts[:, None] + offsets
    ramp = torch.minimum(offsets, offsets.flip(0)) + 0.5
    weights = (positions[..., None] == axis) * ramp[:, None]
    return positions, weights / weights.sum((0, 1))
