"""Fitting every category's SVM. It also returns margins on held-out texts, from which scores are calibrated."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

import numpy as np

from tweetcat.errors import InsufficientDataError
from tweetcat.kernels import allocate_aligned_zeros
from tweetcat.models.base import Progress
from tweetcat.models.examples import FitOptions, Labels
from tweetcat.models.linear.block_solver import BLOCK, score_block, solve_block
from tweetcat.models.linear.corpus import VectorizedTexts, count_features
from tweetcat.models.linear.scorer import MAX_CATEGORIES, Svms
from tweetcat.models.linear.solver import score_texts, solve
from tweetcat.models.threads import count_usable_cores
from tweetcat.models.weighting.languages import get_stop_words

#: A feature's TF-IDF is scaled by 1 + this times its FLWCD for the category.
FLWCD_GAIN = 3.0
#: A large model prunes weights that move a typical margin by less than this. It is higher for bigrams, which cost more.
NEGLIGIBLE_MARGIN, NEGLIGIBLE_BIGRAM_MARGIN = 0.0007, 0.003
_LARGE_MODEL_WEIGHTS = 50_000_000
_TOP_TERM_COUNT = 20
_LINK_OR_MARK = re.compile(r"/|[a-z]\.[a-z]|^[!-/:-@\[-`{-~‐-‧]$")
_NO_TERM_VALUES = np.zeros(0, np.uint8)
#: A category's features and their weights, both with the intercept last.
_Column = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class TrainingFold:
    """One fit. `costs` is each text's penalty for an error, or 0 to exclude it. `held_out` texts are scored."""

    costs: np.ndarray
    held_out: np.ndarray

    @classmethod
    def from_held_out(cls, costs: np.ndarray, held_out: np.ndarray) -> Self:
        fold_costs = costs.copy()
        fold_costs[held_out] = 0
        return cls(fold_costs, held_out)


def get_category_members(categories: Sequence[str], labels: Labels) -> list[np.ndarray]:
    """Return the indices of each category's texts."""
    members: dict[str, list[int]] = {category: [] for category in categories}
    for text, text_labels in enumerate(labels):
        for label in members.keys() & text_labels:
            members[label].append(text)
    return [np.array(texts, np.int64) for texts in members.values()]


def compute_recency_costs(count: int, half_life: float, mean: float) -> np.ndarray:
    """Return costs for texts in time order, which halve with every `half_life` texts into the past."""
    weights = np.exp2(np.maximum(-np.arange(count)[::-1] / half_life, -5))
    return (weights * mean / weights.mean()).astype(np.float32)


def fit_svms(
    corpus: VectorizedTexts,
    members: Sequence[np.ndarray],
    folds: Sequence[TrainingFold],
    options: FitOptions,
    progress: Progress | None = None,
) -> tuple[Svms, np.ndarray]:
    """Return the SVMs of the last fold, and the margins of every fold's held-out texts, in order, by category."""
    if len(members) > MAX_CATEGORIES:
        raise InsufficientDataError(
            f"There are {len(members):,} labels, and the maximum is {MAX_CATEGORIES:,}. Is that the right column?"
        )
    fitter = _Fitter(corpus, len(members), folds, options.seed)
    fit, size = (fitter.fit_separately, 1) if corpus.feature_weights.ngram else (fitter.fit_block, BLOCK)
    margins = np.empty((sum(len(fold.held_out) for fold in folds), len(members)), np.float32)
    columns: list[_Column] = []
    executor = ThreadPoolExecutor(min(count_usable_cores(), 16))
    try:
        for fitted, held_out in executor.map(
            fit, (members[start : start + size] for start in range(0, len(members), size))
        ):
            margins[:, len(columns) : len(columns) + len(fitted)] = held_out
            columns += fitted
            if progress:
                progress(len(columns) / len(members))
    finally:
        executor.shutdown(cancel_futures=True)
    top_terms = find_top_terms(corpus, columns, get_stop_words(options.language))
    return Svms.from_columns(corpus, columns, top_terms), margins


