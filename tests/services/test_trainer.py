"""The trainer's intake and its file."""

import dataclasses
import shutil
import sqlite3
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from tests.services.feed import append_records, make_feed, on_sqlite, read_values
from tests.support import FakeClock, wait_until
from tweetcat.control.erasure import DeletionFollower, delete_posts
from tweetcat.control.registry import Registry
from tweetcat.errors import LogError
from tweetcat.log import Topic, open_log
from tweetcat.records import Deletion
from tweetcat.storage.lesson_records import decode_lesson_number
from tweetcat.training import named_strategy
from tweetcat_trainer.intake import WindowFeeder
from tweetcat_trainer.store import TrainerStore, open_idle_store


@contextmanager
def open_drained_feeder(log, settings, clock=None):
    with ExitStack() as exit_stack:
        feeder = WindowFeeder(log, settings, exit_stack, clock or FakeClock())
        drain(feeder)
        yield feeder


def drain(feeder):
    while feeder.step(0.02) or feeder.get_lag():
        pass


def get_sorted_ids(posts):
    return sorted(post.id for post in posts)


def get_window_ids(feeder):
    return get_sorted_ids(feeder.hashtags.buffer.get_posts())


def read_lesson_numbers(log):
    return [decode_lesson_number(value) for value in read_values(log, Topic.LESSONS)]


def read_trainer_files(settings):
    return b"".join(path.read_bytes() for path in (settings.home / "trainer").glob("*.sqlite*"))


@pytest.fixture
def small_pool(monkeypatch):
    monkeypatch.setattr(named_strategy, "RECENT_POSTS", 40)
    monkeypatch.setattr(named_strategy, "ARCHIVED_POSTS", 10)


@on_sqlite
def test_posts_that_no_worker_has_labeled_are_not_learned(log, settings):
    append_records(log, Topic.POSTS, make_feed(50))
    with open_drained_feeder(log, settings) as feeder:
        assert (get_window_ids(feeder), read_lesson_numbers(log)) == ([], [])


def test_the_window_survives_a_restart_within_its_capacity(log, settings):
    settings = dataclasses.replace(settings, window_posts=200)
    for first in (0, 150):
        append_records(log, Topic.LABELED, [*make_feed(150, first), b"not a post"])
        with open_drained_feeder(log, settings) as feeder:
            expected = feeder.hashtags.buffer.get_posts()
    with ExitStack() as exit_stack:
        feeder = WindowFeeder(log, settings, exit_stack)
        assert feeder.hashtags.buffer.get_posts() == expected
        # On Kafka, a transaction's marker counts as lag until it has been fetched.
        wait_until(lambda: not feeder.get_lag(), "the lag to be 0", 60)
    assert (len(expected), feeder.hashtags.posts_seen) == (200, 300)


@on_sqlite
def test_the_pool_is_bounded_archives_older_posts_and_survives_a_restart(log, settings, small_pool):
    for first in (0, 150):
        append_records(log, Topic.LABELED, make_feed(150, first))
        with open_drained_feeder(log, settings) as feeder:
            expected = feeder.named.buffer.get_posts()
    with open_drained_feeder(log, settings) as feeder:
        assert (feeder.named.buffer.get_posts(), feeder.named.posts_seen) == (expected, 300)
    assert expected == make_feed(300)[183:260:8] + make_feed(40, 260)


@pytest.mark.parametrize("loses_file", [False, True])
def test_no_lesson_is_sent_twice_after_a_crash(log, settings, monkeypatch, loses_file):
    append_records(log, Topic.LABELED, make_feed(100))
    with monkeypatch.context() as patch:
        if not loses_file:
            patch.setattr(TrainerStore, "save", lambda *_: None)
        with open_drained_feeder(log, settings):
            sent_numbers = read_lesson_numbers(log)
    if loses_file:
        shutil.rmtree(settings.home / "trainer")
    with open_drained_feeder(log, settings) as feeder:
        assert (get_window_ids(feeder), read_lesson_numbers(log)) == (get_sorted_ids(make_feed(100)), sent_numbers)
        append_records(log, Topic.LABELED, make_feed(1, first=100))
        drain(feeder)
        assert (feeder.hashtags.posts_seen, read_lesson_numbers(log)) == (101, [*sent_numbers, len(sent_numbers) + 1])


