"""The confidence of a model's labels for a whole row."""

import numpy as np


def compute_row_confidence(probabilities: np.ndarray, cutoff: float) -> np.ndarray:
    """Return, per row, the probability of its least certain decision to predict or omit a label.

    A row with no predicted label gets 0, so that it is marked for review.

    >>> compute_row_confidence(np.array([[0.9, 0.25], [0.1, 0.2]]), cutoff=0.5).tolist()
    [0.75, 0.0]
    """
    is_predicted = probabilities >= cutoff
    min_confidence = np.where(is_predicted, probabilities, 1 - probabilities).min(axis=1, initial=1.0)
    return np.where(is_predicted.any(axis=1), min_confidence, 0.0)
