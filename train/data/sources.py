"""Downloads the datasets of `sources.toml` with git, at their pinned commits."""

import os
import subprocess
import tempfile
import tomllib
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from pydantic import BaseModel
from rich.progress import track

from restorelab.atomic import write_bytes_atomic
from train.errors import TrainingError

SOURCES_FILE = Path(__file__).with_name("sources.toml")
FILES_PER_REQUEST = 50


class FileRule(BaseModel, extra="forbid"):
    """Selects files of a repository, and names their destination under the data root."""

    folder: str
    pattern: str
    only: list[str] = ["*"]
    exclude: list[str] = []
    drop_prefix: str = ""
    drop_suffix: str = ""

    def get_destination(self, path: PurePosixPath) -> Path:
        stem = path.stem.removeprefix(self.drop_prefix).removesuffix(self.drop_suffix)
        return Path(self.folder, stem + path.suffix)

    def matches_path(self, path: PurePosixPath) -> bool:
        is_included, is_excluded = (
            any(fnmatchcase(path.stem, pattern) for pattern in patterns)
            for patterns in (self.only, self.exclude)
        )
        return fnmatchcase(str(path), self.pattern) and is_included and not is_excluded


class DataSource(BaseModel, extra="forbid"):
    name: str
    repository: str
    commit: str
    terms: str
    files: list[FileRule]
    brackets: bool = False  # Whether its exposures are to be fused into pairs.
    close_ups: bool = False  # Whether its pairs are to be cropped into close-ups.


def read_sources(names: Sequence[str] = ()) -> list[DataSource]:
    """Return the sources in `names`, or all of them if it is empty."""
    entries = tomllib.loads(SOURCES_FILE.read_text("utf-8"))["source"]
    sources = {entry["name"]: DataSource(**entry) for entry in entries}
    for name in names:
        if name not in sources:
            raise TrainingError(f"Unknown source {name!r}; choose from {', '.join(sources)}.")
    return [sources[name] for name in names or sources]


def download_source(
    source: DataSource, root: Path, clones: Sequence[Path] = (), host: str = "https://github.com"
) -> int:
    """Write the source's missing files under `root`, and return how many files it has.

    They come from the first of `clones` that holds the commit, or else from `host`.
    """
    for clone in clones:
        if (
            _run_git(clone, "cat-file", "--batch-check", stdin=source.commit).split()[1]
            == b"commit"
        ):
            return _extract_files(source, clone, root, is_partial_clone=False)
    with tempfile.TemporaryDirectory() as temp_directory:
        clone = Path(temp_directory)
        _run_git(clone, "init", "--bare")
        _run_git(clone, "remote", "add", "origin", f"{host}/{source.repository}")
        # The repositories hold far more than the datasets, so fetch only the trees at first.
        _run_git(clone, "fetch", "--depth=1", "--filter=blob:none", "origin", source.commit)
        return _extract_files(source, clone, root, is_partial_clone=True)


def _extract_files(source: DataSource, clone: Path, root: Path, is_partial_clone: bool) -> int:
    blobs = {}
    for entry in _run_git(clone, "ls-tree", "-rz", source.commit).decode().split("\0")[:-1]:
        description, name = entry.split("\t", 1)
        repository_path = PurePosixPath(name)
        for rule in source.files:
            if rule.matches_path(repository_path):
                blobs[root / rule.get_destination(repository_path)] = description.split()[2]

    missing = [path for path in blobs if not path.exists()]
    for start in track(range(0, len(missing), FILES_PER_REQUEST), f"{source.name:12}"):
        paths = missing[start : start + FILES_PER_REQUEST]
        if is_partial_clone:
            request = ("fetch", "--no-tags", "--filter=blob:none", "--stdin", "origin")
            object_ids = "\n".join(blobs[path] for path in paths)
            _run_git(clone, "-c", "fetch.negotiationAlgorithm=noop", *request, stdin=object_ids)
        for path in paths:
            write_bytes_atomic(path, _run_git(clone, "cat-file", "blob", blobs[path]))
    return len(blobs)


def _run_git(clone: Path, *arguments: str, stdin: str = "") -> bytes:
    process = subprocess.run(
        ["git", "-C", str(clone), *arguments],
        input=stdin.encode(),
        capture_output=True,
        check=False,
        env=os.environ | {"GIT_TERMINAL_PROMPT": "0"},
    )
    if process.returncode:
        raise TrainingError(
            f"git failed: {' '.join(process.stderr.decode(errors='replace').split())}"
        )
    return process.stdout
