"""The Batch tab: restores many photos into one zip file, and never repeats a finished one."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import gradio as gr

from restorelab.batch.runner import run_batch
from restorelab.batch.series import Series, read_frame, sample_frames
from restorelab.errors import PhotoError
from restorelab.limits import MAX_PAGE_BATCH, MAX_PAGE_BATCH_PIXELS
from restorelab.photo import Photo, read_photo
from restorelab.photo.writing import check_output_format
from restorelab.result import Result
from restorelab.settings import SUFFIXES, FileFormat
from restorelab.ui.app_state import AppState
from restorelab.ui.jobs import CANCELLED_MESSAGE, JobSteps, Updates
from restorelab.ui.live_view import LiveView
from restorelab.ui.restoration import (
    RestoreRequest,
    make_reservation,
    read_pixel_count,
    run_restoration,
)
from restorelab.ui.upload_batch import ResultStore, UploadBatch, UploadItem
from restorelab.ui.uploads import PickedFiles, resolve_upload
from restorelab.ui.widgets import (
    ChannelMessage,
    create_amount_sliders,
    create_channel,
    create_file_picker,
    create_model_selector,
    create_output_options,
    create_plain_text,
    create_widget,
)

IDLE_MESSAGE = "Choose the photos and options, then press Restore all."
RESUME_MESSAGE = "Press Restore all to do the rest."
OUTDATED_MESSAGE = "The earlier results were made with other options."
SERIES_LABEL = "One tone correction for all (a bracket or a time-lapse)"


@dataclass
class BatchState:
    """What a session keeps between its batches."""

    store: ResultStore = field(default_factory=dict)
    running_options: tuple[Any, ...] | None = None  # Until the run finishes or its end is noticed.
    stop_message: str = ""  # The change that stopped the last run, shown until the next one.


Storage = dict[str, BatchState]


class BatchTab:
    def __init__(self, app: AppState) -> None:
        self.app = app
        with gr.Row(elem_id="batch"):
            with gr.Column(scale=3):
                label = f"Add up to {MAX_PAGE_BATCH} photos"
                picker = create_file_picker("batch-files", label, multiple=True)
                with gr.Row(elem_id="batch-actions"):
                    start_button = gr.Button(
                        "Restore all", variant="primary", elem_id="batch-start"
                    )
                    stop_button = gr.Button("Cancel", elem_id="batch-stop")
                link = '<a id="batch-zip" download="restored.zip" hidden></a>'
                create_widget("mountBatchLink", f'<div class="controls">{link}</div>')
                self.report = create_plain_text("batch-report", IDLE_MESSAGE)
            with gr.Column(scale=2):
                model = create_model_selector(app)
                amounts = create_amount_sliders("batch-amounts")
                options = create_output_options()
                series = gr.Checkbox(label=SERIES_LABEL)
        create_widget("mountBatchReview", '<div id="batch-review"></div>')
        self.link = create_channel("batch-zip")
        self.review = create_channel("batch-review")
        LiveView(
            app,
            self.render,
            [picker, model, amounts, *options, series],
            [self.link, self.review],
            status=self.report,
            empty_updates={self.link: "", self.review: ""},
            render_idle=self.render_idle,
            start_button=start_button,
            stop_button=stop_button,
        )

    def render_idle(
        self, was_stopped: bool, storage: Storage, files: PickedFiles, *options: Any
    ) -> Updates:
        state = storage.setdefault("state", BatchState())
        batch = self._create_batch(state, files, *options)
        if was_stopped or not files:
            state.stop_message = ""
        elif state.running_options:
            cause = "the list" if options == state.running_options else "an option"
            state.stop_message = f"Stopped, because {cause} changed."
        state.running_options = None
        stop_message = CANCELLED_MESSAGE if was_stopped else state.stop_message
        sentences = [stop_message, _describe_missing_uploads(batch)]
        if len(batch.remaining) == len(files):
            sentences += [OUTDATED_MESSAGE if batch.has_outdated_results else "", IDLE_MESSAGE]
        else:
            sentences += [RESUME_MESSAGE if batch.remaining else "", batch.format_summary()]
        return self._render_batch(batch, " ".join(filter(None, sentences)))

    def render(self, storage: Storage, files: PickedFiles, *options: Any) -> JobSteps[None]:
        state = storage.setdefault("state", BatchState())
        batch = self._create_batch(state, files, *options)
        state.stop_message = ""
        if error := _get_limit_error(batch.items):
            yield self._render_batch(batch, f"{error} {batch.format_summary()}")
            return
        batch.prune_store()
        state.running_options = options
        try:
            yield from self._restore_remaining(batch)
        except Exception:  # A cancelled job gets GeneratorExit instead.
            state.running_options = None
            raise
        state.running_options = None
        yield self._render_batch(batch, batch.format_summary())

    def _restore_remaining(self, batch: UploadBatch) -> JobSteps[None]:
        series = yield from self._read_series(batch)
        yield from run_batch(
            batch.remaining,
            read=lambda item: read_photo(resolve_upload(item.upload)),
            process=partial(self._restore_upload, batch, series),
            write=batch.store_result,
            on_failure=batch.store_failure,
            can_overlap=self.app.is_uncontended,  # The reservation covers only one photo.
        )

    def _create_batch(
        self,
        state: BatchState,
        files: PickedFiles,
        model_name: str,
        amounts: dict[str, Any],
        strength: float,
        file_format: FileFormat,
        keep_location: bool,
        is_series: bool,
    ) -> UploadBatch:
        """A file that was sent back from the Restore tab has its own "settings" and tone."""
        common: dict[str, Any] = {"model": model_name, "amounts": amounts, "strength": strength}
        uploads = [str(file["path"]) for file in files]
        sample = tuple(sample_frames(uploads)) if is_series else ()
        items = []
        for upload, file in zip(uploads, files, strict=True):
            own = file.get("settings") or common
            request = RestoreRequest.create(
                self.app, own["model"], own["amounts"], own["strength"], file_format, keep_location
            )
            items.append(UploadItem(upload, request, sample if own is common else ()))
        return UploadBatch(state.store, items, SUFFIXES[file_format])

    def _read_series(self, batch: UploadBatch) -> JobSteps[Series | None]:
        """Return the series of the remaining items, or None if they are not part of one."""
        if not (item := next((item for item in batch.remaining if item.series_sample), None)):
            return None
        yield self._render_batch(batch, f"Reading the series. {batch.format_summary()}")
        frames = []
        for upload in item.series_sample:
            with suppress(PhotoError):  # An invalid file fails later, alone.
                source = resolve_upload(upload)
                yield make_reservation(source)
                frames.append(read_frame(source))
        return Series(frames, item.request.model, item.request.settings)

    def _restore_upload(
        self, batch: UploadBatch, series: Series | None, item: UploadItem, load: Callable[[], Photo]
    ) -> JobSteps[tuple[Photo, Result]]:
        # Earlier items count as done, although the last one's write may be pending.
        later_items = batch.items[batch.items.index(item) :]
        done_count = len(batch.items) - len(set(later_items) & set(batch.remaining))

        def render_progress(fraction: float) -> Updates:
            total = (done_count + fraction) / len(batch.items)
            return self._render_batch(batch, f"Restoring: {total:.0%}. {batch.format_summary()}")

        source = resolve_upload(item.upload)
        request = item.request
        yield render_progress(0)
        yield make_reservation(source)
        photo = check_output_format(load(), source, request.file_format, request.save_options)
        tone = None
        if series and item.series_sample:
            series.check_photo(photo, item.name)
            tone = series.tone
        return photo, (yield from run_restoration(self.app, photo, request, render_progress, tone))

    def _render_batch(self, batch: UploadBatch, report: str) -> Updates:
        if not (results := batch.get_results()):
            return {self.report: report, self.link: "", self.review: ""}
        items = {index: batch.items[index] for index in results}
        link = {"url": batch, "paths": {index: item.upload for index, item in items.items()}}
        review = {
            "html": batch.render_results(results),
            "photos": {index: _describe_item(item) for index, item in items.items()},
        }
        return {
            self.report: report,
            self.link: ChannelMessage(link),
            self.review: ChannelMessage(review),
        }


def _describe_item(item: UploadItem) -> dict[str, Any]:
    """Return the argument of `lab.openInRestore`."""
    amounts = asdict(item.request.settings)
    strength = amounts.pop("strength")
    file = {"name": item.name, "path": item.upload}
    return file | {"model": item.request.model_name, "amounts": amounts, "strength": strength}


def _describe_missing_uploads(batch: UploadBatch) -> str:
    names = []
    for item in batch.remaining:
        try:
            resolve_upload(item.upload)
        except PhotoError:
            names.append(item.name)
    return (
        f"The server no longer has these, so choose them again: {', '.join(names)}."
        if names
        else ""
    )


def _get_limit_error(items: list[UploadItem]) -> str:
    """Return why the batch cannot start, or "" if it can."""
    if not items:
        return "Add some photos first."
    if len(items) > MAX_PAGE_BATCH:
        return f"{len(items)} photos are over the limit of {MAX_PAGE_BATCH} in one batch."
    pixel_count = 0
    for item in items:
        with suppress(PhotoError):  # An invalid file fails later, alone.
            pixel_count += read_pixel_count(resolve_upload(item.upload))
    if pixel_count > MAX_PAGE_BATCH_PIXELS:
        # Rounded up, so that it never equals the limit.
        megapixels = math.ceil(pixel_count / 1e6)
        limit = MAX_PAGE_BATCH_PIXELS / 1e6
        return f"{megapixels} megapixels are over the limit of {limit:.0f} in one batch."
    return ""
