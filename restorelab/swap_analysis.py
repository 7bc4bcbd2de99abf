"""The swap analysis of a pair of photo files, shared by `restorelab analyse` and the web API."""

from pathlib import Path
from typing import Any

from analysis import describe_swaps
from analysis.study import PairStatistics
from restorelab.errors import PhotoError
from restorelab.photo import read_photo
from restorelab.photo.comparison import PhotoPair

MAX_ANALYSIS_SIZE = 1280  # In pixels. The cost of an SVD is cubic in it.

Report = dict[str, Any]


def analyse_pair(degraded: Path, reference: Path) -> Report:
    """Return the JSON report for the photo `degraded` and its clean `reference`."""
    pair = read_pair(degraded, reference)
    return make_report(PairStatistics.from_pair(pair.to_pair()), pair)


def read_pair(degraded: Path, reference: Path) -> PhotoPair:
    """Read both files, and select the region to analyse, of at most `MAX_ANALYSIS_SIZE` a side."""
    degraded_photo = read_photo(degraded)
    reference_photo = read_photo(reference)
    try:
        return PhotoPair.from_photos(degraded_photo, reference_photo, MAX_ANALYSIS_SIZE)
    except PhotoError as error:
        raise PhotoError(f"{degraded.name}: {error}") from None


def make_report(statistics: PairStatistics, pair: PhotoPair | None = None) -> Report:
    """Return the swaps' PSNR in dB and their interpretation, with the region of `pair` if given."""
    verdict = describe_swaps(statistics.scores, statistics.rank_gains)
    report: Report = {"psnr": statistics.scores, "verdict": verdict}
    if pair is not None:
        report |= {"region": pair.box, "extent": pair.region_description}
    return report
