import json
import os
import random
import signal
import socket
import subprocess
import sys
import threading
import urllib.request
from datetime import UTC, datetime, timedelta
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.services.feed import append_records, make_feed, make_post, on_sqlite, read_records, write_tweets
from tests.support import COMMAND, parse_json_lines, run_cli, run_process, wait_until
from tests.trends.feeds import generate_spike_feed, write_posts
from tests.trends.test_alert_service import WebhookHandler
from tweetcat.control.feedback import FeedbackStore
from tweetcat.control.registry import NAMED_MODELS, Registry
from tweetcat.control.reports import TRAINER_GROUP, read_reports
from tweetcat.labeling import build_labeled_records
from tweetcat.log import Topic
from tweetcat.settings.categories import Definition
from tweetcat_app import channel


@pytest.fixture
def webhook():
    """It fails the first request, so that delivery outlasts the labelling."""
    with ThreadingHTTPServer(("127.0.0.1", 0), WebhookHandler) as server:
        server.received, server.paths, server.statuses, server.retry_after = [], [], [503], "1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def read_labeled_ids(log):
    return sorted(record["id"] for record in read_records(log))


def read_pids(log):
    """The process of each live service, which its instance's name holds."""
    return {item.service: int(item.instance.split("-")[-2]) for item in read_reports(log) if item.alive}


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@on_sqlite
def test_every_post_is_labeled_once_and_a_second_file_adds_only_new_posts(pipeline, log, flags, tmp_path):
    posts = make_feed(320)
    path = write_tweets(tmp_path / "posts.jsonl", posts)
    later_path = write_tweets(tmp_path / "later.jsonl", [make_post(320, "putt fairway birdie")])
    for paths, expected_count in (([path], 320), ([path, later_path], 1), ([path, later_path], 0)):
        run_cli("collect", *paths, "--keep-untagged", *flags)
        pipeline.start_trainer()
        pipeline.start_worker()
        pipeline.run_until_idle()
        assert pipeline.get_labeled_count() == expected_count
        assert pipeline.services["worker"].report.posts_without_model == (200 if expected_count == 320 else 0)
        pipeline.close()
    assert read_labeled_ids(log) == [*(item.id for item in posts), "1320"]
    models = [record["model"] for record in read_records(log)]
    assert models == [None] * 200 + ["000001"] * 50 + ["000002"] * 50 + ["000003"] * 21
    assert [(label["label"], label["from"]) for label in read_records(log)[-1]["labels"]] == [("golf", "text")]
    status = json.loads(run_cli("status", "--json", *flags).stdout)
    assert (status["model"], status["lag"]) == ("000003", {"workers": 0, "trainer": 0})
    assert status["accuracy"]["f05"] > 0.9


@pytest.mark.kafka
@pytest.mark.xdist_group("kafka")
@pytest.mark.parametrize("settings", ["kafka"], indirect=True)
def test_two_workers_label_every_post_once_with_one_named_model(log, flags, tmp_path):
    posts = make_feed(320)
    (tmp_path / "tweetcat.toml").write_text('[categories.kitchen]\nkeywords = ["oven"]')
    options = "--workers", 2, "--config", tmp_path / "tweetcat.toml", "--no-dashboard", *flags
    assert "Labelled 320 posts" in run_process("run", write_tweets(tmp_path / "posts.jsonl", posts), *options).stdout
    assert read_labeled_ids(log) == [item.id for item in posts]
    assert {record["named_model"] for record in read_records(log)} == {
        Registry(log, NAMED_MODELS).read_catalog().current.name
    }


@on_sqlite
def test_the_trainer_cannot_run_ahead_of_the_workers_and_inflate_live_accuracy(pipeline, log):
    """Each post has unique words and one of four tags at random, so only a leak could beat chance."""
    pipeline.start_trainer()
    pipeline.start_worker()
    pipeline.append_posts(make_feed(300, random_tags=True))
    pipeline.run_until_idle()
    pipeline.stop_service("worker")
    pipeline.append_posts(make_feed(1000, first=300, random_tags=True))
    pipeline.run_steps(10)
    assert pipeline.services["trainer"].report.posts == 300
    pipeline.start_worker()
    pipeline.run_until_idle()
    counts = [counts for tally in read_records(log, Topic.TALLIES) for counts in tally["categories"].values()]
    true_positives, predicted, support = map(sum, zip(*counts, strict=True))
    assert support == 1000
    assert true_positives <= 0.35 * predicted + 10


