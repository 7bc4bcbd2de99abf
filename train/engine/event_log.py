"""A synchronous writer of TensorBoard event files.

`SummaryWriter` writes from a thread, where a full disk is a traceback that names no file.
"""

import time
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog  # type: ignore[import-untyped]
from tensorboard.summary.writer.record_writer import RecordWriter  # type: ignore[import-untyped]
from torch import Tensor
from torch.utils.tensorboard import summary


class EventLog:
    def __init__(self, directory: Path, first_step: int) -> None:
        """TensorBoard discards what earlier files in `directory` hold from `first_step` onwards."""
        directory.mkdir(parents=True, exist_ok=True)
        self.path = directory / f"events.out.tfevents.{time.time():.6f}"
        self._append_event(file_version="brain.Event:2")
        self._append_event(step=first_step, session_log=SessionLog(status=SessionLog.START))

    def add_scalar(self, tag: str, value: float, step: int) -> None:
        self._append_event(step=step, summary=summary.scalar(tag, value))

    def add_image(self, tag: str, image: Tensor, step: int) -> None:
        """`image` is (3,H,W) in 0..1."""
        self._append_event(step=step, summary=summary.image(tag, image, dataformats="CHW"))

    def _append_event(self, **fields: Any) -> None:
        event = Event(wall_time=time.time(), **fields)
        try:
            with self.path.open("ab") as file:
                RecordWriter(file).write(event.SerializeToString())
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path)) from error
