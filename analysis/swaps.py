"""Swaps SVD and FFT components between a degraded image and its clean reference."""

from functools import cached_property
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from scipy import fft, linalg

from analysis.metrics import Array, convert_mse_to_psnr, psnr

SVD_SWAPS = ("clean_vectors", "clean_values")
FFT_SWAPS = ("clean_phase", "clean_amplitude")
SWAPS = SVD_SWAPS + FFT_SWAPS
Band = tuple[float, float]
FULL_BAND: Band = (0, np.inf)
GAIN_BAND_ROWS = 128  # Small enough to stay in the CPU cache.


class SVD(NamedTuple):
    """The reduced SVD of each channel."""

    u: Array  # (C, H, K)
    values: Array  # (C, K)
    vt: Array  # (C, K, W)

    def select_ranks(self, ranks: slice) -> "SVD":
        return SVD(self.u[:, :, ranks], self.values[:, ranks], self.vt[:, ranks])

    def compose(self) -> Array:
        """Return U diag(values) Vᵀ, (C,H,W)."""
        return (self.u * self.values[:, None]) @ self.vt


class SwapResult(NamedTuple):
    image: Array
    psnr: float


class RankGains(NamedTuple):
    """The PSNR gained, in dB, by swapping ranks 1 to k, for each k of `rank_counts`."""

    rank_counts: Array
    gains: dict[str, Array]  # By the names in SVD_SWAPS.


def get_rank_slice(band: Band, rank_count: int) -> slice:
    """Return the indices of the ranks in `band`, which is inclusive and counts from 1."""
    low, high = sorted(band)
    return slice(max(int(low) - 1, 0), int(min(high, rank_count)))


class ImageDecomposition:
    """One (H,W,C) image, with its SVD and FFT computed on first use."""

    def __init__(self, image: Array) -> None:
        self.image = image
        self.planes = np.ascontiguousarray(np.moveaxis(image, 2, 0), np.float32)

    @cached_property
    def svd(self) -> SVD:
        # NumPy's would work in float64, at twice the cost.
        factors = (linalg.svd(plane, full_matrices=False) for plane in self.planes)
        return SVD(*map(np.stack, zip(*factors, strict=True)))

    @cached_property
    def spectrum(self) -> Array:
        return fft.rfft2(self.planes)

    @cached_property
    def amplitude(self) -> Array:
        return np.abs(self.spectrum)

    @cached_property
    def phase(self) -> Array:
        """The phase of each coefficient, as a unit complex number."""
        ones = np.ones_like(self.spectrum)
        return np.divide(self.spectrum, self.amplitude, out=ones, where=self.amplitude > 1e-20)

    @cached_property
    def frequency(self) -> Array:
        """The radial frequency of each coefficient, in 0..1, where 1 is the diagonal maximum."""
        height, width = self.planes.shape[1:]
        cycles = np.hypot(fft.fftfreq(height)[:, None], fft.rfftfreq(width))
        return cycles / np.hypot(0.5, 0.5)

    def get_frequency_mask(self, band: Band) -> Array:
        """Return whether each coefficient's frequency is in `band`, which is inclusive."""
        return (self.frequency >= min(band)) & (self.frequency <= max(band))

    def invert_spectrum(self, spectrum: Array) -> Array:
        """Return the (C,H,W) planes whose real FFT is `spectrum`."""
        return fft.irfft2(spectrum, self.planes.shape[1:])

    def reconstruct_from_ranks(self, rank_count: int) -> Array:
        """Return the image rebuilt from its `rank_count` largest singular values (DASL, Fig. 5)."""
        return _to_image(self.svd.select_ranks(slice(rank_count)).compose())

    def get_storage_fraction(self, rank_count: int) -> float:
        """Return the storage for `rank_count` ranks as a fraction of the image's, at most 1."""
        height, width = self.planes.shape[1:]
        return min(rank_count * (height + width) / (height * width), 1)

    def reconstruct_from_frequencies(self, fraction: float) -> Array:
        """Return the image rebuilt from the lowest `fraction`, in 0..1, of its frequencies."""
        mask = self.frequency <= np.quantile(self.frequency, fraction)
        return _to_image(self.invert_spectrum(self.spectrum * mask))


