"""Gives memory back to the system between the stages of a long job."""

import ctypes
import gc
import platform


def release_memory() -> None:
    """Free old models, whose objects refer to each other, and the heap that glibc would keep."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
