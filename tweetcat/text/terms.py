"""The terms that `text` and `stream` learn from: tokens, word bigrams and character n-grams."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tweetcat.kernels import inlined, loop
from tweetcat.kernels.hashing import NGRAM, get_table_size, hash_bigram, hash_bytes
from tweetcat.kernels.simd import select
from tweetcat.text.characters import is_letter_start
from tweetcat.text.tokens import HASHTAG, LINK, MENTION, STOP, SYMBOL, Tokens, get_spellings, hash_strings

CONJUNCTIONS = ("and", "or", "both", "ja", "tai", "sekä")
MIN_NGRAM_LENGTH, MAX_NGRAM_LENGTH = 2, 5
#: N-grams come from this many letters of a word, which bounds the work for scripts that use no spaces.
MAX_NGRAM_LETTERS = 150
MAX_WORD_NGRAMS = (MAX_NGRAM_LETTERS + 2) * (MAX_NGRAM_LENGTH - MIN_NGRAM_LENGTH + 1)

_MAX_FRAGMENT_LENGTH = 255
#: Unicode's general punctuation lies below this, and its emoji above.
_FIRST_PICTOGRAPH = 0x2100


class Terms(NamedTuple):
    """Each text's distinct terms: its tokens from `offsets[i]`, then its bigrams from `splits[i]`."""

    offsets: np.ndarray
    splits: np.ndarray
    hashes: np.ndarray
    #: The index of each term's first token.
    origins: np.ndarray


def find_terms(tokens: Tokens) -> Terms:
    text_count, capacity = len(tokens.offsets) - 1, 2 * len(tokens.kinds) + 1
    offsets, splits = np.zeros(text_count + 1, np.int64), np.zeros(text_count, np.int64)
    hashes, origins = np.empty(capacity, np.uint64), np.empty(capacity, np.uint32)
    max_token_count = int(np.diff(tokens.offsets).max(initial=1))
    slots, bigram_tokens = (
        np.full(get_table_size(32 * max_token_count), -1, np.int32),
        np.empty(max_token_count + 1, np.uint32),
    )
    _collect_terms(tokens, slots, bigram_tokens, Terms(offsets, splits, hashes, origins))
    return Terms(offsets, splits, hashes[: offsets[-1]], origins[: offsets[-1]])


def find_content(tokens: Tokens) -> np.ndarray:
    """Whether each text has a word, a hashtag or an emoji. Links, mentions and punctuation alone are not content."""
    has_content = np.zeros(len(tokens.offsets) - 1, bool)
    _mark_content(tokens, has_content)
    return has_content


@loop
def _mark_content(tokens: Tokens, has_content: np.ndarray) -> None:
    for text in range(len(has_content)):
        for token in range(tokens.offsets[text], tokens.offsets[text + 1]):
            kind, first = tokens.kinds[token], tokens.characters.points[tokens.starts[token]]
            if kind <= HASHTAG or (kind == SYMBOL and first >= _FIRST_PICTOGRAPH):
                has_content[text] = True
                break


def compute_fragment_lengths(tokens: Tokens, terms: Terms) -> np.ndarray:
    """Return the word count of the fragment in which each term first occurs."""
    by_token = np.empty(len(tokens.kinds), np.uint8)
    _measure_fragments(tokens, _get_conjunction_hashes(), by_token)
    return by_token[terms.origins]


def get_term_spellings(texts: Sequence[str], tokens: Tokens, terms: Terms, selected: np.ndarray) -> list[str]:
    """Return the original spellings of the `selected` terms, in lower case."""
    first_tokens = terms.origins[selected].astype(np.int64)
    is_bigram = terms.hashes[selected] != tokens.hashes[first_tokens]
    bigram_tokens = np.flatnonzero(tokens.kinds <= LINK)
    second_words = iter(
        get_spellings(
            texts, tokens, bigram_tokens[np.searchsorted(bigram_tokens, first_tokens[is_bigram], side="right")]
        )
    )
    words = get_spellings(texts, tokens, first_tokens)
    return [
        (f"{word} {next(second_words)}" if bigram else word).lower()
        for word, bigram in zip(words, is_bigram, strict=True)
    ]


@cache
def _get_conjunction_hashes() -> tuple[np.uint64, ...]:
    return tuple(hash_strings(CONJUNCTIONS))


@loop
def _measure_fragments(tokens: Tokens, conjunctions: tuple[Any, ...], lengths: np.ndarray) -> None:
    for text in range(len(tokens.offsets) - 1):
        first, last, word_count = tokens.offsets[text], tokens.offsets[text + 1], 0
        for token in range(first, last):
            is_boundary = tokens.kinds[token] == STOP or tokens.hashes[token] in conjunctions
            word_count += tokens.kinds[token] <= MENTION and not is_boundary
            if is_boundary or token == last - 1:
                for member in range(first, token + 1):
                    lengths[member] = min(max(word_count, 1), _MAX_FRAGMENT_LENGTH)
                first, word_count = token + 1, 0


