"""Parses tasks, the keys of a recipe's mix: a dataset's name, transforms joined by +, or both."""

import math
from collections import defaultdict
from collections.abc import Mapping
from itertools import product

from restorelab.names import DEGRADATIONS
from restorelab.settings import get_option_name
from train.synthesis.steps import TRANSFORMS, Transform

# Dataset names, as in a recipe's [train] table.
CLEAN = "clean"
FAULTLESS = "faultless"  # Hard negatives: pages, drawings and textures that only look degraded.
HAZY = "hazy"
DARK = "dark"
# Real degraded photos without references, whose targets are computed from them.
UNPAIRED_LABELS = {HAZY: "haze", DARK: "low light"}
PHOTO_DATASETS = (CLEAN, FAULTLESS, *UNPAIRED_LABELS)
UNLABELLED_PAIRS = "pairs"
LOW_LIGHT_PAIRS = "low_light_pairs"
PAIR_LABELS = {UNLABELLED_PAIRS: None} | {
    f"{get_option_name(name)}_pairs": name for name in DEGRADATIONS
}

OPTIONAL_SUFFIX = "?"
OPTIONAL_PROBABILITY = 1 / 3


def expand_task_weights(mix: Mapping[str, float]) -> dict[str, float]:
    """Return `mix` with one task for each combination of its optional transforms.

    The order of the keys follows that of `mix`, and determines which batches a seed gives.
    """
    weights: dict[str, float] = defaultdict(float)
    for task, weight in mix.items():
        choices = [
            {name.removesuffix(OPTIONAL_SUFFIX): OPTIONAL_PROBABILITY, "": 1 - OPTIONAL_PROBABILITY}
            if name.endswith(OPTIONAL_SUFFIX)
            else {name: 1}
            for name in task.split("+")
        ]
        for names in product(*choices):
            probability = math.prod(
                choice[name] for choice, name in zip(choices, names, strict=True)
            )
            weights["+".join(filter(None, names)) or CLEAN] += weight * probability
    return weights


def get_dataset_name(task: str) -> str:
    """Return the dataset that `task` names first, or else CLEAN."""
    first = task.split("+")[0]
    return first if first in (*PHOTO_DATASETS, *PAIR_LABELS) else CLEAN


def get_transforms(task: str) -> list[Transform]:
    return [TRANSFORMS[name] for name in task.split("+") if name in TRANSFORMS]


def has_degradation(task: str) -> bool:
    return get_dataset_name(task) not in (CLEAN, FAULTLESS) or any(
        transform.is_degradation for transform in get_transforms(task)
    )
