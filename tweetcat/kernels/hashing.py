"""The hashes of tokens and terms. Stored models hold them, so changing one changes the model format."""

from typing import Any

import numpy as np

from tweetcat.kernels import inlined
from tweetcat.kernels.simd import load, reinterpret

#: A hash's top two bits hold its kind, so no hash is 0, which marks an empty slot.
NGRAM, BIGRAM, TOKEN = (np.uint64(kind << 62) for kind in (1, 2, 3))
KIND_SHIFT = np.uint64(62)
#: `hash_bytes` may read this far past the end.
OVERREAD = 16

_GOLDEN_RATIO, _MIXER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_BYTE_MASKS = np.repeat(np.array([255, 0], np.uint8), OVERREAD)


@inlined
def _mix_state(state: Any, value: Any) -> Any:
    state = (state ^ value) * _GOLDEN_RATIO
    return state ^ (state >> np.uint64(32))


@inlined
def _finalize_hash(state: Any, kind: Any) -> Any:
    state *= _MIXER
    return (state ^ (state >> np.uint64(29))) & ~TOKEN | kind


@inlined
def hash_bytes(data: np.ndarray, start: Any, end: Any, kind: Any, seed: int) -> Any:
    """Hash `data[start:end]` 16 bytes at a time, so most words take one iteration and no mispredicted branch."""
    offset: Any = np.int64(start)
    state = np.uint64(seed + 1) * _MIXER
    while True:
        masked_count = OVERREAD - min(end - offset, OVERREAD)
        low = reinterpret(load(data, offset, 8) & load(_BYTE_MASKS, masked_count, 8), np.uint64)
        high = reinterpret(load(data, offset + 8, 8) & load(_BYTE_MASKS, masked_count + 8, 8), np.uint64)
        state, offset = _mix_state(_mix_state(state, low), high), offset + OVERREAD
        if offset >= end:
            return _finalize_hash(state, kind)


@inlined
def hash_bigram(first: Any, second: Any) -> Any:
    return _finalize_hash(_mix_state(first * _MIXER, second), BIGRAM)


@inlined
def find_slot(keys: np.ndarray, key: Any) -> Any:
    """Return the slot of `key`, or its insertion slot, in an open-addressed table whose size is a power of two."""
    mask = np.uint64(len(keys) - 1)
    slot = key & mask
    while keys[slot] != key and keys[slot] != 0:
        slot = (slot + np.uint64(1)) & mask
    return slot


def get_table_size(key_count: int) -> int:
    """Return a power of two that gives `key_count` keys a load factor of at most 0.5."""
    return 1 << max(4, (2 * key_count - 1).bit_length())
