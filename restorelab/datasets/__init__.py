"""Finds input/target image pairs in the directory layouts of users and of published data sets."""

from restorelab.datasets.matching import PairedDirectories, Pairs
from restorelab.datasets.splits import PairedSet, Split, discover_sets, find_sets

__all__ = ["PairedDirectories", "PairedSet", "Pairs", "Split", "discover_sets", "find_sets"]
