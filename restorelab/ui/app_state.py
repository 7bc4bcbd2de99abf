"""The state that all handlers share: models, job queues, sessions and saved images."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr

from restorelab.errors import ModelError
from restorelab.inference.execution import TileExecutor, run_local
from restorelab.models.files import ModelPaths
from restorelab.photo import Photo, SaveOptions, write_photo
from restorelab.ui.jobs import Job, JobQueue
from restorelab.ui.sessions import SessionStore

ANALYSIS_SIZE = 512


class AppState:
    def __init__(self, models: Mapping[str, ModelPaths], ttl_seconds: int) -> None:
        self.models = models
        # A job starts in the light queue, so that validation errors and the lab's crops do not
        # wait for whole photos. Its first memory reservation moves it to the heavy queue.
        self._heavy_queue = JobQueue()
        self._light_queue = JobQueue(next_queue=self._heavy_queue)
        self.sessions = SessionStore(ttl_seconds, [self._light_queue, self._heavy_queue])
        self.views: list[Any] = []
        self.run_on_gpu: Callable[..., Iterator[Any]] | None = None  # Set on ZeroGPU.
        self._file_owner = gr.File(visible=False)  # Gradio expires only a component's files.

    def submit_job(self, job: Job) -> None:
        self._light_queue.submit(job)

    def close(self) -> None:
        self._light_queue.close()
        self._heavy_queue.close()

    def is_uncontended(self) -> bool:
        """Return whether at most one job needs a whole photo."""
        return len(self._heavy_queue.jobs) <= 1

    def get_model(self, name: object) -> ModelPaths:
        """Look a model up by name only, so that a client cannot make the server load a path."""
        if not isinstance(name, str) or name not in self.models:
            raise ModelError(f"Unknown model {name!r}; choose {' or '.join(self.models)}.")
        return self.models[name]

    def create_executor(self, notes: set[str]) -> TileExecutor:
        """Return the executor for one restoration. It adds to `notes` what the user should know."""
        return partial(self.run_on_gpu, on_fallback=notes.add) if self.run_on_gpu else run_local

    def save_photo(self, photo: Photo, name: str, options: SaveOptions = SaveOptions()) -> str:
        """Write a file that Gradio serves under a path that cannot be guessed, and return that."""
        with tempfile.TemporaryDirectory() as directory:
            write_photo(photo, Path(directory, name), options)
            return str(self._file_owner.move_resource_to_block_cache(Path(directory, name)))
