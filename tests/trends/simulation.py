"""Feeds whose true shares are known, for the tests and the benchmark of `shares`."""

from typing import NamedTuple

import numpy as np

from tweetcat.trends.inference import compute_wilson_interval
from tweetcat.trends.shares import ShareEstimator


class Outcome(NamedTuple):
    """Means over every period and category."""

    coverage: float
    width: float
    coded_only_width: float
    error: float


def simulate_period(rng, posts, share, separation=3.0):
    """Return the scores of a model that was calibrated for a share of 0.1, and the truths."""
    truths = rng.random(posts) < share
    evidence = rng.normal(separation * (truths - 0.5))
    return 1 / (1 + 9 * np.exp(-separation * evidence[:, None])), truths[:, None]


def simulate_shares(rng, mean, periods=12):
    return np.minimum(mean * np.exp(0.7 * np.sin(rng.uniform(0, 7) + np.arange(periods) / 2)), 0.95)


def measure_outcome(rng, periods, coded):
    """Code about `coded` posts of each period, given as (scores, truths), and compare the estimates with the truth."""
    names = [str(column) for column in range(periods[0][0].shape[1])]
    estimator, true_shares, coded_only_widths = ShareEstimator(names), {}, []
    for index, (scores, truths) in enumerate(periods):
        estimator.add([str(index)] * len(scores), scores)
        sampled_rows = np.flatnonzero(rng.random(len(scores)) < coded / len(scores))
        for row in sampled_rows:
            estimator.add_coded(str(index), scores[row], dict(zip(names, truths[row], strict=True)))
        true_shares |= {(str(index), name): share for name, share in zip(names, truths.mean(axis=0), strict=True)}
        coded_only_widths += [
            np.ptp(compute_wilson_interval(positive_count / max(len(sampled_rows), 1), len(sampled_rows)))
            for positive_count in truths[sampled_rows].sum(axis=0)
        ]
    rows = [
        (true_shares[estimate.period, estimate.category], estimate.share, estimate.low, estimate.high)
        for estimate in estimator.shares()
    ]
    truth, share, low, high = np.array(rows).T
    return Outcome(
        np.mean((low <= truth) & (truth <= high)),
        np.mean(high - low),
        np.mean(coded_only_widths),
        np.mean(abs(share - truth)),
    )


def average_outcomes(outcomes):
    return Outcome(*np.mean(list(outcomes), axis=0))


def simulate(mean_share, coded, separation=3.0, runs=40, posts=2000):
    def run(seed):
        rng = np.random.default_rng(seed)
        periods = [simulate_period(rng, posts, share, separation) for share in simulate_shares(rng, mean_share)]
        return measure_outcome(rng, periods, coded)

    return average_outcomes(map(run, range(runs)))
