"""Training texts as TF-IDF vectors, in two levels: a text lists its words and bigrams, and a word its n-grams.

A text has some 600 features but only 60 terms, so this is a tenth of the flat matrix. It is also what lets
scoring sum a word's n-grams into one cached row.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tweetcat.kernels import kernel, loop
from tweetcat.kernels.hashing import TOKEN, find_slot, get_table_size
from tweetcat.text.terms import Terms, compute_fragment_lengths, find_ngrams, find_terms, get_term_spellings
from tweetcat.text.tokens import HashtagFilter, Tokens, analyze, analyze_in_batches

_BATCH_SIZE = 8192
_MAX_BIGRAMS = 400_000
_MAX_NGRAMS = 400_000


class FeatureWeights(NamedTuple):
    """The weights of a word bigram and of a character n-gram, relative to a word's weight of 1."""

    bigram: float
    ngram: float


class Vectors(NamedTuple):
    """Words are numbered first, then bigrams, then n-grams. A feature's value is its IDF times its text's scale."""

    offsets: np.ndarray
    splits: np.ndarray
    terms: np.ndarray
    text_scales: np.ndarray
    ngram_offsets: np.ndarray
    ngrams: np.ndarray


@dataclass
class VectorizedTexts:
    texts: Sequence[str]
    hide: HashtagFilter
    feature_weights: FeatureWeights
    vectors: Vectors
    #: For each feature.
    hashes: np.ndarray
    idf: np.ndarray
    frequencies: np.ndarray
    inverse_fragment_lengths: np.ndarray
    #: The IDF of a feature that training did not retain, for a text's norm.
    unknown_idf: float
    #: For each word and bigram, the index of a text that contains it.
    example_indices: np.ndarray

    def get_feature_spellings(self, features: np.ndarray) -> list[str]:
        texts = [self.texts[text] for text in np.unique(self.example_indices[features])]
        tokens = analyze(texts, self.hide)
        terms = find_terms(tokens)
        hashes, first_indices = np.unique(terms.hashes, return_index=True)
        return get_term_spellings(texts, tokens, terms, first_indices[np.searchsorted(hashes, self.hashes[features])])


class _Vocabulary(NamedTuple):
    #: For each feature: the words, then the bigrams, then the n-grams.
    hashes: np.ndarray
    bigrams: int
    #: Every word's n-grams, including pruned ones, and their offsets.
    spellings: np.ndarray
    spelling_offsets: np.ndarray
    #: Each text's term count, including pruned terms.
    term_counts: np.ndarray


def build_corpus(
    texts: Sequence[str], hide: HashtagFilter, feature_weights: FeatureWeights, max_bigrams: int = _MAX_BIGRAMS
) -> VectorizedTexts:
    """Vectorise `texts` in two passes, since holding every term's hash would take twice the memory of the result."""
    vocabulary = _choose_features(texts, hide, max_bigrams, has_ngrams=feature_weights.ngram > 0)
    hashes, word_count = vocabulary.hashes, len(vocabulary.spelling_offsets) - 1
    vectors, term_lengths = _vectorize(texts, hide, vocabulary)
    frequencies, lengths = count_features(vectors, np.arange(len(texts)), term_lengths, len(hashes))
    sizes = [word_count, vocabulary.bigrams, len(hashes) - word_count - vocabulary.bigrams]
    kind_weights = np.repeat([1, feature_weights.bigram, feature_weights.ngram], sizes)
    idf = (kind_weights * (1 + np.log((1 + len(texts)) / (1 + frequencies)))).astype(np.float32)
    unknown_idf = float(1 + np.log((1 + len(texts)) / 2))

    # A text's norm is summed word by word, as if no two words shared an n-gram, so that scoring can cache it too.
    squares = idf.astype(float) ** 2
    pruned_ngram_counts = np.diff(vocabulary.spelling_offsets) - np.diff(vectors.ngram_offsets)
    squares[:word_count] += _sum_rows(squares, vectors.ngrams, vectors.ngram_offsets)
    squares[:word_count] += pruned_ngram_counts * (feature_weights.ngram * unknown_idf) ** 2
    text_squares = _sum_rows(squares, vectors.terms, vectors.offsets)
    text_squares += (vocabulary.term_counts - np.diff(vectors.offsets)) * (feature_weights.bigram * unknown_idf) ** 2
    vectors.text_scales[:] = np.maximum(text_squares, 1) ** -0.5

    examples = np.zeros(word_count + vocabulary.bigrams, np.int32)
    _record_examples(vectors, examples)
    return VectorizedTexts(
        texts, hide, feature_weights, vectors, hashes, idf, frequencies, frequencies / lengths, unknown_idf, examples
    )


def _iter_batches(texts: Sequence[str], hide: HashtagFilter) -> Iterator[tuple[slice, Tokens, Terms]]:
    for batch, tokens in analyze_in_batches(texts, hide, _BATCH_SIZE):
        yield batch, tokens, find_terms(tokens)


def _choose_features(texts: Sequence[str], hide: HashtagFilter, max_bigrams: int, has_ngrams: bool) -> _Vocabulary:
    term_counts, words, ngram_counts = np.empty(len(texts), np.int64), np.zeros(0, np.uint64), []
    all_bigrams, all_ngrams = bytearray(), bytearray()  # These grow in place, where joining arrays would copy them.
    for batch, tokens, terms in _iter_batches(texts, hide):
        term_counts[batch] = np.diff(terms.offsets)
        all_bigrams += terms.hashes[terms.hashes < TOKEN].data
        distinct, first_indices = np.unique(tokens.hashes, return_index=True)
        is_new = ~np.isin(distinct, words, assume_unique=True)
        words = np.append(words, distinct[is_new])
        counts, ngrams = (
            find_ngrams(tokens, first_indices[is_new]) if has_ngrams else (np.zeros(is_new.sum(), np.int64), words[:0])
        )
        ngram_counts.append(counts)
        all_ngrams += ngrams.data
    bigrams = _select_most_frequent(np.frombuffer(all_bigrams, np.uint64), max_bigrams)
    del all_bigrams
    spellings = np.frombuffer(all_ngrams, np.uint64)
    hashes = np.concatenate([words, bigrams, _select_most_frequent(spellings.copy(), _MAX_NGRAMS)])
    return _Vocabulary(hashes, len(bigrams), spellings, np.cumsum(np.concatenate([[0], *ngram_counts])), term_counts)


