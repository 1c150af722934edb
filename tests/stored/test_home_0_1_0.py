"""A home that release 0.1.0 wrote must open without loss, and resume.

The archive holds a home, `posts.jsonl` (`feed(320)`), and `labeled.jsonl` as that release's `tail` printed
it. The release ran `run` with `keep_models = 2`, `forget 1003`, `forget --authors account5`, and then the trainer and
the dashboard until they had caught up. The path in the collector's position was then changed to `/data`.
"""

import csv
import json
import time
from contextlib import ExitStack, closing

import pytest

from tests.dashboard.running import make_dashboard_process
from tests.services.feed import append_records, make_feed, read_records, write_tweets
from tests.services.pipeline import Pipeline
from tests.stored.archives import extract_archive
from tests.support import parse_json_lines, run_cli
from tweetcat.control.registry import Registry
from tweetcat.log import Topic, open_log
from tweetcat.settings import Settings
from tweetcat_trainer.intake import WindowFeeder

RETAINED_POSTS = [post for post in make_feed(320) if post.id != "1003" and post.author_id != "account5"]


@pytest.fixture
def home(tmp_path):
    return extract_archive("homes/0.1.0", tmp_path) / "home"


def read_stored_records(home):
    return parse_json_lines((home.parent / "labeled.jsonl").read_text())


def test_the_log_keeps_its_records_and_its_deletions_however_old(home, monkeypatch):
    monkeypatch.setattr(time, "time", lambda clock=time.time: clock() + 10**8)
    deleted_author_posts = make_feed(1, first=325)
    with open_log(Settings(home=home, retention_mb=1)) as log:
        append_records(log, Topic.POSTS, [*make_feed(320), *deleted_author_posts])
        assert [record["id"] for record in read_records(log, Topic.POSTS)] == [post.id for post in RETAINED_POSTS]
        assert read_records(log) == read_stored_records(home)


def test_the_trainer_resumes_with_its_window(home):
    settings = Settings(home=home)
    with open_log(settings) as log, ExitStack() as exit_stack:
        feeder = WindowFeeder(log, settings, exit_stack)
        assert [(post.id, post.text) for post in feeder.hashtags.buffer.get_posts()] == [
            (post.id, post.text) for post in RETAINED_POSTS
        ]
        assert (feeder.hashtags.posts_seen, feeder.get_lag()) == (320, 0)


def test_the_pipeline_and_the_dashboard_resume(home):
    status = json.loads(run_cli("status", "--json", "--home", home).stdout)
    assert (status["model"], status["accuracy"]["headline"]["f05"]) == ("000003", 1.0)

    new_posts = make_feed(60, first=400, topics={"golf": ["putt", "fairway", "birdie", "bunker"]})
    for post in new_posts:
        post.author_id = "newcomer" + post.id
    files = home.parent / "posts.jsonl", write_tweets(home.parent / "more.jsonl", new_posts)
    run_cli("collect", *files, "--home", home)
    settings = Settings(home=home)
    with open_log(settings) as log, closing(Pipeline(log, settings)) as pipeline:
        pipeline.start_trainer()
        pipeline.start_worker()
        pipeline.run_until_idle()
        assert (pipeline.get_labeled_count(), Registry(log).read_catalog().current.name) == (60, "000004")
    labeled = parse_json_lines(run_cli("tail", "--from-start", "--no-follow", "--home", home).stdout)
    assert labeled[: len(RETAINED_POSTS)] == read_stored_records(home)
    assert [record["model"] for record in labeled[len(RETAINED_POSTS) :]] == ["000003"] * 50 + ["000004"] * 10

    with make_dashboard_process("--home", home) as server:
        server.wait_for_posts(len(RETAINED_POSTS) + 60)
        assert server.get_json("status")["posts"] == len(RETAINED_POSTS) + 60
        exported = csv.DictReader(server.get("/v1/export.csv").content.decode("utf-8-sig").splitlines())
    assert sorted(record["id"] for record in exported) == [post.id for post in [*RETAINED_POSTS, *new_posts]]
