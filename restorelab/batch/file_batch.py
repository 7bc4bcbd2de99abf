"""A resumable batch from files and directories to an output directory."""

import errno
import os
import tempfile
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from restorelab.batch.cache_key import CacheKey, compute_cache_key, describe_mismatch
from restorelab.batch.naming import make_unique_names
from restorelab.batch.review.comparison import Comparison, compare_photos
from restorelab.batch.runner import run_batch
from restorelab.batch.series import Series, read_frame, sample_frames
from restorelab.errors import PhotoError
from restorelab.limits import MAX_BATCH, MAX_REPORT_PHOTOS
from restorelab.models.files import ModelPaths
from restorelab.photo import Photo, SaveOptions, read_photo, write_photo
from restorelab.photo.listing import scan_directory
from restorelab.photo.writing import check_output_format
from restorelab.settings import SUFFIXES, FileFormat, Settings

if TYPE_CHECKING:
    from restorelab.inference.execution import Stepwise

BatchStatus = Literal["restored", "planned", "already done", "failed"]
FileId = tuple[int, int] | None


class BatchInput(NamedTuple):
    photo: Photo
    key: CacheKey
    existing_result: Photo | None = None  # The target, if it is up to date.


class Findings(NamedTuple):
    """The fields of `Result` that have these names."""

    found: tuple[str, ...]
    scores: dict[str, float]
    amounts: dict[str, float]


class BatchItem(NamedTuple):
    position: int
    source: Path
    target: Path


class BatchOutcome(NamedTuple):
    status: BatchStatus
    message: str  # The diagnosis or the error message.
    item: BatchItem | None = None  # None for a directory that could not be listed.
    findings: Findings | None = None
    comparison: Comparison | None = None


class BatchOutput(NamedTuple):
    outcome: BatchOutcome
    source: BatchInput | None = None
    result: Photo | None = None


