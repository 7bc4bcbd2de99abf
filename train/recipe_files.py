"""Reads a recipe: first the files that it extends, then its variants, then overrides."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from train.errors import TrainingError
from train.recipe import BUDGET_KEYS, Recipe

RECIPE_DIRECTORY = Path(__file__).with_name("recipes")
TomlTable = dict[str, Any]


def read_recipe(
    name: str,
    overrides: Sequence[str] = (),
    steps: int | None = None,
    minutes: float | None = None,
    variants: Sequence[str] = (),
) -> Recipe:
    """Read and validate a recipe.

    Args:
        name: A bundled recipe's name, or the path of a TOML file.
        overrides: Lines of TOML, such as `loss.floor=1e-4`.
        steps, minutes: A budget that replaces the recipe's.
        variants: Names in the recipe's `variants` table, applied in this order.
    """
    path = _find_recipe(name, Path())
    table = read_table(path)
    available = table.pop("variants", {})
    for variant in variants:
        if not isinstance(available, dict) or not isinstance(available.get(variant), dict):
            choices = f"; choose from {', '.join(available)}" if available else ""
            raise TrainingError(f"{path} has no variant {variant!r}{choices}.")
        _apply_changes(table, available[variant])
    for override in overrides:
        try:
            _merge_tables(table, tomllib.loads(override))
        except ValueError as error:
            raise TrainingError(f"The override {override!r} is not TOML: {error}") from error
    if steps is not None or minutes is not None:
        table |= {"steps": steps, "minutes": minutes}
    try:
        return Recipe.model_validate(table)
    except ValidationError as error:
        messages = (
            f"{'.'.join(map(str, detail['loc'])) or 'recipe'}: {detail['msg']}"
            for detail in error.errors()
        )
        raise TrainingError(f"{path}: {'; '.join(messages)}") from error


def read_table(path: Path, extended_by: Sequence[Path] = ()) -> TomlTable:
    """Return the TOML at `path`, merged into the recipe that it extends."""
    if path.resolve() in extended_by:
        raise TrainingError(f"{path} extends itself.")
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise TrainingError(f"Cannot read the recipe {path} as UTF-8 TOML: {error}") from error
    if "extends" not in table:
        return table
    base_path = _find_recipe(str(table.pop("extends")), path.parent, f" in `extends` of {path}")
    base = read_table(base_path, [*extended_by, path.resolve()])
    _apply_changes(base, table)
    return base


def _find_recipe(name: str, directory: Path, context: str = "") -> Path:
    bundled = {path.stem: path for path in RECIPE_DIRECTORY.glob("*.toml")}
    path = bundled.get(name, directory / name)
    if not path.exists() or path.is_dir():
        raise TrainingError(
            f"Unknown recipe {name!r}{context}; give the path of a TOML file, "
            f"or one of {', '.join(sorted(bundled))}."
        )
    return path


def _apply_changes(table: TomlTable, changes: Mapping[str, Any]) -> None:
    """Merge `changes` into `table`. A budget in either unit replaces the previous budget."""
    if changes.keys() & BUDGET_KEYS:
        for key in BUDGET_KEYS:
            table.pop(key, None)
    _merge_tables(table, changes)


def _merge_tables(table: TomlTable, changes: Mapping[str, Any]) -> None:
    for key, value in changes.items():
        current = table.get(key)
        if isinstance(value, dict) and isinstance(current, dict):
            _merge_tables(current, value)
        else:
            table[key] = value
