"""A named category's precision and recall, from its random sample."""

from collections.abc import Sequence

import msgspec
import numpy as np

from tweetcat.control.feedback.verdicts import SampledPost

#: Precision and recall are reported once a category's random sample has this many posts.
MIN_SAMPLE_SIZE = 20
_REPLICATES = 2000


class Proportion(msgspec.Struct):
    """A proportion, with its 95% interval."""

    value: float
    low: float
    high: float


class SampleAccuracy(msgspec.Struct):
    """Both are None below `MIN_SAMPLE_SIZE`. Each is also None if no sampled post has the label, or is about it."""

    checked: int = 0
    precision: Proportion | None = None
    recall: Proportion | None = None


def estimate_sample_accuracy(sample: Sequence[SampledPost], predicted: Sequence[bool]) -> SampleAccuracy:
    """`predicted` says which posts get the label, from a model that was not trained on them."""
    if len(sample) < MIN_SAMPLE_SIZE:
        return SampleAccuracy(len(sample))
    weights = np.array([sampled.weight for sampled in sample])
    truth, is_predicted = np.array([sampled.is_about for sampled in sample], bool), np.array(predicted, bool)
    correct = weights[truth & is_predicted]
    # An unobserved error would have the mean weight of the posts among which it would occur.
    return SampleAccuracy(
        len(sample),
        _estimate_proportion(correct, weights[~truth & is_predicted], _compute_mean_weight(weights[is_predicted])),
        _estimate_proportion(
            correct,
            weights[truth & ~is_predicted],
            _compute_mean_weight(weights[~is_predicted] if not is_predicted.all() else weights),
        ),
    )


def _compute_mean_weight(weights: np.ndarray) -> float:
    """Return the mean weight over the population that a sample represents."""
    return float(weights @ weights / weights.sum()) if len(weights) else 0.0


def _estimate_proportion(correct: np.ndarray, errors: np.ndarray, unseen_error_weight: float) -> Proportion | None:
    """Return the weighted proportion that is correct, from the weights of the correct posts and of the errors.

    The interval is a Bayesian bootstrap with half a post added to each side, which with equal weights is Jeffreys'
    interval. Without those halves, a sample with no error would claim certainty. The weights' variance is itself
    estimated, so the interval is widened as Student's t is.
    """
    from scipy.special import ndtr, stdtrit  # The dashboard starts without SciPy.

    if not (post_count := len(correct) + len(errors)):
        return None
    tail_probability = ndtr(stdtrit(post_count, 0.025))
    random = np.random.default_rng(0)  # Seeded, so that the same sample always gives the same interval.
    correct_sums = _resample_sums(correct, _compute_mean_weight(correct) or unseen_error_weight, random)
    error_sums = _resample_sums(errors, unseen_error_weight, random)
    low, high = np.quantile(correct_sums / (correct_sums + error_sums), [tail_probability, 1 - tail_probability])
    value = float(correct.sum() / (correct.sum() + errors.sum()))
    return Proportion(value, min(float(low), value), max(float(high), value))


def _resample_sums(weights: np.ndarray, unseen_weight: float, random: np.random.Generator) -> np.ndarray:
    """A sum of weights times exponential draws is close to the gamma distribution with its mean and variance."""
    sums = unseen_weight * random.gamma(0.5, size=_REPLICATES)
    if scale := _compute_mean_weight(weights):
        sums += random.gamma(weights.sum() / scale, scale, _REPLICATES)
    return sums
