"""The review as one self-contained HTML file."""

import base64
from collections.abc import Iterable
from html import escape
from pathlib import Path

from restorelab.atomic import write_bytes_atomic
from restorelab.batch.review.markup import STYLE_PATH, ReviewEntry, render_review

SIGNATURE = b'<!doctype html><html lang="en"><meta name="generator" content="Restoration Lab">'
HEAD = """<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>Restoration Lab: batch review</title>"""
BODY_STYLE = "body { max-width: 1300px; margin: auto; padding: 8px; font: 16px/1.4 system-ui; }"


def write_report(entries: Iterable[ReviewEntry], summary: str, path: Path) -> None:
    """Write a page that has no script and embeds its images."""
    text = (
        f"{HEAD}\n<style>{BODY_STYLE}\n{STYLE_PATH.read_text('utf-8')}</style>\n"
        f"<main><h1>Batch review</h1><p>{escape(summary)} The largest changes come first.</p>\n"
        f"{render_review(entries, _make_data_url)}</main></html>\n"
    )
    # A file name that is not valid UTF-8 contains surrogates.
    write_bytes_atomic(path, SIGNATURE + text.encode(errors="backslashreplace"))


def is_report(path: Path) -> bool:
    """Return whether `path` is a file that `write_report` wrote."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(SIGNATURE)) == SIGNATURE


def _make_data_url(content: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(content).decode()}"
