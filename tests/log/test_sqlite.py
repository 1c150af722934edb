"""What only the embedded log does."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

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
from tests.support import ROOT
from tweetcat.errors import LogError
from tweetcat.log import TableName, Topic, open_log
from tweetcat.log.sqlite import consumer as consumer_module
from tweetcat.settings import Settings
from tweetcat.settings.log import LogSettings

PRELUDE = """
import pathlib, sys
from tweetcat.log import Topic, open_log
from tweetcat.settings.log import LogSettings
log = open_log(LogSettings(home=pathlib.Path(sys.argv[1])))
"""


@pytest.fixture
def settings(tmp_path):
    return LogSettings(home=tmp_path / "home", retention_hours=168)


def start_process(settings, code):
    command = [sys.executable, "-c", PRELUDE + code, settings.home]
    return subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def read_database_files(settings):
    return b"".join(path.read_bytes() for path in settings.home.glob("log.sqlite*"))


def test_a_killed_members_claim_and_a_killed_writers_name_are_free_at_once(log, settings, keep):
    append_records(log, make_posts(range(30)))
    code = """
import tweetcat.log.sqlite.consumer
tweetcat.log.sqlite.consumer.LEASE_SECONDS = 1e6
writer, member = log.open_writer("test"), log.consumer(Topic.POSTS, "workers")
print(len(member.read(20, 1)), flush=True)
input()
"""
    with start_process(settings, code) as victim:
        assert victim.stdout.readline() == "20\n"
        survivor = keep(log.consumer(Topic.POSTS, "workers"))
        assert survivor.commit(make_labeled_outputs(read_next_batch(survivor)))
        assert survivor.lag() == 20
        victim.kill()
    append_records(log, make_posts([30]))
    copy_all(log, survivor)
    assert parse_sorted_ids(read_topic(log, Topic.LABELED)) == list(range(31))


def test_a_stalled_member_loses_its_batch_and_cannot_commit_it(log, keep, monkeypatch):
    monkeypatch.setattr(consumer_module, "LEASE_SECONDS", 0.2)
    append_records(log, make_posts(range(10)))
    stalled, active = (keep(log.consumer(Topic.POSTS, "workers")) for _ in range(2))
    batch = read_next_batch(stalled)
    copy_all(log, active)
    assert not stalled.commit(make_labeled_outputs(batch))
    assert parse_sorted_ids(read_topic(log, Topic.LABELED)) == list(range(10))


@hypothesis_settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.sampled_from(["add", "read", "commit", "quit", "erase"]), st.integers(1, 9)), max_size=40))
def test_any_interleaving_handles_each_kept_post_once(tmp_path_factory, steps):
    with open_log(LogSettings(home=tmp_path_factory.mktemp("home"))) as log:
        members = [log.consumer(Topic.POSTS, "workers") for _ in range(2)]
        held, written, erased = [[], []], 0, set()
        for action, n in [*steps, ("quit", 0), ("quit", 1)]:
            member = members[n % 2]
            if action == "add":
                append_records(log, make_posts(range(written, written := written + n)))
            elif action == "erase":
                log.erase([str(n)])
                erased.add(n)
            elif action == "read":
                held[n % 2] += make_labeled_outputs(member.read(n, 0))[Topic.LABELED]
            else:
                member.commit({Topic.LABELED: held[n % 2]}) if action == "commit" else member.close()
                held[n % 2] = []
                members[n % 2] = member if action == "commit" else log.consumer(Topic.POSTS, "workers")
        while batch := members[0].read(5, 0):
            assert members[0].commit(make_labeled_outputs(batch))
        assert members[0].lag() == 0
        assert parse_sorted_ids(log.reader(Topic.LABELED).read(1000, 0).values) == sorted(set(range(written)) - erased)


def test_retention_waits_for_every_group(log, keep, wait_a_week):
    append_records(log, make_posts(range(5)))
    wait_a_week()
    append_records(log, make_posts([5]))
    assert parse_sorted_ids(read_topic(log)) == list(range(6)), "no worker has started yet"
    log.commit_offsets(Topic.POSTS, "slow", {0: 0})
    copy_all(log, keep(log.consumer(Topic.POSTS, "workers")))
    wait_a_week()
    append_records(log, make_posts([6]))
    assert parse_sorted_ids(read_topic(log)) == list(range(7))
    log.commit_offsets(Topic.POSTS, "slow", log.get_end_position(Topic.POSTS))
    wait_a_week()
    assert append_records(log, make_posts([0, 6])) == 1, "an id is remembered for as long as its post"
    assert parse_sorted_ids(read_topic(log)) == [0, 6]


def test_a_reader_that_retention_overtakes_says_so(log, keep, wait_a_week, caplog):
    append_records(log, make_posts(range(5)), Topic.LABELED)
    reader = keep(log.reader(Topic.LABELED))
    wait_a_week()
    append_records(log, make_posts([5]), Topic.LABELED)
    assert parse_sorted_ids(drain(reader)) == [5]
    assert "dropped about 5 records of labeled" in caplog.text


def test_expired_lessons_are_dropped_in_bounded_steps(log, settings, keep, wait_a_week):
    writer, wal = keep(log.open_writer("trainer")), settings.home / "log.sqlite-wal"
    for _ in range(200):
        writer.append({Topic.LESSONS: [(None, b"x" * 250_000)]})
    wait_a_week()
    for _ in range(10):
        writer.append({})
        assert wal.stat().st_size < 20_000_000
    assert read_topic(log, Topic.LESSONS) == []


def test_the_file_stops_growing(log, settings, keep, wait_a_week):
    worker, pages = keep(log.consumer(Topic.POSTS, "workers")), []
    for start in range(100_000, 124_000, 2000):
        append_records(log, make_posts(range(start, start + 2000)))
        copy_all(log, worker)
        log.erase([f"gone-{start}"])
        wait_a_week()
        with closing(sqlite3.connect(settings.home / "log.sqlite")) as sql:
            pages += sql.execute("PRAGMA page_count").fetchone()
    assert pages[-1] <= pages[3] * 1.1


def test_erasing_takes_the_text_off_the_disk(log, settings, keep):
    append_records(log, make_posts(range(6000)) + make_posts([7000, 7001], author="leaver"))
    copy_all(log, keep(log.consumer(Topic.POSTS, "workers")))
    assert b"words-of-17." in read_database_files(settings)
    log.erase(["17"], ["leaver"])
    stored = read_database_files(settings)
    assert [n for n in (16, 17, 7000, 7001) if b"words-of-%d." % n in stored] == [16]
    for topic in (Topic.POSTS, Topic.LABELED):
        assert parse_sorted_ids(read_topic(log, topic)) == [n for n in range(6000) if n != 17]


def test_removing_a_feedback_entry_takes_its_text_off_the_disk(log, settings):
    feedback = log.get_table(TableName.FEEDBACK)
    feedback.write({"a": b"zebrafish", "b": b"okapi"})
    feedback.write({"a": None})
    assert [word for word in (b"zebrafish", b"okapi") if word in read_database_files(settings)] == [b"okapi"]


def test_a_batch_never_mixes_a_backlog_with_other_posts(log, keep):
    writer, reader = keep(log.open_writer("collector")), keep(log.reader(Topic.POSTS))
    for number, is_backlog in enumerate([True, True, False, True]):
        writer.append({Topic.POSTS: make_posts([number])}, is_backlog=is_backlog)
    batches = [reader.read(10, 0) for _ in range(3)]
    assert [(len(batch), batch.is_backlog) for batch in batches] == [(2, True), (1, False), (1, True)]


def test_a_post_erased_while_a_worker_holds_it_is_not_written_out(log, keep):
    append_records(log, make_posts(range(3)))
    worker = keep(log.consumer(Topic.POSTS, "workers"))
    batch = read_next_batch(worker)
    log.erase(["1"])
    assert not worker.commit(make_labeled_outputs(batch))
    copy_all(log, worker)
    assert parse_sorted_ids(read_topic(log, Topic.LABELED)) == [0, 2]


def test_a_full_disk_gives_one_line_and_loses_nothing(log, state, settings):
    pytest.importorskip("resource")
    code = """
