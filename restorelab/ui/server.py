"""Starts the server, with defaults that are safe on a shared machine."""

import gc
import logging
import os
import signal
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing, suppress

from restorelab.errors import SettingError
from restorelab.limits import MAX_UPLOAD_BYTES
from restorelab.models.files import resolve_models
from restorelab.process import is_zerogpu

MAX_GRADIO_SESSIONS = 200
MAX_HANDLER_THREADS = 400  # Each page and API call that watches a job blocks one.


def get_bind_address(host: str | None) -> str:
    default = "0.0.0.0" if "SPACE_ID" in os.environ else "127.0.0.1"
    return host or os.environ.get("GRADIO_SERVER_NAME") or default


def _should_log(record: logging.LogRecord) -> bool:
    """Drop the 404 that Gradio raises mid-response to end the stream of a disconnected session.

    The page has been notified by then, and repeats its request.
    """
    error = record.exc_info and record.exc_info[1]
    return getattr(error and error.__cause__, "status_code", None) != 404


def launch(
    host: str | None = None, port: int | None = None, extra_models: Sequence[str] = ()
) -> None:
    """Serve the page and the web API until interrupted.

    `extra_models` are model directories or Hub ids, offered by name beside the bundled models.
    """
    models = resolve_models(extra_models)
    try:
        keep_seconds = int(os.environ.get("RESTORELAB_KEEP_SECONDS", 3600))
    except ValueError as error:
        raise SettingError("RESTORELAB_KEEP_SECONDS must be a whole number.") from error

    os.environ.setdefault("GRADIO_ANALYTICS_ENABLED", "False")
    os.environ.setdefault("GRADIO_RUN_HISTORY", "False")
    logging.getLogger("uvicorn.error").addFilter(_should_log)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that uploads are deleted.
    # Gradio's default directory is world-readable, and served by every Gradio app on the machine.
    with tempfile.TemporaryDirectory(prefix="restorelab-") as upload_directory:
        os.environ.setdefault("GRADIO_TEMP_DIR", upload_directory)
        if is_zerogpu():
            from restorelab.ui import zerogpu
        from fastapi import Depends

        from restorelab.models.hardware import describe_scan, get_inference_device
        from restorelab.ui.api_validation import validate_call_body
        from restorelab.ui.page import SCRIPTS, STYLES, THEME, build_page
        from restorelab.ui.resources import create_routes

        print(f"Running on {get_inference_device()}. {describe_scan(get_inference_device())}")
        page, app = build_page(models, max(keep_seconds, 1))
        if is_zerogpu():
            zerogpu.register_models(models.values())
            app.run_on_gpu = zerogpu.run_on_gpu
        # The jobs end first, or Gradio would wait for the streams that watch them.
        with closing(page), closing(app), suppress(KeyboardInterrupt):
            page.launch(
                server_name=get_bind_address(host),
                server_port=port,
                max_file_size=MAX_UPLOAD_BYTES,
                max_threads=MAX_HANDLER_THREADS,
                state_session_capacity=MAX_GRADIO_SESSIONS,
                app_kwargs={
                    "routes": create_routes(app.sessions),
                    "dependencies": [Depends(validate_call_body)],
                },
                theme=THEME,
                css_paths=STYLES,
                head="".join(f"<script>{file.read_text('utf-8')}</script>" for file in SCRIPTS),
                footer_links=["api"],
                enable_monitoring=False,
                prevent_thread_lock=True,
            )
            while page.is_running:
                time.sleep(1)
    gc.freeze()  # Otherwise Python spends seconds collecting what the OS is about to free.
