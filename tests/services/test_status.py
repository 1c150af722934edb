"""Heartbeats, the state that `status` reports for each service, and its headline accuracy."""

import gzip
import json
import logging
import signal
import threading
import time

import pytest

from tests.services.feed import append_records, make_feed, on_sqlite, write_tweets
from tests.support import FakeClock, run_cli, wait_until
from tweetcat.control.accuracy import AccuracySummary
from tweetcat.control.follower import ModelFollower
from tweetcat.control.reports import Report, read_reports, write_report
from tweetcat.control.service import Service
from tweetcat.control.status import Status
from tweetcat.log import TableName, Topic
from tweetcat.models.counts import Counts, sum_counts
from tweetcat.runtime.terminal import PrintableFormatter

pytestmark = on_sqlite
KEYWORD_FEED = {"covid": Counts(90, 100, 90)} | {f"tag{n}": Counts(1, 2, 2) for n in range(30)}


def write_heartbeat(log, service, instance, age=0.0, **fields):
    updated_at = time.time() - age
    report = Report(service=service, instance=instance, started_at=updated_at - 1, updated_at=updated_at, **fields)
    write_report(log, report)


def read_service_fields(log, *fields):
    return [tuple(entry[field] for field in fields) for entry in Status.read(log).to_json()["services"]]


def test_a_killed_worker_is_silent_immediately_and_stays_listed_beside_its_replacement(log, flags, start):
    append_records(log, Topic.POSTS, make_feed(20))
    worker = start("serve", "worker", *flags)
    wait_until(lambda: read_service_fields(log, "state", "posts") == [("healthy", 20)], "the posts")
    worker.kill()
    worker.wait()
    assert read_service_fields(log, "state", "posts_per_second") == [("silent", 0)]
    replacement = start("serve", "worker", *flags)
    wait_until(lambda: len(read_reports(log)) == 2, "the replacement")
    assert read_service_fields(log, "state") == [("healthy",), ("silent",)]
    replacement.send_signal(signal.SIGHUP)
    assert replacement.wait(60) == 0
    append_records(log, Topic.POSTS, make_feed(7, first=20))
    assert read_service_fields(log, "state", "lag") == [("stopped", 7), ("silent", 7)]
    assert "killed" in Status.read(log).to_text()


def test_a_silent_worker_has_no_rate_and_its_accuracy_is_not_counted_twice(log):
    accuracy = {"golf": Counts(5, 10, 10)}
    write_heartbeat(log, "worker", "old", age=6, posts_per_second=900, accuracy=accuracy)
    write_heartbeat(log, "worker", "new", posts_per_second=40, accuracy=accuracy)
    assert read_service_fields(log, "state", "posts_per_second") == [("healthy", 40), ("silent", 0)]
    assert Status.read(log).accuracy == accuracy


def test_a_service_without_threads_reports_on_request_and_by_its_clock(log, settings):
    clock, threads = FakeClock(start=1000), set(threading.enumerate())

    def read_report():
        (report,) = read_reports(log, clock=clock)
        return report.state, report.posts_per_second

    with Service("worker", log, settings, clock=clock, threaded=False) as service:
        assert set(threading.enumerate()) <= threads
        service.count_posts(40)
        service.watch_lag(7, progressed=True)
        clock.advance(4)
        assert read_report() == ("healthy", 0)
        service.report_now()
        assert read_report() == ("healthy", 10)
        clock.advance(5)
        assert read_report() == ("silent", 10)
        clock.advance(settings.stall_seconds)
        service.report_now()
        assert read_report()[0] == "unhealthy"
    assert read_report() == ("stopped", 0)


def test_a_log_message_contains_no_control_character(settings):
    error = ValueError("\x1b[2J")
    record = logging.makeLogRecord(
        {"msg": "Skipped %s", "args": ("a\x1b[2J\rb",), "exc_info": (ValueError, error, None)}
    )
    assert PrintableFormatter().format(record) == "Skipped a [2J b\nValueError:  [2J"


def test_a_collector_that_reads_a_truncated_file_has_failed(log, flags, tmp_path):
    compressed = gzip.compress(write_tweets(tmp_path / "a.jsonl", make_feed(300)).read_bytes())
    (tmp_path / "cut.jsonl.gz").write_bytes(compressed[: len(compressed) // 2])
    assert run_cli("collect", tmp_path / "cut.jsonl.gz", *flags, check=False).returncode == 1
    (collector,) = json.loads(run_cli("status", "--json", *flags).stdout)["services"]
    assert collector["state"] == "failed"
    assert "cut.jsonl.gz" in collector["message"]


def test_status_leads_with_the_figure_without_search_tags_and_gives_the_caveat(log):
    write_heartbeat(log, "worker", "w", accuracy=KEYWORD_FEED, accuracy_posts=100)
    write_heartbeat(log, "collector", "c", accuracy_caveat="No off-topic posts came.")
    status = Status.read(log)
    first, second, caveat = status.to_text().split("\n\n")[2].splitlines()
    assert "precision 0.500" in first
    assert "(covid). With them: precision 0.750" in second
    assert caveat == "No off-topic posts came."
    accuracy = status.to_json()["accuracy"]
    assert (accuracy["headline"]["precision"], accuracy["precision"], accuracy["caveat"]) == (0.5, 0.75, caveat)


@pytest.mark.parametrize("rare_tag_count", [0, 5])
def test_a_feed_of_a_few_categories_has_no_search_tags(settings, rare_tag_count):
    counts = {name: Counts(20, 25, 30) for name in "abc"} | {f"tag{n}": Counts(0, 1, 2) for n in range(rare_tag_count)}
    summary = AccuracySummary.from_counts(counts, posts=100)
    assert (summary.search_tags, summary.headline) == ([], sum_counts(counts.values()))


def test_a_collector_and_a_worker_do_not_open_the_feedback_table(log, settings, flags, tmp_path, monkeypatch):
    opened_tables, get_table = set(), type(log).get_table
    monkeypatch.setattr(type(log), "get_table", lambda self, name: opened_tables.add(name) or get_table(self, name))
    run_cli("collect", write_tweets(tmp_path / "a.jsonl", make_feed(3)), *flags)
    with Service("worker", log, settings, threaded=False), ModelFollower(log, threaded=False) as follower:
        follower.get_active_models()
    assert opened_tables == {TableName.STATE}


def test_backtest_leads_with_the_figure_without_search_tags(settings, tmp_path):
    topics = {f"topic{n}": [f"word{n}{letter}" for letter in "abc"] for n in range(25)}
    posts = make_feed(500, topics=topics)
    for entry in posts:
        entry.text += " #covid"
    process = run_cli(
        "backtest", write_tweets(tmp_path / "a.jsonl", posts), "--from", "2024-03-03", "--method", "paper"
    )
    assert "on over a tenth of the posts (covid). With them" in process.stderr.splitlines()[-1]
