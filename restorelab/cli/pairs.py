"""Finds and reads the image pairs that `analyse` and `figures swaps` take as arguments."""

import sys
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console
from rich.progress import track

from restorelab.console import escape_control_characters
from restorelab.datasets import PairedDirectories, PairedSet, Pairs, find_sets
from restorelab.errors import PhotoError
from restorelab.photo.comparison import PhotoPair
from restorelab.swap_analysis import read_pair


def find_pairs(degraded: Path, reference: Path | None = None) -> Pairs:
    """Return the pairs in two files, two directories, or the test split of the set `degraded`."""
    if reference is None:
        if degraded.is_file():
            raise PhotoError(f"Give the clean photo too, after {degraded}.")
        paired_sets = find_sets(degraded, "test")
    elif degraded.is_dir() != reference.is_dir():
        raise PhotoError("Give two photos or two directories, not one of each.")
    elif degraded.is_dir():
        directories = PairedDirectories(degraded, reference)
        paired_sets = [PairedSet(directories, directories.match_pairs())]
    else:
        return [(degraded, reference)]
    for paired_set in paired_sets:
        print(escape_control_characters(f"Analysing {paired_set}"), file=sys.stderr)
    return [pair for paired_set in paired_sets for pair in paired_set.pairs]


def read_pairs(pairs: Pairs) -> Iterator[PhotoPair]:
    """Read `pairs` one at a time, with a progress bar on standard error."""
    for paths in track(pairs, "Analysing", console=Console(stderr=True), disable=len(pairs) < 2):
        yield read_pair(*paths)