def test_a_new_hashtag_labels_untagged_posts_with_no_refit(pipeline, log):
    pipeline.start_trainer()
    pipeline.start_worker()
    chess_posts = make_feed(30, first=200, topics={"chess": ["rook", "pawn", "bishop", "gambit"]})
    for posts in (make_feed(200), chess_posts, [make_post(230, "what a day for rook pawn gambit")]):
        pipeline.append_posts(posts)
        pipeline.run_until_idle()
    (probe,) = [record for record in read_records(log) if record["id"] == "1230"]
    assert (probe["model"], [label["label"] for label in probe["labels"]]) == ("000001", ["chess"])


@on_sqlite
def test_tail_follows_the_topic_until_it_is_terminated(log, flags, start):
    append_records(log, Topic.LABELED, build_labeled_records(make_feed(1), [[]], None))
    tail = start("tail", "--from-start", *flags)
    wait_until(lambda: '"id":"1000"' in tail.output.read_text(), "the first record")
    append_records(log, Topic.LABELED, build_labeled_records(make_feed(1, first=1), [[]], None))
    wait_until(lambda: '"id":"1001"' in tail.output.read_text(), "the second record")
    tail.terminate()
    assert tail.wait(60) == 0


@pytest.mark.faults
@on_sqlite
def test_killing_any_service_loses_and_repeats_nothing(log, flags, start, tmp_path):
    posts, generator = make_feed(900), random.Random(1)
    command = "run", write_tweets(tmp_path / "posts.jsonl", posts), "--method", "paper", "--no-dashboard", *flags
    for service_name in ("worker", "trainer", "collector"):
        target_count = len(read_records(log)) + generator.randrange(100, 200)
        run = start(*command)
        wait_until(lambda: len(read_records(log)) >= target_count, "progress")  # noqa: B023
        services = read_pids(log) | {"collector": run.pid}
        os.kill(services[service_name], signal.SIGKILL)
        assert run.wait(60) != 0
        if service_name != "collector":
            assert run.output.read_text().splitlines()[-1].startswith(f"Error: The {service_name} stopped.")
        wait_until(lambda: not any(map(is_running, services.values())), "the services to end")  # noqa: B023
    run_process(*command)
    assert read_labeled_ids(log) == sorted(item.id for item in posts)
    assert log.lag(Topic.LABELED, TRAINER_GROUP) == 0
    assert 750 < Registry(log).read_catalog().current.posts_seen <= 900