def test_deleted_posts_leave_the_buffers_and_the_file_permanently(log, settings):
    posts = make_feed(80)
    unread_post, buffered_post, author_id = posts[70], posts[3], posts[5].author_id
    deleted_posts = [post for post in posts if post in (unread_post, buffered_post) or post.author_id == author_id]
    expected_ids = get_sorted_ids(post for post in posts if post not in deleted_posts)
    append_records(log, Topic.LABELED, posts[:60])
    with open_drained_feeder(log, settings) as feeder:
        deletions = [Deletion(id=post.id, source="x") for post in (unread_post, buffered_post)]
        append_records(log, Topic.DELETIONS, [*deletions, Deletion(id=None, source="x", author_id=author_id)])
        drain(feeder)
        append_records(log, Topic.LABELED, posts[60:])
        drain(feeder)
        assert get_window_ids(feeder) == get_sorted_ids(feeder.named.buffer.get_posts()) == expected_ids
        file_bytes = read_trainer_files(settings)
    assert [post for post in posts if post.text.encode() not in file_bytes] == deleted_posts
    shutil.rmtree(settings.home / "trainer")
    with open_drained_feeder(log, settings) as feeder:
        assert get_window_ids(feeder) == expected_ids


@on_sqlite
def test_an_idle_file_is_erased_and_a_running_trainers_is_left_to_it(log, settings):
    posts = make_feed(30)
    with open_idle_store(settings, log) as store:
        assert store is None
    append_records(log, Topic.LABELED, posts)
    with open_drained_feeder(log, settings), open_idle_store(settings, log) as store:
        assert store is None
    delete_posts(log, [Deletion(id=posts[3].id, source="x")])
    with open_idle_store(settings, log) as store, DeletionFollower(log, store) as follower:
        assert follower.apply() == [posts[3], posts[3]]
    file_bytes = read_trainer_files(settings)
    assert [post for post in posts if post.text.encode() not in file_bytes] == [posts[3]]
    with open_drained_feeder(log, settings) as feeder:
        assert len(feeder.named.buffer) == len(feeder.hashtags.buffer) == 29


@on_sqlite
def test_an_authors_posts_after_its_deletion_are_kept(log, settings):
    earlier, deleted, later = make_feed(3)
    earlier.author_id = later.author_id = "returning"
    delete_posts(log, [Deletion(id=None, source="bluesky", author_id="returning", at=deleted.created_at)])
    append_records(log, Topic.LABELED, [earlier, later])
    with open_drained_feeder(log, settings) as feeder:
        assert feeder.named.buffer.get_posts() == feeder.hashtags.buffer.get_posts() == [later]


@on_sqlite
def test_a_deletion_outlasts_retention_and_spares_later_posts_by_the_author(log, settings):
    deleted, earlier, later, other = make_feed(4)
    earlier.author_id = later.author_id = "returning"
    later.created_at = datetime.now(UTC) + timedelta(days=1)
    log.erase([deleted.id], ["returning"])
    deletions = [Deletion(id=deleted.id, source="x"), Deletion(id=None, source="x", author_id="returning")]
    append_records(log, Topic.DELETIONS, deletions)
    clock = FakeClock()
    clock.advance(10**6)
    with open_drained_feeder(log, dataclasses.replace(settings, retention_hours=1), clock) as feeder:
        clock.advance(10**6)
        append_records(log, Topic.DELETIONS, [Deletion(id="another", source="x")])
        drain(feeder)
        append_records(log, Topic.LABELED, [deleted, earlier, later, other])
        drain(feeder)
        assert get_window_ids(feeder) == get_sorted_ids([later, other])


