"""`restorelab restore`: a batch's progress and outcomes, as text, JSON or an HTML report."""

import json
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from rich.progress import Progress

from restorelab.batch.file_batch import BatchOutcome, FileBatch, Findings, check_directory
from restorelab.batch.review.markup import ReviewEntry
from restorelab.batch.review.report import is_report, write_report
from restorelab.console import escape_control_characters, print_error
from restorelab.errors import SettingError


def run_with_progress(batch: FileBatch, inputs: Sequence[Path], as_json: bool = False) -> None:
    """Run `batch` on `inputs`, printing each outcome as it arrives and then the summary."""
    print_outcome = _print_json if as_json else _print_text
    printed_count = 0

    def print_new_outcomes() -> None:
        nonlocal printed_count
        for outcome in batch.outcomes[printed_count:]:
            print_outcome(outcome)
            printed_count += 1

    # While it is shown, the progress bar wraps long lines, which would split an object.
    progress_bar = Progress(transient=True)
    with progress_bar if progress_bar.console.is_terminal and not as_json else nullcontext():
        task = progress_bar.add_task("Planning" if batch.dry_run else "Restoring", total=1)
        for fraction in batch.run(inputs):
            progress_bar.update(task, completed=fraction)
            print_new_outcomes()
    print_new_outcomes()
    print(batch.format_summary(), file=sys.stderr if as_json else sys.stdout)


def check_report_path(path: Path, batch: FileBatch, inputs: Sequence[Path]) -> None:
    """Raise a `RestoreLabError` unless the report of `batch` may be written to `path`."""
    if batch.dry_run:
        raise SettingError("--dry-run writes nothing, so it cannot be combined with --report.")
    if path.suffix.lower() not in (".html", ".htm"):
        raise SettingError(f"--report must end in .html, unlike {path}.")
    if path.is_dir():
        raise SettingError(f"{path} is a directory; choose another --report.")
    if path.exists() and not is_report(path):
        if any(source.exists() and source.samefile(path) for source in inputs):
            raise SettingError(f"{path} is also an input; choose another --report.")
        if not batch.overwrite:
            raise SettingError(
                f"{path} exists and is not a report; use --overwrite or another name."
            )
    check_directory(path.parent)


def write_batch_report(batch: FileBatch, path: Path) -> None:
    entries = []
    for status, message, item, _, comparison in batch.outcomes:
        source_name = item.source.name if item else ""
        target_name = ""
        if item and status != "failed":
            target_name = item.target.relative_to(batch.output_directory).as_posix()
        entries.append(ReviewEntry(source_name, target_name, message, comparison))
    write_report(entries, batch.format_summary(), path)


def _print_text(outcome: BatchOutcome) -> None:
    status, message, item, findings, _ = outcome
    if status == "failed":
        print_error(message)
    elif item and status == "restored":
        print(escape_control_characters(f"{item.target}: {message}"))
    elif item and findings and status == "planned":
        amounts = [f"{name} {amount:.2f}" for name, amount in findings.amounts.items() if amount]
        details = f" ({', '.join(amounts)})" if amounts else ""
        print(escape_control_characters(f"{item.source} → {item.target}{details}: {message}"))


def _print_json(outcome: BatchOutcome) -> None:
    status, message, item, findings, _ = outcome
    record = {
        "source": item and str(item.source),
        "target": item and str(item.target),
        "status": status,
        "error": message if status == "failed" else None,
        "diagnosis": message if findings else None,
        **(findings._asdict() if findings else dict.fromkeys(Findings._fields)),
    }
    print(json.dumps(record), flush=True)
