"""Finds the image pairs for training and evaluation, and logs where they were found."""

import functools
import os
import sys
from pathlib import Path

from restorelab.console import escape_control_characters
from restorelab.datasets import Pairs, Split, discover_sets, find_sets

SPLIT_VERBS = {"train": "Training", "validation": "Validating", "test": "Scoring"}


def find_pairs(directory: Path, split: Split = "train") -> Pairs:
    """Return the (input, target) paths of `split`. Raise PhotoError if there are none."""
    datasets = find_sets(directory, split)
    for dataset in datasets:
        log_dataset(split, str(dataset))
    return [pair for dataset in datasets for pair in dataset.pairs]


def discover_pairs(directory: Path, split: Split = "train") -> Pairs:
    """Like `find_pairs`, but log nothing, and return an empty list if there are no pairs."""
    return [pair for dataset in discover_sets(directory, split) for pair in dataset.pairs]


@functools.cache
def log_dataset(split: Split, description: str) -> None:
    """Print each distinct line once, and only in a launcher's main process."""
    if os.environ.get("RANK", "0") == "0":
        print(escape_control_characters(f"{SPLIT_VERBS[split]} on {description}"), file=sys.stderr)
