"""Precision, recall and F-beta, from Boolean matrices of shape (texts, categories)."""

import msgspec
import numpy as np

from tweetcat.models.cutoffs import choose_cutoff
from tweetcat.models.f_score import compute_f_beta

#: The `format` field of the JSON that `compare` and `evaluate` write.
JSON_FORMAT_VERSION = 1


class Metrics(msgspec.Struct):
    precision: float
    recall: float
    f: float


def compute_micro_metrics(predicted: np.ndarray, truth: np.ndarray, beta: float) -> Metrics:
    """Recall is 1 if there is no true label, and precision is 0 if there is no predicted label."""
    true_positives, predicted_count, support = int((predicted & truth).sum()), int(predicted.sum()), int(truth.sum())
    return Metrics(
        true_positives / predicted_count if predicted_count else 0.0,
        true_positives / support if support else 1.0,
        float(compute_f_beta(true_positives, predicted_count, support, beta)),
    )


def compute_mean_f(predicted: np.ndarray, truth: np.ndarray, beta: float, axis: int) -> float:
    """Return the mean F-beta over categories (`axis` 0) or over rows (`axis` 1)."""
    return float(compute_f_beta((predicted & truth).sum(axis), predicted.sum(axis), truth.sum(axis), beta).mean())


def find_best_f(scores: np.ndarray, truth: np.ndarray, beta: float) -> tuple[float, float]:
    """Return the maximum F-beta over all thresholds, and the threshold that attains it."""
    threshold = choose_cutoff(scores.ravel(), truth.ravel(), truth.sum(), beta)
    return compute_micro_metrics(scores >= threshold, truth, beta).f, threshold