def _select_most_frequent(hashes: np.ndarray, max_count: int) -> np.ndarray:
    """Return at most `max_count` distinct hashes, pruning the rarest. Ties are all retained or all pruned.

    It sorts `hashes` in place and needs only flags beside them, where `np.unique` would make several copies.
    """
    hashes.sort()
    is_retained = np.ones(len(hashes), bool)
    np.not_equal(hashes[1:], hashes[:-1], out=is_retained[1:])
    min_frequency = 1
    while np.count_nonzero(is_retained) > max_count:
        # A hash occurs more than `min_frequency` times if it recurs at that offset from its first occurrence.
        is_retained[:-min_frequency] &= hashes[min_frequency:] == hashes[:-min_frequency]
        is_retained[-min_frequency:] = False
        min_frequency += 1
    return hashes[is_retained]


def _vectorize(texts: Sequence[str], hide: HashtagFilter, vocabulary: _Vocabulary) -> tuple[Vectors, np.ndarray]:
    """Return the texts' unscaled vectors, and the length of each term's fragment."""
    table, capacity = _index_keys(vocabulary.hashes), vocabulary.term_counts.sum()
    offsets, splits = np.zeros(len(texts) + 1, np.int64), np.empty(len(texts), np.int64)
    feature_indices, lengths = np.empty(capacity, np.uint32), np.empty(capacity, np.uint8)
    for batch, tokens, terms in _iter_batches(texts, hide):
        batch_indices, bounds, is_known = _index_features(table, terms.hashes, terms.offsets)
        bounds += offsets[batch.start]
        feature_indices[bounds[0] : bounds[-1]], lengths[bounds[0] : bounds[-1]] = (
            batch_indices,
            compute_fragment_lengths(tokens, terms)[is_known],
        )
        offsets[1:][batch], splits[batch] = bounds[1:], bounds[:-1] + terms.splits - terms.offsets[:-1]
    ngrams, ngram_offsets, _ = _index_features(table, vocabulary.spellings, vocabulary.spelling_offsets)
    scales, filled = np.ones(len(texts), np.float32), slice(offsets[-1])
    return Vectors(offsets, splits, feature_indices[filled], scales, ngram_offsets, ngrams), lengths[filled]


@kernel
def _sum_rows(values: np.ndarray, features: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the sum of `values` over each row of `features`."""
    sums = np.zeros(len(offsets) - 1)
    for row in range(len(sums)):
        for offset in range(offsets[row], offsets[row + 1]):
            sums[row] += values[features[offset]]
    return sums


@loop
def _record_examples(vectors: Vectors, examples: np.ndarray) -> None:
    for text in range(len(vectors.splits)):
        for term in vectors.terms[vectors.offsets[text] : vectors.offsets[text + 1]]:
            examples[term] = text


def _index_keys(keys: np.ndarray) -> np.ndarray:
    """Return a hash table whose rows are a key and its index in `keys`."""
    table = np.zeros((get_table_size(len(keys)), 2), np.uint64)
    _fill_table(table, keys)
    return table


@loop
def _fill_table(table: np.ndarray, keys: np.ndarray) -> None:
    for index, key in enumerate(keys):
        slot = find_slot(table[:, 0], key)
        table[slot, 0], table[slot, 1] = key, index


@kernel
def _index_features(
    table: np.ndarray, hashes: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Map rows of `hashes` to feature indices. Return the indices, the row offsets, and a mask of known hashes."""
    feature_indices, is_known = np.empty(len(hashes), np.uint32), np.zeros(len(hashes), np.bool_)
    bounds, count, keys = np.zeros(len(offsets), np.int64), 0, table[:, 0]
    for row in range(len(offsets) - 1):
        for offset in range(offsets[row], offsets[row + 1]):
            slot = find_slot(keys, hashes[offset])
            if keys[slot]:
                feature_indices[count], is_known[offset] = table[slot, 1], True
                count += 1
        bounds[row + 1] = count
    return feature_indices[:count], bounds, is_known


@kernel
def count_features(
    vectors: Vectors, texts: np.ndarray, term_values: np.ndarray, feature_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each feature's document frequency in `texts`, and its sum of `term_values` (one per term, or empty)."""
    counts, sums = np.zeros(feature_count, np.int32), np.zeros(feature_count if len(term_values) else 0, np.float32)
    last_seen = np.zeros(feature_count, np.int32)
    for text in texts:
        for offset in range(vectors.offsets[text], vectors.offsets[text + 1]):
            term = vectors.terms[offset]
            has_ngrams = offset < vectors.splits[text]
            first, last = (vectors.ngram_offsets[term], vectors.ngram_offsets[term + 1]) if has_ngrams else (0, 0)
            for index in range(first - 1, last):
                feature = term if index < first else vectors.ngrams[index]
                if last_seen[feature] != text + 1:
                    last_seen[feature] = text + 1
                    counts[feature] += 1
                    if len(term_values):
                        sums[feature] += term_values[offset]
    return counts, sums
