"""Downloads model directories from the Hugging Face Hub."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub

from restorelab.errors import ModelError


@contextmanager
def translate_hub_errors(message: str) -> Iterator[None]:
    """Raise any error as a ModelError of one line that starts with `message`."""
    try:
        yield
    except Exception as error:  # Its errors, and its HTTP client's, share no base class.
        reason = " ".join(str(error).split())
        raise ModelError(f"{message}: {reason}") from error


def download_files(repository: str, filenames: Sequence[str]) -> Path:
    """Download only `filenames` into the Hub's cache, and return their directory."""
    with translate_hub_errors(f"{repository} is not a directory, and its Hub download failed"):
        return Path(huggingface_hub.snapshot_download(repository, allow_patterns=list(filenames)))


def download_file(repository: str, filename: str, revision: str) -> Path:
    """Return one file of the commit `revision`. A cached file needs no request."""
    with translate_hub_errors(f"The download of {repository} failed"):
        return Path(huggingface_hub.hf_hub_download(repository, filename, revision=revision))