@loop
def _collect_terms(tokens: Tokens, slots: np.ndarray, bigram_tokens: np.ndarray, terms: Terms) -> None:
    count, one = 0, np.uint64(1)
    for text in range(len(terms.splits)):
        text_start, bigram_token_count = count, np.uint64(0)
        for token in range(np.uint64(tokens.offsets[text]), np.uint64(tokens.offsets[text + 1])):
            count += _add_term(terms, slots, text_start, count, tokens.hashes[token], token)
            bigram_tokens[bigram_token_count] = token
            bigram_token_count += np.uint64(tokens.kinds[token] <= LINK)
        terms.splits[text] = count
        for second in range(one, bigram_token_count):
            bigram = hash_bigram(tokens.hashes[bigram_tokens[second - one]], tokens.hashes[bigram_tokens[second]])
            count += _add_term(terms, slots, text_start, count, bigram, bigram_tokens[second - one])
        terms.offsets[text + 1] = count


@inlined
def _add_term(terms: Terms, slots: np.ndarray, text_start: int, count: int, key: Any, token: Any) -> bool:
    """Add a term unless this text has it. A slot that points before `text_start` is stale, and so empty."""
    mask = np.uint64(len(slots) - 1)
    slot = key & mask
    terms.hashes[np.uint64(count)], terms.origins[np.uint64(count)] = key, token
    while True:
        term_index = select(slots[slot] < text_start, count, slots[slot])
        if terms.hashes[np.uint64(term_index)] == key:
            slots[slot] = term_index
            return term_index == count
        slot = (slot + np.uint64(1)) & mask


@inlined
def hash_ngrams(tokens: Tokens, token: int, edges: np.ndarray, ngrams: np.ndarray) -> int:
    """Fill `ngrams` with a token's character n-grams, and return the count. Its start and end count as letters."""
    folded, byte_offsets = tokens.characters.folded, tokens.characters.byte_offsets
    offset, end = np.int64(byte_offsets[tokens.starts[token]]), np.int64(byte_offsets[tokens.ends[token]])
    edges[0], edges[1], letter_count = offset, offset, 0
    # A symbol such as ² or ™ folds to a word, and shares that word's hash, so it must have its n-grams too.
    has_ngrams = tokens.kinds[token] <= MENTION or (tokens.kinds[token] == SYMBOL and _is_alphanumeric(folded[offset]))
    while offset < end and letter_count < MAX_NGRAM_LETTERS and has_ngrams:
        offset += 1
        edges[letter_count + 2] = edges[letter_count + 3] = offset
        letter_count += is_letter_start(folded[offset]) | (offset == end)
    count = 0
    for length in range(MIN_NGRAM_LENGTH, MAX_NGRAM_LENGTH + 1 if letter_count else 0):
        for first in range(letter_count + 3 - length):
            boundary_flags = (first == 0) + 2 * (first + length == letter_count + 2)
            ngrams[np.uint64(count)] = hash_bytes(
                folded, edges[first], edges[np.uint64(first + length)], NGRAM, boundary_flags
            )
            count += 1
    return count


@inlined
def _is_alphanumeric(byte: Any) -> bool:
    return ord("0") <= byte <= ord("9") or ord("a") <= byte <= ord("z")


def allocate_edge_buffer() -> np.ndarray:
    return np.empty(MAX_NGRAM_LETTERS + 3, np.int64)


def find_ngrams(tokens: Tokens, selected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the n-gram count of each `selected` token, and the concatenated n-gram hashes."""
    byte_offsets = tokens.characters.byte_offsets
    lengths = np.minimum(byte_offsets[tokens.ends[selected]] - byte_offsets[tokens.starts[selected]], MAX_NGRAM_LETTERS)
    ngrams = np.empty(int(lengths.sum() + len(selected)) * (MAX_NGRAM_LENGTH - MIN_NGRAM_LENGTH + 1), np.uint64)
    counts = np.empty(len(selected), np.int64)
    _hash_all_ngrams(tokens, selected, allocate_edge_buffer(), counts, ngrams)
    return counts, ngrams[: counts.sum()]


@loop
def _hash_all_ngrams(
    tokens: Tokens, selected: np.ndarray, edges: np.ndarray, counts: np.ndarray, ngrams: np.ndarray
) -> None:
    ngram_count = 0
    for index, token in enumerate(selected):
        counts[index] = hash_ngrams(tokens, token, edges, ngrams[ngram_count:])
        ngram_count += counts[index]
