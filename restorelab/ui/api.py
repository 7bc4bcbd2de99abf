"""The web API's named endpoints."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gradio as gr

from restorelab.settings import MAX_AMOUNT, SUFFIXES, FileFormat
from restorelab.swap_analysis import analyse_pair
from restorelab.ui.api_validation import forward_errors_to_client
from restorelab.ui.app_state import AppState
from restorelab.ui.jobs import Job, JobSteps
from restorelab.ui.restoration import RestoreRequest, load_photo, make_reservation, run_restoration

PROGRESS_INTERVAL_SECONDS = 0.7
STRENGTH_INFO = "Values: from 0 (the input) to 1 (the full result)."
FORMAT_INFO = f"Values: {', '.join(SUFFIXES)}."


@contextmanager
def _run_job(app: AppState, steps: JobSteps[Any], *upload_paths: str) -> Iterator[Job]:
    """Submit a job. Leaving the block cancels it, as when the client cancels or disconnects."""
    job = Job(steps, upload_paths)
    app.submit_job(job)
    try:
        yield job
        if job.error:
            raise job.error
    finally:
        job.cancel()


def _restore_file(
    app: AppState, source: Path, request: RestoreRequest
) -> JobSteps[tuple[str, str]]:
    photo = yield from load_photo(source, request)
    result = yield from run_restoration(app, photo, request, lambda done: {"fraction": done})
    path = app.save_photo(result.photo, request.get_output_name(source), request.save_options)
    return path, result.diagnosis


def _analyse_files(degraded: Path, reference: Path) -> JobSteps[dict[str, Any]]:
    yield make_reservation(degraded, reference)
    return analyse_pair(degraded, reference)


def _create_file(name: str) -> gr.File:
    """An Image component would decode the upload, and hide why an invalid one failed."""
    return gr.File(label=name, visible=False)


def _create_amount(name: str) -> gr.Textbox:
    info = f"Values: auto, on, off, or an amount from 0 to {MAX_AMOUNT:g}."
    return gr.Textbox("auto", label=name, info=info, visible=False)


def add_endpoints(app: AppState) -> None:
    """Add `/restore` and `/analyse` to the current page, which must be a `DocumentedBlocks`."""

    def restore(
        image: str,
        model: str,
        haze: str,
        low_light: str,
        strength: float,
        file_format: FileFormat,
        keep_location: bool,
        noise: str,
        rain: str,
        blur: str,
    ) -> Iterator[tuple[str | None, str]]:
        """Restore a photo at full size. Returns the restored file, then the diagnosis."""
        amounts = {"noise": noise, "rain": rain, "haze": haze, "blur": blur, "low_light": low_light}
        with forward_errors_to_client():
            request = RestoreRequest.create(
                app, model, amounts, strength, file_format, keep_location
            )
            with _run_job(app, _restore_file(app, Path(image), request), image) as job:
                while not job.wait(PROGRESS_INTERVAL_SECONDS):  # Gradio cancels only at a yield.
                    yield None, f"Restoring: {job.updates.get('fraction', 0):.0%}"
        yield job.result

    def analyse(degraded: str, reference: str) -> dict[str, Any]:
        """Score the four SVD and FFT swaps of a degraded photo against its clean reference."""
        steps = _analyse_files(Path(degraded), Path(reference))
        with forward_errors_to_client(), _run_job(app, steps, degraded, reference) as job:
            job.wait()
        return job.result

    restore_inputs = [
        _create_file("image"),
        gr.Textbox("mtair", label="model", info=f"Values: {', '.join(app.models)}.", visible=False),
        *map(_create_amount, ("haze", "low_light")),
        gr.Slider(0, 1, 1, label="strength", info=STRENGTH_INFO, visible=False),
        gr.Radio(list(SUFFIXES), value="png", label="file_format", info=FORMAT_INFO, visible=False),
        gr.Checkbox(label="keep_location", info="True keeps the GPS position.", visible=False),
        *map(_create_amount, ("noise", "rain", "blur")),
    ]
    restore_outputs = [_create_file("restored"), gr.Textbox(label="diagnosis", visible=False)]
    analyse_inputs = [_create_file("degraded"), _create_file("reference")]
    trigger = gr.Button(visible=False)
    trigger.click(restore, restore_inputs, restore_outputs, api_name="restore")
    report = gr.JSON(label="report", visible=False)
    trigger.click(analyse, analyse_inputs, report, api_name="analyse")
