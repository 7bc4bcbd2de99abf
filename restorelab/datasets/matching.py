"""Matches each input image in one directory to its target image in another."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from restorelab.errors import PhotoError
from restorelab.photo.listing import list_photos

Pairs = list[tuple[Path, Path]]  # Input and target.

RAIN_INPUT_STEM = re.compile(r"rain-\d+|norain-\d+x2")
RAIN_TARGET_STEM = re.compile(r"norain-\d+")
# The affix that distinguishes input from target: rain-001, norain-1x2, low00690, 01_indoor_GT.
ROLE_AFFIX = re.compile(
    r"^(rain|norain|low|normal)[-_]?(?=\d)|(?<=\d)x2$|[-_](hazy|gt|rain|clean)$", re.IGNORECASE
)
VARIANT_SUFFIX = re.compile(r"_[\d.]+$")  # RESIDE's 0001_0.8_0.2 is a variant of 0001.


class PairedDirectories(NamedTuple):
    """The directories of the inputs and of their targets. In Rain100L they are the same."""

    inputs: Path
    targets: Path

    def match_pairs(self) -> Pairs:
        """Match every input to a target, or raise `PhotoError` if one is missing or ambiguous."""
        input_paths, target_paths = self._list_photos()
        inputs = _index_by_name(input_paths, self.inputs)
        targets = _index_by_name(target_paths, self.targets)
        targets_by_scene = defaultdict(list)
        for name, path in targets.items():
            targets_by_scene[name.parent, ROLE_AFFIX.sub("", name.name)].append(path)
        # RESIDE splits its inputs over subdirectories, but keeps all targets in one.
        target_parent, *other_parents = {name.parent for name in targets}
        has_shared_parent = not other_parents and (
            target_parent == Path() or all(name.parent != target_parent for name in inputs)
        )

        def find_target(name: Path) -> Path:
            if name in targets:
                return targets[name]
            parent = target_parent if has_shared_parent else name.parent
            for scene in _iterate_scene_names(name.name):
                matches = targets_by_scene.get((parent, scene), [])
                if len(matches) > 1:
                    raise PhotoError(f"{inputs[name]} matches both {matches[0]} and {matches[1]}.")
                if matches:
                    return matches[0]
            raise PhotoError(f"{inputs[name]} has no partner in {self.targets}.")

        pairs = [(path, find_target(name)) for name, path in inputs.items()]
        # With identical names, an unused target implies a missing input. RESIDE has unused ones.
        if inputs.keys() < targets.keys():
            unused = targets[min(targets.keys() - inputs.keys())]
            raise PhotoError(f"{unused} has no partner in {self.inputs}.")
        return pairs

    def _list_photos(self) -> tuple[list[Path], list[Path]]:
        inputs = list_photos(self.inputs)
        targets = list_photos(self.targets)
        if set(inputs).isdisjoint(targets):
            return inputs, targets
        rainy = [p for p in inputs if p.parent == self.inputs and RAIN_INPUT_STEM.fullmatch(p.stem)]
        clean = [
            p for p in targets if p.parent == self.targets and RAIN_TARGET_STEM.fullmatch(p.stem)
        ]
        return (rainy, clean) if rainy and clean else (inputs, targets)


def _iterate_scene_names(stem: str) -> Iterator[str]:
    """Yield `stem` without its role affix, then without each variant suffix in turn."""
    scene = ROLE_AFFIX.sub("", stem)
    yield scene
    while suffix := VARIANT_SUFFIX.search(scene):
        scene = scene[: suffix.start()]
        yield scene


def _index_by_name(paths: list[Path], directory: Path) -> dict[Path, Path]:
    """Key `paths` by their path relative to `directory`, without the extension."""
    index: dict[Path, Path] = {}
    for path in paths:
        first = index.setdefault(path.relative_to(directory).with_suffix(""), path)
        if first != path:
            raise PhotoError(f"{first} and {path.name} share a name, so their partner is unclear.")
    return index