@on_sqlite
def test_vectors_are_stored_by_encoder_and_leave_with_their_posts(log, settings, small_pool):
    posts = make_feed(40)
    vectors = dict(zip(get_sorted_ids(posts), np.random.default_rng(0).random((40, 8)).astype("<f2"), strict=True))
    append_records(log, Topic.LABELED, posts)
    with open_drained_feeder(log, settings) as feeder:
        feeder.named.vectors.create_view("checksum").update(vectors)
        drain(feeder)
    with open_drained_feeder(log, settings) as feeder:
        np.testing.assert_equal(dict(feeder.named.vectors.create_view("checksum")), vectors)
        assert not feeder.named.vectors.create_view("another checksum")
        append_records(log, Topic.LABELED, make_feed(2, first=40))
        drain(feeder)
        append_records(log, Topic.DELETIONS, [Deletion(id="1020", source="x")])
        drain(feeder)
        file_bytes = read_trainer_files(settings)
    assert [post_id for post_id in vectors if vectors[post_id].tobytes() not in file_bytes] == ["1000", "1001", "1020"]


@on_sqlite
@pytest.mark.parametrize(("file_format", "script"), [(1, "DROP TABLE pool;"), (2, "")])
def test_a_file_of_an_earlier_format_is_migrated(log, settings, file_format, script):
    append_records(log, Topic.LABELED, make_feed(30))
    with open_drained_feeder(log, settings):
        pass
    with closing(sqlite3.connect(settings.home / "trainer" / "window.sqlite")) as connection:
        connection.executescript(
            f"DROP TABLE vectors; CREATE TABLE deleted (subject, at); {script} PRAGMA user_version = {file_format};"
        )
    for count in (31, 32):
        append_records(log, Topic.LABELED, make_feed(1, count - 1))
        with open_drained_feeder(log, settings) as feeder:
            assert feeder.named.buffer.get_posts() == feeder.hashtags.buffer.get_posts() == make_feed(count)
            assert len(feeder.named.vectors) == count - 31
            feeder.named.vectors.create_view("checksum")["1000"] = np.ones(4)
            drain(feeder)


@on_sqlite
def test_a_file_from_another_log_is_not_used(log, settings, tmp_path):
    other_settings = dataclasses.replace(settings, home=tmp_path / "other")
    append_records(log, Topic.LABELED, make_feed(30))
    with open_drained_feeder(log, settings), open_log(other_settings) as other_log:
        append_records(other_log, Topic.LABELED, make_feed(5, first=100))
    shutil.copytree(settings.home / "trainer", other_settings.home / "trainer")
    with open_log(other_settings) as other_log, open_drained_feeder(other_log, other_settings) as feeder:
        assert get_window_ids(feeder) == get_sorted_ids(make_feed(5, first=100))


def test_a_second_trainer_in_one_home_is_refused_and_the_first_continues(log, settings):
    with open_drained_feeder(log, settings) as feeder:
        with pytest.raises(LogError, match="already running"), open_drained_feeder(log, settings):
            pass
        append_records(log, Topic.LABELED, make_feed(10))
        drain(feeder)
        assert len(feeder.hashtags.buffer) == 10


@pytest.mark.kafka
@pytest.mark.xdist_group("kafka")
@pytest.mark.parametrize("settings", ["kafka"], indirect=True)
def test_a_trainer_on_another_machine_fences_off_the_first(log, settings, tmp_path):
    other_settings = dataclasses.replace(settings, home=tmp_path / "elsewhere")
    with open_drained_feeder(log, settings) as first, open_drained_feeder(log, other_settings) as second:
        append_records(log, Topic.LABELED, make_feed(1))
        with pytest.raises(LogError, match="taken over"):
            drain(first)
        drain(second)
        assert read_lesson_numbers(log) == [1]


@on_sqlite
def test_the_service_warms_up_publishes_and_resumes(pipeline, log):
    pipeline.start_trainer(method="paper")
    append_records(log, Topic.LABELED, make_feed(120))
    pipeline.run_until_idle()
    assert pipeline.services["trainer"].report.message == "warming up, 120 of 200 posts"
    append_records(log, Topic.LABELED, make_feed(80, first=120))
    pipeline.run_until_idle()
    assert pipeline.get_metric("trainer", "refits_total", outcome="published") == 1
    assert pipeline.get_metric("trainer", "window_posts") == 200
    pipeline.stop_service("trainer")
    pipeline.start_trainer(method="paper")
    pipeline.run_until_idle()
    version = Registry(log).read_catalog().current
    assert (version.name, version.facts["posts"], version.posts_seen) == ("000001", 200, 200)
    assert pipeline.services["trainer"].report.message == "learning from 200 posts"
