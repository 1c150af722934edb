"""The term weightings. A term's value in a document is its local weight times its global weight."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tweetcat.models.weighting import formulas
from tweetcat.models.weighting.formulas import compute_ratio
from tweetcat.models.weighting.statistics import TermCounts

#: Returns every term's global weight for one category.
TermWeights = Callable[[TermCounts, int], np.ndarray]


def compute_flwcd_weights(counts: TermCounts, category: int) -> np.ndarray:
    return formulas.compute_flwcd(*counts.get_contingency_table(category), counts.ifl)


def compute_two_times_two(counts: TermCounts, category: int) -> np.ndarray:
    a, b, c, _ = counts.get_contingency_table(category)
    return (compute_ratio(a, a + b) + compute_ratio(a, a + c)) * (
        counts.ifl + compute_ratio(1, counts.categories_per_term)
    )


def compute_bns_weights(counts: TermCounts, category: int) -> np.ndarray:
    a, b, c, d = counts.get_contingency_table(category)
    return formulas.compute_bns(compute_ratio(a, a + c), compute_ratio(b, b + d))


def compute_chi_squared(counts: TermCounts, category: int) -> np.ndarray:
    a, b, c, d = counts.get_contingency_table(category)
    return compute_ratio(counts.documents * (a * d - c * b) ** 2, (a + c) * (a + b) * (b + d) * (c + d))


def compute_pointwise_mutual_information(counts: TermCounts, category: int) -> np.ndarray:
    """Return PMI, with 0 instead of minus infinity for a term that never occurs in `category`."""
    a, b, c, _ = counts.get_contingency_table(category)
    return _compute_log_lift(a, a + b, a + c, counts.documents)


def compute_information_gain(counts: TermCounts, category: int) -> np.ndarray:
    """Return information gain in nats, which equals the expected mutual information of term and category."""
    a, b, c, d = counts.get_contingency_table(category)
    cells = (a, a + b, a + c), (b, a + b, b + d), (c, c + d, a + c), (d, c + d, b + d)
    return np.sum([cell[0] * _compute_log_lift(*cell, counts.documents) for cell in cells], axis=0) / counts.documents


def compute_odds_ratio(counts: TermCounts, category: int) -> np.ndarray:
    """Return the log odds ratio, with 0.5 added to each cell so that it stays finite.

    A term that never occurs in `category` gets 0. Smoothing alone would associate any rare term with any rare category.
    """
    a, b, c, d = counts.get_contingency_table(category)
    return np.log((a + 0.5) * (d + 0.5) / ((b + 0.5) * (c + 0.5))) * (a > 0)


def compute_idf(counts: TermCounts, _category: int) -> np.ndarray:
    return np.log(counts.documents / counts.df)


def compute_residual_idf(counts: TermCounts, category: int) -> np.ndarray:
    return compute_idf(counts, category) + np.log(-np.expm1(-counts.ctf / counts.documents))


def compute_uniform_weights(counts: TermCounts, _category: int) -> np.ndarray:
    return np.ones(len(counts.terms))


def _compute_log_lift(cell: np.ndarray, row: np.ndarray, column: np.ndarray, total: int) -> np.ndarray:
    return np.log(np.where(cell > 0, compute_ratio(cell * total, row * column), 1))


def binarize_counts(occurrences: sparse.csr_array) -> sparse.csr_array:
    return occurrences.sign()


def get_raw_frequency(occurrences: sparse.csr_array) -> sparse.csr_array:
    return occurrences


def compute_log_frequency(occurrences: sparse.csr_array) -> sparse.csr_array:
    return occurrences.log1p()


def compute_relative_frequency(occurrences: sparse.csr_array) -> sparse.csr_array:
    return _divide_rows(occurrences, occurrences.sum(axis=1))


def normalize_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    """Scale each row to an L2 norm of 1. An empty row stays empty."""
    return _divide_rows(matrix, np.sqrt(matrix.power(2).sum(axis=1)))


def _divide_rows(matrix: sparse.csr_array, divisors: np.ndarray) -> sparse.csr_array:
    values = compute_ratio(matrix.data, np.repeat(divisors, np.diff(matrix.indptr)))
    return sparse.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape, copy=True)


def apply_term_weights(matrix: sparse.csr_array, weights: np.ndarray) -> sparse.csr_array:
    """Multiply each column by its entry of `weights`, then L2-normalise each row."""
    scaled = matrix.copy()
    scaled.data *= weights[scaled.indices]
    scaled.eliminate_zeros()
    return normalize_rows(scaled)


@dataclass(frozen=True)
class Weighting:
    title: str
    term_weights: TermWeights
    local: Callable[[sparse.csr_array], sparse.csr_array] = binarize_counts

    def vectorize(self, occurrences: sparse.csr_array, counts: TermCounts, category: int = 0) -> sparse.csr_array:
        """Return `occurrences` as unit vectors, weighted for `category`."""
        return apply_term_weights(self.local(occurrences), self.term_weights(counts, category))


WEIGHTINGS = {
    "flwcd": Weighting("FLWCD", compute_flwcd_weights),
    "txt": Weighting("T×T", compute_two_times_two),
    "bns": Weighting("BNS", compute_bns_weights),
    "chi2": Weighting("χ²", compute_chi_squared),
    "pmi": Weighting("Pointwise MI", compute_pointwise_mutual_information),
    "ig": Weighting("Information gain", compute_information_gain),
    "odds": Weighting("Odds ratio", compute_odds_ratio),
    "ridf": Weighting("Residual IDF", compute_residual_idf),
    "tfidf": Weighting("TF-IDF", compute_idf, compute_relative_frequency),
    "tfidf-raw": Weighting("TF-IDF, raw counts", compute_idf, get_raw_frequency),
    "tfidf-log": Weighting("TF-IDF, log counts", compute_idf, compute_log_frequency),
    "tf": Weighting("TF", compute_uniform_weights, get_raw_frequency),
    "binary": Weighting("Binary", compute_uniform_weights),
}
