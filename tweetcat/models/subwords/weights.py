"""Static embeddings as features of a linear model, folded into a token-by-category table for scoring.

A text's features are `sum(E[t] - mean) / sqrt(sum(|E[t] - mean|²))` over its subword tokens `t`. Both sums are linear
in the tokens, so scoring needs only each token's projection and squared norm, and not the embeddings `E`.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Self

import numpy as np

from tweetcat.kernels import allocate_aligned_zeros, loop
from tweetcat.kernels.simd import broadcast, convert, load, store
from tweetcat.kernels.vectors import SIMD_WIDTH
from tweetcat.models.base import Arrays
from tweetcat.models.subwords.tokenizer import Subwords, SubwordTokenizer, load_compressed_tokenizer
from tweetcat.models.validation import make_read_only, require, require_array
from tweetcat.text.tokens import Tokens

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from tweetcat.models.encoders.static import StaticEncoder

#: The table has one byte for each token and column. Beyond this size, it holds a low-rank approximation.
MAX_TABLE_BYTES = 64 << 20
_ARRAY_PREFIX = "static_"
_MAX_CODE = 127
#: A larger stored factor could overflow a float32 margin.
_MAX_FACTOR = 1e12
#: This many centred embeddings fit in the CPU cache.
_CHUNK_ROWS = 512
_COVARIANCE_SAMPLE_SIZE = 8192
_MIN_DIVISOR = np.float32(1e-20)


def compute_static_features(encoder: "StaticEncoder", counts: "csr_array", mean: np.ndarray) -> np.ndarray:
    """Return the float32 features (texts x dimensions) of `counts`, which come from `encoder.count_tokens`."""
    mean, squared_norms = mean.astype(np.float32), np.zeros(encoder.vocabulary_size, np.float32)
    token_ids = np.flatnonzero(np.bincount(counts.indices))
    for rows in _iter_chunks(len(token_ids)):
        squared_norms[token_ids[rows]] = _compute_squared_norms(encoder.embeddings[token_ids[rows]] - mean)
    features = counts @ encoder.embeddings
    features -= np.outer(counts.sum(axis=1), mean)
    features *= _invert_roots(counts @ squared_norms)[:, None]
    return features


class StaticWeights:
    """The static part of a `TextModel`. Token `t` has the projection `scales[t] * codes[t] @ basis`."""

    def __init__(
        self,
        tokenizer: SubwordTokenizer,
        codes: np.ndarray,
        scales: np.ndarray,
        squared_norms: np.ndarray,
        basis: np.ndarray,
    ) -> None:
        padded_codes = allocate_aligned_zeros(codes.size, np.int8).reshape(
            codes.shape
        )  # SIMD loads read past the last row.
        padded_codes[:] = codes
        self._tokenizer = tokenizer
        self._codes, self._scales, self._squared_norms, self._basis = map(
            make_read_only, (padded_codes, scales, squared_norms, basis)
        )

    @classmethod
    def from_projection(cls, encoder: "StaticEncoder", mean: np.ndarray, weights: np.ndarray) -> Self:
        """Margins gain `compute_static_features(encoder, counts, mean) @ weights`, to the precision of int8 codes."""
        mean, token_count = mean.astype(np.float32), encoder.vocabulary_size
        projection, basis = _factorize_weights(encoder, mean, weights.astype(np.float32))
        codes = np.empty((token_count, len(basis)), np.int8)
        scales, squared_norms = np.empty(token_count, np.float32), np.empty(token_count, np.float32)
        for rows in _iter_chunks(token_count):
            centered = encoder.embeddings[rows] - mean
            squared_norms[rows], projected = _compute_squared_norms(centered), centered @ projection
            scales[rows] = np.maximum(np.abs(projected).max(axis=1) / _MAX_CODE, _MIN_DIVISOR)
            codes[rows] = np.rint(projected / scales[rows, None])
        return cls(encoder.tokenizer, codes, scales, squared_norms, basis)

    def compute_margins(self, words: Tokens) -> np.ndarray:
        """Return what each text's margins gain (texts x categories)."""
        subwords = self._tokenizer.tokenize(words)
        sums, squared_norms = self._sum_groups(subwords._replace(offsets=subwords.offsets[words.offsets]))
        return (sums * _invert_roots(squared_norms)[:, None]) @ self._basis

    def compute_contributions(self, words: Tokens, category: int) -> np.ndarray:
        """Return what each word of one text adds to the margin of the category with that index."""
        sums, squared_norms = self._sum_groups(self._tokenizer.tokenize(words))
        return sums @ self._basis[:, category] * _invert_roots(squared_norms.sum(keepdims=True))

    def export(self) -> dict[str, np.ndarray]:
        return {
            "static_tokenizer": np.frombuffer(self._tokenizer.compressed_definition, np.uint8),
            "static_codes": self._codes,
            "static_scales": self._scales,
            "static_squared_norms": self._squared_norms,
            "static_basis": self._basis,
        }

    @classmethod
    def restore(cls, arrays: Arrays, category_count: int) -> Self | None:
        """Return None if `arrays` has no static part. Raises `ValueError` if it is incomplete or invalid."""
        if not any(name.startswith(_ARRAY_PREFIX) for name in arrays):
            return None
        tokenizer = load_compressed_tokenizer(require_array(arrays, "static_tokenizer", np.uint8, None).tobytes())
        basis = require_array(arrays, "static_basis", np.float32, None, category_count)
        codes = require_array(arrays, "static_codes", np.int8, tokenizer.vocabulary_size, len(basis))
        scales = require_array(arrays, "static_scales", np.float32, len(codes))
        squared_norms = require_array(arrays, "static_squared_norms", np.float32, len(codes))
        require(len(basis) and np.abs(basis).max() < _MAX_FACTOR, "static_basis is empty or out of range")
        for name, values in ("static_scales", scales), ("static_squared_norms", squared_norms):
            require(((values >= 0) & (values < _MAX_FACTOR)).all(), f"{name} is out of range")
        return cls(tokenizer, codes, scales, squared_norms, basis)

    def _sum_groups(self, groups: Subwords) -> tuple[np.ndarray, np.ndarray]:
        """Return the sums of the scaled codes and of the squared norms, for each range of `groups.offsets`."""
        group_count, rank = len(groups.offsets) - 1, len(self._basis)
        sums = np.empty((group_count, rank + -rank % SIMD_WIDTH), np.float32)
        squared_norms = np.empty(group_count, np.float32)
        _sum_rows(self._codes, self._scales, self._squared_norms, groups, sums, squared_norms)
        return sums[:, :rank], squared_norms


