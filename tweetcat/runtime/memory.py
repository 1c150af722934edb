"""Return freed memory to the operating system."""

import ctypes
import platform
from functools import cache


def release_freed_memory() -> None:
    """glibc retains memory that threads free, so a service that fits or loads models on threads would keep growing."""
    if library := _load_glibc():
        library.malloc_trim(0)


@cache
def _load_glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
