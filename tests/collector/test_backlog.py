"""Which appends the collector flags as a backlog, and the input type that it reports."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from tests.collector.helpers import collect, collect_until, make_line, make_lines
from tests.collector.jetstream_server import JetstreamServer
from tweetcat.control.reports import read_reports
from tweetcat.log import Topic, open_log


def read_input_type(settings):
    with open_log(settings) as log:
        return read_reports(log, "collector")[-1].input_type


def read_flags(settings):
    """Return the distinct values of `(is_backlog, live)` among the batches of the posts topic."""
    with open_log(settings) as log, log.reader(Topic.POSTS) as reader:
        flags = set()
        while batch := reader.read(1, 0):
            flags.add((batch.is_backlog, batch.is_live))
        return flags


@pytest.mark.parametrize("speed", [None, 1000])
def test_every_append_from_a_file_is_a_backlog(settings, tmp_path, speed):
    (path := tmp_path / "posts.jsonl").write_text(make_lines(10).rstrip())
    collect(replace(settings, speed=speed), [path], pace=lambda _: 4)
    assert read_flags(settings) == {(True, False)}
    assert read_input_type(settings) == ("live" if speed else "file")


@pytest.mark.parametrize(("offset_seconds", "is_backlog"), [(-1, True), (1, False), (3600, True), (None, True)])
def test_a_pipe_is_a_backlog_unless_its_posts_were_written_since_the_start(
    settings, tmp_path, clock, offset_seconds, is_backlog
):
    created_at = offset_seconds and datetime.fromtimestamp(clock.get_time() + offset_seconds, UTC).isoformat()
    os.mkfifo(path := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(path.write_text, make_line(1, created_at=created_at))
        collect(settings, [path], clock=clock)
    assert read_flags(settings) == {(is_backlog, False)}
    assert read_input_type(settings) == "pipe"


def test_a_live_feed_is_never_a_backlog_even_when_it_replays_old_posts(settings):
    with JetstreamServer() as server:
        settings = replace(settings, source="bluesky", bluesky_url=server.url)
        collect_until(settings, [server.add_post(1, "This is what happened in the first round #golf")])
    assert read_flags(settings) == {(False, True)}
    assert read_input_type(settings) == "live"
