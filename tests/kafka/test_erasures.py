"""Deletions keep posts out of `make_posts` and `labeled`, for good."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest
from kafka import KafkaAdminClient, TopicPartition

from tests.log.helpers import (
    append_records,
    copy_all,
    make_labeled_outputs,
    make_posts,
    parse_sorted_ids,
    read_next_batch,
    read_topic,
)
from tweetcat.log import Topic


def make_dated_post(number, author, days_from_now):
    written = datetime.now(UTC) + timedelta(days=days_from_now)
    post = {"id": str(number), "text": "words", "author_id": author, "created_at": written.isoformat()}
    return str(number), json.dumps(post).encode()


def test_a_post_that_is_forgotten_before_it_is_labelled_stays_out_of_labeled(log, keep):
    append_records(
        log,
        [
            *make_posts(range(5)),
            *make_posts([5], "gone"),
            make_dated_post(6, "gone", -1),
            make_dated_post(7, "gone", 1),
        ],
    )
    log.erase(["1", "3"], ["gone"])
    copy_all(log, keep(log.consumer(Topic.POSTS, "workers")))
    assert parse_sorted_ids(read_topic(log, Topic.LABELED)) == [0, 2, 4]


@pytest.mark.parametrize("in_flight", [True, False])
def test_a_batch_in_flight_is_read_again_only_if_one_of_its_posts_is_forgotten(log, keep, in_flight):
    append_records(log, make_posts(range(3)))
    worker = keep(log.consumer(Topic.POSTS, "workers"))
    batch = read_next_batch(worker)
    forgotten = parse_sorted_ids(batch.values)[0] if in_flight else 99  # The batch may lack some partition's posts.
    log.erase([str(forgotten)])
    assert worker.commit(make_labeled_outputs(batch)) is not in_flight
    copy_all(log, worker)
    assert parse_sorted_ids(read_topic(log, Topic.LABELED)) == [number for number in range(3) if number != forgotten]


def test_a_deletion_holds_after_its_id_has_expired_and_on_another_disk(log, reopen, settings, tmp_path):
    archive = [*make_posts([1, 2]), make_dated_post(3, "gone", -1), *make_posts([4], "gone")]
    append_records(log, archive)
    log.erase(["1"], ["gone"])
    with KafkaAdminClient(bootstrap_servers=settings.kafka) as admin:
        admin.delete_records({TopicPartition(f"{settings.topic_prefix}.ids", 0): -1})
    later = reopen(home=tmp_path / "elsewhere")
    with later.reader(Topic.POSTS, later.get_end_position(Topic.POSTS)) as reader:
        assert append_records(later, archive) == 3
        assert parse_sorted_ids(read_next_batch(reader).values) == [2]


def test_what_a_reactivated_account_writes_later_is_labelled(log, keep):
    log.erase([], ["back"])
    assert log.get_author_erasure_times(["back", "other"]) == {"back": pytest.approx(time.time(), abs=60)}
    assert append_records(log, [make_dated_post(1, "back", -1), make_dated_post(2, "back", 0.001)]) == 1
    copy_all(log, keep(log.consumer(Topic.POSTS, "workers")))
    assert parse_sorted_ids(read_topic(log, Topic.LABELED)) == [2]


def test_a_restart_resumes_from_the_copy_on_disk(log, settings):
    log.erase([str(number) for number in range(2000)])
    assert append_records(log, make_posts([0])) == 1
    with KafkaAdminClient(bootstrap_servers=settings.kafka) as admin:
        admin.delete_records({TopicPartition(f"{settings.topic_prefix}.erased", 0): -1})
    log.erase(["2000"])
    assert append_records(log, make_posts([1999, 2000, 2001])) == 2


def test_readers_leave_out_deleted_text_and_still_reach_the_end(log):
    posts = [*make_posts(range(40)), *make_posts([40], "gone")]
    letter = json.dumps({"reason": "invalid JSON", "payload": '{"id": "7", "text": "words-of-7'}).encode()
    alert = json.dumps({"category": "golf", "examples": [json.loads(value) for _, value in posts[38:]]}).encode()
    with log.open_writer("test") as writer:
        writer.append({Topic.POSTS: posts, Topic.LABELED: posts, Topic.DEAD_LETTERS: [(None, letter)]})
        writer.append({Topic.ALERTS: [(None, alert)]}, quotes_field="examples")
    log.erase([str(number) for number in range(39)], ["gone"])
    for topic in (Topic.POSTS, Topic.LABELED):
        with log.reader(topic) as reader:
            assert parse_sorted_ids(read_next_batch(reader, limit=2).values) == [39]
        assert parse_sorted_ids(read_topic(log, topic)) == [39]
    assert read_topic(log, Topic.DEAD_LETTERS) == []
    (redacted_alert,) = read_topic(log, Topic.ALERTS)
    assert [quote["id"] for quote in json.loads(redacted_alert)["examples"]] == ["39"]
