"""Output file names that do not collide."""

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path


def make_unique_names(sources: Sequence[Path], suffix: str) -> list[Path]:
    """Return each of `sources` with the extension `suffix`, disambiguating duplicates.

    `a.jpg`, `a.tif` and a second `a.tif` become `a.png`, `a-tif.png` and `a-tif-2.png`.
    """
    reserved = {_normalise_name(source.with_suffix(suffix)) for source in sources}
    targets: dict[str, Path] = {}
    for source in sources:
        target = source.with_suffix(suffix)
        if _normalise_name(target) in targets:
            target = next(
                name
                for name in _generate_alternatives(source, suffix)
                if (key := _normalise_name(name)) not in targets and key not in reserved
            )
        targets[_normalise_name(target)] = target
    return list(targets.values())


def _generate_alternatives(source: Path, suffix: str) -> Iterator[Path]:
    stem = f"{source.stem}-{source.suffix[1:].lower()}"
    yield source.with_name(f"{stem}{suffix}")
    for number in count(2):
        yield source.with_name(f"{stem}-{number}{suffix}")


def _normalise_name(name: Path) -> str:
    """Return a comparison key. Some file systems ignore case and Unicode normalisation."""
    return unicodedata.normalize("NFC", str(name)).casefold()