class Pair:
    """A degraded and a clean image, (H,W,C) in 0..1, each decomposed once for all swaps."""

    def __init__(self, degraded: Array, clean: Array) -> None:
        if degraded.ndim != 3 or degraded.shape != clean.shape:
            raise ValueError(
                "degraded and clean must have the same (H,W,C) shape, "
                f"not {degraded.shape} and {clean.shape}."
            )
        self.degraded = ImageDecomposition(degraded)
        self.clean = ImageDecomposition(clean)
        self.rank_count: int = min(clean.shape[:2])
        # Each cache holds the latest entry per swap, so a change of amount is cheap.
        self._residual_cache: dict[str, tuple[Band, Array]] = {}
        self._result_cache: dict[str, tuple[tuple[float, Band], SwapResult]] = {}

    def swap(self, name: str, amount: float = 1, band: Band = FULL_BAND) -> Array:
        """Return the degraded image, in 0..1, with one component taken from the clean image.

        Args:
            name: One of SWAPS.
            amount: The blend, from 0 (the degraded image) to 1 (the full swap).
            band: The inclusive range of ranks (from 1) or frequencies (0..1) to swap.
        """
        if name not in SWAPS:
            raise ValueError(f"Unknown swap {name!r}; choose from {', '.join(SWAPS)}.")
        cached = self._residual_cache.get(name)
        if cached is None or cached[0] != band:
            cached = band, self._compute_residual(name, band)
            self._residual_cache[name] = cached
        return (self.degraded.image + np.float32(amount) * cached[1]).clip(0, 1)

    def _compute_residual(self, name: str, band: Band) -> Array:
        degraded = self.degraded
        clean = self.clean
        if name in SVD_SWAPS:
            left, right = self._get_residual_factors(name, get_rank_slice(band, self.rank_count))
            residual = left @ right
        else:
            if name == "clean_phase":
                swapped = degraded.amplitude * clean.phase
            else:
                swapped = clean.amplitude * degraded.phase
            in_band = degraded.get_frequency_mask(band)
            residual = degraded.invert_spectrum((swapped - degraded.spectrum) * in_band)
        return np.ascontiguousarray(np.moveaxis(residual, 0, 2))

    def _get_residual_factors(self, name: str, ranks: slice) -> tuple[Array, Array]:
        """Return (C,H,N) and (C,N,W) factors of the change that an SVD swap makes at `ranks`."""
        u, values, vt = self.degraded.svd.select_ranks(ranks)
        clean = self.clean.svd.select_ranks(ranks)
        if name == "clean_values":
            return u * (clean.values - values)[:, None], vt
        weights = values[:, None]
        return np.dstack([clean.u * weights, u * -weights]), np.hstack([clean.vt, vt])

    @cached_property
    def rank_gains(self) -> RankGains:
        """The gains after 1, 2, 3, 4, 6, 8, 12, 16, 24... ranks, and after all of them."""
        steps = np.outer([2, 3], 2 ** np.arange(self.rank_count.bit_length()))
        rank_counts = np.unique(np.append(steps, 1).clip(max=self.rank_count))
        gains = {
            name: self._score_rank_counts(name, rank_counts) - self.input_psnr for name in SVD_SWAPS
        }
        return RankGains(rank_counts, gains)

    def _score_rank_counts(self, name: str, rank_counts: Array) -> Array:
        """Clipping rules out a closed form, so each count costs one pass over the image."""
        factors = [
            self._get_residual_factors(name, slice(*bounds))
            for bounds in pairwise([0, *rank_counts])
        ]
        squared_errors = np.zeros(len(factors))
        channel_count, height, _ = self.clean.planes.shape
        for channel, top in product(range(channel_count), range(0, height, GAIN_BAND_ROWS)):
            band = channel, slice(top, top + GAIN_BAND_ROWS)
            swapped = self.degraded.planes[band].copy()
            for index, (left, right) in enumerate(factors):
                swapped += left[band].dot(right[channel])
                error = swapped.clip(0, 1)
                error -= self.clean.planes[band]
                squared_errors[index] += np.vdot(error, error)
        return np.array([*map(convert_mse_to_psnr, squared_errors / self.clean.planes.size)])

    def compute_psnr(self, image: Array) -> float:
        """Return the PSNR of `image` against the clean image, in dB."""
        return psnr(image, self.clean.image)

    def evaluate_swap(self, name: str, amount: float = 1, band: Band = FULL_BAND) -> SwapResult:
        """Return the result of `swap` for these arguments, and its PSNR."""
        cached = self._result_cache.get(name)
        if cached is None or cached[0] != (amount, band):
            image = self.swap(name, amount, band)
            cached = (amount, band), SwapResult(image, self.compute_psnr(image))
            self._result_cache[name] = cached
        return cached[1]

    @cached_property
    def input_psnr(self) -> float:
        return self.compute_psnr(self.degraded.image)

    @cached_property
    def scores(self) -> dict[str, float]:
        """The PSNR of the input and of each full swap."""
        swapped = {name: self.evaluate_swap(name).psnr for name in SWAPS}
        return {"input": self.input_psnr} | swapped

    def spectra(self) -> tuple[Array, Array]:
        """Return the degraded and clean singular values, averaged over channels (DASL, Fig. 2b)."""
        return self.degraded.svd.values.mean(0), self.clean.svd.values.mean(0)

    def vector_difference(self) -> Array:
        """Return ‖u vᵀ - u' v'ᵀ‖ at each rank (DASL, Fig. 2c): 0 if equal, √2 if unrelated.

        An SVD may flip the signs of u and v together, which leaves u vᵀ unchanged.
        """
        degraded = self.degraded.svd
        clean = self.clean.svd
        cosine = (degraded.u * clean.u).sum(1) * (degraded.vt * clean.vt).sum(2)
        return np.sqrt((2 - 2 * cosine).clip(0)).mean(0)


def _to_image(planes: Array) -> Array:
    return np.moveaxis(planes.clip(0, 1), 0, 2)
