"""The manifest of the photos that a run trained on, and the check for leaked test images."""

import csv
import hashlib
from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from restorelab.atomic import atomic_write

MANIFEST_FILE = "manifest.csv"
TEST_MANIFEST = Path(__file__).with_name("test_images.csv")
FINGERPRINT_SIZE = 12
MIN_DUPLICATE_CORRELATION = 0.95  # Unrelated photos in the standard datasets stay under 0.87.
# LOL's standard training split has other shots of its test scenes, so only checksums are compared.
CHECKSUM_ONLY_PREFIX = "test/lol/"


class ManifestEntry(NamedTuple):
    path: str
    sha256: str  # The first 16 hexadecimal digits.
    fingerprint: str  # A 12×12 greyscale thumbnail in 16 levels, which survives re-encoding.


def hash_file(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def create_entry(path: Path, root: Path, pixels: Tensor) -> ManifestEntry:
    """Describe the file at `path`, whose (H,W,3) uint8 `pixels` are already decoded."""
    grey = Image.fromarray(pixels.numpy()).convert("L").convert("F")
    thumbnail = grey.resize((FINGERPRINT_SIZE, FINGERPRINT_SIZE), Image.Resampling.BOX)
    cells = np.asarray(thumbnail).flatten()
    levels = np.rint(15 * (cells - cells.min()) / max(np.ptp(cells), 1)).astype(int)
    fingerprint = "".join(f"{level:x}" for level in levels)
    name = path.relative_to(root) if path.is_relative_to(root) else Path(*path.parts[-2:])
    return ManifestEntry(name.as_posix(), hash_file(path), fingerprint)


def write_manifest(entries: Iterable[ManifestEntry], path: Path) -> None:
    with atomic_write(path) as temp_path, temp_path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([ManifestEntry._fields, *entries])


def read_manifest(path: Path) -> list[ManifestEntry]:
    with path.open(newline="", encoding="utf-8") as file:
        return [ManifestEntry(**row) for row in csv.DictReader(file)]


def read_training_entries(model_directories: Iterable[Path]) -> list[ManifestEntry]:
    """Return the entries of the directories' manifests. A directory without one is skipped."""
    paths = (directory / MANIFEST_FILE for directory in model_directories)
    return [entry for path in paths if path.exists() for entry in read_manifest(path)]


def read_training_checksums(model_directories: Iterable[Path]) -> set[str]:
    return {entry.sha256 for entry in read_training_entries(model_directories)}


def filter_unseen_pairs(
    pairs: Iterable[tuple[Path, Path]], training_checksums: Container[str]
) -> list[tuple[Path, Path]]:
    """Return the (input, target) `pairs` whose target is not in `training_checksums`."""
    return [pair for pair in pairs if hash_file(pair[1]) not in training_checksums]


def find_leaks(
    training: Sequence[ManifestEntry], tests: Sequence[ManifestEntry]
) -> list[tuple[ManifestEntry, ManifestEntry]]:
    """Return the (training, test) duplicates, even if re-encoded, resized, rotated or mirrored."""
    fingerprints = _decode_fingerprints(training)
    test_vectors = _decode_fingerprints(tests).flatten(1)
    orientations = [
        view.rot90(turns, (1, 2)) for view in (fingerprints, fingerprints.mT) for turns in range(4)
    ]
    similar = [
        (training[i], tests[j])
        for view in orientations
        for i, j in (view.flatten(1) @ test_vectors.T > MIN_DUPLICATE_CORRELATION)
        .nonzero()
        .tolist()
        if not tests[j].path.startswith(CHECKSUM_ONLY_PREFIX)
    ]
    by_checksum = {test.sha256: test for test in tests}
    identical = [
        (entry, by_checksum[entry.sha256]) for entry in training if entry.sha256 in by_checksum
    ]
    return identical + similar


def _decode_fingerprints(entries: Sequence[ManifestEntry]) -> Tensor:
    """Return (N,12,12) unit vectors, less row and column means, which all landscapes share."""
    cells = torch.tensor([[int(digit, 16) for digit in entry.fingerprint] for entry in entries])
    cells = cells.float().view(-1, FINGERPRINT_SIZE, FINGERPRINT_SIZE)
    cells = cells - cells.mean(1, keepdim=True)
    cells = cells - cells.mean(2, keepdim=True)
    return cells / cells.norm(dim=(1, 2), keepdim=True).clamp(min=1)
