"""CSV output that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence

FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def format_csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> bytes:
    """Return the table as UTF-8 with a byte order mark, which Excel needs to detect it."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows([header, *(map(_escape_formula, row) for row in rows)])
    return buffer.getvalue().encode("utf-8-sig", "replace")


def _escape_formula(value: object) -> object:
    """Quote text, such as a file name, that a spreadsheet would evaluate as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_PREFIXES) else value
