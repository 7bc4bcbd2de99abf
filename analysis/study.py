"""The statistics of DASL's Fig. 2 and Table I, over many pairs."""

import statistics
import timeit
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from analysis.metrics import Array
from analysis.swaps import SVD_SWAPS, ImageDecomposition, Pair, RankGains

TABLE_I_SHAPE = (64, 128, 128)


@dataclass(frozen=True)
class PairStatistics:
    """One pair's PSNR scores in dB, three curves with one value per rank, and its gains."""

    scores: dict[str, float]
    degraded_values: Array
    clean_values: Array
    vector_difference: Array
    rank_gains: RankGains

    @classmethod
    def from_pair(cls, pair: Pair) -> "PairStatistics":
        return cls(pair.scores, *pair.spectra(), pair.vector_difference(), pair.rank_gains)


def average_statistics(study: Sequence[PairStatistics]) -> PairStatistics:
    """Return the means over `study`, at the ranks that all its pairs have."""
    rank_count = min(len(item.clean_values) for item in study)
    curves = [
        [
            curve[:rank_count]
            for curve in (item.degraded_values, item.clean_values, item.vector_difference)
        ]
        for item in study
    ]
    scores = {key: statistics.fmean(item.scores[key] for item in study) for key in study[0].scores}
    degraded_values, clean_values, vector_difference = np.mean(curves, 0)
    rank_gains = _average_rank_gains([item.rank_gains for item in study])
    return PairStatistics(scores, degraded_values, clean_values, vector_difference, rank_gains)


def _average_rank_gains(study: Sequence[RankGains]) -> RankGains:
    """Return the mean gains. Beyond its last rank, a pair keeps the gain of its full swap."""
    rank_counts = max((item.rank_counts for item in study), key=lambda counts: counts[-1])
    gains = {}
    for name in SVD_SWAPS:
        curves = [np.interp(rank_counts, item.rank_counts, item.gains[name]) for item in study]
        gains[name] = np.mean(curves, 0)
    return RankGains(rank_counts, gains)


def compute_mean_error(study: Sequence[PairStatistics], key: str) -> float:
    """Return the mean RMS error in 8-bit levels, for `key` "input" or a swap's name."""
    return statistics.fmean(255 * 10 ** (-item.scores[key] / 20) for item in study)


def count_vector_wins(study: Sequence[PairStatistics]) -> int:
    """Return the number of pairs where clean vectors score higher than clean values."""
    return sum(item.scores["clean_vectors"] > item.scores["clean_values"] for item in study)


def time_decompositions(shape: tuple[int, ...] = TABLE_I_SHAPE) -> dict[str, dict[str, float]]:
    """Return the median milliseconds to decompose and compose a (C,H,W) array, by SVD and FFT."""

    def measure_milliseconds(function: Callable[[], object]) -> float:
        return 1000 * statistics.median(timeit.repeat(function, number=1, repeat=3))

    # Planar in memory, so that no copy is timed.
    image = np.moveaxis(np.random.default_rng(0).random(shape, np.float32), 0, 2)
    decomposition = ImageDecomposition(image)
    svd = decomposition.svd
    spectrum = decomposition.spectrum
    return {
        "svd": {
            "decompose": measure_milliseconds(lambda: ImageDecomposition(image).svd),
            "compose": measure_milliseconds(svd.compose),
        },
        "fft": {
            "decompose": measure_milliseconds(lambda: ImageDecomposition(image).spectrum),
            "compose": measure_milliseconds(lambda: decomposition.invert_spectrum(spectrum)),
        },
    }