class _Fitter:
    def __init__(self, corpus: VectorizedTexts, category_count: int, folds: Sequence[TrainingFold], seed: int) -> None:
        self._corpus, self._folds, self._seed = corpus, folds, seed
        self._squared_idf = corpus.idf**2
        self._frequencies = [
            corpus.frequencies - self._count_features(np.flatnonzero(fold.costs == 0)) for fold in folds
        ]
        self._min_weights = np.full(len(corpus.idf), NEGLIGIBLE_MARGIN, np.float32)
        self._min_weights[len(corpus.vectors.ngram_offsets) - 1 : len(corpus.example_indices)] = (
            NEGLIGIBLE_BIGRAM_MARGIN
        )
        pruning_strength = min(1, category_count * len(corpus.idf) / _LARGE_MODEL_WEIGHTS)
        if not corpus.feature_weights.ngram:
            pruning_strength = 1  # The block solver stops early, which leaves many tiny weights.
        self._min_weights *= pruning_strength / np.median(corpus.vectors.text_scales)

    def fit_separately(self, categories: Sequence[np.ndarray]) -> tuple[list[_Column], np.ndarray]:
        """Return the SVMs of the categories that have these members, and their held-out margins."""
        columns, margins = zip(*map(self._fit_category, categories), strict=True)
        return list(columns), np.column_stack(margins)

    def _fit_category(self, members: np.ndarray) -> tuple[_Column, np.ndarray]:
        duals, held_out = np.zeros(len(self._corpus.texts), np.float32), []
        for fold, frequencies in zip(self._folds, self._frequencies, strict=True):
            signs = -(fold.costs > 0).astype(np.int8)
            signs[members] *= -1
            if duals[fold.held_out].any():
                duals[:] = 0  # A warm start from a fit on these texts would inflate their margins.
            duals[signs == 0] = 0
            gains = self._squared_idf.copy()
            self._apply_flwcd(gains, members, fold, frequencies)
            weights = solve(self._corpus.vectors, gains, signs, fold.costs, duals, self._seed)
            weights[:-1] *= np.abs(weights[:-1]) > self._min_weights
            held_out.append(score_texts(self._corpus.vectors, weights, fold.held_out))
        return _to_sparse_column(weights), np.concatenate(held_out)

    def fit_block(self, categories: Sequence[np.ndarray]) -> tuple[list[_Column], np.ndarray]:
        """`fit_separately` for up to `BLOCK` categories of a corpus that has no n-grams."""
        signs = np.zeros((len(self._corpus.texts), BLOCK), np.float32)
        signs[:, : len(categories)] = -1
        for lane, members in enumerate(categories):
            signs[members, lane] = 1
        duals, held_out = np.zeros_like(signs), []
        for fold, frequencies in zip(self._folds, self._frequencies, strict=True):
            if duals[fold.costs == 0].any():
                duals[:] = 0
            gains = allocate_aligned_zeros(len(self._squared_idf) * BLOCK, np.float32).reshape(-1, BLOCK)
            gains[:] = self._squared_idf[:, None]
            for lane, members in enumerate(categories):
                self._apply_flwcd(gains[:, lane], members, fold, frequencies)
            weights = solve_block(self._corpus.vectors, gains, signs, fold.costs, duals, self._seed)
            weights[:-1] *= np.abs(weights[:-1]) > self._min_weights[:, None]
            held_out.append(score_block(self._corpus.vectors, weights, fold.held_out))
        lanes = slice(len(categories))
        return [_to_sparse_column(lane_weights) for lane_weights in weights.T[lanes].copy()], np.concatenate(held_out)[
            :, lanes
        ]

    def _count_features(self, texts: np.ndarray) -> np.ndarray:
        return count_features(self._corpus.vectors, texts, _NO_TERM_VALUES, len(self._corpus.idf))[0]

    def _apply_flwcd(self, gains: np.ndarray, members: np.ndarray, fold: TrainingFold, frequencies: np.ndarray) -> None:
        """Scale up the features that a category's texts have, by their FLWCD."""
        from tweetcat.models.weighting.formulas import compute_flwcd  # It loads SciPy, which scoring does without.

        positives = members[fold.costs[members] > 0]
        counts, negatives = self._count_features(positives), np.count_nonzero(fold.costs > 0) - len(positives)
        seen = np.flatnonzero(counts > 0)
        a, b = counts[seen], frequencies[seen] - counts[seen]
        weights = compute_flwcd(a, b, len(positives) - a, negatives - b, self._corpus.inverse_fragment_lengths[seen])
        gains[seen] *= (1 + FLWCD_GAIN * weights) ** 2


def _to_sparse_column(weights: np.ndarray) -> _Column:
    features = np.append(np.flatnonzero(weights[:-1] != 0), len(weights) - 1)
    return features.astype(np.int32), weights[features]


def find_top_terms(
    corpus: VectorizedTexts, columns: Sequence[_Column], stop_words: frozenset[str]
) -> list[list[tuple[str, float]]]:
    """Return each category's strongest readable words and bigrams, with their weights."""
    ranked = [_find_strongest_terms(corpus, *column) for column in columns]
    terms = sorted({term for strengths in ranked for term in strengths})
    spellings = zip(terms, corpus.get_feature_spellings(np.array(terms, int)), strict=True)
    readable = {term: spelling for term, spelling in spellings if _is_readable(spelling, stop_words)}
    return [
        [(readable[term], strengths[term]) for term in strengths if term in readable][:_TOP_TERM_COUNT]
        for strengths in ranked
    ]


def _find_strongest_terms(corpus: VectorizedTexts, features: np.ndarray, weights: np.ndarray) -> dict[int, float]:
    """Return the words and bigrams with the highest weights, discounting those of low frequency."""
    is_candidate = (features < len(corpus.example_indices)) & (weights > 0)
    is_candidate[-1] = False
    terms = features[is_candidate]
    strengths = weights[is_candidate] / corpus.idf[terms] * (1 - 0.9 / corpus.frequencies[terms])
    best = np.argsort(-strengths, kind="stable")[: 4 * _TOP_TERM_COUNT]
    return dict(zip(terms[best].tolist(), strengths[best].astype(float).round(3).tolist(), strict=True))


def _is_readable(term: str, stop_words: frozenset[str]) -> bool:
    """Whether `term` has no link, stop word or lone punctuation mark."""
    return not any(word in stop_words or _LINK_OR_MARK.search(word) for word in term.replace("’", "'").split())