def _factorize_weights(
    encoder: "StaticEncoder", mean: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `projection` and `basis`, whose product is `weights`, or approximates it if the table must shrink."""
    sample = encoder.embeddings[:: max(encoder.vocabulary_size // _COVARIANCE_SAMPLE_SIZE, 1)] - mean
    max_rank = min(encoder.dimensions, max(MAX_TABLE_BYTES // encoder.vocabulary_size, 1))
    if weights.shape[1] <= max_rank:
        basis = np.eye(weights.shape[1], dtype=np.float32)
    else:
        # The directions in category space along which the tokens' projections vary most.
        basis = np.linalg.svd(np.linalg.qr(sample, mode="r") @ weights, full_matrices=False).Vh[:max_rank]
    projection = weights @ basis.T
    # A row's codes share one scale, so the columns are brought to the same magnitude.
    magnitudes = np.maximum(np.abs(sample @ projection).mean(axis=0), _MIN_DIVISOR)
    return projection / magnitudes, np.ascontiguousarray(basis * magnitudes[:, None])


def _iter_chunks(row_count: int) -> Iterator[slice]:
    return (slice(start, start + _CHUNK_ROWS) for start in range(0, row_count, _CHUNK_ROWS))


def _compute_squared_norms(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", vectors, vectors)


def _invert_roots(values: np.ndarray) -> np.ndarray:
    """Return `1 / sqrt(values)`, and 0 for a value of 0."""
    return np.divide(1, np.sqrt(values), out=np.zeros_like(values), where=values > 0)


@loop
def _sum_rows(
    codes: np.ndarray,
    scales: np.ndarray,
    squared_norms: np.ndarray,
    groups: Subwords,
    sums: np.ndarray,
    squared_norm_sums: np.ndarray,
) -> None:
    for group in range(len(sums)):
        token_ids = groups.token_ids[groups.offsets[group] : groups.offsets[group + 1]]
        squared_norm_sum = np.float32(0)
        for token_id in token_ids:
            squared_norm_sum += squared_norms[np.uint32(token_id)]
        squared_norm_sums[group] = squared_norm_sum
        for column in range(0, codes.shape[1], SIMD_WIDTH):
            total = broadcast(np.float32(0), SIMD_WIDTH)
            for token_id in token_ids:
                row = load(codes, token_id * codes.shape[1] + column, SIMD_WIDTH)
                total += convert(row, np.float32) * scales[np.uint32(token_id)]
            store(sums[group], column, total)
