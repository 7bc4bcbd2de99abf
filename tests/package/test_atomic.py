"""Atomic file writes."""

import errno
import os

import pytest

from restorelab.atomic import atomic_write, write_bytes_atomic


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), "No space left"),
        (OSError("encoder error"), "encoder error"),
    ],
)
def test_a_failed_write_names_the_target_and_keeps_its_content(tmp_path, error, cause):
    target = tmp_path / "a.bin"
    write_bytes_atomic(target, b"old")
    with pytest.raises(OSError, match=cause) as raised, atomic_write(target) as temp_path:
        temp_path.write_bytes(b"partial")
        raise error
    assert raised.value.errno == error.errno
    assert str(target) in str(raised.value)
    assert target.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [target]


def test_a_failed_rename_names_the_target_and_not_the_temporary_file(tmp_path):
    target = tmp_path / "directory"
    target.mkdir()
    with pytest.raises(IsADirectoryError) as raised:
        write_bytes_atomic(target, b"")
    assert raised.value.filename == str(target)
    assert ".partial" not in str(raised.value)


def test_an_error_about_another_file_keeps_its_filename(tmp_path):
    with pytest.raises(FileNotFoundError, match="missing"), atomic_write(tmp_path / "a.bin"):
        (tmp_path / "missing").read_bytes()
