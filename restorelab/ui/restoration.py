"""One photo's restoration as job steps, for the page, its batches and the web API."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from restorelab.inference.execution import Progress, map_steps
from restorelab.inference.pipeline import restore_stepwise
from restorelab.inference.plan import TonePlan
from restorelab.models.files import ModelPaths
from restorelab.photo import Photo, SaveOptions, open_file, read_photo
from restorelab.photo.writing import check_output_format
from restorelab.result import Result
from restorelab.settings import SUFFIXES, FileFormat, Settings
from restorelab.ui.app_state import AppState
from restorelab.ui.jobs import JobSteps, MemoryReservation, Sleep, Updates

GPU_POLL_SECONDS = 0.1
ProgressRenderer = Callable[[float], Updates]  # Takes the fraction done, in 0..1.


class RestoreRequest(NamedTuple):
    model_name: str
    model: ModelPaths
    settings: Settings
    file_format: FileFormat
    save_options: SaveOptions

    @classmethod
    def create(
        cls,
        app: AppState,
        model_name: str,
        amount_options: Mapping[str, Any],
        strength: float,
        file_format: FileFormat,
        keep_location: bool,
    ) -> "RestoreRequest":
        """Validate a client's values. `amount_options` are keyword arguments of `Settings`."""
        settings = Settings(**amount_options, strength=strength)
        save_options = SaveOptions(keep_location is True)
        return cls(model_name, app.get_model(model_name), settings, file_format, save_options)

    def get_output_name(self, source: Path) -> str:
        # Gradio may refuse to serve a name with a leading dot.
        return f"{source.stem.lstrip('.')[:100]}-restored{SUFFIXES[self.file_format]}"


def read_pixel_count(path: Path) -> int:
    with open_file(path) as header:
        return header.width * header.height


def make_reservation(*paths: Path) -> MemoryReservation:
    return MemoryReservation(max(map(read_pixel_count, paths)))


def load_photo(
    source: Path, request: RestoreRequest, cached: Photo | None = None
) -> JobSteps[Photo]:
    """Reserve memory, read `source` unless it is `cached`, and check that it can be saved."""
    yield MemoryReservation(math.prod(cached.size)) if cached else make_reservation(source)
    photo = cached or read_photo(source)
    return check_output_format(photo, source, request.file_format, request.save_options)


def run_restoration(
    app: AppState,
    photo: Photo,
    request: RestoreRequest,
    render_progress: ProgressRenderer,
    tone: TonePlan | None = None,
) -> JobSteps[Result]:
    """Restore `photo` without previews or caching. `tone` is as in `create_plan`."""
    yield render_progress(0)
    notes: set[str] = set()
    steps = restore_stepwise(
        photo, request.model, request.settings, app.create_executor(notes), tone=tone
    )
    result = yield from map_steps(partial(to_job_step, render_progress), steps)
    return replace(result, diagnosis=" ".join([result.diagnosis, *notes]))


def to_job_step(render_progress: ProgressRenderer, progress: Progress) -> Updates | Sleep:
    """A job that waits for a GPU sleeps, so that it delays no other."""
    if progress.waiting:
        return Sleep(GPU_POLL_SECONDS, releases_size_class=True)
    return render_progress(progress.fraction)
