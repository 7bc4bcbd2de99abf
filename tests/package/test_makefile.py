"""`make run` selects a supported interpreter or says what to install. Interpreters are mocks."""

import shutil
import subprocess

import pytest

from tests.support import ROOT

MOCK_PYTHON = """#!/bin/sh
case "$*" in
  --version) echo "Python {version}" ;;
  "-m venv .venv") mkdir -p .venv/bin && cp "$0" .venv/bin/python ;;
  *) echo "{version} ran $*" ;;
esac
"""


@pytest.fixture
def run_make(tmp_path):
    """Return a function of {path: version}, which installs those mocks and calls `make run`."""
    for name in ("Makefile", "pyproject.toml", "requirements.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "bin").mkdir()
    for tool in ("cp", "grep", "make", "mkdir", "touch"):
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))

    def run(versions, *arguments):
        for name, version in versions.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(MOCK_PYTHON.format(version=version))
            path.chmod(0o755)
        environment = {"PATH": str(tmp_path / "bin")}
        command = ["make", "run", *arguments]
        return subprocess.run(
            command, capture_output=True, text=True, cwd=tmp_path, env=environment
        )

    return run


@pytest.mark.parametrize(
    ("versions", "expected"),
    [
        ({"bin/python3": "3.15.1", "bin/python3.14": "3.14.8"}, "3.14.8"),
        ({"bin/python3": "3.11.2", "bin/python3.12": "3.12.1"}, "3.12.1"),
        ({"bin/python3": "3.13.0", "bin/python3.12": "3.12.1"}, "3.13.0"),
    ],
)
def test_the_first_supported_interpreter_runs_the_app(run_make, versions, expected):
    process = run_make(versions)
    assert process.returncode == 0, process.stderr
    assert f"{expected} ran -m pip install --editable .\n" in process.stdout
    assert process.stdout.endswith(f"{expected} ran app.py\n")


def test_an_interpreter_of_the_pinned_version_can_be_named(run_make):
    version = (ROOT / ".python-version").read_text().strip() + ".0"
    process = run_make({"bin/python3": "3.12.1", "other/python": version}, "PYTHON=other/python")
    assert process.stdout.endswith(f"{version} ran app.py\n")


def test_without_a_supported_interpreter_nothing_is_installed(run_make, tmp_path):
    process = run_make({"bin/python3": "3.15.1"})
    assert process.returncode != 0
    assert "Install Python 3.14" in process.stderr
    assert not (tmp_path / ".venv").exists()


def test_an_unsupported_environment_is_reported_and_kept(run_make, tmp_path):
    process = run_make({"bin/python3": "3.14.8", ".venv/bin/python": "3.15.1"})
    assert process.returncode != 0
    assert ".venv has Python 3.15.1. Delete .venv" in process.stderr
    assert "pip install" not in process.stdout
    assert (tmp_path / ".venv/bin/python").exists()
