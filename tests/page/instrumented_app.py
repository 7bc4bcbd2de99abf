"""Runs `app.py` with delays and pauses that files in the directory `sys.argv[1]` control.

`delay` holds the longest random delay, in seconds, before a photo is read or written; `inf` blocks.
While `pause` exists, a photo of width `PAUSED_WIDTH` stays at 50%, and one of width
`PREVIEW_ONLY_WIDTH` gets no further than its previews.
"""

import random
import runpy
import sys
import time
from pathlib import Path

from restorelab.process import tune_process

PAUSED_WIDTH = 57
PREVIEW_ONLY_WIDTH = 3300


def add_delay(function, delay_file, rng):
    def call_after_delay(*arguments):
        seconds = delay_file.read_text() if delay_file.exists() else "0"
        while seconds == "inf":
            time.sleep(0.02)
            seconds = delay_file.read_text()
        time.sleep(rng.uniform(0, float(seconds)))
        return function(*arguments)

    return call_after_delay


def yield_while_paused(pause_file, progress):
    while pause_file.exists():
        time.sleep(0.02)
        yield progress


def add_pauses(pause_file):
    from restorelab.inference import planning
    from restorelab.inference.execution import Progress

    original_create_plan = planning.create_plan_stepwise

    def create_plan_stepwise(photo, *arguments, **options):
        height, width = photo.size
        print(f"Started {width}x{height}.", flush=True)
        if width == PAUSED_WIDTH:
            yield from yield_while_paused(pause_file, Progress(1))
        return (yield from original_create_plan(photo, *arguments, **options))

    planning.create_plan_stepwise = create_plan_stepwise
    from restorelab.inference import pipeline

    pipeline.create_plan_stepwise = create_plan_stepwise
    original_execute_plan = pipeline.execute_plan

    def execute_plan(photo, *arguments, **options):
        is_preview = "scale" in options
        if photo.size[1] == PREVIEW_ONLY_WIDTH and not is_preview:
            yield from yield_while_paused(pause_file, Progress(0))
        return (yield from original_execute_plan(photo, *arguments, **options))

    pipeline.execute_plan = execute_plan


if __name__ == "__main__":
    tune_process()
    from restorelab import photo

    control_directory = Path(sys.argv.pop())
    rng = random.Random(0)
    photo.read_photo = add_delay(photo.read_photo, control_directory / "delay", rng)
    photo.write_photo = add_delay(photo.write_photo, control_directory / "delay", rng)
    add_pauses(control_directory / "pause")
    runpy.run_path("app.py", run_name="__main__")
