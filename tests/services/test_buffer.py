import random
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import settings as property_settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.services.feed import START, make_feed, make_post
from tweetcat.training.buffer import MAX_CHARACTERS, FloodGuard, PostBuffer
from tweetcat.training.sample import PostSample


def make_burst(count, author_id, interval=timedelta(seconds=1)):
    posts = make_feed(count, first=10_000, topics={"spam": ["buy", "cheap", "now"]})
    return [replace(item, author_id=author_id, created_at=START + index * interval) for index, item in enumerate(posts)]


def test_a_long_post_is_truncated():
    assert len(PostBuffer(10).add([make_post(1, "word " * 40_000, ["golf"])])[0].text) == MAX_CHARACTERS


@pytest.mark.parametrize("interval", [timedelta(seconds=1), timedelta(hours=1)])
def test_one_author_cannot_flood_the_buffer_whatever_its_timestamps(interval):
    buffer = PostBuffer(1_000)
    buffer.add(make_feed(900) + make_burst(3_000, "bot", interval))
    assert sum(item.author_id == "bot" for item in buffer.get_posts()) == 50


def test_a_lone_author_is_not_a_flood():
    assert len(PostBuffer(10_000).add(make_burst(3_000, "me"))) == 3_000


def test_a_lone_author_is_admitted_again_after_a_mixed_feed():
    guard = FloodGuard()
    assert all(guard.admit(f"account{index % 40}") for index in range(2_000))
    outcomes = [guard.admit("me") for _ in range(100_000)]
    assert outcomes[:3_000].count(True) == 50
    assert all(outcomes[10_000:])


def test_a_prolific_author_keeps_its_quota_on_a_mixed_feed():
    guard = FloodGuard()
    outcomes = [(guard.admit(f"account{index}"), guard.admit("bot")) for index in range(20_000)]
    other_count, bot_count = map(sum, zip(*outcomes, strict=True))
    assert other_count == 20_000
    assert bot_count / (other_count + bot_count) == pytest.approx(0.05, abs=0.01)


@property_settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["add", "remove", "save"]), st.integers(0, 12)), max_size=60))
def test_the_buffer_and_its_saved_copy_hold_the_latest_posts_that_were_not_removed(operations):
    posts, buffer, expected, saved_posts = make_feed(13), PostBuffer(5), [], {}
    for operation, index in operations:
        if operation == "add":
            buffer.add([posts[index]])
            expected = expected if posts[index] in expected else [*expected, posts[index]][-5:]
        elif operation == "remove":
            buffer.remove([posts[index].id])
            expected = [item for item in expected if item != posts[index]]
        else:
            saved_posts = {number: item for number, item in (saved_posts | buffer.unsaved_changes).items() if item}
            assert list(saved_posts.values()) == expected
            buffer = PostBuffer(5, saved_posts=list(saved_posts.items()))
        assert buffer.get_posts() == expected


def sample_posts(posts, seed=0):
    sample = PostSample(seed, size=400)
    sample.extend(posts)
    return sample.get_posts()


def test_a_sample_is_uniform_and_independent_of_order_and_batching():
    posts = make_feed(4_000)
    sample = sample_posts(posts)
    assert len(sample) == 400 and sample == sorted(sample, key=lambda item: item.created_at)
    for first in range(1_000, 5_000, 1_000):
        assert sum(first <= int(item.id) < first + 1_000 for item in sample) == pytest.approx(100, abs=25)
    assert sample_posts(random.Random(0).sample(posts, len(posts))) == sample
    assert sample_posts(sample_posts(posts[:1_500]) + posts[1_500:]) == sample
    assert sample_posts(posts, seed=1) != sample


def test_a_sample_keeps_the_oldest_of_a_set_of_copies():
    original, retweet = make_post(1, "A fine round"), make_post(2, "RT @ann: A fine round")
    assert sample_posts([retweet, original]) == sample_posts([original, retweet]) == [original]
