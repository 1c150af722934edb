"""A hash table from terms to 64-bit values, in which a lookup nearly always reads one cache line and never branches.

It keeps 32 bits of each key and is indexed by the rest, so about one lookup in a billion is a false match.
"""

from typing import Any

import numpy as np

from tweetcat.kernels import allocate_aligned_zeros, inlined, loop
from tweetcat.kernels.simd import count_trailing_zeros, load, prefetch, select

#: How many keys ahead of its lookup a key's bucket should be prefetched.
PREFETCH_DISTANCE = 64

_SLOTS, _KEYS_PER_BUCKET = 5, 2
_FULL, _SPILLED = (1 << _SLOTS) - 1, 1 << _SLOTS
#: `used` has a bit for each slot, and one more that is set once a key has overflowed into the next bucket.
_BUCKET = np.dtype([("fingerprints", "u4", _SLOTS), ("used", "u4"), ("values", "u8", _SLOTS)])
_FINGERPRINT_SHIFT = np.uint64(32)


def create_table(capacity: int) -> np.ndarray:
    return allocate_aligned_zeros(capacity // _KEYS_PER_BUCKET + 1, _BUCKET)


def build_table(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    table = create_table(len(keys))
    _put_all(table, keys, values)
    return table


@loop
def _put_all(table: np.ndarray, keys: np.ndarray, values: np.ndarray) -> None:
    for index in range(len(keys)):
        prefetch_key(table, keys[min(index + PREFETCH_DISTANCE, len(keys) - 1)])
        put(table, keys[index], values[index])


@inlined
def clear(table: np.ndarray) -> None:
    for index in range(len(table)):
        table[index].used = 0


@inlined
def _get_first_bucket(table: np.ndarray, key: Any) -> Any:
    return np.uint64(np.uint32(key)) * np.uint64(len(table)) >> _FINGERPRINT_SHIFT


@inlined
def prefetch_key(table: np.ndarray, key: Any) -> None:
    prefetch(table, _get_first_bucket(table, key))


@inlined
def get(table: np.ndarray, key: Any, default: Any) -> Any:
    index = _get_first_bucket(table, key)
    while True:
        bucket = table[index]
        matches = (load(bucket.fingerprints, 0, 8) == key >> _FINGERPRINT_SHIFT) & bucket.used & _FULL
        if matches | (~bucket.used & _SPILLED):
            return select(
                matches != 0, bucket.values[np.uint64(count_trailing_zeros(matches | 1 << _SLOTS - 1))], default
            )
        index = (index + np.uint64(1)) % np.uint64(len(table))


@inlined
def put(table: np.ndarray, key: Any, value: Any) -> None:
    """Add a key that the table lacks."""
    index = _get_first_bucket(table, key)
    while table[index].used & _FULL == _FULL:
        table[index].used |= _SPILLED
        index = (index + np.uint64(1)) % np.uint64(len(table))
    bucket, slot = table[index], count_trailing_zeros(~np.int64(table[index].used))
    bucket.fingerprints[slot], bucket.values[slot] = key >> _FINGERPRINT_SHIFT, value
    bucket.used |= 1 << slot
