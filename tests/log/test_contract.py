"""What both back ends promise."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from tests.log.helpers import (
    append_records,
    copy_all,
    drain,
    make_labeled_outputs,
    make_posts,
    parse_sorted_ids,
    read_next_batch,
    read_topic,
)
from tests.support import wait_until
from tweetcat.errors import LogError
from tweetcat.log import TableName, Topic


def test_an_empty_topic_has_no_lag_and_reading_it_times_out(log, keep):
    reader = keep(log.reader(Topic.POSTS))
    assert len(reader.read(10, 0.05)) == 0
    assert reader.lag() == log.lag(Topic.POSTS, "workers") == 0


def test_records_come_back_with_their_offsets_and_time(log, keep):
    append_records(log, make_posts(range(1200)))
    reader = keep(log.reader(Topic.POSTS))
    locations, values = [], []
    while reader.lag():
        batch = read_next_batch(reader, 77)
        assert len(batch) <= 77
        assert abs(batch.appended_at - time.time()) < 600
        locations += zip(batch.partitions, batch.offsets, strict=True)
        values += batch.values
    assert len(set(locations)) == 1200
    assert parse_sorted_ids(values) == list(range(1200))


def test_lessons_keep_their_order_and_show_at_once(log, keep):
    values = [b"", b"\xff\0", b"x" * 3_000_000, *(b"%d" % n for n in range(700))]
    reader = keep(log.reader(Topic.LESSONS))
    append_records(log, [(None, value) for value in values], Topic.LESSONS)
    assert (first := reader.read(1, 0).values) == [b""]
    assert first + drain(reader) == values


def test_a_reader_resumes_from_a_position(log, keep):
    append_records(log, make_posts(range(100)))
    first = keep(log.reader(Topic.POSTS))
    first_values = read_next_batch(first, 30).values
    assert parse_sorted_ids(first_values + drain(keep(log.reader(Topic.POSTS, first.position)))) == list(range(100))


def test_a_reader_from_the_end_sees_only_what_follows(log, keep):
    append_records(log, make_posts(range(10)))
    reader = keep(log.reader(Topic.POSTS, log.get_end_position(Topic.POSTS)))
    assert reader.lag() == 0
    append_records(log, make_posts([10]))
    assert parse_sorted_ids(drain(reader)) == [10]


def test_duplicates_are_skipped_even_after_a_restart(log, reopen):
    with log.open_writer("first") as writer:
        assert writer.append({Topic.POSTS: make_posts([1, 2, 2])}) == 1
        assert writer.append({Topic.POSTS: make_posts([2, 3])}) == 1
    assert append_records(reopen(), make_posts([1, 3, 4])) == 2
    assert parse_sorted_ids(read_topic(log)) == [1, 2, 3, 4]


def test_writers_know_each_others_posts(log, keep):
    one, other = keep(log.open_writer("one")), keep(log.open_writer("other"))
    repeats = [
        writer.append({Topic.POSTS: make_posts(ids)}) for writer, ids in [(one, [1]), (other, [1, 2]), (one, [2])]
    ]
    assert repeats == [0, 1, 1]


def test_odd_keys_are_distinct_and_missing_ones_never_repeat(log):
    keys = ["a\0b", "a\0c", "a", "A", "1", "01", "1.0", "", '"', "\\", "é🙂", None, None]
    assert append_records(log, [(key, b"{}") for key in keys]) == 0
    assert append_records(log, [(key, b"{}") for key in keys]) == len(keys) - 2


def test_only_posts_are_checked_for_duplicates(log):
    assert append_records(log, make_posts([1, 1]), Topic.DELETIONS) == 0
    assert parse_sorted_ids(read_topic(log, Topic.DELETIONS)) == [1, 1]


def test_an_erased_id_is_rejected(log, keep):
    writer = keep(log.open_writer("collector"))
    writer.append({Topic.POSTS: make_posts([1])})
    log.erase(["2"])
    assert writer.append({Topic.POSTS: make_posts([2, 3])}) == 1
    assert parse_sorted_ids(read_topic(log)) == [1, 3]


def test_an_author_is_erased_as_of_the_latest_time_given(log, keep):
    def make_post(number, year):
        post = {"id": str(number), "author_id": "back", "created_at": f"{year}-06-01T00:00:00Z"}
        return str(number), json.dumps(post).encode()

    append_records(log, [make_post(1, 2023)])
    latest, earlier = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (2022, 2020))
    log.erase_authors({"back": latest, "early": time.time() + 86_400})
    log.erase_authors({"back": earlier})
    assert log.get_author_erasure_times(["back", "early", "other"]) == {
        "back": latest,
        "early": pytest.approx(time.time(), abs=60),
    }
    assert append_records(log, [make_post(2, 2021), make_post(3, 2022)]) == 1
    copy_all(log, keep(log.consumer(Topic.POSTS, "workers")))
    assert parse_sorted_ids(read_topic(log, Topic.LABELED)) == [3]


def test_tables_are_separate_shared_between_processes_and_scanned_by_prefix(log, reopen):
    other_log = reopen()
    for name in TableName:
        table, other = log.get_table(name), other_log.get_table(name)
        assert (other.scan(""), other.get("files/a")) == ({}, None)
        table.write({"files/é": b"", "files/a": b"1", "filet": b"3", "files": b"4"})
        table.write({"files/a": b"2"})
        assert list(other.scan("files/").items()) == [("files/a", b"2"), ("files/é", b"")]
        assert (other.get("files/a"), other.get("files/é")) == (b"2", b"")
        table.write({"files/a": None, "files": None, "absent": None})
        assert other.scan("") == {"files/é": b"", "filet": b"3"}


def test_a_tables_version_grows_only_with_its_own_writes(log, state, reopen, keep):
    feedback, writer = log.get_table(TableName.FEEDBACK), keep(log.open_writer("w"))
    state_version, versions = state.get_version(), [feedback.get_version()]
    writer.append({}, {"key": b"1"})
    assert state.get("key") == b"1"
    assert state.get_version() > state_version
    assert feedback.get_version() == versions[0]
    other = reopen().get_table(TableName.FEEDBACK)
    for value in (b"1", b"2", None):
        other.write({"key": value})
        versions.append(feedback.get_version())
    assert versions == sorted(set(versions))


def test_a_batch_says_whether_its_posts_are_a_backlog(log, keep):
    writer = keep(log.open_writer("collector"))
    sources = keep(log.reader(Topic.POSTS)), keep(log.consumer(Topic.POSTS, "workers"))
    for start, is_backlog in [(0, True), (30, False), (60, True)]:
        writer.append({Topic.POSTS: make_posts(range(start, start + 30))}, is_backlog=is_backlog)
        for source in sources:
            flags = []
            while len(flags) < 30:
                batch = read_next_batch(source, 7)
                flags += [batch.is_backlog] * len(batch)
            assert flags == [is_backlog] * 30


def test_two_writers_of_one_name_never_both_write(log, state, reopen, keep):
    earlier = keep(log.open_writer("trainer"))
    earlier.append({}, {"model": b"0"})
    with pytest.raises(LogError, match=r"Another process .* as trainer"):
        keep(reopen().open_writer("trainer"))
        earlier.append({Topic.LESSONS: [(None, b"stale")]}, {"model": b"stale"})
    assert state.scan("") == {"model": b"0"}
    assert read_topic(log, Topic.LESSONS) == []


def test_commit_writes_output_and_moves_on_together(log, keep):
    append_records(log, make_posts(range(50)))
    consumer = keep(log.consumer(Topic.POSTS, "workers"))
    batch = read_next_batch(consumer, 20)
    assert log.lag(Topic.POSTS, "workers") == consumer.lag() >= 50
    assert consumer.commit(make_labeled_outputs(batch))
    assert parse_sorted_ids(read_topic(log, Topic.LABELED)) == parse_sorted_ids(batch.values)
    copy_all(log, consumer)
    assert consumer.lag() == 0
    assert log.lag(Topic.POSTS, "others") >= 50
    assert parse_sorted_ids(read_topic(log, Topic.LABELED)) == list(range(50))


def test_a_batch_that_was_not_committed_is_read_again(log, keep):
    append_records(log, make_posts(range(50)))
    with log.consumer(Topic.POSTS, "workers") as closed_member:
        assert closed_member.commit(make_labeled_outputs(read_next_batch(closed_member, 10)))
        read_next_batch(closed_member, 25)
    copy_all(log, keep(log.consumer(Topic.POSTS, "workers")), limit=7)
    assert parse_sorted_ids(read_topic(log, Topic.LABELED)) == list(range(50))


def test_members_share_a_topic_and_each_record_is_handled_once(log, reopen, keep):
    members = [keep(reopen().consumer(Topic.POSTS, "workers")) for _ in range(3)]
    writer = keep(log.open_writer("collector"))
    idle, written = set(members), 0
    while idle:
        writer.append({Topic.POSTS: make_posts(range(written, written + 60))})
        written += 60
        for member in members:
            if (batch := member.read(10, 0.1)) and member.commit(make_labeled_outputs(batch)):
                idle.discard(member)
    writer.append({Topic.POSTS: make_posts(range(written, written + 3000))})
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda member: copy_all(log, member, 100), members))
    assert parse_sorted_ids(read_topic(log, Topic.LABELED)) == list(range(written + 3000))


def test_a_mark_sets_a_readers_lag(log, keep):
    append_records(log, make_posts(range(40)), Topic.LABELED)
    reader = keep(log.reader(Topic.LABELED))
    read_next_batch(reader, 10)
    log.commit_offsets(Topic.LABELED, "trainer", reader.position)
    assert 30 <= log.lag(Topic.LABELED, "trainer") < 40
    drain(reader)
    log.commit_offsets(Topic.LABELED, "trainer", reader.position)
    wait_until(lambda: log.lag(Topic.LABELED, "trainer") == 0, "the lag to end")


def test_artifacts_are_put_fetched_and_dropped(log, reopen, tmp_path):
    directory = tmp_path / "made"
    (directory / "inner").mkdir(parents=True)
    (directory / "inner" / "weights").write_bytes(b"\0\1" * 900_000)
    log.put_artifact("models/../1", directory)
    assert not directory.exists()
    other = reopen()
    assert (other.get_artifact("models/../1") / "inner" / "weights").read_bytes() == b"\0\1" * 900_000
    cached_path = log.get_artifact("models/../1")
    log.drop_artifact("models/../1")
    log.drop_artifact("never-put")
    assert not cached_path.exists()
    with pytest.raises(LogError, match="no longer holds"):
        other.get_artifact("models/../1")


def test_a_log_may_be_used_from_many_threads(log, state):
    def write_and_read(n):
        state.write({f"key/{n}": b"1"})
        return state.get(f"key/{n}"), log.lag(Topic.POSTS, "workers")

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, range(40))) == {(b"1", 0)}
