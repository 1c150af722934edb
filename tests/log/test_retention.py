"""What the embedded log keeps, for how long, and that a deletion holds for good."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.log.helpers import append_records, copy_all, drain, make_posts, parse_sorted_ids, read_topic
from tests.support import run_cli
from tweetcat.control.status import Status
from tweetcat.log import RetentionPolicy, TableName, Topic, open_log
from tweetcat.settings.log import LogSettings


@pytest.fixture
def settings(tmp_path):
    return LogSettings(home=tmp_path / "home")


def collect(log, kind, ids):
    """Append and label posts of just over 1 kB, which all say that they are from X."""
    records = [(str(n), json.dumps({"id": str(n), "source": "x", "text": "x" * 1100}).encode()) for n in ids]
    with log.open_writer(kind, is_live_feed=kind != "files") as writer, log.consumer(Topic.POSTS, "workers") as worker:
        writer.append({Topic.POSTS: records})
        copy_all(log, worker)


def apply_retention(log, wait_a_week):
    wait_a_week()
    append_records(log, [])


def test_by_default_nothing_expires_with_age(log, wait_a_week):
    collect(log, "files", range(5))
    collect(log, "x", range(5, 10))
    apply_retention(log, wait_a_week)
    assert parse_sorted_ids(read_topic(log)) == parse_sorted_ids(read_topic(log, Topic.LABELED)) == list(range(10))
    assert log.get_retention_policy() == RetentionPolicy(hours=None, live_mb=10_000)


def test_the_size_limit_drops_the_oldest_live_records_and_none_from_files(reopen, keep, wait_a_week, caplog):
    log = reopen(retention_mb=1)
    lagging_reader = keep(log.reader(Topic.LABELED))
    kinds = ["x", "files", "x", "files", "bluesky", "x"]
    for index, kind in enumerate(kinds):
        collect(log, kind, range(200 * index, 200 * index + 200))
    apply_retention(log, wait_a_week)
    retained_ids = [*range(200, 400), *range(600, 1200)]
    assert parse_sorted_ids(read_topic(log)) == parse_sorted_ids(read_topic(log, Topic.LABELED)) == retained_ids
    assert caplog.text.count("Raise retention_mb") == 1
    assert "unread" not in caplog.text, "a new reader has missed nothing"
    assert "were dropped. The limit, retention_mb, is 1." in Status.read(log).to_text()
    assert parse_sorted_ids(drain(lagging_reader)) == retained_ids
    assert caplog.text.count("dropped about 200 records of labeled unread") == 2

    new_consumer = keep(log.consumer(Topic.POSTS, "latecomers"))
    batches = [new_consumer.read(1000, 0) for _ in range(3)]
    assert [(len(batch), batch.is_live) for batch in batches] == [(200, False), (200, False), (400, True)]
    assert new_consumer.commit({}) and new_consumer.lag() == 0
    log.erase(["1199"])
    assert parse_sorted_ids(read_topic(log, Topic.LABELED)) == retained_ids[:-1]


def test_the_size_limit_spares_posts_that_are_not_yet_labelled(reopen, wait_a_week):
    log = reopen(retention_mb=1)
    with log.open_writer("x", is_live_feed=True) as writer:
        writer.append({Topic.POSTS: [(None, bytes(1000))] * 3000})
    apply_retention(log, wait_a_week)
    assert len(read_topic(log)) == 3000


def test_the_policy_stays_with_the_home(reopen, wait_a_week):
    reopen(retention_hours=200)
    log = reopen()
    assert log.get_retention_policy() == RetentionPolicy(hours=200, live_mb=None)
    collect(log, "files", range(5))
    feedback = log.get_table(TableName.FEEDBACK)
    feedback.write({"entry": b"verdict"})
    apply_retention(log, wait_a_week)
    assert len(read_topic(log, Topic.LABELED)) == 5
    apply_retention(log, wait_a_week)
    assert (read_topic(log, Topic.LABELED), feedback.get("entry")) == ([], b"verdict")


def test_forget_from_a_directory_with_other_settings_leaves_the_policy_alone(settings, reopen, tmp_path):
    log = reopen(retention_hours=8760)
    collect(log, "files", range(5))
    (tmp_path / "tweetcat.toml").write_text("retention_hours = 1e-9")
    run_cli("forget", "3", "--home", settings.home, cwd=tmp_path)
    assert (parse_sorted_ids(read_topic(log, Topic.LABELED)), log.get_retention_policy().hours) == ([0, 1, 2, 4], 8760)


def test_an_erased_post_stays_out_after_everything_else_has_expired(reopen, wait_a_week):
    log = reopen(retention_hours=1)
    collect(log, "files", range(3))
    log.erase(["1"])
    apply_retention(log, wait_a_week)
    assert append_records(log, make_posts(range(3))) == 1
    assert parse_sorted_ids(read_topic(log)) == [0, 2]


def test_an_authors_deletion_covers_what_they_wrote_until_then(settings, wait_a_week):
    def make_post(author, number, days):
        at = None if days is None else (now + timedelta(days)).isoformat()
        return str(number), json.dumps({"id": str(number), "author_id": author, "created_at": at}).encode()

    now = datetime.now(UTC)
    with open_log(settings) as log:
        append_records(log, [make_post("leaver", 1, days=900)])
        log.erase([], ["leaver"])
    wait_a_week()
    with open_log(settings) as log:
        again = [
            make_post("leaver", 1, 900),
            make_post("leaver", 2, -1),
            make_post("leaver", 3, None),
            make_post("leaver", 4, 1),
            make_post("b", 5, -1),
        ]
        assert append_records(log, again) == 3
        assert parse_sorted_ids(read_topic(log)) == [4, 5]


def test_a_live_feed_that_is_catching_up_keeps_a_reactivated_accounts_posts(log):
    with log.open_writer("bluesky", is_live_feed=True) as feed:
        feed.append({Topic.POSTS: make_posts([1], author="back")})
        log.erase([], ["back"])
        feed.append({Topic.DELETIONS: [(None, b'{"id": null, "author_id": "back"}')]})
        log.erase([], ["forgotten"])
        feed.append({Topic.POSTS: make_posts([1, 2], author="back") + make_posts([3], author="forgotten")})
    append_records(log, make_posts([4], author="back"))
    assert parse_sorted_ids(read_topic(log)) == [2]
