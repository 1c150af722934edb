"""The SVMs' weights, arranged in memory for scoring. They are immutable.

A feature with weights for only a few categories keeps them as sparse *entries*. Any other gets a dense *row*, with a
byte for each category and one multiplier. Hash tables map each feature to a *handle*: a 64-bit number that says
where its weights are, how many there are, and what the feature adds to the norm of a text's vector.
"""

from typing import Any, NamedTuple

import numpy as np

from tweetcat.kernels import CACHE_LINE, allocate_aligned_zeros, inlined, loop
from tweetcat.kernels.hashing import BIGRAM, KIND_SHIFT
from tweetcat.kernels.simd import broadcast, convert, load, reduce_max, store
from tweetcat.kernels.vectors import SIMD_WIDTH
from tweetcat.models.base import Arrays
from tweetcat.models.linear.corpus import FeatureWeights
from tweetcat.models.linear.table import build_table
from tweetcat.models.validation import make_read_only

ENTRY = np.dtype([("category", "<u2"), ("weight", "<i2")])
ENTRY_BYTES = ENTRY.itemsize
MAX_WEIGHT, MAX_ROW_VALUE = 2**15 - 1, 127
#: A handle holds its feature's length as an integer multiple of this.
LENGTH_STEP = 1 / 256

#: Entries are slower to add, so a feature gets a row unless that would be over this many times their size.
_MAX_ROW_OVERHEAD = 4
_LENGTH_SHIFT = 48


class Weights(NamedTuple):
    #: Handles of the terms that are scored as they are: bigrams, and also words if the model has no n-grams.
    terms: np.ndarray
    #: Handles of the words and character n-grams that are summed into one row for each word.
    word_parts: np.ndarray
    #: The rows and entries, in units of four bytes.
    pool: np.ndarray
    #: The handle of a feature that training did not retain, by the kind of its hash.
    unknown: np.ndarray
    intercepts: np.ndarray
    #: The size of one unit of weight.
    step: float
    has_ngrams: bool


def get_max_entries(width: int) -> int:
    return width // ENTRY_BYTES // _MAX_ROW_OVERHEAD


def get_row_width(categories: int) -> int:
    return -(-categories // CACHE_LINE) * CACHE_LINE


def build_weights(arrays: Arrays, step: float, feature_weights: FeatureWeights, unknown_idf: float) -> Weights:
    hashes, counts, has_ngrams = arrays["hashes"], arrays["counts"], bool(feature_weights.ngram)
    width = get_row_width(len(arrays["intercepts"]))
    is_row = counts > get_max_entries(width)
    first_row = (int(counts[~is_row].sum()) // SIMD_WIDTH + 1) * SIMD_WIDTH
    pool = allocate_aligned_zeros(first_row + int(is_row.sum()) * width // ENTRY_BYTES + SIMD_WIDTH, np.uint32)
    handles, totals = np.empty_like(hashes), allocate_aligned_zeros(width, np.int32)
    _fill_pool(pool, counts, _quantize_lengths(arrays["idf"]), is_row, arrays["entries"], first_row, totals, handles)
    is_part = (hashes >> KIND_SHIFT != BIGRAM >> KIND_SHIFT) & has_ngrams
    terms, word_parts = (build_table(hashes[mask], handles[mask]) for mask in (~is_part, is_part))
    by_kind = np.array([1, feature_weights.ngram, feature_weights.bigram, 1])
    unknown = _quantize_lengths(by_kind * unknown_idf).astype(np.uint64) << _LENGTH_SHIFT
    tables = map(make_read_only, (terms, word_parts, pool, unknown, arrays["intercepts"]))
    return Weights._make([*tables, step, has_ngrams])


def _quantize_lengths(lengths: np.ndarray) -> np.ndarray:
    """Return multiples of `LENGTH_STEP`: at least 1, since a handle of 0 means "not found"."""
    return np.maximum(np.rint(lengths / LENGTH_STEP), 1).astype(np.int64)


@inlined
def _make_handle(start: int, amount: int, length: int) -> Any:
    """A positive `amount` is a number of entries, and a negative one is a row's multiplier. `length` is in steps."""
    return np.uint64(start | (amount & 0xFFFF) << 32 | min(length, 0xFFFF) << _LENGTH_SHIFT)


@inlined
def read_handle(handle: Any) -> tuple[Any, Any, Any]:
    return np.uint32(handle), np.int64(np.int16(handle >> np.uint64(32))), np.int64(handle >> np.uint64(_LENGTH_SHIFT))


@inlined
def add_entries(entries: np.ndarray, totals: np.ndarray) -> None:
    """`entries` are `ENTRY`s, viewed as 32-bit numbers."""
    for entry in entries:
        totals[np.uint16(entry)] += np.int32(entry) >> 16


@inlined
def pack_row(totals: np.ndarray, pool: np.ndarray, start: int, length: int) -> Any:
    """Move `totals` into a row, leaving them zero, and return its handle."""
    zeros = maxima = broadcast(np.int32(0), SIMD_WIDTH)
    for column in range(0, len(totals), SIMD_WIDTH):
        maxima = max(maxima, max(load(totals, column, SIMD_WIDTH), 0 - load(totals, column, SIMD_WIDTH)))
    multiplier = min(reduce_max(maxima) // MAX_ROW_VALUE + 1, MAX_WEIGHT)
    for column in range(0, len(totals), SIMD_WIDTH):
        exact = convert(load(totals, column, SIMD_WIDTH), np.float32) * (1 / multiplier)
        rounded = convert(min(max(exact, -MAX_ROW_VALUE), MAX_ROW_VALUE) + 128.5, np.int32) - 128
        store(pool, start + column // ENTRY_BYTES, convert(rounded, np.int8))
        store(totals, column, zeros)
    return _make_handle(start, -multiplier, length)


@loop
def _fill_pool(
    pool: np.ndarray,
    counts: np.ndarray,
    lengths: np.ndarray,
    is_row: np.ndarray,
    entries: np.ndarray,
    next_row: int,
    totals: np.ndarray,
    handles: np.ndarray,
) -> None:
    entry_offset = next_entry = 0
    for feature, count in enumerate(counts):
        if is_row[feature]:
            add_entries(entries[entry_offset : entry_offset + count], totals)
            handles[feature] = pack_row(totals, pool, next_row, lengths[feature])
            next_row += len(totals) // ENTRY_BYTES
        else:
            for index in range(count):
                pool[next_entry + index] = entries[entry_offset + index]
            handles[feature] = _make_handle(next_entry, count, lengths[feature])
            next_entry += count
        entry_offset += count
