"""Prediction-powered inference: a category's share of each period, from a model's scores and a coded random sample.

The estimate is the power-tuned one of PPI++ (Angelopoulos, Duchi and Zrnic, 2023): the share among a period's coded
posts, moved by as much as their mean score differs from that of all its posts. The interval is Wilson's at the
effective sample size, since the paper's normal interval shrinks to nothing when no coded post is a positive.
"""

from typing import Literal, NamedTuple, Self

import numpy as np
from scipy.special import gammaincinv

#: Whether the model is corrected by the period's own coded posts, by those of all periods, or not at all.
Basis = Literal["period sample", "overall sample", "model only"]

#: For a period with fewer coded posts than this, the model's error is estimated from the whole sample.
MIN_CODED_POSTS = 30
#: Estimating that error requires this many positives, and as many negatives.
_MIN_POSTS_PER_CLASS = 5
_Z = 1.959964
#: A period's slope and error are shrunk towards the whole sample's, with prior weights in units of positives.
_SLOPE_WEIGHT, _ERROR_WEIGHT = 4.0, 1.5
#: A pseudo-count added to the sample's errors, so that a small error-free sample does not imply a perfect model.
_PRIOR_ERROR_COUNT = 1.5


class Estimate(NamedTuple):
    share: float
    low: float
    high: float
    basis: Basis


class PeriodScores(NamedTuple):
    """The statistics of one category's scores over all posts of a period."""

    posts: int
    mean: float
    variance: float


class CodedSample(NamedTuple):
    """A random sample that is coded for one category, as parallel arrays with one entry per post."""

    #: Indices into the list of periods. A post that is in none of them has -1, and only measures the overall error.
    periods: np.ndarray
    scores: np.ndarray
    #: 1 where the post belongs to the category, otherwise 0.
    truths: np.ndarray
    #: Proportional to the inverse of each post's inclusion probability.
    weights: np.ndarray

    def select(self, mask: np.ndarray) -> "CodedSample":
        return CodedSample(*(values[mask] for values in self))


class _Moments(NamedTuple):
    """A sample's effective size, its means, and its centred sums of products: x is the score and y the truth."""

    size: float
    x: float
    y: float
    xx: float
    xy: float
    yy: float

    @classmethod
    def from_sample(cls, sample: CodedSample) -> Self:
        if not len(sample.weights):
            return cls(0, 0, 0, 0, 0, 0)
        shares = sample.weights / sample.weights.sum()
        size, x, y = 1 / (shares @ shares), shares @ sample.scores, shares @ sample.truths
        # The variance of a weighted mean scales with the squared weights. With equal weights, size * shares is 1.
        dx, dy = size * shares * (sample.scores - x), size * shares * (sample.truths - y)
        return cls(*map(float, (size, x, y, dx @ dx, dx @ dy, dy @ dy)))

    def compute_squared_error(self, slope: float) -> float:
        return max(self.yy - 2 * slope * self.xy + slope**2 * self.xx, 0)


_EMPTY = _Moments(0, 0, 0, 0, 0, 0)


def compute_wilson_interval(share: float, size: float) -> tuple[float, float]:
    """Return Wilson's 95% interval for the proportion `share` of `size` posts.

    >>> [round(bound, 3) for bound in compute_wilson_interval(0, 100)], compute_wilson_interval(0.5, 0)
    ([0.0, 0.037], (0.0, 1.0))
    """
    if size <= 0:
        return 0.0, 1.0
    return _compute_lower_bound(share, size), max(1 - _compute_lower_bound(1 - share, size), share)


def _compute_lower_bound(share: float, size: float) -> float:
    positives = size * share
    bound = (positives + _Z**2 / 2 - _Z * (positives * (1 - share) + _Z**2 / 4) ** 0.5) / (size + _Z**2)
    if positives <= 3:  # Here Wilson's bound is too high, and Poisson's is used (Brown, Cai and DasGupta, 2001).
        bound = min(bound, float(gammaincinv(max(positives, 1e-9), 0.05)) / size)
    return _clip(bound, 0.0, share)


def estimate_periods(periods: list[PeriodScores], sample: CodedSample) -> list[Estimate]:
    """Return an estimate per period. With an empty `sample` it is the mean score, whose error is unbounded."""
    if not len(sample.weights):
        return [Estimate(period.mean, 0.0, 1.0, "model only") for period in periods]
    pooled_sample, coded_periods = _PooledSample(sample), set(sample.periods.tolist())
    return [
        pooled_sample.estimate(
            period, _Moments.from_sample(sample.select(sample.periods == index)) if index in coded_periods else _EMPTY
        )
        for index, period in enumerate(periods)
    ]


