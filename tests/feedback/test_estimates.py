"""The random sample's estimates, in simulations where the truth is known."""

import numpy as np
import pytest

from tweetcat.control.feedback import Draw, Feedback, SampledPost, Verdict, sampling
from tweetcat.control.feedback.accuracy import MIN_SAMPLE_SIZE, estimate_sample_accuracy
from tweetcat.records import Post


def simulate_population(size, share, random):
    """Return the truth and a noisy model's scores."""
    truth = random.random(size) < share
    return truth, truth * 3.2 + random.normal(size=size)


def draw_weighted_sample(truth, scores, count, random):
    """Return a sample that is drawn in four rounds, each with a different model's strata."""
    remaining = np.flatnonzero(sampling.is_reserved(random.integers(2**62, size=len(truth))))
    verdicts = {}
    for _ in range(4):
        noisy = scores[remaining] + random.normal(scale=0.3, size=len(remaining))
        strata = np.select([noisy > 2.5, noisy > 1.6], [sampling.LABELED, sampling.NEAR], sampling.OTHER)
        rows, weights = zip(*sampling.draw_sample(strata, count // 4, random), strict=True)
        for post, weight in zip(remaining[list(rows)], weights, strict=True):
            verdicts[str(post)] = Verdict(Post(id=str(post), text="a"), {"c": bool(truth[post])}, Draw("c", weight))
        remaining = np.delete(remaining, rows)
    return Feedback(verdicts=verdicts).get_sample("c")


@pytest.mark.parametrize("size", [400, 10_000], ids=["strata exhausted", "large"])
def test_weighted_sums_are_unbiased(size):
    random = np.random.default_rng(1)
    truth, scores = simulate_population(size, 0.05, random)
    totals = [
        sum(sampled.weight * sampled.is_about for sampled in draw_weighted_sample(truth, scores, 60, random))
        for _ in range(300)
    ]
    assert abs(np.mean(totals) - truth.sum()) < 3 * np.std(totals) / np.sqrt(len(totals))


@pytest.mark.parametrize("sample_size", [MIN_SAMPLE_SIZE, 100])
def test_intervals_cover_the_truth_for_a_rare_subject(sample_size):
    random = np.random.default_rng(2)
    truth, scores = simulate_population(20_000, 0.02, random)
    predicted = scores > 2.5
    actual = {"precision": truth[predicted].mean(), "recall": predicted[truth].mean()}
    is_covered = {name: [] for name in actual}
    for _ in range(200):
        sample = draw_weighted_sample(truth, scores, sample_size, random)
        accuracy = estimate_sample_accuracy(sample, [predicted[int(sampled.post.id)] for sampled in sample])
        for name, value in actual.items():
            estimate = getattr(accuracy, name)
            is_covered[name].append(estimate.low <= value <= estimate.high)
    assert min(map(np.mean, is_covered.values())) >= 0.92


def test_a_small_sample_gives_no_figure_and_a_perfect_one_is_not_certain():
    sample = [SampledPost(Post(id="1", text="a"), True, 1.0)] * 20
    small_sample = estimate_sample_accuracy(sample[:9], [True] * 9)
    assert (small_sample.checked, small_sample.precision, small_sample.recall) == (9, None, None)
    precision = estimate_sample_accuracy(sample, [True] * 20).precision
    assert (precision.value, precision.low) == (1, pytest.approx(0.883, abs=0.02))  # Jeffreys' interval.
