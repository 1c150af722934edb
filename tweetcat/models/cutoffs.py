"""Choosing the cut-off: the minimum score of a predicted label."""

import numpy as np

from tweetcat.models.f_score import compute_f_beta

_MIN_PROBABILITY_CUTOFF = 0.05


def choose_cutoff(
    scores: np.ndarray, targets: np.ndarray, support: float, beta: float = 0.5, min_precision: float | None = None
) -> float:
    """Return the cut-off that maximises F-beta, or recall subject to `min_precision` if that is set.

    `targets` holds whether, or with what probability, each scored label is correct. `support` includes true labels that
    have no score. If `min_precision` is unattainable, the highest attainable precision is used.
    """
    if not len(scores):
        return 0.5
    order = np.argsort(-scores, kind="stable")
    ranked = scores[order].astype(float)
    predicted = np.flatnonzero(np.append(ranked[1:] < ranked[:-1], True)) + 1  # A cut-off cannot separate ties.
    true_positives = np.cumsum(targets[order], dtype=float)[predicted - 1]
    precision = true_positives / predicted
    if min_precision is None:
        objective = compute_f_beta(true_positives, predicted, support, beta)
    else:
        objective = np.where(precision >= min(min_precision, precision.max()), true_positives, -1)
    best_count = predicted[np.argmax(objective)]
    return float(ranked[best_count - 1 : best_count + 1].mean())


def choose_probability_cutoff(
    probabilities: np.ndarray, targets: np.ndarray, support: float, beta: float, min_precision: float | None
) -> float:
    """`choose_cutoff` for calibrated scores.

    The optimal cut-off is then max F-beta / (1 + beta ** 2), which has far lower variance than the score at which
    F-beta peaks on a small held-out set.
    """
    cutoff = choose_cutoff(probabilities, targets, support, beta, min_precision)
    predicted = probabilities >= cutoff
    if min_precision is not None:
        # Add one standard error, or `min_precision` would be missed on half of all new samples.
        standard_error = (min_precision * (1 - min_precision) / max(predicted.sum(), 1)) ** 0.5
        return choose_cutoff(probabilities, targets, support, beta, min_precision + standard_error)
    return max(
        float(compute_f_beta(targets[predicted].sum(), predicted.sum(), support, beta)) / (1 + beta**2),
        _MIN_PROBABILITY_CUTOFF,
    )
