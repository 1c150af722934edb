import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.trends.simulation import simulate, simulate_period
from tweetcat.errors import InputError
from tweetcat.trends.shares import MAX_CELLS, ShareEstimator, list_caveats


def build_estimator(periods, coded):
    """`coded` gives the number of coded posts in each period. They are its first."""
    estimator = ShareEstimator(["a"])
    for name, ((scores, truths), count) in enumerate(zip(periods, coded, strict=True)):
        estimator.add([str(name)] * len(scores), scores)
        for row in range(count):
            estimator.add_coded(str(name), scores[row], {"a": truths[row, 0]})
    return estimator


@pytest.mark.parametrize(("share", "coded"), [(0.2, 50), (0.2, 200), (0.03, 100), (0.2, 5)])
def test_intervals_cover_drifting_shares_and_beat_the_coded_rows_alone(share, coded):
    result = simulate(share, coded, runs=25)
    assert result.coverage >= 0.92
    assert result.width < 0.85 * result.coded_only_width


@pytest.mark.parametrize(("share", "coded", "separation"), [(0.2, 50, 0.01), (0.002, 50, 3), (0.2, 2, 1), (0.2, 40, 8)])
def test_intervals_hold_with_useless_or_perfect_models_and_rare_categories(share, coded, separation):
    assert simulate(share, coded, separation, runs=25).coverage >= 0.92


# From ppi-python 0.2.3: `ppi_mean_pointestimate` and `ppi_mean_ci` of truths[:1000], scores[:1000], scores[1000:].
@pytest.mark.parametrize(
    ("share", "expected_share", "low", "high"),
    [(0.3, 0.28817, 0.26770, 0.30864), (0.1, 0.09618, 0.08239, 0.10996), (0.05, 0.04891, 0.03786, 0.05996)],
)
def test_a_large_sample_agrees_with_ppi_python(share, expected_share, low, high):
    """Not exactly: its interval is symmetric, and it tunes the scores' weight in another way and caps it at 1."""
    (result,) = build_estimator(
        [simulate_period(np.random.default_rng(0), 20_000, share, separation=2)], [1000]
    ).shares()
    assert result.share == pytest.approx(expected_share, abs=0.05 * (high - low))
    assert result.high - result.low == pytest.approx(high - low, rel=0.01)


@pytest.mark.parametrize("coded", [10, 40])
def test_a_period_in_which_the_model_fails_is_corrected_by_its_own_sample(coded):
    is_covered = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        failing = simulate_period(rng, 1000, 0.1)[0], rng.random((1000, 1)) < 0.7
        last = build_estimator([simulate_period(rng, 1000, 0.1), failing], [400, coded]).shares()[-1]
        is_covered.append(last.low < failing[1].mean() < last.high)
    assert np.mean(is_covered) >= 0.9


def test_two_surprising_coded_posts_widen_the_interval_but_do_not_set_the_estimate():
    rng = np.random.default_rng(0)
    scores, truths = simulate_period(rng, 1000, 0.05)
    scores[:2], truths[:2] = 0, True
    last = build_estimator([simulate_period(rng, 1000, 0.05), (scores, truths)], [400, 2]).shares()[-1]
    assert (last.basis, last.high) == ("period sample", 1) and last.low < last.share < 0.6


def test_an_uncoded_period_uses_the_pooled_error_and_reports_it():
    rng = np.random.default_rng(0)
    periods = [simulate_period(rng, 4000, share) for share in (0.1, 0.4)]
    first, second = shares = build_estimator(periods, [500, 0]).shares()
    assert (first.basis, second.basis, second.coded) == ("period sample", "overall sample", 0)
    assert second.low < 0.4 < second.high and second.high - second.low > first.high - first.low
    assert "1 of the 2 periods" in list_caveats(shares)[0]


def test_a_sample_with_no_positive_gives_other_periods_the_full_interval():
    periods = [(np.zeros((500, 1)), np.zeros((500, 1), bool))] * 2
    first, second = build_estimator(periods, [100, 0]).shares()
    assert first.low == 0 and first.high == pytest.approx(0.037, abs=0.001)
    assert (second.low, second.high, second.basis) == (0, 1, "overall sample")


def test_weights_correct_a_sample_that_favours_high_scores():
    is_covered = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        scores, truths = simulate_period(rng, 3000, 0.15, separation=2)
        chances, estimator = np.where(scores[:, 0] > 0.3, 0.2, 0.025), ShareEstimator(["a"])
        estimator.add(["all"] * 3000, scores)
        for row in np.flatnonzero(rng.random(3000) < chances):
            estimator.add_coded("all", scores[row], {"a": truths[row, 0]}, 1 / chances[row])
        (result,) = estimator.shares()
        is_covered.append(result.low <= truths.mean() <= result.high)
    assert np.mean(is_covered) >= 0.92


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("xyz"), st.floats(0, 1), st.none() | st.booleans(), st.floats(0.1, 1e4))))
def test_every_estimate_lies_in_its_interval_and_counts_every_post(rows):
    estimator = ShareEstimator(["a"])
    for period, score, verdict, weight in rows:
        estimator.add([period], np.array([[score]]))
        if verdict is not None:
            estimator.add_coded(period, np.array([score]), {"a": verdict}, weight)
    shares = estimator.shares()
    assert sum(estimate.posts for estimate in shares) == len(rows)
    if any(verdict is not None for _, _, verdict, _ in rows):
        assert all(0 <= estimate.low <= estimate.share <= estimate.high <= 1 for estimate in shares)
    else:
        assert all((estimate.low, estimate.high, estimate.basis) == (None, None, "model only") for estimate in shares)


def test_the_number_of_groups_is_bounded():
    with pytest.raises(InputError, match="Choose larger ones"):
        ShareEstimator(["a"]).add(list(map(str, range(MAX_CELLS + 1))), np.zeros((MAX_CELLS + 1, 1)))
