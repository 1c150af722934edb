"""The SVMs of sixteen categories at once, for texts that have no character n-grams.

Such a text has few features, so it is quicker to step through every text with a category in each SIMD lane than to
keep a working set for each category, as `solver` does. It is the same dual coordinate descent, for a few epochs.
"""

from typing import Any

import numpy as np

from tweetcat.kernels import allocate_aligned_zeros, inlined, loop
from tweetcat.kernels.simd import broadcast, load, store
from tweetcat.kernels.vectors import SIMD_WIDTH
from tweetcat.models.linear.corpus import Vectors

BLOCK = SIMD_WIDTH
_EPOCHS = 4
#: A text whose margin violation is below this is skipped.
_TOLERANCE = 0.05


def solve_block(
    vectors: Vectors, gains: np.ndarray, signs: np.ndarray, costs: np.ndarray, duals: np.ndarray, seed: int
) -> np.ndarray:
    """As `solve`, with `BLOCK` columns in the result and in every array but `costs`. A cost of 0 excludes a text."""
    random, texts = np.random.default_rng(seed), np.flatnonzero(costs > 0)
    weights = allocate_aligned_zeros((len(gains) + 1) * BLOCK, np.float32).reshape(-1, BLOCK)
    _add_texts(vectors, gains, np.flatnonzero(duals.any(axis=1)), duals * signs, weights)
    for _ in range(_EPOCHS):
        _run_epoch(vectors, gains, random.permutation(texts), signs, costs, duals, weights)
    return weights


def score_block(vectors: Vectors, weights: np.ndarray, texts: np.ndarray) -> np.ndarray:
    margins = np.empty((len(texts), BLOCK), np.float32)
    _score_texts(vectors, weights, texts, margins)
    return margins


@inlined
def _load_row(table: np.ndarray, row: Any) -> Any:
    return load(table, np.int64(row) * BLOCK, BLOCK)


@inlined
def _sum_rows(vectors: Vectors, text: int, table: np.ndarray) -> Any:
    total = broadcast(np.float32(0), BLOCK)
    for term in vectors.terms[vectors.offsets[text] : vectors.offsets[text + 1]]:
        total += _load_row(table, term)
    return total


@inlined
def _compute_margins(vectors: Vectors, text: int, weights: np.ndarray) -> Any:
    return _sum_rows(vectors, text, weights) * vectors.text_scales[text] + _load_row(weights, len(weights) - 1)


@inlined
def _add_text(vectors: Vectors, gains: np.ndarray, text: int, coefficients: Any, weights: np.ndarray) -> None:
    store(weights, weights.size - BLOCK, _load_row(weights, len(weights) - 1) + coefficients)
    steps = coefficients * vectors.text_scales[text]
    for term in vectors.terms[vectors.offsets[text] : vectors.offsets[text + 1]]:
        store(weights, np.int64(term) * BLOCK, _load_row(weights, term) + steps * _load_row(gains, term))


@loop
def _add_texts(
    vectors: Vectors, gains: np.ndarray, texts: np.ndarray, coefficients: np.ndarray, weights: np.ndarray
) -> None:
    for text in texts:
        _add_text(vectors, gains, text, _load_row(coefficients, text), weights)


@loop
def _run_epoch(
    vectors: Vectors,
    gains: np.ndarray,
    texts: np.ndarray,
    signs: np.ndarray,
    costs: np.ndarray,
    duals: np.ndarray,
    weights: np.ndarray,
) -> None:
    for text in texts:
        sign, dual, slack = _load_row(signs, text), _load_row(duals, text), np.float32(0.5) / costs[text]
        gradient = sign * _compute_margins(vectors, text, weights) - 1 + dual * slack
        if (dual > 0) | (gradient < -_TOLERANCE):
            curvature = _sum_rows(vectors, text, gains) * (vectors.text_scales[text] * vectors.text_scales[text]) + 1
            new_dual = max(dual - gradient / (curvature + slack), 0)
            _add_text(vectors, gains, text, (new_dual - dual) * sign, weights)
            store(duals, text * BLOCK, new_dual)


@loop
def _score_texts(vectors: Vectors, weights: np.ndarray, texts: np.ndarray, margins: np.ndarray) -> None:
    for index, text in enumerate(texts):
        store(margins, index * BLOCK, _compute_margins(vectors, text, weights))