@on_sqlite
@pytest.mark.parametrize("number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.faults)])
def test_a_signal_stops_everything_cleanly(log, flags, start, tmp_path, number):
    run = start("run", write_tweets(tmp_path / "posts.jsonl", make_feed(50)), "--speed", 1, "--no-dashboard", *flags)
    wait_until(lambda: len(read_pids(log)) == 4 and read_records(log), "the services")
    run.send_signal(number)
    assert run.wait(60) == 0
    assert "The same command carries on" in run.output.read_text()
    assert [report.running for report in read_reports(log)] == [False] * 4


@pytest.mark.faults
@on_sqlite
def test_closing_its_terminal_stops_run_cleanly(log, flags, tmp_path):
    path, (terminal, device) = write_tweets(tmp_path / "posts.jsonl", make_feed(50)), os.openpty()
    command = [*COMMAND, *map(str, ["run", path, "--speed", 1, "--no-dashboard", *flags])]
    with subprocess.Popen(command, stdin=device, stdout=device, stderr=device) as run:
        try:
            wait_until(lambda: len(read_pids(log)) == 4 and read_records(log), "the services")
        finally:
            os.close(device)
            os.close(terminal)
            run.send_signal(signal.SIGHUP)
        assert run.wait(60) == 0
    assert [report.running for report in read_reports(log)] == [False] * 4


@on_sqlite
def test_a_childs_failure_is_one_line(log, flags, tmp_path):
    with log.open_writer("trainer"):
        result = run_process(
            "run", write_tweets(tmp_path / "a.jsonl", make_feed(5)), "--no-dashboard", *flags, check=False
        )
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert line.startswith("Error: The trainer stopped. Another process is already running as trainer")


@pytest.mark.parametrize(
    "arguments", [["run", "absent.jsonl"], ["run"], ["status"], ["tail", "--from-start", "--no-follow"]]
)
def test_a_usage_error_gets_one_line_and_makes_no_home(tmp_path, arguments):
    result = run_cli(*arguments, cwd=tmp_path, check=False)
    assert (result.returncode, len(result.stderr.splitlines()), list(tmp_path.iterdir())) == (1, 1, [])


def test_the_demo_starts_from_an_empty_separate_home(tmp_path):
    (tmp_path / "tweetcat.toml").write_text('language = "fi"\nhome = "real"')
    (tmp_path / ".tweetcat-demo").mkdir()
    (tmp_path / ".tweetcat-demo" / "stale").touch()
    result = run_process("demo", cwd=tmp_path)
    assert "Dashboard: http://127.0.0.1:" in result.stderr
    assert "model-written" in result.stderr
    assert len(result.stdout.split("post with no hashtag\n")[1].split("\n\n")[0].splitlines()) >= 5
    assert sorted(path.name for path in tmp_path.iterdir()) == [".tweetcat-demo", "tweetcat.toml"]
    assert not (tmp_path / ".tweetcat-demo" / "stale").exists()


@on_sqlite
def test_a_dashboard_port_that_is_taken_is_one_line(flags, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        result = run_process(
            "run", write_tweets(tmp_path / "a.jsonl", make_feed(5)), "--port", port, *flags, check=False
        )
    (line,) = result.stderr.splitlines()
    assert (result.returncode, line.startswith(f"Error: Cannot listen on 127.0.0.1:{port}")) == (1, True)


def test_a_child_sends_its_error_through_the_channel_and_not_standard_error(tmp_path):
    (tmp_path / "file").touch()
    command = [sys.executable, "-m", "tweetcat_app.child", "worker", "--home", tmp_path / "file"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        assert channel.receive_message(child.stdout).error.startswith("Cannot use the log")
        assert (child.wait(60), child.stderr.read()) == (1, b"")


@on_sqlite
def test_on_a_terminal_the_dashboard_stays_up_after_the_last_post(log, flags, tmp_path):
    path, (terminal, device) = write_tweets(tmp_path / "posts.jsonl", make_feed(5)), os.openpty()
    with (
        subprocess.Popen([*COMMAND, *map(str, ["run", path, *flags])], stdout=device) as run,
        os.fdopen(terminal) as output,
    ):
        os.close(device)
        try:
            address = next(line for line in output if "stays up" in line).split()[5]
            with urllib.request.urlopen(f"{address.rstrip('/')}/healthz", timeout=60) as response:
                assert response.status == 200
        finally:
            run.send_signal(signal.SIGINT)
        assert run.wait(60) == 0
    assert len(read_records(log)) == 5


@on_sqlite
def test_with_no_input_it_serves_the_home_and_a_later_category_gets_the_untagged_posts(log, flags, start, tmp_path):
    posts = [*make_feed(20), make_post(20, "we had soup and bread for dinner at home")]
    run_process("run", write_tweets(tmp_path / "posts.jsonl", posts), "--no-dashboard", *flags)
    assert len(read_records(log)) == 20
    run = start("run", "--no-dashboard", *flags)
    with FeedbackStore(log) as store:
        store.define_category("meals", Definition(keywords=("soup", "dinner")))
    wait_until(lambda: len(read_records(log)) == 21, "the untagged post")
    run.terminate()
    assert run.wait(60) == 0
    assert read_labeled_ids(log) == [post.id for post in posts]
    assert [label["label"] for label in read_records(log)[-1]["labels"]] == ["meals"]


def test_a_spike_in_a_files_last_minutes_is_raised_and_delivered_before_run_ends(tmp_path, monkeypatch, webhook):
    monkeypatch.setenv("TWEETCAT_ALERT_WEBHOOK", f"http://127.0.0.1:{webhook.server_port}/")
    feed = generate_spike_feed(datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - timedelta(hours=49))
    quiet = feed[: 48 * 40]
    last = quiet[-1].created_at + timedelta(minutes=5)
    storm = [replace(item, created_at=last) for item in feed[48 * 40 :]]
    posts = [replace(item, labels=[], model=None) for item in (*quiet, *storm)]
    home = "--home", tmp_path / "home"
    run_process("run", write_posts(tmp_path / "posts.jsonl", posts), "--keep-untagged", "--no-dashboard", *home)
    alerts = parse_json_lines(run_cli("tail", "--topic", "alerts", "--from-start", "--no-follow", *home).stdout)
    assert [(alert["category"], len(alert["examples"])) for alert in alerts] == [("storm", 3)]
    failed_attempt, retry = webhook.received
    assert retry == failed_attempt
    assert retry["text"].startswith("Spike: storm")
