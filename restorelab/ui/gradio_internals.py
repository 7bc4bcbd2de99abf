"""Every assignment to a private part of Gradio, and the one private attribute that is read.

Python accepts an assignment to a name that Gradio no longer uses, so the tests check each effect.
"""

from collections.abc import Callable
from typing import Any

import gradio as gr

QUEUE_POLL_SECONDS = 0.012
PROGRESS_POLL_SECONDS = 0.1


def disable_stream_diffs() -> None:
    """Make a generator handler send each yielded value whole.

    The browser applies a diff to the previous value in place, even if it has not rendered that
    value yet, and so loses updates.
    """
    gr.utils.diff = lambda _old, new: [["replace", [], new]]


def replace_code_snippets(create_snippets: Callable[..., dict[str, str]]) -> None:
    """Set the source of the API panel's examples. Gradio's own fetch URLs, and fail in bash."""
    gr.routes.generate_code_snippets = create_snippets


def reduce_queue_polling(page: gr.Blocks) -> None:
    """Poll less often than each millisecond, since each wake-up stalls all of PyTorch's threads.

    Call it after `page.queue()`, which replaces the queue.
    """
    page._queue.sleep_when_free = QUEUE_POLL_SECONDS
    page._queue.progress_update_sleep_when_free = PROGRESS_POLL_SECONDS


def ensure_element_id(component: Any) -> str:
    """Return the component's DOM id, assigning one first if it has none."""
    component.elem_id = component.elem_id or f"component-{component._id}"
    return str(component.elem_id)
