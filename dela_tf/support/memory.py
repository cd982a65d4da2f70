"""Controls when a long job collects its garbage, and gives memory back to the system."""

import ctypes
import gc
import platform


def release_memory() -> None:
    """Free old models, whose objects refer to each other, and the heap that glibc would keep."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def collect_garbage_rarely() -> None:
    """Speed up a process of our own. Importing and tracing make millions of small objects."""
    gc.set_threshold(200_000, 20, 20)
