"""A positional inverted index of one segment's words.

A word is cut into chunks of 7 bytes, and each chunk is packed into an integer key, so the index is built by one sort
and a prefix is a range of keys. A word occurs where all of its keys have the same position.

SQLite's full-text index is not used. It is several times slower to build, and before version 3.42 it keeps a deleted
post's words on the disk.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tweetcat_dashboard.history.tables import SEGMENT_BITS

#: A position is the post's offset in its segment, followed by this many bits for the word's index in the post.
WORD_INDEX_BITS = 32 - SEGMENT_BITS
#: From its highest bits, a key has the chunk's index, its bytes padded with zeros, and 1 if the word continues.
_CHUNK_BYTES, _MAX_CHUNKS = 7, 8
_CHUNK_INDEX_SHIFT = 8 * _CHUNK_BYTES + 1
#: Only this many bytes of a word are indexed.
MAX_WORD_BYTES = _CHUNK_BYTES * _MAX_CHUNKS
#: By the length of a chunk, the mask of its bytes.
_CHUNK_MASKS = np.array([256**_CHUNK_BYTES - 256 ** (_CHUNK_BYTES - length) for length in range(_CHUNK_BYTES + 1)])
#: A shard is cut after about this many positions, so that a search reads little more than it needs.
_SHARD_POSITIONS = 4000


class Shard(NamedTuple):
    """The positions of a range of keys."""

    first_key: int
    last_key: int
    #: Little-endian int64, in ascending order.
    keys: bytes
    #: Little-endian uint32. The positions of `keys[i]` are `positions[bounds[i]:bounds[i + 1]]`, in any order.
    bounds: bytes
    positions: bytes

    def find_positions(self, min_key: int, max_key: int) -> np.ndarray:
        start, stop = np.frombuffer(self.keys, "<i8").searchsorted((min_key, max_key + 1))
        bounds = np.frombuffer(self.bounds, "<u4")
        return np.frombuffer(self.positions, "<u4")[bounds[start] : bounds[stop]]


def list_key_ranges(word: bytes) -> list[tuple[int, int]]:
    """Return the minimum and maximum key for each indexed chunk of `word`, an element of `Term.words`."""
    content, ranges = word.strip(b" "), []
    for index, start in enumerate(range(0, min(len(content), MAX_WORD_BYTES), _CHUNK_BYTES)):
        chunk, continues = content[start : start + _CHUNK_BYTES], len(content) > start + _CHUNK_BYTES
        min_key = _pack_key(index, chunk.ljust(_CHUNK_BYTES, b"\0"), continues)
        is_exact = continues or word.endswith(b" ")
        ranges.append((min_key, min_key if is_exact else _pack_key(index, chunk.ljust(_CHUNK_BYTES, b"\xff"), True)))
    return ranges


def _pack_key(index: int, chunk: bytes, continues: bool) -> int:
    return index << _CHUNK_INDEX_SHIFT | int.from_bytes(chunk) << 1 | continues


def build_shards(content: bytes, post_offsets: np.ndarray) -> Iterator[Shard]:
    """`content` has a search text and a newline for each of `post_offsets`."""
    keys, positions = _list_postings(content, post_offsets)
    order = keys.argsort()
    keys, positions = keys[order], positions[order]
    bounds = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1], [True]]))
    keys = keys[bounds[:-1]].astype("<i8", copy=False)
    cuts = np.unique(bounds.searchsorted([*range(0, len(positions), _SHARD_POSITIONS), len(positions)]))
    for start, stop in pairwise(cuts.tolist()):
        yield Shard(
            int(keys[start]),
            int(keys[stop - 1]),
            keys[start:stop].tobytes(),
            (bounds[start : stop + 1] - bounds[start]).astype("<u4").tobytes(),
            positions[bounds[start] : bounds[stop]].tobytes(),
        )


def _list_postings(content: bytes, post_offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the key and the position of every chunk. Each post's newline counts as its last word."""
    content_bytes = np.frombuffer(content + b" " * (_CHUNK_BYTES + 1), np.uint8)
    spaces = np.flatnonzero(content_bytes[: len(content) + 1] == ord(" "))
    starts, lengths = spaces[:-1], np.diff(spaces) - 1
    word_counts = np.diff(spaces.searchsorted(np.flatnonzero(content_bytes == ord("\n"))), prepend=0)
    first_positions = (post_offsets << WORD_INDEX_BITS) - (word_counts.cumsum() - word_counts)
    positions = (np.repeat(first_positions, word_counts) + np.arange(len(starts))).astype("<u4")
    # Element `i` holds byte `i` and then the chunk that follows it.
    windows = np.ndarray(len(content) + 1, ">i8", content_bytes, strides=(1,))
    key_arrays, position_arrays = [], []
    for index in range(_MAX_CHUNKS):
        continues = lengths > _CHUNK_BYTES
        chunks = windows[starts] & _CHUNK_MASKS.take(lengths, mode="clip")
        key_arrays.append(index << _CHUNK_INDEX_SHIFT | chunks << 1 | continues)
        position_arrays.append(positions)
        rows = np.flatnonzero(continues)
        starts, lengths, positions = starts[rows] + _CHUNK_BYTES, lengths[rows] - _CHUNK_BYTES, positions[rows]
    return np.concatenate(key_arrays), np.concatenate(position_arrays)
