"""The review as HTML. Names and messages are escaped here, and nowhere else."""

from collections.abc import Callable, Iterable
from html import escape
from pathlib import Path
from typing import NamedTuple

from restorelab.batch.review.comparison import Comparison, ImagePair

STYLE_PATH = Path(__file__).with_name("review.css")


class ReviewEntry(NamedTuple):
    source_name: str
    target_name: str  # Empty after an error.
    message: str  # The diagnosis or the error.
    comparison: Comparison | None = None
    key: str = ""  # The article's `data-key`, by which a script can identify the photo.


def render_review(entries: Iterable[ReviewEntry], get_image_url: Callable[[bytes], str]) -> str:
    """Return an article for each entry: those without a comparison, then by descending change.

    `get_image_url` returns the URL of a JPEG file's content.
    """
    ordered = sorted(
        entries, key=lambda entry: -entry.comparison.change if entry.comparison else -2
    )
    articles = "\n".join(_render_entry(entry, get_image_url) for entry in ordered)
    return f'<div class="review">\n{articles}\n</div>'


def _render_entry(entry: ReviewEntry, get_image_url: Callable[[bytes], str]) -> str:
    names = filter(None, [entry.source_name, entry.target_name])
    heading = " → ".join(f"<bdi>{escape(name)}</bdi>" for name in names)
    label = "" if entry.target_name else "Failed"
    pairs = ""
    if comparison := entry.comparison:
        label = _format_change(comparison.change)
        pairs = "".join(
            _render_pair(pair, entry.source_name, get_image_url) for pair in comparison.image_pairs
        )
    return (
        f'<article data-key="{escape(entry.key)}">'
        f"<header><h2>{heading}</h2><strong>{label}</strong></header>"
        f'<p>{escape(entry.message)}</p><div class="pairs">{pairs}</div></article>'
    )


def _format_change(change: float) -> str:
    if not change:
        return "Unchanged"
    return f"Changed by {change:.1%}" if change >= 0.001 else "Changed by under 0.1%"


def _render_pair(pair: ImagePair, name: str, get_image_url: Callable[[bytes], str]) -> str:
    height, width = pair.size
    figures = "".join(
        f'<figure class="{side.lower()}"><figcaption>{side}{pair.title}</figcaption>'
        f'<img loading="lazy" width="{width}" height="{height}" '
        f'alt="{side}{pair.title}: {escape(name)}" src="{get_image_url(content)}"></figure>'
        for side, content in (("Before", pair.before), ("After", pair.after))
    )
    return f'<div class="pair{" crop" if pair.title else ""}">{figures}</div>'