import itertools, resource
from tests.log.helpers import make_posts
from tweetcat.errors import LogError
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
writer = log.open_writer("test")
try:
    for start in itertools.count(0, 100):
        writer.append({Topic.POSTS: make_posts(range(start, start + 100))}, {"next": b"%d" % (start + 100)})
except LogError as error:
    print(start, error)
"""
    with start_process(settings, code) as writer:
        written, message = writer.stdout.read().split(" ", 1)
    assert "free" in message.lower() and message.count("\n") == 1
    assert state.get("next") == written.encode()
    assert append_records(log, make_posts(range(int(written) + 100))) == int(written) > 0
    assert parse_sorted_ids(read_topic(log)) == list(range(int(written) + 100))


def test_many_processes_may_create_the_log_at_once(settings, reopen):
    processes = [start_process(settings, f"log.get_table('state').write({{'{n}': b''}})") for n in range(6)]
    for process in processes:
        process.communicate()
    assert len(reopen().get_table(TableName.STATE).scan("")) == 6


def test_a_later_format_and_a_damaged_file_are_refused(settings, reopen):
    reopen().close()
    with closing(sqlite3.connect(settings.home / "log.sqlite")) as sql:
        sql.execute("PRAGMA user_version = 99")
    with pytest.raises(LogError, match="later release"):
        reopen()
    (settings.home / "log.sqlite").write_bytes(b"something else " * 100)
    with pytest.raises(LogError, match="not a database"):
        reopen()


def test_a_batch_of_large_records_is_bounded_in_bytes(log, keep):
    values = [b"%03d" % n + bytes(250_000) for n in range(150)]
    append_records(log, [(None, value) for value in values])
    for source in (keep(log.reader(Topic.POSTS)), keep(log.consumer(Topic.POSTS, "workers"))):
        batches = [source.read(1000, 0) for _ in range(3)]
        assert list(map(len, batches)) == [68, 68, 14]
        assert [value for batch in batches for value in batch.values] == values


def test_an_alert_loses_only_its_deleted_examples(tmp_path):
    examples = [{"id": word, "author_id": f"by-{word}", "text": word * 2} for word in ("zebra", "okapi", "tapir")]
    alert = {"id": "a", "matches": 40, "examples": examples}
    with open_log(Settings(home=tmp_path)) as log, log.open_writer("alerts") as writer:
        writer.append(
            {Topic.ALERTS: [("a", json.dumps(alert).encode()), ("b", b"not an alert")]}, quotes_field="examples"
        )
        log.erase(["zebra"])
        log.erase([], ["by-tapir"])
        with log.reader(Topic.ALERTS) as reader:
            redacted, other = reader.read(5, 1).values
        assert (json.loads(redacted), other) == (alert | {"examples": examples[1:2]}, b"not an alert")
        stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"zebrazebra" not in stored
    assert b"tapirtapir" not in stored
