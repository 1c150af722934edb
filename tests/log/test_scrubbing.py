"""The stale copies of rows that SQLite leaves in a page's unused space."""

import json
import random
import re

import pytest

from tests.log.helpers import append_records, parse_sorted_ids, read_topic
from tests.support import run_cli
from tweetcat.log import TableName, Topic
from tweetcat.log.sqlite import scrubbing
from tweetcat.settings.log import LogSettings

POST_COUNT = 600


@pytest.fixture
def settings(tmp_path):
    return LogSettings(home=tmp_path / "home")


def read_stored_numbers(settings):
    data = b"".join(path.read_bytes() for path in settings.home.glob("log.sqlite*"))
    return set(map(int, re.findall(rb"zq(\d+)zq", data)))


def erase_from_rebalanced_pages(log, wait_a_week, seed=0):
    """Return the numbers of the posts that remain. Dropping the lessons between them rebalances their pages."""
    generator = random.Random(seed)
    with log.open_writer("feed") as writer:
        for number in range(POST_COUNT):
            post = json.dumps({"id": str(number), "text": f"zq{number}zq " * generator.randrange(3, 60)}).encode()
            lesson = bytes(generator.randrange(3000))
            writer.append({Topic.POSTS: [(str(number), post)], Topic.LESSONS: [(None, lesson)]})
        log.trim(Topic.LESSONS, {0: POST_COUNT})
        wait_a_week()
        writer.append({})
    erased_numbers = generator.sample(range(POST_COUNT), POST_COUNT * 2 // 3)
    log.erase(list(map(str, erased_numbers)))
    return set(range(POST_COUNT)) - set(erased_numbers)


@pytest.mark.parametrize("seed", range(3))
def test_a_writer_scrubs_the_log_after_a_deletion(log, settings, wait_a_week, seed):
    remaining_numbers = erase_from_rebalanced_pages(log, wait_a_week, seed)
    append_records(log, [])
    assert read_stored_numbers(settings) == remaining_numbers
    assert parse_sorted_ids(read_topic(log)) == sorted(remaining_numbers)


def test_writers_continue_an_interrupted_scrub_between_their_appends(log, settings, wait_a_week, monkeypatch):
    remaining_numbers = erase_from_rebalanced_pages(log, wait_a_week)
    monkeypatch.setattr(scrubbing, "_STEP_ROWS", 50)
    log.scrub(timeout_seconds=0)
    for number in range(POST_COUNT, POST_COUNT + 20):
        append_records(log, [(str(number), json.dumps({"id": str(number), "text": f"zq{number}zq"}).encode())])
        remaining_numbers.add(number)
        assert [json.loads(value)["id"] for value in read_topic(log)] == list(map(str, sorted(remaining_numbers)))
    assert read_stored_numbers(settings) == remaining_numbers


def test_forget_scrubs_the_feedback_table(log, settings):
    generator, table = random.Random(6), log.get_table(TableName.FEEDBACK)
    entries = {str(number): b"zq%dzq " % number * generator.randrange(3, 60) for number in range(3000)}
    table.write(entries)
    removed_keys = generator.sample(list(entries), 2700)
    for start in range(0, 2700, 450):
        table.write(dict.fromkeys(removed_keys[start : start + 450]))
    run_cli("forget", "1", "--home", settings.home)
    assert table.scan("") == {key: entries[key] for key in entries.keys() - removed_keys}
    assert read_stored_numbers(settings) == set(map(int, table.scan("")))
