"""The parts that the `without` argument can omit (Tables V and VI)."""

from collections.abc import Collection

BLOCK_PARTS = ("scan", "attention", "interaction")
PROMPT_PARTS = ("channel prompt", "spatial prompt", "prompt interaction")


def check_parts(without: Collection[str], valid_parts: Collection[str]) -> None:
    """Raise ValueError unless `without` is a collection of names from `valid_parts`."""
    if isinstance(without, str):
        raise ValueError(f"without takes a list of parts, such as [{without!r}]")
    for part in without:
        if part not in valid_parts:
            raise ValueError(f"without has {part!r}, which is not one of {valid_parts}")
