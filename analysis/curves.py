"""How the degraded image, a partial swap and the clean image differ, by rank and by frequency."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from analysis.metrics import Array
from analysis.swaps import Band, Pair, get_rank_slice

RING_COUNT = 100


class Curves(NamedTuple):
    """One quantity, at each rank or frequency of `x`."""

    x: Array
    degraded: Array
    swapped: Array
    clean: Array


class SwapCurves:
    """The curves of each swap of `pair`, averaged over channels and before clipping.

    `amount` and `band` are those of `Pair.swap`. What depends on neither is computed once.
    A curve by frequency has the mean over each ring of width 0.01 that has a coefficient, at the
    ring's upper edge; frequency 0 is a ring of its own.
    """

    def __init__(self, pair: Pair) -> None:
        self.pair = pair
        frequency = pair.degraded.frequency
        self._ring_indices = np.ceil(frequency * RING_COUNT - 1e-9).astype(np.intp).ravel()
        # The real FFT omits the mirror image of each column but the first and the Nyquist one.
        columns = np.arange(frequency.shape[1])
        weights = np.where(2 * columns % pair.clean.planes.shape[2] == 0, 1.0, 2.0)
        self._weights = np.broadcast_to(weights, frequency.shape)
        self._ring_sizes = np.bincount(self._ring_indices, self._weights.ravel())
        self._rings = np.flatnonzero(self._ring_sizes)
        self._phase_cache: tuple[float, Array] | None = None  # For the latest amount.

    def compute_curves(self, name: str, amount: float, band: Band) -> Curves:
        """Return the curves of the component that the swap `name` replaces.

        They are the singular values, the vector difference, the amplitude in 8-bit levels, or the
        absolute phase difference in degrees. The two differences are from the clean image.
        """
        if name == "clean_values":
            return self._blend_ranks(*self.pair.spectra(), amount, band)
        if name == "clean_vectors":
            difference = self._vector_difference
            return self._blend_ranks(difference, np.zeros_like(difference), amount, band)
        if name == "clean_amplitude":
            degraded, clean = self._amplitudes
            blended = degraded + amount * (clean - degraded)
        else:
            degraded = self._phase_difference
            blended = self._get_blended_phase_difference(amount)
        swapped = np.where(self.pair.degraded.get_frequency_mask(band), blended, degraded)
        return self._unswapped_curves[name]._replace(swapped=self._average_rings(swapped))

    def _blend_ranks(self, degraded: Array, clean: Array, amount: float, band: Band) -> Curves:
        ranks = get_rank_slice(band, len(clean))
        swapped = degraded.copy()
        swapped[ranks] = (1 - amount) * degraded[ranks] + amount * clean[ranks]
        return Curves(np.arange(1, len(clean) + 1), degraded, swapped, clean)

    def _average_rings(self, values: Array) -> Array:
        sums = np.bincount(self._ring_indices, (values * self._weights).ravel())
        return sums[self._rings] / self._ring_sizes[self._rings]

    @cached_property
    def _vector_difference(self) -> Array:
        return self.pair.vector_difference()

    @cached_property
    def _amplitudes(self) -> tuple[Array, Array]:
        """The degraded and the clean amplitudes, scaled so that frequency 0 is the mean level."""
        scale = 255 / self.pair.clean.planes[0].size
        return scale * self.pair.degraded.amplitude.mean(0), scale * self.pair.clean.amplitude.mean(
            0
        )

    @cached_property
    def _relative_phase(self) -> Array:
        return self.pair.degraded.phase * self.pair.clean.phase.conj()

    @cached_property
    def _phase_difference(self) -> Array:
        return _compute_mean_angle(self._relative_phase)

    def _get_blended_phase_difference(self, amount: float) -> Array:
        if self._phase_cache is None or self._phase_cache[0] != amount:
            # A blend of two images blends their coefficients, not their angles.
            blended = np.float32(1 - amount) * self._relative_phase + np.float32(amount)
            self._phase_cache = amount, _compute_mean_angle(blended)
        return self._phase_cache[1]

    @cached_property
    def _unswapped_curves(self) -> dict[str, Curves]:
        frequencies = self._rings / RING_COUNT
        degraded, clean = map(self._average_rings, self._amplitudes)
        phase = self._average_rings(self._phase_difference)
        return {
            "clean_amplitude": Curves(frequencies, degraded, degraded, clean),
            "clean_phase": Curves(frequencies, phase, phase, np.zeros_like(phase)),
        }


def _compute_mean_angle(coefficients: Array) -> Array:
    """Return the absolute angle of (C,H,W) `coefficients` in degrees, averaged over channels."""
    return np.abs(np.angle(coefficients, deg=True)).mean(0)
