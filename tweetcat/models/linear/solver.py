"""One linear SVM (squared hinge loss, L2 penalty), by dual coordinate descent on a working set.

Most texts are easy negatives for most categories. So each round solves for a few texts only, and then scores
all of them to find those that were wrongly excluded. Scoring all is cheap, since each word is summed once.
"""

from typing import Any

import numpy as np

from tweetcat.kernels import inlined, loop
from tweetcat.models.linear.corpus import Vectors

_TOLERANCE = 0.05
_MAX_ROUNDS = 12
_MAX_EPOCHS = 30
#: The working set is final once scoring all texts would add no more than this fraction to it.
_CONVERGENCE_FRACTION = 0.1


def solve(
    vectors: Vectors, gains: np.ndarray, signs: np.ndarray, costs: np.ndarray, duals: np.ndarray, seed: int
) -> np.ndarray:
    """Return the weights, with the intercept last.

    `gains` holds each feature's squared scale, and the weights returned already include that scale. A text's
    sign is 1 or -1, or 0 if it is excluded. `duals` is the starting point, and is updated in place.
    """
    random = np.random.default_rng(seed)
    weights, scratch = np.zeros(len(gains) + 1, np.float32), np.zeros(len(gains) + 1, np.float32)
    curvatures = np.zeros(len(signs), np.float32)
    included, working_set = np.flatnonzero(signs), np.flatnonzero(duals > 0)
    min_limit = max(500, 3 * int(np.count_nonzero(signs > 0)))
    _add_texts(vectors, gains, working_set, duals * signs, weights)
    for remaining in reversed(range(_MAX_ROUNDS)):
        inactive = included[duals[included] == 0]
        if len(working_set):
            violations = 1 - signs[inactive] * score_texts(vectors, weights, inactive)
        else:
            violations = 2 + signs[inactive] + random.random(len(inactive))  # Every positive, and negatives at random.
        violators = np.flatnonzero(violations > _TOLERANCE)
        has_converged = remaining == 0 or len(violators) <= len(working_set) * _CONVERGENCE_FRACTION
        if len(violators) > (limit := max(min_limit, len(working_set))):
            violators = violators[np.argpartition(-violations[violators], limit)[:limit]]
        working_set = np.sort(np.append(working_set, inactive[violators]))
        _measure_curvatures(vectors, gains, working_set, scratch, curvatures)
        for _ in range(_MAX_EPOCHS if has_converged else 2):
            random.shuffle(working_set)
            if _run_epoch(vectors, gains, working_set, signs, costs, curvatures, duals, weights) < _TOLERANCE:
                break
        working_set = working_set[duals[working_set] > 0]
        if has_converged:
            break
    return weights


def score_texts(vectors: Vectors, weights: np.ndarray, texts: np.ndarray) -> np.ndarray:
    margins = np.empty(len(texts), np.float32)
    if len(texts):
        _score_texts(vectors, weights, texts, np.empty(len(vectors.ngram_offsets) - 1, np.float32), margins)
    return margins


@inlined
def _sum_word(vectors: Vectors, word: int, weights: np.ndarray) -> float:
    total = np.float32(0)
    for offset in range(np.uint64(vectors.ngram_offsets[word]), np.uint64(vectors.ngram_offsets[word + 1])):
        total += weights[vectors.ngrams[offset]]
    return weights[word] + total


@inlined
def _sum_terms(vectors: Vectors, first: int, last: int, weights: np.ndarray) -> Any:
    total = np.float32(0)
    for offset in range(np.uint64(first), np.uint64(last)):
        total += weights[vectors.terms[offset]]
    return total


@inlined
def _compute_margin(vectors: Vectors, text: int, weights: np.ndarray) -> float:
    total = _sum_terms(vectors, vectors.splits[text], vectors.offsets[text + 1], weights)
    for offset in range(vectors.offsets[text], vectors.splits[text]):
        total += _sum_word(vectors, vectors.terms[offset], weights)
    return total * vectors.text_scales[text] + weights[-1]


@inlined
def _add_text(vectors: Vectors, gains: np.ndarray, text: int, coefficient: float, weights: np.ndarray) -> None:
    weights[-1] += coefficient
    step = np.float32(coefficient * vectors.text_scales[text])
    for offset in range(np.uint64(vectors.offsets[text]), np.uint64(vectors.offsets[text + 1])):
        weights[vectors.terms[offset]] += step * gains[vectors.terms[offset]]
    for word in vectors.terms[vectors.offsets[text] : vectors.splits[text]]:
        for offset in range(np.uint64(vectors.ngram_offsets[word]), np.uint64(vectors.ngram_offsets[word + 1])):
            weights[vectors.ngrams[offset]] += step * gains[vectors.ngrams[offset]]


@loop
def _add_texts(
    vectors: Vectors, gains: np.ndarray, texts: np.ndarray, coefficients: np.ndarray, weights: np.ndarray
) -> None:
    for text in texts:
        _add_text(vectors, gains, text, coefficients[text], weights)


@loop
def _measure_curvatures(
    vectors: Vectors, gains: np.ndarray, texts: np.ndarray, scratch: np.ndarray, curvatures: np.ndarray
) -> None:
    """Compute each text's squared norm. Words share n-grams, so it is not a sum over words."""
    for text in texts:
        if curvatures[text] == 0:
            _add_text(vectors, gains, text, 1.0, scratch)
            curvatures[text] = _compute_margin(vectors, text, scratch)
            _add_text(vectors, gains, text, -1.0, scratch)


@loop
def _run_epoch(
    vectors: Vectors,
    gains: np.ndarray,
    texts: np.ndarray,
    signs: np.ndarray,
    costs: np.ndarray,
    curvatures: np.ndarray,
    duals: np.ndarray,
    weights: np.ndarray,
) -> float:
    """Run one epoch, and return the largest projected gradient."""
    max_gradient = 0.0
    for text in texts:
        slack = 0.5 / costs[text]
        gradient = signs[text] * _compute_margin(vectors, text, weights) - 1 + slack * duals[text]
        if duals[text] > 0 or gradient < 0:
            max_gradient = max(max_gradient, abs(gradient))
            if abs(gradient) > _TOLERANCE / 5:
                dual = max(duals[text] - gradient / (curvatures[text] + slack), 0.0)
                _add_text(vectors, gains, text, (dual - duals[text]) * signs[text], weights)
                duals[text] = dual
    return max_gradient


@loop
def _score_texts(
    vectors: Vectors, weights: np.ndarray, texts: np.ndarray, word_sums: np.ndarray, margins: np.ndarray
) -> None:
    for word in range(len(word_sums)):
        word_sums[word] = _sum_word(vectors, word, weights)
    for index, text in enumerate(texts):
        first, split, last = vectors.offsets[text], vectors.splits[text], vectors.offsets[text + 1]
        total = _sum_terms(vectors, first, split, word_sums) + _sum_terms(vectors, split, last, weights)
        margins[index] = total * vectors.text_scales[text] + weights[-1]
