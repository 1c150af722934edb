"""Feature selection: which terms a category's classifier may use."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tweetcat.models.weighting.statistics import TermCounts
from tweetcat.models.weighting.weightings import TermWeights, Weighting

#: Returns a Boolean mask of the terms selected for one category.
Reduction = Callable[[TermCounts, int], np.ndarray]


def select_by_document_frequency(max_dropped_frequency: int) -> Reduction:
    """Drop terms whose document frequency is at most `max_dropped_frequency`. 0 keeps every term."""
    return lambda counts, _category: counts.df > max_dropped_frequency


def select_by_score(score: TermWeights, term_count: int) -> Reduction:
    """Select each category's `term_count` highest-scoring terms. Ties are broken by sort order."""

    def select_best_terms(counts: TermCounts, category: int) -> np.ndarray:
        mask = np.zeros(len(counts.terms), bool)
        mask[np.argsort(-score(counts, category), kind="stable")[:term_count]] = True
        return mask

    return select_best_terms


def apply_reduction(weighting: Weighting, reduction: Reduction) -> Weighting:
    """Return `weighting` with a weight of 0 for the terms that `reduction` drops."""

    def compute_term_weights(counts: TermCounts, category: int) -> np.ndarray:
        return weighting.term_weights(counts, category) * reduction(counts, category)

    return replace(weighting, term_weights=compute_term_weights)
