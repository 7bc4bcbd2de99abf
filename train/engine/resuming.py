"""Prevents a run from being resumed with another recipe, or written by two processes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from restorelab.models.storage import RECIPE_FILE
from train.errors import TrainingError
from train.recipe import BUDGET_KEYS, Recipe

# These depend on the machine or the time available, and do not change the objective.
MUTABLE_KEYS = (*BUDGET_KEYS, "validations", "compile", "bfloat16", "memory_gigabytes")
LOCK_FILE = ".lock"
MAX_LISTED_DIFFERENCES = 8


def merge_resumed_recipe(
    stored: Recipe, requested: Recipe, directory: Path, has_explicit_budget: bool
) -> Recipe:
    """Return `stored` with the MUTABLE_KEYS of `requested`. Raise if any other key differs.

    Without `has_explicit_budget`, a smaller budget or another unit is an error too, since it
    suggests that `--steps` was omitted by mistake.
    """
    old = stored.model_dump()
    new = requested.model_dump()
    changes = {key: new[key] for key in MUTABLE_KEYS}
    if not has_explicit_budget and any((new[key] or 0) < (old[key] or 0) for key in BUDGET_KEYS):
        changes = {key: value for key, value in changes.items() if key not in BUDGET_KEYS}
    if differences := list(_describe_differences(old | changes, new)):
        listed = "; ".join(differences[:MAX_LISTED_DIFFERENCES])
        if (omitted_count := len(differences) - MAX_LISTED_DIFFERENCES) > 0:
            listed += f"; and {omitted_count} more"
        raise TrainingError(
            f"{directory} was started with another recipe: {listed}. Resume it with "
            f"{directory / RECIPE_FILE}, or start a new run with --init and another --output."
        )
    return stored.model_copy(update=changes)


def _describe_differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for key in {**old, **new}:
        before, after = ("unset" if table.get(key) is None else table[key] for table in (old, new))
        if isinstance(before, dict) and isinstance(after, dict):
            yield from (f"{key}.{text}" for text in _describe_differences(before, after))
        elif before != after:
            yield f"{key} was {before}, and is now {after}"


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold an exclusive lock. Until the first checkpoint, nothing else marks `directory` in use."""
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(directory / LOCK_FILE).acquire(blocking=False)
    except Timeout:
        raise TrainingError(f"Another run is training into {directory}.") from None
    with lock:
        yield
