import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis import SWAPS, Pair, describe_swaps
from analysis.description import PAPER_GROUPS, format_psnr
from analysis.swaps import RankGains
from restorelab.names import DEGRADATIONS
from restorelab.photo import read_photo
from tests.support import EXAMPLE, make_small_photo


def test_description_names_the_degraded_component():
    clean = make_small_photo() / 255
    assert "mostly in the singular values" in describe_swaps(Pair(clean / 4, clean).scores)
    assert "mostly in the singular vectors" in describe_swaps(Pair(clean[::-1], clean).scores)
    assert "mostly in the phase" in describe_swaps(Pair(np.roll(clean, 9, 1), clean).scores)
    assert "practically the same" in describe_swaps(Pair(clean, clean).scores)


def test_description_names_the_changed_ranks():
    clean = make_small_photo(96, 96) / 255
    rank_one = Pair(clean, clean).clean.reconstruct_from_ranks(1)
    dark = Pair(clean - 0.1 * rank_one, clean)
    assert "from rank 1: overall brightness" in describe_swaps(dark.scores, dark.rank_gains)
    noisy = Pair(clean + np.random.default_rng(0).normal(0, 0.1, clean.shape), clean)
    description = describe_swaps(noisy.scores | {"clean_values": 40}, noisy.rank_gains)
    assert "fine detail and grain" in description
    assert "brightness" not in description


def test_the_haze_example_is_tonal_and_disagrees_with_the_paper():
    example = EXAMPLE["haze"]
    pair = Pair(
        *(read_photo(path).to_rgb()[::3, ::3] for path in (example.degraded, example.clean))
    )
    for degradations in (["haze"], []):
        description = describe_swaps(pair.scores, pair.rank_gains, degradations)
        assert re.search(r"singular vectors .* from ranks? 1( and 2)?: overall bright", description)
        assert "This disagrees with the DASL paper" in description
        assert "texture" not in description


def describe_vector_gains(gains, degradations=()):
    rank_gains = RankGains(np.array([1, 2, 3, 4, 6, 8]), {"clean_vectors": np.array(gains)})
    scores = dict.fromkeys(["input", *SWAPS], 20) | {"clean_vectors": 20 + gains[-1]}
    return describe_swaps(scores, rank_gains, degradations)


@pytest.mark.parametrize(
    ("gains", "expected"),
    [
        ([5, 10, 10, 10, 10, 10], "ranks 1 and 2: overall brightness and contrast."),
        ([0, 0, 10, 10, 10, 10], "rank 3: overall brightness and contrast."),
        ([6, 6, 6, 6, 7, 10], "ranks 1 to 8: overall brightness and contrast first, then detail."),
        ([0, 0, 0, 0.5, 4, 10], "ranks 5 to 8: edges and texture."),
    ],
)
def test_ranks_are_those_of_the_gain(gains, expected):
    assert f"Most of that gain comes from {expected}" in describe_vector_gains(gains)


@pytest.mark.parametrize(
    ("gain", "degradations", "expected"),
    [
        (5, ["blur", "rain"], "This agrees with the DASL paper, which places rain and blur in the"),
        (5, ["low light"], "This disagrees with the DASL paper, which places low light in the"),
        (0.5, ["noise"], "This does not confirm the DASL paper"),
        (5, ["haze", "noise"], "vectors, and haze in the singular values, so it predicts no"),
        (5, [], "edges and texture. In the FFT"),
    ],
)
def test_the_winner_is_compared_with_the_paper(gain, degradations, expected):
    assert expected in describe_vector_gains([0, 0, 0, 0, 0, gain], degradations)


def test_the_paper_groups_cover_the_degradations():
    assert sorted(name for group in PAPER_GROUPS.values() for name in group) == sorted(DEGRADATIONS)


@given(st.lists(st.integers(1990, 2230), min_size=3, max_size=3))
def test_words_and_figures_agree_with_the_displayed_scores(hundredths):
    scores = dict.fromkeys(SWAPS, 0.0)
    scores |= zip(["input", *SWAPS[:2]], np.divide(hundredths, 100).tolist(), strict=True)
    sentence = describe_swaps(scores).split("In the FFT")[0]
    tenths = {name: round(10 * float(format_psnr(score)[:-3])) for name, score in scores.items()}
    best, other = (round(10 * float(gain)) for gain in re.findall(r"(\S\d\.\d) dB", sentence))
    assert [other, best] == sorted(tenths[name] - tenths["input"] for name in SWAPS[:2])
    assert ("neither" in sentence) == (best < 10)
    assert ("mostly" in sentence) == (best >= 10 and best - other >= 10)
    assert "-0.0" not in sentence


def test_the_psnr_cap_is_not_reported_as_a_measurement():
    assert [*map(format_psnr, (24.26, 99.97, 100))] == ["24.3 dB", "identical", "identical"]
    clean = make_small_photo() / 255
    description = describe_swaps(Pair(clean / 4, clean).scores)
    assert "an exact match from clean singular values" in description
