"""Makes the decoding worker abort on chosen files, as it would if a native decoder crashed."""

CRASH_MESSAGE = "the decoder crashed; the file may be damaged, or memory ran out."
HOOK_SOURCE = """
import os, sys

def abort_on_open(event, arguments):
    if event == "open" and os.path.basename(str(arguments[0])).startswith("fatal"):
        os.abort()

if "restorelab.photo.worker" in sys.orig_argv[-1]:
    sys.addaudithook(abort_on_open)
"""


def write_crash_hook(directory):
    """With `directory` on the import path, a worker aborts when it opens a file named fatal*."""
    (directory / "sitecustomize.py").write_text(HOOK_SOURCE)
    return directory
