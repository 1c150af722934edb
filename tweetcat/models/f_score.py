"""The F-beta score."""

from typing import Any


def compute_f_beta(true_positives: Any, predicted: Any, support: Any, beta: float = 0.5) -> Any:
    """Return F-beta from counts, or from arrays of counts. `support` is the number of true labels.

    It is 1 where both `support` and `predicted` are 0.

    >>> compute_f_beta(3, 4, 6, beta=1), compute_f_beta(0, 0, 0)
    (0.6, 1.0)
    """
    denominator = beta**2 * support + predicted
    is_empty = denominator == 0
    return ((1 + beta**2) * true_positives + is_empty) / (denominator + is_empty)
