"""Process-wide settings. The commands apply them at start-up; importing the library does not."""

import ctypes
import os
import platform
import warnings

# Parameters of mallopt, from glibc's malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
M_ARENA_MAX = -8


def tune_process() -> None:
    """Limit the thread count to the available cores, and tune glibc's allocator.

    Call it before importing NumPy or PyTorch, which size their thread pools on import.
    """
    from loky import cpu_count  # Unlike os.cpu_count, it respects a container's CPU quota.

    os.environ.setdefault("OMP_NUM_THREADS", str(cpu_count(only_physical_cores=True)))
    # Pillow warns about large images and malformed tags, which our own checks report.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each tile's activations are unmapped, and cause page faults again.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 80 << 20)
        libc.mallopt(M_TRIM_THRESHOLD, 768 << 20)
        libc.mallopt(M_ARENA_MAX, 1)


def is_zerogpu() -> bool:
    return os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true")
