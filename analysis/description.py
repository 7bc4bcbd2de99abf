"""Describes the swap scores of one pair in prose."""

from collections.abc import Collection, Mapping

import numpy as np

from analysis.metrics import MAX_PSNR
from analysis.swaps import FFT_SWAPS, SVD_SWAPS, RankGains

NEAR_IDENTICAL_DB = 45
MIN_GAIN_DB = 1
MAX_TONE_RANK = 4  # The first few ranks determine brightness and contrast.
COMPONENT_NAMES = {
    "clean_vectors": "singular vectors",
    "clean_values": "singular values",
    "clean_phase": "phase",
    "clean_amplitude": "amplitude",
}
# The degradations that DASL's Fig. 1 ascribes to each swap.
PAPER_GROUPS = {"clean_vectors": ("noise", "rain", "blur"), "clean_values": ("haze", "low light")}


def format_psnr(score: float) -> str:
    """Return `score` with its unit, or "identical" at the cap, which is not a measurement."""
    return "identical" if round(score, 1) >= MAX_PSNR else f"{score:z.1f} dB"


def describe_swaps(
    scores: Mapping[str, float],
    rank_gains: RankGains | None = None,
    degradations: Collection[str] = (),
) -> str:
    """Return where the degradation lies.

    Args:
        scores: As `Pair.scores`. They are compared as displayed, rounded to 0.1 dB.
        rank_gains: `Pair.rank_gains`, if the SVD swaps in `scores` are the full ones. It adds the
            ranks that give the gain, and a comparison with the DASL paper.
        degradations: The names, as in PAPER_GROUPS, of those that the image is known to have.
    """
    scores = {name: round(score, 1) for name, score in scores.items()}
    if scores["input"] >= NEAR_IDENTICAL_DB:
        return "The two photos are practically the same, so there is no degradation to locate."
    winner, comparison = _compare_swaps(scores, SVD_SWAPS)
    sentences = [f"In the SVD, {comparison}."]
    if rank_gains:
        is_tonal = False
        if winner:
            low, middle, high = _locate_gain(rank_gains, winner)
            is_tonal = high <= MAX_TONE_RANK
            sentences.append(_describe_ranks(winner, low, middle, high))
        sentences.append(_compare_with_paper(winner, is_tonal, degradations))
    sentences.append(f"In the FFT, {_compare_swaps(scores, FFT_SWAPS)[1]}.")
    return " ".join(filter(None, sentences))


def _compare_swaps(scores: Mapping[str, float], swaps: tuple[str, str]) -> tuple[str | None, str]:
    """Return the one of `swaps` that clearly gains more, if any, and a clause that says so."""
    best, other = sorted(swaps, key=lambda name: -scores[name])
    gains = {name: round(scores[name] - scores["input"], 1) for name in (best, other)}
    figures = ", ".join(
        ("an exact match" if scores[name] >= MAX_PSNR else f"{gain:+z.1f} dB")
        + f" from clean {COMPONENT_NAMES[name]}"
        for name, gain in gains.items()
    )
    if gains[best] < MIN_GAIN_DB:
        return None, f"neither swap helps much on its own ({figures})"
    if round(gains[best] - gains[other], 1) < MIN_GAIN_DB:
        names = f"{COMPONENT_NAMES[best]} and {COMPONENT_NAMES[other]}"
        return None, f"the degradation is shared between {names} ({figures})"
    return best, f"the degradation lies mostly in the {COMPONENT_NAMES[best]} ({figures})"


def _locate_gain(rank_gains: RankGains, name: str) -> tuple[int, int, int]:
    """Return the ranks at which the swap `name` passes 10%, 50% and 90% of its full gain.

    The first is rounded down and the others up, to the ranks that were evaluated.
    """
    gains = rank_gains.gains[name]
    low, middle, high = (np.argmax(gains >= fraction * gains[-1]) for fraction in (0.1, 0.5, 0.9))
    counts = rank_gains.rank_counts.tolist()
    return [0, *counts][low] + 1, counts[middle], counts[high]


def _describe_ranks(name: str, low: int, middle: int, high: int) -> str:
    conjunction = "and" if high == low + 1 else "to"
    ranks = f"rank {low}" if low == high else f"ranks {low} {conjunction} {high}"
    if high <= MAX_TONE_RANK:
        content = "overall brightness and contrast"
    elif middle <= MAX_TONE_RANK:
        content = "overall brightness and contrast first, then detail"
    else:
        content = "edges and texture" if name == "clean_vectors" else "fine detail and grain"
    return f"Most of that gain comes from {ranks}: {content}."


def _compare_with_paper(winner: str | None, is_tonal: bool, degradations: Collection[str]) -> str:
    """Return a sentence on whether `winner` is the swap that DASL predicts, or "" if unknown."""
    claims = {
        swap: f"{' and '.join(names)} in the {COMPONENT_NAMES[swap]}"
        for swap, group in PAPER_GROUPS.items()
        if (names := [name for name in group if name in degradations])
    }
    if not claims and is_tonal and winner == "clean_vectors":
        claims = {"clean_values": "changes of tone, such as haze, in the singular values"}
    if not claims:
        return ""
    if len(claims) > 1:
        return f"The DASL paper places {', and '.join(claims.values())}, so it predicts no winner."
    ((expected, claim),) = claims.items()
    if winner is None:
        return f"This does not confirm the DASL paper, which places {claim}."
    verb = "agrees" if winner == expected else "disagrees"
    return f"This {verb} with the DASL paper, which places {claim}."
