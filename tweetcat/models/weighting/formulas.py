"""Bi-normal separation and FLWCD, on arrays that broadcast together.

For a term and a category, `a` documents have both, `b` the term alone, `c` the category alone and `d` neither.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

#: The inverse normal CDF is infinite at 0 and 1.
MIN_RATE = 0.0005


def compute_ratio(numerator: ArrayLike, denominator: ArrayLike) -> np.ndarray:
    """Return `numerator / denominator`, or 0 where `denominator` is 0."""
    return np.divide(numerator, np.where(np.equal(denominator, 0), np.inf, denominator))


def compute_bns(positive_rate: ArrayLike, negative_rate: ArrayLike) -> np.ndarray:
    """Return the distance between a term's rates inside and outside a category, in standard deviations."""
    return np.abs(_compute_z_score(positive_rate) - _compute_z_score(negative_rate))


def compute_flwcd(a: ArrayLike, b: ArrayLike, c: ArrayLike, d: ArrayLike, ifl: ArrayLike) -> np.ndarray:
    """Return the fragment length weighted category distribution: BNS x P(category | term) x `ifl`."""
    return (
        compute_bns(compute_ratio(a, np.add(a, c)), compute_ratio(b, np.add(b, d)))
        * compute_ratio(a, np.add(a, b))
        * np.asarray(ifl)
    )


def _compute_z_score(rate: ArrayLike) -> np.ndarray:
    return ndtri(np.clip(rate, MIN_RATE, 1 - MIN_RATE))