@dataclass
class FileBatch:
    """One run over some inputs. It never replaces an input, nor another file unless `overwrite`."""

    output_directory: Path
    model: ModelPaths
    settings: Settings = Settings()
    file_format: FileFormat = "png"
    save_options: SaveOptions = SaveOptions()
    overwrite: bool = False
    dry_run: bool = False  # Plans each photo, and writes nothing.
    compares: bool = False  # Gives each outcome with a result its findings and a `comparison`.
    is_series: bool = False  # Gives all photos one tone correction.
    outcomes: list[BatchOutcome] = field(default_factory=list, init=False)
    skipped_count: int = field(default=0, init=False)  # Files without a photo extension.
    _series: Series | None = field(default=None, init=False)

    def run(self, inputs: Sequence[Path]) -> Generator[float, None, None]:
        """Restore the files and directories `inputs`, appending to `outcomes` in their order.

        Yields:
            The completed fraction of the batch, in 0..1.
        """
        items = self._list_items(inputs)
        if items:
            check_directory(self.output_directory, self.dry_run)
        if items and self.is_series:
            yield from self._read_series(items)
        yield from run_batch(
            items,
            read=partial(self._read_item, {_get_file_id(item.source) for item in items}),
            process=partial(self._restore_item, len(items)),
            write=self._write_item,
            on_failure=self._record_failure,
        )

    def count_outcomes(self, status: BatchStatus) -> int:
        return sum(outcome.status == status for outcome in self.outcomes)

    def format_summary(self) -> str:
        if self.dry_run:
            counts = [f"{self.count_outcomes('planned')} to restore"]
        else:
            counts = [f"{self.count_outcomes('restored')} restored"]
        if done_count := self.count_outcomes("already done"):
            counts.append(f"{done_count} already done")
        counts.append(f"{self.count_outcomes('failed')} failed")
        if self.skipped_count:
            counts.append(f"{self.skipped_count} skipped (no photo extension)")
        return f"{', '.join(counts)}.{' Nothing was written.' if self.dry_run else ''}"

    def _list_items(self, inputs: Sequence[Path]) -> list[BatchItem]:
        # Keyed by the resolved path, so that a file which is named twice is restored once.
        entries: dict[Path, tuple[Path, Path]] = {}
        for path in inputs:
            try:
                for source, name in self._list_sources(path).items():
                    entries.setdefault(source.resolve(), (source, name))
            except PhotoError as error:
                self._record_failure(None, str(error))
        limit, scope = (MAX_REPORT_PHOTOS, "report") if self.compares else (MAX_BATCH, "batch")
        if len(entries) > limit:
            raise PhotoError(
                f"{len(entries):,} files are over the limit of {limit:,} in one {scope}."
            )
        names = make_unique_names(
            [name for _, name in entries.values()], SUFFIXES[self.file_format]
        )
        return [
            BatchItem(position, source, self.output_directory / names[position])
            for position, (source, _) in enumerate(entries.values())
        ]

    def _list_sources(self, path: Path) -> dict[Path, Path]:
        """Map each photo at `path` to its relative path, which the output directory mirrors."""
        if not path.is_dir():
            return {path: Path(path.name)}
        if path.resolve() == self.output_directory.resolve():
            raise PhotoError(f"{path} is also the output directory; choose another --output.")
        listing = scan_directory(path, exclude=self.output_directory)
        self.skipped_count += listing.skipped_count
        return {source: source.relative_to(path) for source in listing.photos}

    def _read_series(self, items: list[BatchItem]) -> Generator[float, None, None]:
        frames = []
        for item in sample_frames(items):
            yield 0
            with suppress(PhotoError):  # An invalid file fails later, alone.
                frames.append(read_frame(item.source))
        self._series = Series(frames, self.model, self.settings)

    def _read_item(self, source_ids: set[FileId], item: BatchItem) -> BatchInput | None:
        """Return None if the target is up to date and need not be compared."""
        _, source, target = item
        try:
            target_exists = target.exists()
            if target_exists and _get_file_id(target) in source_ids:
                raise PhotoError(
                    f"{source.name}: its result would replace the input {target}; "
                    "choose another output directory."
                )
            digest = self._series.digest if self._series else ""
            key = compute_cache_key(source, self.model, self.settings, self.save_options, digest)
            if target_exists and not self.overwrite:
                # Even an outdated result stays: the user may have edited it, keeping the key.
                if mismatch := describe_mismatch(target, key):
                    raise PhotoError(
                        f"{source.name}: {target} {mismatch}; "
                        "use --overwrite or another output directory."
                    )
                if not self.compares:
                    return None
                return BatchInput(read_photo(source), key, read_photo(target))
            photo = read_photo(source)
        except OSError as error:
            raise PhotoError(str(error)) from error
        check_output_format(photo, source, self.file_format, self.save_options)
        if self._series:
            self._series.check_photo(photo, source.name)
        return BatchInput(photo, key)

    def _restore_item(
        self, item_count: int, item: BatchItem, load: Callable[[], BatchInput | None]
    ) -> Generator[float, None, BatchOutput]:
        yield item.position / item_count
        if (source := load()) is None:
            return BatchOutput(BatchOutcome("already done", "", item))
        steps = self._restore_input(item, source)
        try:
            while True:
                yield (item.position + next(steps).fraction) / item_count
        except StopIteration as finished:
            return finished.value

    def _restore_input(self, item: BatchItem, source: BatchInput) -> "Stepwise[BatchOutput]":
        # Imported here, so that a batch with nothing to restore does not wait for PyTorch.
        from restorelab.inference import pipeline, planning, summary

        arguments = source.photo, self.model, self.settings
        tone = self._series.tone if self._series else None
        if self.dry_run or source.existing_result:
            plan = yield from planning.create_plan_stepwise(*arguments, tone=tone)
            findings = Findings(plan.found, dict(plan.scores), dict(plan.amounts))
            status: BatchStatus = "already done" if source.existing_result else "planned"
            outcome = BatchOutcome(status, summary.summarize_plan(plan), item, findings)
            return BatchOutput(outcome, source, source.existing_result)
        result = yield from pipeline.restore_stepwise(*arguments, tone=tone)
        findings = Findings(result.found, result.scores, result.amounts)
        outcome = BatchOutcome("restored", result.diagnosis, item, findings)
        return BatchOutput(outcome, source, result.photo)

    def _write_item(self, item: BatchItem, output: BatchOutput) -> None:
        outcome, source, result = output
        if source and result:
            if outcome.status == "restored":
                write_photo(
                    result, item.target, replace(self.save_options, cache_key=str(source.key))
                )
            # The user may have cropped an existing result, keeping its key.
            if self.compares and result.size == source.photo.size:
                outcome = outcome._replace(comparison=compare_photos(source.photo, result))
        self.outcomes.append(outcome)

    def _record_failure(self, item: BatchItem | None, message: str) -> None:
        self.outcomes.append(BatchOutcome("failed", message, item))


def check_directory(directory: Path, dry_run: bool = False) -> None:
    """Create `directory` unless `dry_run`. Raises `PhotoError` if it cannot be written to."""
    try:
        if dry_run:
            absolute = directory.absolute()
            existing = next(path for path in (absolute, *absolute.parents) if os.path.lexists(path))
            if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
                code = errno.EACCES if existing.is_dir() else errno.ENOTDIR
                raise OSError(code, os.strerror(code))
        else:
            directory.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise PhotoError(f"Cannot write to the directory {directory}: {error.strerror}.") from error


def _get_file_id(path: Path) -> FileId:
    """Return the device and inode numbers, which all links to a file share, or None on error."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
