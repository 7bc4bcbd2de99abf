"""Finds input and target directories at any depth."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from restorelab.datasets.matching import RAIN_INPUT_STEM, RAIN_TARGET_STEM, PairedDirectories
from restorelab.errors import PhotoError

# The first name of each list is this project's own, and takes precedence.
INPUT_NAMES = """input inputs input_crops inputc inputc_crops low blur blurry hazy haze synthetic
    rain rainy noisy degraded lq""".split()
TARGET_NAMES = """target targets target_crops high normal sharp gt groundtruth ground_truth clear
    clean original norain hq""".split()
MAX_DEPTH = 6  # Symbolic links can form a cycle.


class LayoutCandidate(NamedTuple):
    """A directory that may contain pairs. It is validated only once it has been selected."""

    directory: Path
    inputs: list[Path]
    targets: list[Path]

    def resolve_directories(self) -> PairedDirectories:
        """Return the input and the target directory, or raise unless there is one of each."""
        if not (self.inputs and self.targets):
            unpaired = (self.inputs or self.targets)[0]
            raise PhotoError(f"{unpaired} needs both input/ and target/ in {self.directory}.")
        for role, paths in (("inputs", self.inputs), ("targets", self.targets)):
            if len(paths) > 1:
                names = " or ".join(f"{path.name}/" for path in paths)
                raise PhotoError(f"The {role} in {self.directory} could be {names}; keep only one.")
        return PairedDirectories(self.inputs[0], self.targets[0])


def find_candidates(directory: Path, depth: int = 0) -> Iterator[LayoutCandidate]:
    """Yield the candidates in and below `directory`, which is `depth` levels below the root."""
    children = list_subdirectories(directory)
    inputs = _filter_by_name(children, INPUT_NAMES)
    targets = _filter_by_name(children, TARGET_NAMES)
    if inputs and targets:
        yield LayoutCandidate(directory, inputs, targets)
    elif candidate := _find_rain100l_layout(directory, children):
        _, inputs, targets = candidate
        yield candidate
    else:
        inputs = _filter_by_name(children, INPUT_NAMES[:1])
        targets = _filter_by_name(children, TARGET_NAMES[:1])
        if inputs or targets:
            yield LayoutCandidate(directory, inputs, targets)
    for child in children if depth < MAX_DEPTH else ():
        if child not in (*inputs, *targets):
            yield from find_candidates(child, depth + 1)


def list_subdirectories(directory: Path) -> list[Path]:
    """Return them sorted, without hidden ones and the `__MACOSX` of archives made on macOS."""
    return sorted(p for p in directory.glob("[!.]*") if p.name != "__MACOSX" and p.is_dir())


def _filter_by_name(directories: list[Path], names: list[str]) -> list[Path]:
    matches = [path for path in directories if path.name.lower() in names]
    return [path for path in matches if path.name.lower() == names[0]] or matches


def _find_rain100l_layout(directory: Path, children: list[Path]) -> LayoutCandidate | None:
    """File names give the role here. A subdirectory with both roles is a separate set."""

    def find_directories(stem: re.Pattern[str], other_stem: re.Pattern[str]) -> list[Path]:
        if _contains_stem(directory, stem):
            return [directory]
        return [
            c for c in children if _contains_stem(c, stem) and not _contains_stem(c, other_stem)
        ]

    inputs = find_directories(RAIN_INPUT_STEM, RAIN_TARGET_STEM)
    targets = inputs and find_directories(RAIN_TARGET_STEM, RAIN_INPUT_STEM)
    return LayoutCandidate(directory, inputs, targets) if targets else None


def _contains_stem(directory: Path, stem: re.Pattern[str]) -> bool:
    return any(stem.fullmatch(path.stem) for path in directory.glob("*rain-*"))