class _PooledSample:
    """The model's error, as measured on the coded posts of all periods."""

    def __init__(self, sample: CodedSample) -> None:
        self._overall = overall = _Moments.from_sample(sample)
        self._positives = _Moments.from_sample(sample.select(sample.truths == 1))
        self._negatives = _Moments.from_sample(sample.select(sample.truths == 0))
        # The prior is a slope of 1, which means calibrated scores.
        self._slope = max((overall.xy + 0.1) / (overall.xx + 0.1), 0)
        #: The fraction of the truth's variance that the scores do not explain.
        self._unexplained_fraction = (overall.compute_squared_error(self._slope) + _PRIOR_ERROR_COUNT) / (
            overall.yy + _PRIOR_ERROR_COUNT
        )

    def estimate(self, period: PeriodScores, moments: _Moments) -> Estimate:
        direct = self._estimate_direct(period, moments)
        if moments.size >= min(MIN_CODED_POSTS, period.posts / 2, self._overall.size) - 1e-6:
            return direct
        pooled = self._estimate_pooled(period)
        if pooled is None:
            share = self._estimate_calibrated(period)
            basis: Basis = "period sample" if moments.size else "overall sample"
            return Estimate(_clip(share, direct.low, direct.high), direct.low, direct.high, basis)
        if direct.low <= pooled.share <= direct.high:
            return pooled
        # Even a few coded posts can show that the model's error differs in this period, but not by how much.
        share = pooled.share + (direct.share - pooled.share) * moments.size / MIN_CODED_POSTS
        low, high = min(direct.low, pooled.low), max(direct.high, pooled.high)
        return Estimate(_clip(share, direct.low, direct.high), low, high, direct.basis)

    def _estimate_direct(self, period: PeriodScores, moments: _Moments) -> Estimate:
        """Return the PPI++ estimate, which assumes only that the sample is random."""
        prior_weight = _SLOPE_WEIGHT * (self._overall.xx + 0.1) / (self._overall.yy + 0.1)
        slope = max((moments.xy + prior_weight * self._slope) / (moments.xx + prior_weight), 0)
        share = _clip(moments.y + slope * (period.mean - moments.x))
        sum_of_squares = moments.size * share * (1 - share)
        unexplained = (moments.compute_squared_error(slope) + _ERROR_WEIGHT * self._unexplained_fraction) / (
            sum_of_squares + _ERROR_WEIGHT
        )
        coded_fraction = min(moments.size / max(period.posts, 1), 1)
        design_effect = unexplained * (1 - coded_fraction) + coded_fraction
        return Estimate(share, *compute_wilson_interval(share, moments.size / design_effect), "period sample")

    def _estimate_calibrated(self, period: PeriodScores) -> float:
        return _clip(self._overall.y + self._slope * (period.mean - self._overall.x))

    def _estimate_pooled(self, period: PeriodScores) -> Estimate | None:
        """Assume that this period has the whole sample's error. Return None if the sample cannot measure that.

        Either recall and the false positive rate are constant, which gives the adjusted count, or calibration is
        constant. Real feeds lie between the two, so the interval spans both.
        """
        positives, negatives = self._positives, self._negatives
        if min(positives.size, negatives.size) < _MIN_POSTS_PER_CLASS or (gap := positives.x - negatives.x) <= 0:
            return None
        adjusted, calibrated = _clip((period.mean - negatives.x) / gap), self._estimate_calibrated(period)
        variance = (
            adjusted**2 * (positives.xx + _PRIOR_ERROR_COUNT * gap**2) / positives.size**2
            + (1 - adjusted) ** 2 * (negatives.xx + _PRIOR_ERROR_COUNT * gap**2) / negatives.size**2
            + period.variance / max(period.posts, 1)
        )
        half_width = _Z * variance**0.5 / gap
        low, high = compute_wilson_interval(
            calibrated, 1 / (self._unexplained_fraction / self._overall.size + 1 / max(period.posts, 1))
        )
        low, high = _clip(min(low, adjusted - half_width)), _clip(max(high, adjusted + half_width))
        return Estimate((adjusted + calibrated) / 2, low, high, "overall sample")


def _clip(value: float, low: float = 0.0, high: float = 1.0) -> float:
    return min(max(value, low), high)
