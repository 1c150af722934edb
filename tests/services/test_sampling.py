from collections import Counter

import pytest

from tests.services.feed import make_post
from tweetcat_trainer.sampling import TagSampler, Throttle


def test_a_sample_keeps_its_share_and_the_rare_tags():
    tags = [f"rare{number // 2000}" if number % 250 == 0 else "common" for number in range(20_000)]
    posts = [make_post(number, f"text {number}", [tag]) for number, tag in enumerate(tags)]
    tag_counts = Counter(
        item.hashtags[0] for item in TagSampler().sample_posts([*posts, make_post(-1, "no tag")], 0.02)
    )
    assert tag_counts.total() == pytest.approx(400, abs=25)
    assert all(tag_counts[f"rare{number}"] >= 5 for number in range(10))


def simulate_trainer(arriving, backlog=0, on_backlog=False):
    """A minute of a trainer that reads 300,000 posts a second, or learns 12,000."""
    throttle, lag, lags, shares = Throttle(0, backlog), backlog, [], []
    for step in range(1, 600):
        lag += arriving // 10
        read = min(lag, int(0.1 / (1 / 300_000 + throttle.share / 12_000)))
        lag -= read
        if throttle.is_due(step / 10, read) and throttle.adjust(step / 10, lag, on_backlog):
            lag = 0
        lags.append(lag)
        shares.append(throttle.share)
    return lags, shares


@pytest.mark.parametrize("rate", [15_000, 60_000, 250_000, 5_000_000])
def test_the_trainer_stays_near_a_feed_of_any_rate(rate):
    assert max(simulate_trainer(rate)[0]) / rate < 20


def test_the_sample_is_no_smaller_than_it_must_be():
    shares = simulate_trainer(24_000)[1]
    assert sum(shares) / len(shares) > 0.35


@pytest.mark.parametrize(
    ("rate", "backlog", "on_backlog"), [(10_000, 0, False), (50, 500_000, False), (50_000, 0, True)]
)
def test_a_slow_feed_or_a_backlog_is_learned_whole(rate, backlog, on_backlog):
    assert min(simulate_trainer(rate, backlog, on_backlog)[1]) == 1
