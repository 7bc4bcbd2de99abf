"""The Restore tab. It renders the result first, then its explanation."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr

from restorelab.errors import PhotoError
from restorelab.inference.pipeline import make_result
from restorelab.photo import Photo, open_file, read_photo
from restorelab.ui.app_state import AppState
from restorelab.ui.jobs import JobSteps, Sleep, Updates
from restorelab.ui.live_view import LiveView, NothingToShow, add_browser_listener
from restorelab.ui.restoration import RestoreRequest
from restorelab.ui.tabs.explanation import ExplanationPanel
from restorelab.ui.tabs.steering import SteeringPanel
from restorelab.ui.uploads import PickedFiles, resolve_upload
from restorelab.ui.viewing.layers import PyramidLayer, blend_layers
from restorelab.ui.viewing.previews import Viewport
from restorelab.ui.viewing.result_cache import ResultCache
from restorelab.ui.viewing.viewer import DisplayedResult, Viewer
from restorelab.ui.widgets import (
    HIDDEN_CLASS,
    create_expandable_text,
    create_file_picker,
    create_model_selector,
    create_output_options,
    make_visibility_update,
)

EMPTY_MESSAGE = "Choose, drop or paste a photo, or pick an example."
DEBOUNCE_SECONDS = 0.25  # Lets an instant preview reach the browser, or a slider move again.


class RestoreTab:
    def __init__(self, app: AppState) -> None:
        self.app = app
        photo_picker = create_file_picker("photo", "Choose a photo", primary=True)
        with gr.Row(elem_id="workbench"):
            with gr.Column(elem_id="outcome"):
                with gr.Row(elem_id="progress"):
                    self.status = create_expandable_text("diagnosis", EMPTY_MESSAGE)
                    with gr.Column(elem_id="actions"):
                        cancel_button = gr.Button("Cancel", elem_id="cancel")
                        retry_button = gr.Button("Try again", elem_id="again")
                        self.download = gr.DownloadButton(
                            "Download", variant="primary", visible=False, elem_id="download"
                        )
                self.viewer = Viewer(app)
            with gr.Column(elem_id="steering"):
                open_button = gr.Button(elem_id="open-batch-photo", elem_classes=HIDDEN_CLASS)
                send_button = gr.Button("Send back to Batch", elem_id="send-to-batch")
                model = create_model_selector(app, elem_id="model", container=False)
                self.steering = SteeringPanel()
                with gr.Accordion("Options", open=False, elem_id="options"):
                    options = create_output_options()
                    reference_picker = create_file_picker(
                        "reference", "Add a clean reference, for PSNR and SSIM"
                    )
        with gr.Column(elem_classes=HIDDEN_CLASS) as self.explanation_container:
            self.explanation = ExplanationPanel()

        empty_updates = self.viewer.empty_updates | self.steering.empty_updates
        empty_updates[self.explanation_container] = make_visibility_update(False)
        empty_updates[self.download] = gr.update(value=None, visible=False)
        self.view = LiveView(
            app,
            self.render,
            [photo_picker, reference_picker, model, self.steering.amounts, *options],
            [*empty_updates, *self.explanation.outputs],
            status=self.status,
            empty_updates=empty_updates,
            result_output=self.download,
            start_button=retry_button,
            stop_button=cancel_button,
            context_function="getViewport",
        )
        self.viewer.enable_model_comparison(self.view)
        add_browser_listener(
            [photo_picker.change], "lab.handlePhotoChange", [photo_picker], [reference_picker]
        )
        self.view.assign_controls_on(open_button.click, "lab.getBatchPhotoValues")
        batch_settings = [photo_picker, model, self.steering.amounts, options[0]]
        add_browser_listener([send_button.click], "lab.sendToBatch", batch_settings)

    def render(
        self,
        storage: dict[str, ResultCache],
        raw_viewport: object,
        photo_files: PickedFiles,
        reference_files: PickedFiles,
        *options: Any,
    ) -> JobSteps[DisplayedResult]:
        cache = storage.setdefault("cache", ResultCache())
        if not photo_files:
            cache.clear()
            raise NothingToShow(EMPTY_MESSAGE)
        request = RestoreRequest.create(self.app, *options)
        strength = request.settings.strength
        upload_name = photo_files[0]["path"]
        source = resolve_upload(upload_name)
        viewport = Viewport.from_client(raw_viewport, cache.get_entry(source) is not None)
        instant_preview = self._render_instant_preview(cache, source, request)
        yield self._render_progress(0) | instant_preview
        if instant_preview:
            yield Sleep(DEBOUNCE_SECONDS)
        entry = yield from cache.load_entry(source, request)
        start_time = time.perf_counter()
        yield self.viewer.render_input(entry)

        render_preview = partial(self.viewer.render_preview, entry.input_layer, request.model_name)
        cached = yield from entry.get_or_restore(
            self.app,
            request,
            self._render_progress,
            render_preview,
            None if instant_preview else viewport,
        )
        layer = blend_layers(entry.input_layer, cached.layer, strength)
        yield render_preview(layer)  # Shown while the file is encoded.
        reference, note = _read_reference(reference_files, entry.photo)
        result = make_result(entry.photo, cached.restored, cached.plan.with_strength(strength))
        output_name = request.get_output_name(source)
        output_path = self.app.save_photo(result.photo, output_name, request.save_options)
        if request.file_format == "jpeg":  # The images and scores must be those of the download.
            result = replace(result, photo=read_photo(Path(output_path)))
            layer = yield from PyramidLayer.build(result.photo)
        height, width = entry.photo.size
        seconds = time.perf_counter() - start_time
        gps_suffix = " with GPS" if request.save_options.keep_location else ""
        label = f"Download {request.file_format.upper()}{gps_suffix}"
        yield {
            **self.viewer.render_result(entry.input_layer, request.model_name, layer),
            **self.steering.render(request.model, result),
            self.status: f"{note}{result.diagnosis} {width}×{height} in {seconds:.1f} s.",
            self.download: gr.update(value=output_path, visible=True, label=label),
        }

        yield from self.viewer.render_stages(cached, strength, layer)
        updates, pair = self.explanation.render(cached, strength, result, reference)
        yield updates | {self.explanation_container: make_visibility_update(True)}
        return DisplayedResult(cache, upload_name, request, layer, pair, reference is not None)

    def _render_instant_preview(
        self, cache: ResultCache, source: Path, request: RestoreRequest
    ) -> Updates:
        """Return a preview that does not wait in the heavy queue, or {} if there is none."""
        entry = cache.get_entry(source)
        if not (entry and (layer := entry.get_instant_layer(request))):
            return {}
        preview = self.viewer.render_preview(entry.input_layer, request.model_name, layer)
        return self.viewer.render_input(entry) | preview

    def _render_progress(self, fraction: float) -> Updates:
        return {self.status: f"Restoring: {fraction:.0%}"}


def _read_reference(files: PickedFiles, photo: Photo) -> tuple[Photo | None, str]:
    """Return the reference and a note on it. An unusable one is None, and not an error."""
    if not files:
        return None, ""
    try:
        path = resolve_upload(files[0]["path"])
        with open_file(path) as header:  # The job's reservation covers only `photo`'s size.
            size = header.width, header.height
        reference = read_photo(path) if sorted(size) == sorted(photo.size) else None
    except PhotoError as error:
        return None, f"The reference was not used. {error} "
    if reference and reference.size == photo.size:
        return reference, f"Scored against {path.name}. "
    return None, f"The reference was not used: {path.name} is not the size of the photo. "
