"""The cache key in a result's metadata, by which a resumed batch recognises its own output."""

import functools
import hashlib
import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from restorelab.errors import PhotoError
from restorelab.models.dinov2_weights import find_dinov2_weights
from restorelab.models.files import CLASSIFIER_FILE, ModelPaths
from restorelab.photo import SaveOptions, open_file
from restorelab.photo.metadata import CACHE_KEY_TAG
from restorelab.settings import Settings

PREFIX = "Restoration Lab "
DIGEST_LENGTH = 16
SOURCE_ROOT = Path(__file__).parents[2]
SOURCE_PACKAGES = ("analysis", "dasl", "mtair", "restorelab")
# The distributions that decode, compute or encode pixels or metadata. The last two are optional.
LIBRARIES = (
    "imagecodecs",
    "numba",
    "numpy",
    "pillow",
    "pillow-heif",
    "rawpy",
    "scipy",
    "tifffile",
    "torch",
    "mamba-ssm",
    "triton",
)


class CacheKey(NamedTuple):
    """Digests of everything that determines a result, separate so that a mismatch has a cause."""

    source: str
    options: str
    weights: str
    software: str

    def __str__(self) -> str:
        return PREFIX + "-".join(self)


def compute_cache_key(
    source: Path,
    model: ModelPaths,
    settings: Settings,
    save_options: SaveOptions,
    series_digest: str = "",
) -> CacheKey:
    """Return the key for the result of the photo file `source`, without decoding its pixels."""
    # open_file first rejects a file that is not a photo or exceeds a limit.
    with open_file(source), source.open("rb") as file:
        source_digest = hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]
    options = asdict(settings) | asdict(save_options) | {"strength": float(settings.strength)}
    options["series"] = series_digest
    uses_dinov2 = (model.scene / CLASSIFIER_FILE).exists() and find_dinov2_weights() is not None
    model_digest = _hash_json([model.checksums, uses_dinov2])
    return CacheKey(source_digest, _hash_json(options), model_digest, compute_software_digest())


@functools.cache
def compute_software_digest() -> str:
    """Return a digest of the source files and the libraries' versions, importing none of them."""
    from importlib.metadata import distributions  # A slow import, which a rejected input skips.

    sources = {
        path.relative_to(SOURCE_ROOT).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for package in SOURCE_PACKAGES
        for path in (SOURCE_ROOT / package).rglob("[!.]*.py")  # Editors hide their lock files.
    }
    versions = {
        name: next((found.version for found in distributions(name=name)), None)
        for name in LIBRARIES
    }
    return _hash_json([sources, versions])


def describe_mismatch(target: Path, expected: CacheKey) -> str | None:
    """Return why the file `target` is not the result for `expected`, or None if it is."""
    stored = _read_cache_key(target)
    if not re.fullmatch(f"{PREFIX}[0-9a-f-]+", stored):
        return "exists and is not a result of this command"
    digests = stored.removeprefix(PREFIX).split("-")
    if len(digests) != len(expected):
        return "is outdated: it was made by another release of Restoration Lab"
    actual = CacheKey(*digests)
    if actual.source != expected.source:
        return "was made from another photo, or before this one was edited"
    if actual.options != expected.options:
        return "was made with other options, or in another series"
    if actual.software != expected.software:
        return "is outdated: Restoration Lab or one of its libraries has changed since it was made"
    if actual.weights != expected.weights:
        return "was made with another model, or before this one's weights changed"
    return None


def _read_cache_key(path: Path) -> str:
    """Return the text of the file's cache key tag, which is empty if it has none."""
    try:
        with open_file(path) as header:
            return str(header.getexif().get(CACHE_KEY_TAG, ""))
    except PhotoError:
        return ""


def _hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:DIGEST_LENGTH]
