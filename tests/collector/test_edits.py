"""Bluesky's edits and resyncs."""

import json
import uuid
from datetime import UTC, datetime

import pytest

from tests.collector.helpers import collect, collect_until, make_settings, read_ids, read_records
from tests.collector.jetstream_server import POST, JetstreamServer, make_uri
from tests.support import run_cli
from tweetcat.io.sources.links import get_post_url
from tweetcat.log import Topic
from tweetcat.records import Post

URI = make_uri("1")


@pytest.fixture(params=["sqlite", pytest.param("kafka", marks=[pytest.mark.kafka, pytest.mark.xdist_group("kafka")])])
def settings(request, tmp_path):
    kafka = request.getfixturevalue("kafka") if request.param == "kafka" else None
    return make_settings(tmp_path / "home", kafka=kafka, topic_prefix=uuid.uuid4().hex, kafka_partitions=1)


@pytest.fixture
def collect_events(settings, tmp_path):
    """Collects (second, operation, text) events of one post from a new file, and returns the stored texts."""

    def collect_file(*events):
        lines = []
        for second, operation, text in events:
            record = {"text": text, "createdAt": "2026-03-01T12:00:00Z", "langs": ["en"]}
            commit = {"operation": operation, "collection": POST, "rkey": "1", "record": record}
            time_us = (1_780_000_000 + second) * 10**6
            lines.append(json.dumps({"did": "did:plc:a", "time_us": time_us, "kind": "commit", "commit": commit}))
        path = tmp_path / f"{uuid.uuid4().hex}.jsonl"
        path.write_text("".join(f"{line}\n" for line in lines))
        collect(settings, [path])
        return [record["text"] for record in read_records(settings)]

    return collect_file


def test_an_edit_replaces_the_text_and_a_deletion_removes_the_latest_version(settings, collect_events):
    first, second = (0, "create", "I said zebrafish #golf"), (1, "update", "I said okapi #golf")
    assert collect_events(first) == [first[2]]
    assert collect_events(second) == [second[2]]
    assert collect_events((2, "update", "I said tapir #golf"), (3, "update", first[2])) == [first[2]]
    assert collect_events(first, second) == [first[2]], "older versions that are read again change nothing"
    (post_id,) = read_ids(settings)
    assert get_post_url(Post(id=post_id, source="bluesky", text="")) == "https://bsky.app/profile/did:plc:a/post/1"
    assert collect_events((4, "delete", "")) == []
    assert collect_events((5, "update", "I am back #golf")) == []
    assert post_id in read_ids(settings, Topic.DELETIONS)


def test_an_edit_that_the_filter_drops_still_removes_the_old_text(collect_events):
    collect_events((0, "create", "I said zebrafish #golf"))
    assert collect_events((1, "update", "I said nothing")) == []


def test_a_creation_an_edit_and_a_deletion_may_share_a_batch(collect_events):
    assert collect_events((0, "create", "One #golf"), (1, "update", "Two #golf"), (2, "delete", "")) == []


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_an_edit_keeps_its_id_if_the_log_has_no_other_text(settings, collect_events):
    assert collect_events((1, "update", "Two #golf"), (0, "create", "One #golf")) == ["Two #golf"]
    assert collect_events((2, "update", "Two #golf")) == ["Two #golf"]
    assert (read_ids(settings), read_ids(settings, Topic.DELETIONS)) == ([URI], [])


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_forget_finds_an_edited_post_by_its_uri(settings, collect_events):
    collect_events((0, "create", "One #golf"), (1, "update", "Two #golf"))
    assert run_cli("forget", URI, "--home", settings.home).stderr == "Found and deleted 1 post.\n"
    assert collect_events((2, "update", "Three #golf")) == []


def test_a_resync_updates_changed_posts_and_adds_no_old_one(tmp_path):
    now = datetime.now(UTC).isoformat()
    with JetstreamServer(2) as server:
        settings = make_settings(tmp_path, source="bluesky", bluesky_url=server.url)
        texts = {"same": "I stand by this #golf", "changed": "I said zebrafish #golf", "deleted": "Gone now #golf"}
        collect_until(settings, [server.add_post(rkey, text) for rkey, text in texts.items()])
        server.delete_post("deleted")
        server.sync_account("a")
        for rkey, text in (texts | {"changed": "I said okapi #golf", "unseen": "From years ago #golf"}).items():
            server.add_post(rkey, text)
        collect_until(settings, [server.add_post("missed", "Written during the gap #golf", createdAt=now)])
        server.add_post("changed", texts["changed"])
        collect_until(settings, [server.add_post("last", "Another account #golf", author="b")])
    assert [record["text"] for record in read_records(settings)] == [
        texts["same"],
        "I said okapi #golf",
        "Written during the gap #golf",
        "Another account #golf",
    ]
    assert read_ids(settings)[0] == make_uri("same")
    assert not any(b"zebrafish" in path.read_bytes() for path in tmp_path.glob("log.sqlite*"))
