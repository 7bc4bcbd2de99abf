"""Selects the pairs of one split from a directory that may contain several."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from restorelab.datasets.layouts import LayoutCandidate, find_candidates, list_subdirectories
from restorelab.datasets.matching import PairedDirectories, Pairs
from restorelab.errors import PhotoError

Split = Literal["train", "validation", "test"]

SPLIT_BY_KEYWORD: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "trainset", "our485"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "minival"), "validation"),
    **dict.fromkeys(("test", "testing", "testset", "eval", "evaluation"), "test"),
}
SPLIT_BY_SET_NAME: dict[str, Split] = {
    **dict.fromkeys(("its", "ots"), "train"),
    **dict.fromkeys(("rain100l", "rain100h", "sots"), "test"),
}
FALLBACK_ORDER: dict[Split, tuple[Split, ...]] = {
    "train": ("train",),
    "validation": ("validation", "test"),
    "test": ("test", "validation"),
}
TOKEN = re.compile(r"our485|[A-Z]?[a-z]+|[A-Z]+(?![a-z])")  # RainTrainL is Rain, Train and L.


class PairedSet(NamedTuple):
    directories: PairedDirectories
    pairs: Pairs

    def __str__(self) -> str:
        count = len(self.pairs)
        inputs, targets = self.directories
        return f"{count} pair{'s' * (count != 1)}: {inputs} with {targets}"


def find_sets(directory: Path, split: Split) -> list[PairedSet]:
    """Like `discover_sets`, but raise `PhotoError` if `directory` contains no pairs."""
    if sets := discover_sets(directory, split):
        return sets
    raise PhotoError(
        f"There are no pairs in {directory}. It needs input/ and target/ with the same names in "
        "each, or the layout of Rain100L, RESIDE, GoPro or LOL."
    )


def discover_sets(directory: Path, split: Split) -> list[PairedSet]:
    """Return the sets of `split` under `directory`, or an empty list if it contains no pairs.

    Only names below `directory` determine the split, so passing a set's own directory selects it
    for any `split`.
    """
    if not directory.is_dir():
        raise PhotoError(f"There is no directory {directory}.")
    by_split: dict[Split | None, list[LayoutCandidate]] = {}
    for label, candidate in _label_candidates(directory):
        by_split.setdefault(label, []).append(candidate)
    if not by_split:
        return []

    unlabelled = by_split.pop(None, [])
    top_level = [candidate for candidate in unlabelled if candidate.directory == directory]
    selected = next((by_split[s] for s in FALLBACK_ORDER[split] if s in by_split), top_level)
    if not selected and by_split:
        others = [*unlabelled, *(candidate for group in by_split.values() for candidate in group)]
        raise PhotoError(f"{directory} has no {split} split. {_format_choices(others)}")
    selected = selected or unlabelled
    if split == "test" and len(selected) > 1 and not _is_gopro_layout(selected):
        # A score over two sets is not comparable with any published score.
        raise PhotoError(f"{directory} holds several sets of pairs. {_format_choices(selected)}")
    resolved = (candidate.resolve_directories() for candidate in selected)
    return [PairedSet(directories, directories.match_pairs()) for directories in resolved]


def _label_candidates(root: Path) -> Iterator[tuple[Split | None, LayoutCandidate]]:
    for candidate in find_candidates(root):
        directory, inputs, targets = candidate
        split = _infer_split(directory.relative_to(root))
        if not (inputs and targets):
            if split or directory == root:  # Elsewhere, an unpaired input/ is not an error.
                yield split, candidate
            continue
        names = [
            p.name for p in list_subdirectories(inputs[0]) if p.name.lower() in SPLIT_BY_KEYWORD
        ]
        for name in names:  # As in input/train/ and input/test/.
            nested = LayoutCandidate(
                inputs[0] / name, [p / name for p in inputs], [p / name for p in targets]
            )
            yield SPLIT_BY_KEYWORD[name.lower()], nested
        if not names:
            yield split, candidate


def _infer_split(path: Path) -> Split | None:
    """The innermost keyword decides, or failing that the innermost name of a known set."""
    tokens = [token.lower() for part in path.parts for token in TOKEN.findall(part)]
    names = [part.lower() for part in path.parts]
    splits = [SPLIT_BY_KEYWORD[token] for token in tokens if token in SPLIT_BY_KEYWORD]
    splits = splits or [SPLIT_BY_SET_NAME[name] for name in names if name in SPLIT_BY_SET_NAME]
    return splits[-1] if splits else None


def _is_gopro_layout(candidates: list[LayoutCandidate]) -> bool:
    """GoPro is one set, with blur/ and sharp/ in a directory for each video."""
    are_siblings = len({candidate.directory.parent for candidate in candidates}) == 1
    return are_siblings and {p.name.lower() for c in candidates for p in c.inputs} == {"blur"}


def _format_choices(candidates: list[LayoutCandidate]) -> str:
    directories = sorted({str(candidate.directory) for candidate in candidates})
    return f"Name the directory to use: {', '.join(directories)}."
