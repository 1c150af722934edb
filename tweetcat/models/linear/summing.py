"""Summing a text's weights for every category at once.

On a word's first occurrence, its weights and those of its character n-grams are summed into one row, which
the workspace caches. A text then costs one row for each word, and a row or a few entries for each bigram. Each step
runs over many terms, so that their memory accesses overlap. The sums are integers, so their order cannot matter.
"""

from typing import Any, NamedTuple

import numpy as np

from tweetcat.kernels import CACHE_LINE, allocate_aligned_zeros, inlined, inlined_early, loop
from tweetcat.kernels.hashing import KIND_SHIFT, TOKEN
from tweetcat.kernels.simd import broadcast, convert, load, prefetch, reinterpret, select, store
from tweetcat.kernels.vectors import SIMD_WIDTH
from tweetcat.models.linear import table
from tweetcat.models.linear.layout import (
    ENTRY_BYTES,
    LENGTH_STEP,
    MAX_ROW_VALUE,
    Weights,
    add_entries,
    get_max_entries,
    get_row_width,
    pack_row,
    read_handle,
)
from tweetcat.text.terms import MAX_WORD_NGRAMS, Terms, allocate_edge_buffer, hash_ngrams
from tweetcat.text.tokens import Tokens

#: Terms are looked up this many at a time, so that the weights fetched for them stay in the processor's cache.
CHUNK_SIZE = 256

_CACHE_BYTES, _MAX_CACHED_WORDS = 128 << 20, 1 << 17
_CACHE_STATE = np.dtype([("next_row", "i8"), ("lookups", "i8"), ("misses", "i8")])
_ENTRIES_PER_LINE = CACHE_LINE // ENTRY_BYTES
_NOT_FOUND = np.uint64(0)


class Workspace(NamedTuple):
    """The scratch arrays of scoring. `totals` and `word_totals` are zero between calls."""

    #: The cache: a table of words' handles, and the rows that those point into.
    cached_words: np.ndarray
    cached_rows: np.ndarray
    cache_state: np.ndarray
    handles: np.ndarray
    rows: np.ndarray
    entries: np.ndarray
    totals: np.ndarray
    #: The terms whose words are not cached, and where each one's n-grams end in `ngrams`.
    missed: np.ndarray
    ngram_ends: np.ndarray
    edges: np.ndarray
    ngrams: np.ndarray
    ngram_handles: np.ndarray
    word_totals: np.ndarray


