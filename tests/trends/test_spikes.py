import random
from datetime import timedelta

import msgspec
import pytest
from msgspec.structs import replace

from tests.trends.feeds import START, generate_feed, generate_spike_feed, make_labeled_posts
from tweetcat.trends.spikes import DetectorState, SpikeDetector


def detect_alerts(posts, **options):
    detector = SpikeDetector(0.05, **options)
    return detector.add(posts) + detector.check()


def is_storm(post):
    return post.labels[0].label == "storm"


def test_a_spike_raises_one_alert_with_its_figures_and_three_examples():
    posts = generate_spike_feed()
    (alert,) = detect_alerts(posts)
    window = [post for post in posts if alert.since <= post.created_at <= alert.at]
    assert alert.category == "storm" and timedelta(hours=48) < alert.at - START < timedelta(hours=50)
    assert (alert.matches, alert.posts) == (sum(map(is_storm, window)), len(window))
    assert alert.usual_share == pytest.approx(0.02, abs=0.01) and alert.share > 3 * alert.usual_share
    assert len({post.author_id for post in alert.examples}) == 3
    assert all("storm" in post.text for post in alert.examples)


def test_a_lasting_rise_is_one_spike_and_a_later_one_is_another():
    lasting = make_labeled_posts(generate_feed(24 * 16, lambda hour: 0.5 if hour > 24 * 8 else 0.01, per_hour=12))
    twice = make_labeled_posts(generate_feed(24 * 16, lambda hour: 0.8 if hour // 12 in (8, 26) else 0.01, per_hour=12))
    assert [len(detect_alerts(posts)) for posts in (lasting, twice)] == [1, 2]


@pytest.mark.parametrize("seed", range(3))
def test_batches_make_no_difference_and_shuffled_times_raise_nothing(seed):
    posts, rng, detector = generate_spike_feed(), random.Random(seed), SpikeDetector(0.05)
    boundaries = [0, *sorted(rng.sample(range(len(posts)), 200)), len(posts)]
    batches = map(slice, boundaries, boundaries[1:])
    assert [alert for batch in batches for alert in detector.add(posts[batch])] == detect_alerts(posts)
    shuffled = rng.sample(posts, len(posts))
    assert (
        detect_alerts(
            [replace(post, created_at=original.created_at) for post, original in zip(shuffled, posts, strict=True)]
        )
        == []
    )


@pytest.mark.parametrize("change", [{"model": "000002"}, {"named_model": "n000001"}])
def test_a_change_of_model_is_no_spike_and_hides_none(change):
    steady = make_labeled_posts(generate_feed(56, lambda hour: 0.3))
    unlabeled_baseline = [replace(post, labels=[]) if is_storm(post) else post for post in steady[: 48 * 40]]
    assert len(detect_alerts(unlabeled_baseline + steady[48 * 40 :])) == 1
    assert detect_alerts(unlabeled_baseline + [replace(post, **change) for post in steady[48 * 40 :]]) == []
    spiking = generate_spike_feed()
    assert len(detect_alerts(spiking[: 48 * 40] + [replace(post, **change) for post in spiking[48 * 40 :]])) == 1


def test_the_first_model_is_no_spike():
    steady = make_labeled_posts(generate_feed(56, lambda hour: 0.3))
    assert detect_alerts([replace(post, model=None, labels=[]) for post in steady[:1900]] + steady[1900:]) == []


def test_a_few_accounts_cannot_raise_an_alert():
    assert (
        detect_alerts(
            [
                replace(post, author_id=str(int(post.id) % 3)) if is_storm(post) else post
                for post in generate_spike_feed()
            ]
        )
        == []
    )


def test_adult_and_deleted_posts_are_not_quoted():
    posts = [replace(post, content_labels=("porn",)) if int(post.id) % 2 else post for post in generate_spike_feed()]
    (alert,) = detect_alerts(posts, filter_deleted=lambda candidates: [post for post in candidates if int(post.id) % 3])
    assert [int(post.id) % 6 in (2, 4) for post in alert.examples] == [True] * 3


def test_its_state_is_bounded_holds_no_text_and_prevents_a_repeat():
    detector = SpikeDetector(0.05)
    detector.add(make_labeled_posts(generate_feed(24 * 20, lambda hour: 0.02, START - timedelta(days=20), per_hour=2)))
    assert len(detector.add(generate_spike_feed()[:2020])) == 1
    saved = msgspec.msgpack.encode(detector.state)
    assert len(detector.state.hours) == 8 * 24 and b"thunder" not in saved
    assert detect_alerts(generate_spike_feed()[2020:], state=msgspec.msgpack.decode(saved, type=DetectorState)) == []
