"""From SVM margins to probabilities, with categories competing for each text."""

from typing import Any, NamedTuple, Self

import numpy as np

from tweetcat.kernels import loop
from tweetcat.kernels.vectors import find_above, find_max
from tweetcat.models.base import Arrays
from tweetcat.models.validation import require_array

#: A category with a lower margin is almost never correct, so it is considered only if it is the text's best.
MIN_CANDIDATE_MARGIN = -0.75
_SHARED_FEATURE_COUNT = 5
#: The smaller this is, the more each category's own intercept is shrunk towards zero.
_CATEGORY_INTERCEPT_SCALE = 0.17


class Candidates(NamedTuple):
    """The (text, category) pairs that are worth calibrating, in order of text."""

    texts: np.ndarray
    categories: np.ndarray
    features: np.ndarray

    def find_best(self, scores: np.ndarray) -> np.ndarray:
        """Return the index of each text's highest-scoring candidate."""
        return np.lexsort((-scores, self.texts))[np.flatnonzero(np.diff(self.texts, prepend=-1))]


class Calibration(NamedTuple):
    slopes: np.ndarray
    intercepts: np.ndarray

    def compute_probabilities(self, candidates: Candidates) -> np.ndarray:
        return sigmoid(candidates.features @ self.slopes + self.intercepts[candidates.categories])

    def compute_probability_matrix(self, margins: np.ndarray, cutoff: float) -> np.ndarray:
        """Return a probability for every margin. Only a candidate can reach the cut-off, or be a text's best."""
        scores = self.compute_probabilities(find_candidates(margins, np.float32(-np.inf))).reshape(margins.shape)
        is_candidate = (margins > MIN_CANDIDATE_MARGIN) | (margins == margins.max(axis=1, keepdims=True))
        ceiling = 0.99 * np.minimum((scores * is_candidate).max(axis=1, keepdims=True), cutoff)
        return np.where(is_candidate, scores, np.minimum(scores, ceiling))

    def export(self, prefix: str = "") -> dict[str, np.ndarray]:
        return {f"{prefix}calibration_slopes": self.slopes, f"{prefix}calibration_intercepts": self.intercepts}

    @classmethod
    def restore(cls, arrays: Arrays, categories: int, prefix: str = "") -> Self:
        slopes = require_array(arrays, f"{prefix}calibration_slopes", np.float32, _SHARED_FEATURE_COUNT)
        return cls(slopes, require_array(arrays, f"{prefix}calibration_intercepts", np.float32, categories))


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.maximum(logits, -50)))


def fit_calibration(candidates: Candidates, targets: np.ndarray, shares: np.ndarray) -> Calibration:
    """Fit a logistic regression on held-out margins. `shares` is each category's fraction of the training texts."""
    from scipy import sparse
    from sklearn.linear_model import LogisticRegression

    count, log_priors = len(targets), np.log(shares) - np.log(shares).mean()
    category_indicators = sparse.csr_array(
        (np.full(count, _CATEGORY_INTERCEPT_SCALE), (np.arange(count), candidates.categories)), (count, len(shares))
    )
    rows = sparse.hstack(
        [
            sparse.csr_array(np.column_stack([candidates.features, log_priors[candidates.categories]])),
            category_indicators,
        ]
    )
    # One synthetic positive and one synthetic negative keep the fit defined when `targets` has a single class.
    anchors = np.zeros((2, rows.shape[1]))
    anchors[:, :_SHARED_FEATURE_COUNT] = _make_features(1.0, -1.0, 0.0), _make_features(-1.0, 1.0, 1.5)
    rows, targets = sparse.vstack([rows, anchors], format="csr"), np.append(targets, [1.0, 0.0])
    # A soft target becomes a weighted positive and a weighted negative.
    positives, negatives = np.flatnonzero(targets > 0), np.flatnonzero(targets < 1)
    regression = LogisticRegression(C=10, max_iter=500).fit(
        rows[np.append(positives, negatives)],
        np.repeat([1, 0], [len(positives), len(negatives)]),
        np.append(targets[positives], 1 - targets[negatives]),
    )
    slopes, (prior_slope,), category_intercepts = np.split(
        regression.coef_[0], [_SHARED_FEATURE_COUNT, _SHARED_FEATURE_COUNT + 1]
    )
    intercepts = regression.intercept_[0] + prior_slope * log_priors + _CATEGORY_INTERCEPT_SCALE * category_intercepts
    return Calibration(slopes.astype(np.float32), intercepts.astype(np.float32))


@loop
def _make_features(margin: float, rival_margin: float, competition: float) -> tuple[float, float, float, float, float]:
    """Return a candidate's features. `competition` sums how far the other categories' margins exceed -0.5."""
    return margin, max(margin, 0.0), margin - rival_margin, max(margin - rival_margin, 0.0), competition


def find_candidates(margins: np.ndarray, min_margin: Any) -> Candidates:
    """Return each text's best category and those above `min_margin`, with their calibration features."""
    capacity = margins.size + 1
    candidates = Candidates(
        np.empty(capacity, np.int32),
        np.empty(capacity, np.int32),
        np.empty((capacity, _SHARED_FEATURE_COUNT), np.float32),
    )
    count = _list_candidates(margins, min_margin, candidates)
    return Candidates(*(array[:count] for array in candidates))


@loop
def _list_candidates(margins: np.ndarray, min_margin: Any, candidates: Candidates) -> int:
    (texts, categories, features), count = candidates, 0
    for text in range(len(margins)):
        first, row = count, margins[text]
        count += find_above(row, min(min_margin, np.nextafter(find_max(row), np.float32(-np.inf))), categories[count:])
        # A rival's margin counts as at least `MIN_CANDIDATE_MARGIN`, so the result does not vary with `min_margin`.
        best, second, competition = MIN_CANDIDATE_MARGIN, MIN_CANDIDATE_MARGIN, 0.0
        for category in categories[first:count]:
            best, second = max(best, row[category]), max(second, min(best, row[category]))
            competition += max(row[category] + 0.5, 0.0)
        for index in range(first, count):
            margin = np.float64(row[categories[index]])
            candidate_features = _make_features(
                margin, second if margin == best else best, competition - max(margin + 0.5, 0.0)
            )
            texts[index] = text
            for column in range(_SHARED_FEATURE_COUNT):
                features[index, column] = candidate_features[column]
    return count