def create_workspace(weights: Weights) -> Workspace:
    width, max_ngrams = get_row_width(len(weights.intercepts)), CHUNK_SIZE * (MAX_WORD_NGRAMS + 1)
    max_handles = max(CHUNK_SIZE, MAX_WORD_NGRAMS + 1)  # Of a chunk's terms, or of one word's parts.
    words = max(CHUNK_SIZE, min(_MAX_CACHED_WORDS, _CACHE_BYTES // max(width, 1))) if weights.has_ngrams else 0
    return Workspace(
        cached_words=table.create_table(words),
        cached_rows=allocate_aligned_zeros(words * width // ENTRY_BYTES, np.uint32),
        cache_state=np.zeros(1, _CACHE_STATE),
        handles=np.zeros(CHUNK_SIZE, np.uint64),
        rows=np.zeros(max_handles, np.uint64),
        entries=np.zeros(max_handles * (get_max_entries(width) + SIMD_WIDTH), np.uint32),
        totals=allocate_aligned_zeros(width, np.int32),
        missed=np.zeros(CHUNK_SIZE, np.int64),
        ngram_ends=np.zeros(CHUNK_SIZE + 1, np.int64),
        edges=allocate_edge_buffer(),
        ngrams=np.zeros(max_ngrams, np.uint64),
        ngram_handles=np.zeros(max_ngrams, np.uint64),
        word_totals=allocate_aligned_zeros(width, np.int32),
    )


@loop
def sum_texts(
    weights: Weights, workspace: Workspace, tokens: Tokens, terms: Terms, margins: np.ndarray, squares: np.ndarray
) -> None:
    """Fill in each text's margins, and the squared norm of its vector."""
    text = square = 0
    handles, totals = workspace.handles, workspace.totals
    for start in range(terms.offsets[0], terms.offsets[-1] + 1, CHUNK_SIZE):
        stop = min(start + CHUNK_SIZE, terms.offsets[-1])
        miss_count = _lookup_terms(weights, workspace, terms.hashes[start:stop])
        if miss_count:
            _cache_words(weights, workspace, tokens, terms.origins[start:stop], workspace.missed[:miss_count])
        while text < len(margins):
            first, last = max(terms.offsets[text], start), min(terms.offsets[text + 1], stop)
            split = min(max(terms.splits[text], first), last) if weights.has_ngrams else first
            square += _add_cached_words(workspace, handles[first - start : split - start])
            square += _add_weights(weights.pool, handles[split - start : last - start], workspace, totals)
            if last < terms.offsets[text + 1]:
                break  # The text continues in the next chunk.
            squares[text] = max(square * LENGTH_STEP**2, 1.0)
            scale, text_margins = np.float32(weights.step / np.sqrt(squares[text])), margins[text]
            for category in range(len(text_margins)):
                text_margins[category] = np.float32(totals[category]) * scale + weights.intercepts[category]
            totals[:] = 0
            text, square = text + 1, 0


@loop
def _lookup_terms(weights: Weights, workspace: Workspace, keys: np.ndarray) -> Any:
    """Fill in the terms' handles. The words that are not cached are listed in `missed`, and their number returned."""
    state, count, words = workspace.cache_state[0], np.uint64(0), 0
    # A handle must stay valid for the whole chunk, so the cache is cleared before a chunk that might fill it.
    if state.next_row > max(len(workspace.cached_rows) - CHUNK_SIZE * len(workspace.totals) // ENTRY_BYTES, 0):
        table.clear(workspace.cached_words)
        state.next_row = 0
    for key in keys[: table.PREFETCH_DISTANCE]:
        _prefetch_term(weights, workspace, key)
    for index, key in enumerate(keys):
        _prefetch_term(weights, workspace, keys[np.uint64(min(index + table.PREFETCH_DISTANCE, len(keys) - 1))])
        if _is_cached(weights, key):
            workspace.handles[index] = handle = _find_handle(
                workspace.cached_words, workspace.cached_rows, key, _NOT_FOUND
            )
            workspace.missed[count] = index
            count, words = count + np.uint64(handle == _NOT_FOUND), words + 1
        else:
            workspace.handles[index] = _find_handle(
                weights.terms, weights.pool, key, weights.unknown[key >> KIND_SHIFT]
            )
    state.lookups += words
    return np.int64(count)


@inlined
def _is_cached(weights: Weights, key: Any) -> bool:
    return weights.has_ngrams & (key >= TOKEN)


@inlined
def _prefetch_term(weights: Weights, workspace: Workspace, key: Any) -> None:
    table.prefetch_key(workspace.cached_words if _is_cached(weights, key) else weights.terms, key)


@inlined
def _find_handle(handles: np.ndarray, pool: np.ndarray, key: Any, default: Any) -> Any:
    """Look a handle up, and prefetch its weights."""
    handle = table.get(handles, key, default)
    start, amount, _ = read_handle(handle)
    stride = select(
        amount < 0, _ENTRIES_PER_LINE, SIMD_WIDTH // 3
    )  # A row's first lines, or all that a load of entries touches.
    for line in range(4):
        prefetch(pool, start + line * stride)
    return handle


@loop
def _cache_words(
    weights: Weights, workspace: Workspace, tokens: Tokens, origins: np.ndarray, missed: np.ndarray
) -> None:
    """Cache a row for each `missed` word, unless an earlier occurrence in this chunk did."""
    state, ngrams, ends, count = workspace.cache_state[0], workspace.ngrams, workspace.ngram_ends, 0
    for word, term in enumerate(missed):
        ngrams[count] = tokens.hashes[origins[term]]
        count += 1 + hash_ngrams(tokens, origins[term], workspace.edges, ngrams[count + 1 :])
        ends[word + 1] = count
    _lookup_word_parts(weights, ngrams[:count], workspace.ngram_handles)
    for word, term in enumerate(missed):
        key, totals = tokens.hashes[origins[term]], workspace.word_totals
        handle = table.get(workspace.cached_words, key, _NOT_FOUND)
        if handle == _NOT_FOUND:
            square = _add_weights(weights.pool, workspace.ngram_handles[ends[word] : ends[word + 1]], workspace, totals)
            handle = pack_row(totals, workspace.cached_rows, state.next_row, round(np.sqrt(square)))
            table.put(workspace.cached_words, key, handle)
            state.next_row += len(totals) // ENTRY_BYTES
            state.misses += 1
        workspace.handles[term] = handle


@inlined_early
def _lookup_word_parts(weights: Weights, keys: np.ndarray, handles: np.ndarray) -> None:
    for key in keys[: table.PREFETCH_DISTANCE]:
        table.prefetch_key(weights.word_parts, key)
    for index, key in enumerate(keys):
        table.prefetch_key(weights.word_parts, keys[np.uint64(min(index + table.PREFETCH_DISTANCE, len(keys) - 1))])
        handles[index] = _find_handle(weights.word_parts, weights.pool, key, weights.unknown[key >> KIND_SHIFT])


@inlined_early
def _add_cached_words(workspace: Workspace, handles: np.ndarray) -> int:
    """Add these words' rows to the totals. Returns what they add to the squared norm."""
    square = 0
    for handle in handles:
        square += read_handle(handle)[2] ** 2
    _add_rows(workspace.cached_rows, handles, workspace.totals)
    return square


@inlined
def _add_weights(pool: np.ndarray, handles: np.ndarray, workspace: Workspace, totals: np.ndarray) -> int:
    """Add these features' rows and entries to `totals`. Returns what they add to the squared norm."""
    rows, entries, square = np.uint64(0), 0, 0
    for handle in handles:
        # To avoid a branch, each is written to both the rows and the entries, and only the matching count advances.
        start, amount, length = read_handle(handle)
        workspace.rows[rows] = handle
        store(workspace.entries, entries, load(pool, start, SIMD_WIDTH))
        for offset in range(SIMD_WIDTH, amount, SIMD_WIDTH):
            store(workspace.entries, entries + offset, load(pool, start + offset, SIMD_WIDTH))
        rows, entries, square = rows + np.uint64(amount < 0), entries + max(amount, 0), square + length * length
    _add_rows(pool, workspace.rows[:rows], totals)
    add_entries(workspace.entries[:entries], totals)
    return square


@inlined
def _add_rows(pool: np.ndarray, handles: np.ndarray, totals: np.ndarray) -> None:
    """Most sums are guaranteed to fit in 16 bits, which takes half the instructions that 32 do."""
    multipliers = 0
    for handle in handles:
        multipliers -= read_handle(handle)[1]
    if multipliers * MAX_ROW_VALUE < 2**15:
        _add_rows_as(np.int16, pool, handles, totals)
    else:
        _add_rows_as(np.int32, pool, handles, totals)


@inlined
def _add_rows_as(dtype: Any, pool: np.ndarray, handles: np.ndarray, totals: np.ndarray) -> None:
    for column in range(0, len(totals) if len(handles) else 0, CACHE_LINE):
        sums = broadcast(dtype(0), CACHE_LINE)
        for handle in handles:
            start, amount, _ = read_handle(handle)
            sums -= (
                convert(reinterpret(load(pool, start + column // ENTRY_BYTES, _ENTRIES_PER_LINE), np.int8), dtype)
                * amount
            )
        store(totals, column, load(totals, column, CACHE_LINE) + convert(sums, np.int32))
