"""Decorators that compile this package's hot loops with Numba, and arrays laid out for them."""

import numpy as np
from numpy.typing import DTypeLike

from tweetcat.kernels.compiling import inlined, inlined_early, kernel, loop

__all__ = ["CACHE_LINE", "allocate_aligned_zeros", "inlined", "inlined_early", "kernel", "loop"]

CACHE_LINE = 64
_HUGE_PAGE = 2 << 20


def allocate_aligned_zeros(count: int, dtype: DTypeLike) -> np.ndarray:
    """Return zeros aligned to a cache line. A line of padding follows, so a SIMD load may read past the last value."""
    byte_count = count * np.dtype(dtype).itemsize
    # Lookups in a large table are faster on huge pages, which Linux uses only for whole, aligned ranges.
    alignment = _HUGE_PAGE if byte_count >= _HUGE_PAGE else CACHE_LINE
    buffer = np.zeros(byte_count + 2 * alignment, np.uint8)
    padding = -buffer.ctypes.data % alignment
    return buffer[padding : padding + byte_count].view(dtype)
