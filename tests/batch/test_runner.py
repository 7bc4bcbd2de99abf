"""The batch loop, with mock read, process and write functions."""

import threading
import weakref

import pytest

from restorelab import PhotoError
from restorelab.batch.runner import run_batch

TIMEOUT = 60


class MockBatch:
    """Records each call in `events`, after passing it to `hook`."""

    def __init__(self, hook=lambda stage, item: None):
        self.hook = hook
        self.events = []

    def record(self, stage, item):
        self.hook(stage, item)
        self.events.append((stage, item))

    def read(self, item):
        self.record("read", item)
        return item.upper()

    def process(self, item, load):
        yield f"before {item}"
        content = load()
        self.record("process", item)
        yield f"after {item}"
        return content * 2

    def write(self, item, output):
        assert output == item.upper() * 2
        self.record("write", item)

    def run(self, items, **options):
        functions = {"read": self.read, "process": self.process, "write": self.write}
        return run_batch(
            items, on_failure=lambda item, text: self.record(text, item), **functions | options
        )

    def get_outcomes(self):
        return [event for event in self.events if event[0] not in ("read", "process")]


def test_steps_pass_through_and_the_first_precedes_the_read():
    batch = MockBatch()
    steps = batch.run("ab")
    assert next(steps) == "before a"
    assert batch.events == []
    assert list(steps) == ["after a", "before b", "after b"]
    assert batch.get_outcomes() == [("write", "a"), ("write", "b")]


def test_reading_and_writing_overlap_with_processing():
    barrier = threading.Barrier(3, timeout=TIMEOUT)

    def wait_for_all_stages(*event):
        if event in (("write", "a"), ("process", "b"), ("read", "c")):
            barrier.wait()

    batch = MockBatch(wait_for_all_stages)
    list(batch.run("abc"))
    assert batch.get_outcomes() == [("write", item) for item in "abc"]


def test_without_overlap_each_item_finishes_before_the_next_starts():
    batch = MockBatch()
    for step in batch.run("ab", can_overlap=lambda: False):
        if step == "before b":
            assert batch.events == [("read", "a"), ("process", "a"), ("write", "a")]
    assert batch.events[3:] == [("read", "b"), ("process", "b"), ("write", "b")]


@pytest.mark.parametrize("failing_stage", ["read", "process", "write"])
def test_a_photo_error_fails_only_its_item(failing_stage):
    def fail(*event):
        if event == (failing_stage, "b"):
            raise PhotoError("message")

    batch = MockBatch(fail)
    list(batch.run("abc"))
    assert batch.get_outcomes() == [("write", "a"), ("message", "b"), ("write", "c")]


@pytest.mark.parametrize("failing_stage", ["read", "process", "write"])
def test_another_exception_aborts_the_batch(failing_stage):
    def fail(*event):
        if event == (failing_stage, "b"):
            raise ZeroDivisionError

    batch = MockBatch(fail)
    with pytest.raises(ZeroDivisionError):
        list(batch.run("abc"))
    assert batch.get_outcomes() == [("write", "a")]


def test_closing_the_generator_waits_for_the_pending_write():
    cancelled = threading.Event()

    def process(item, load):
        try:
            yield item
        except GeneratorExit:
            cancelled.set()
            raise
        return load() * 2

    batch = MockBatch(lambda stage, item: stage == "write" and cancelled.wait(TIMEOUT))
    steps = batch.run("abc", process=process)
    assert [next(steps), next(steps)] == ["a", "b"]
    steps.close()
    assert batch.get_outcomes() == [("write", "a")]


def test_a_written_output_is_released():
    references = []

    def process(item, load):
        yield item
        output = {item}
        references.append(weakref.ref(output))
        return output

    released = threading.Event()
    steps = MockBatch().run("ab", process=process, write=lambda item, output: None)
    assert [next(steps), next(steps)] == ["a", "b"]
    if (output := references[0]()) is not None:  # The writer thread has not finished yet.
        weakref.finalize(output, released.set)
        del output
        assert released.wait(TIMEOUT)
    assert references[0]() is None
