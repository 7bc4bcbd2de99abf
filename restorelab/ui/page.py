"""Assembles the tabs and the web API."""

from collections.abc import Mapping

import gradio as gr
import numpy as np

from restorelab.batch.review import markup as review_markup
from restorelab.inference.pipeline import restore_photo
from restorelab.models.files import ModelPaths
from restorelab.photo import Photo
from restorelab.ui.api import add_endpoints
from restorelab.ui.api_docs import DocumentedBlocks, create_code_snippets
from restorelab.ui.app_state import AppState
from restorelab.ui.gradio_internals import (
    disable_stream_diffs,
    reduce_queue_polling,
    replace_code_snippets,
)
from restorelab.ui.live_view import enable_keepalive, enable_session_restore
from restorelab.ui.resources import STATIC_DIRECTORY
from restorelab.ui.tabs.batch import BatchTab
from restorelab.ui.tabs.lab import LabTab
from restorelab.ui.tabs.restore import RestoreTab

STYLES = [STATIC_DIRECTORY / name for name in ("page.css", "widgets.css", "lab.css")]
STYLES += [review_markup.STYLE_PATH, STATIC_DIRECTORY / "batch.css"]
SCRIPTS = [
    STATIC_DIRECTORY / name
    for name in (
        "session.js",
        "live_view.js",
        "widgets.js",
        "picker.js",
        "pictures.js",
        "viewer.js",
        "layer_dialog.js",
        "restore_tab.js",
        "slider_touch.js",
        "batch.js",
    )
]
# System fonts, since the page must not need the network. The greys and blues pass WCAG's 4.5:1.
THEME = gr.themes.Default(
    primary_hue="blue", font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"]
).set(
    body_text_color_subdued="*neutral_600",
    body_text_color_subdued_dark="*neutral_300",
    button_primary_background_fill="*primary_600",
    button_primary_background_fill_hover="*primary_700",
    block_title_text_color="*neutral_600",
    block_label_text_color="*neutral_600",
    color_accent="*primary_600",
)


def build_page(models: Mapping[str, ModelPaths], ttl_seconds: int) -> tuple[gr.Blocks, AppState]:
    """Sessions and files expire `ttl_seconds` after their last use."""
    for model in models.values():  # Warms up, and finds damaged weights before the first request.
        restore_photo(Photo(np.zeros((64, 64, 3), np.uint8)), model)

    sweep_seconds = min(ttl_seconds, 60)
    with DocumentedBlocks(
        title="Restoration Lab", delete_cache=(sweep_seconds, ttl_seconds)
    ) as page:
        app = AppState(models, ttl_seconds)
        gr.Markdown(
            "# Restoration Lab\n"
            "Clears noise, rain, haze, blur and darkness from a photo, at full size.",
            elem_id="title",
        )
        with gr.Tab("Restore", elem_id="restore-tab") as restore_tab:
            restore_view = RestoreTab(app).view
        with gr.Tab("Swap lab", elem_id="lab-tab") as lab_tab:
            LabTab(app, lab_tab, restore_view)
        with gr.Tab("Batch", elem_id="batch-tab") as batch_tab:
            BatchTab(app)
        add_endpoints(app)
        enable_session_restore(page, app, [restore_tab, lab_tab, batch_tab])
        enable_keepalive()
    page.queue(default_concurrency_limit=None)  # Handlers only watch jobs, which `app` schedules.
    disable_stream_diffs()
    replace_code_snippets(create_code_snippets)
    reduce_queue_polling(page)
    return page, app
