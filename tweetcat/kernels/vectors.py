"""Searches and approximate functions on SIMD vectors."""

from typing import Any

import numpy as np

from tweetcat.kernels import inlined
from tweetcat.kernels.simd import broadcast, convert, count_trailing_zeros, load, reduce_max, reinterpret, store

SIMD_WIDTH = 16
#: `rank_best` ranks fewer scores than this.
MAX_RANKED = 1 << 12

_DESCENDING_INDICES = np.arange(MAX_RANKED - 1, -1, -1, dtype=np.uint32)
_ONE_AS_BITS, _MANTISSA_BITS = 127 << 23, 23
#: A least-squares fit of (2 ** -x - 1) / x between 0 and 1.
_EXP2_COEFFICIENTS = tuple(map(np.float32, [-0.693132, 0.239926, -0.054112, 0.007333]))


@inlined
def find_max(values: np.ndarray) -> Any:
    """Return the maximum of one or more contiguous float32 values."""
    maxima, last = broadcast(values[0], SIMD_WIDTH), len(values) - SIMD_WIDTH
    if last < 0:
        for value in values:
            maxima = max(maxima, value)
    else:
        for offset in range(0, len(values), SIMD_WIDTH):
            maxima = max(maxima, load(values, min(offset, last), SIMD_WIDTH))
    return reduce_max(maxima)


@inlined
def find_above(values: np.ndarray, threshold: Any, indices: np.ndarray) -> int:
    """Write to `indices` where the contiguous float32 `values` exceed `threshold`, and return the count."""
    count, last = 0, len(values) - SIMD_WIDTH
    if last < 0:
        for index, value in enumerate(values):
            indices[count] = index
            count += value > np.float32(threshold)
        return count
    for start in range(0, len(values), 4 * SIMD_WIDTH):
        mask = 0
        for block in range(start, min(start + 4 * SIMD_WIDTH, len(values)), SIMD_WIDTH):
            offset = min(block, last)
            mask |= (load(values, offset, SIMD_WIDTH) > threshold) >> (block - offset) << (block - start)
        while mask:
            indices[np.uint64(count)] = start + count_trailing_zeros(mask)
            count, mask = count + 1, mask & (mask - 1)
    return count


@inlined
def rank_best(scores: np.ndarray, count: int, max_count: int, indices: np.ndarray) -> int:
    """Write to `indices` the top `max_count` of the first `count` scores, highest first, and return the count.

    The scores are float32 and non-negative, followed by a vector of padding. Their low bits are overwritten
    with their indices, so that no two are equal and each search for the next one down needs no branch.
    """
    store(scores, count, broadcast(np.float32(0), SIMD_WIDTH))
    for offset in range(0, count, SIMD_WIDTH):
        store(
            scores, offset, (_load_bits(scores, offset) & -MAX_RANKED) + load(_DESCENDING_INDICES, offset, SIMD_WIDTH)
        )
    upper_bound = np.uint32(1 << 31)
    for rank in range(min(count, max_count)):
        candidates = broadcast(np.uint32(0), SIMD_WIDTH)
        for offset in range(0, count, SIMD_WIDTH):
            candidates = max(
                candidates, _load_bits(scores, offset) - upper_bound
            )  # Lower values wrap around to the top.
        upper_bound = np.uint32(upper_bound + reduce_max(candidates))
        indices[rank] = ~upper_bound & (MAX_RANKED - 1)
    return min(count, max_count)


@inlined
def _load_bits(values: np.ndarray, offset: int) -> Any:
    return reinterpret(load(values, offset, SIMD_WIDTH), np.uint32)


@inlined
def approximate_negative_exp2(exponent: Any) -> Any:
    """Return 2 ** -exponent to four digits, for a float32 or a vector of them, from 0 up to 126."""
    integer_part = convert(exponent, np.int32)
    fraction, (a, b, c, d) = exponent - convert(integer_part, np.float32), _EXP2_COEFFICIENTS
    power = reinterpret(convert(_ONE_AS_BITS - (integer_part << _MANTISSA_BITS), np.int32), np.float32)
    return power + power * fraction * (a + fraction * (b + fraction * (c + fraction * d)))


@inlined
def approximate_log(values: Any) -> Any:
    """Approximate the natural logarithm: exact at powers of two, and linear between them."""
    return convert(reinterpret(values, np.int32) - _ONE_AS_BITS, np.float32) * (np.log(2) / (1 << _MANTISSA_BITS))
