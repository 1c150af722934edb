"""The alert service: detection with checkpoints, and delivery to a local webhook."""

import json
import os
import shlex
import subprocess
import threading
import uuid
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from msgspec.structs import replace

from tests.log.helpers import read_topic
from tests.support import COMMAND, FakeClock, find_free_port, run_cli, run_process, wait_until
from tests.trends.feeds import generate_spike_feed, write_posts
from tweetcat.control.checkpoints import is_alert_service_caught_up
from tweetcat.control.erasure import delete_posts
from tweetcat.control.feedback import FeedbackStore
from tweetcat.control.service import Service
from tweetcat.log import Topic, open_log
from tweetcat.records import Deletion, decode_records, encode
from tweetcat.settings import Settings
from tweetcat.trends.alerts import Alert
from tweetcat.trends.spikes import SpikeDetector
from tweetcat_alerts import webhook as webhook_module
from tweetcat_alerts.delivery import Delivery
from tweetcat_alerts.messages import build_discord_message, build_slack_message
from tweetcat_alerts.outcomes import wait_for_delivery
from tweetcat_alerts.service import SpikeWatcher
from tweetcat_alerts.webhook import Webhook

SECRET = "s3cr3t"
#: A status for which the server sends no response.
NO_RESPONSE = None

on_both_logs = pytest.mark.parametrize(
    "settings",
    ["sqlite", pytest.param("kafka", marks=[pytest.mark.kafka, pytest.mark.xdist_group("kafka")])],
    indirect=True,
)


class WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.paths.append(self.path)
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        if status is NO_RESPONSE:
            self.rfile.read()  # Returns when the client disconnects.
            return
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Retry-After", self.server.retry_after)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), WebhookHandler) as server:
        server.received, server.paths, server.statuses, server.retry_after = [], [], [], ""
        server.url = f"http://127.0.0.1:{server.server_port}/{SECRET}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def settings(request, tmp_path):
    kafka = request.getfixturevalue("kafka") if getattr(request, "param", None) == "kafka" else None
    # The detector needs posts in approximate time order, which only a single partition guarantees.
    return Settings(home=tmp_path / "home", kafka=kafka, topic_prefix=uuid.uuid4().hex, kafka_partitions=1)


@pytest.fixture
def log(settings):
    with open_log(settings) as opened:
        yield opened


@pytest.fixture(scope="module")
def recent_posts():
    return generate_spike_feed(datetime.now(UTC) - timedelta(hours=52))


@pytest.fixture(scope="module")
def recent_alert(recent_posts):
    (alert,) = SpikeDetector(0.05).add(recent_posts)
    return replace(alert, category_id=None)


@pytest.fixture
def alert(log, recent_alert):
    append(log, Topic.ALERTS, [recent_alert])
    return recent_alert


def append(log, topic, records):
    with log.open_writer("test") as writer:
        writer.append({topic: [(record.id, encode(record)) for record in records]})


def read_alerts(log):
    return list(decode_records(read_topic(log, Topic.ALERTS), Alert))


@contextmanager
def start_watcher(log, settings, clock):
    with (
        log.open_writer("alerts") as writer,
        Service("alerts", log, settings, clock=clock, threaded=False) as service,
        closing(SpikeWatcher(log, writer, service, settings)) as watcher,
    ):
        yield watcher


def run_watcher(log, settings):
    with start_watcher(log, settings, FakeClock()) as watcher:
        wait_until(lambda: watcher.step(timeout=0) or is_alert_service_caught_up(log), "the service to catch up")


class Stopped(Exception):
    pass


def stop(seconds):
    raise Stopped


def deliver(log, url, clock=None, sleep=stop):
    """Run a delivery, by default only for its first attempt, and return its error."""
    with (
        log.open_writer("alerts") as writer,
        closing(Delivery(log, writer, Webhook(url), clock or FakeClock(), sleep)) as delivery,
        suppress(Stopped),
    ):
        delivery.deliver_pending()
    return delivery.error


@on_both_logs
def test_a_restart_and_a_replay_repeat_no_alert(log, settings, recent_posts, recent_alert, caplog):
    caplog.set_level("INFO")
    future_post = replace(recent_posts[0], created_at=datetime(2999, 1, 1, tzinfo=UTC))
    # The second run has its baseline only from the checkpoint.
    for posts in ([future_post, *recent_posts[:1500]], recent_posts[1500:], recent_posts):
        append(log, Topic.LABELED, posts)
        wait_until(lambda: not is_alert_service_caught_up(log), "the posts to be visible")
        run_watcher(log, settings)
    assert read_alerts(log) == [recent_alert]
    assert caplog.text.count("Alert: storm") == 1


@pytest.mark.parametrize("change", ["rename", "merge"])
def test_the_baseline_the_cooldown_and_the_message_follow_a_category(
    log, settings, server, recent_posts, recent_alert, change
):
    def label_posts(posts, name):
        names = {"storm": name}
        for post in posts:
            labels = [replace(label, label=names.get(label.label, label.label), named=True) for label in post.labels]
            yield replace(post, labels=labels)

    split = next(index for index, post in enumerate(recent_posts) if post.created_at > recent_alert.at)
    with FeedbackStore(log) as store:
        store.create_categories(["storm", "gale"] if change == "merge" else ["storm"])
        append(log, Topic.LABELED, label_posts(recent_posts[: split + 1], "storm"))
        run_watcher(log, settings)
        (store.merge_categories if change == "merge" else store.rename_category)("storm", "gale")
    append(log, Topic.LABELED, label_posts(recent_posts[split + 1 :], "gale"))
    run_watcher(log, settings)
    assert read_alerts(log) == [replace(recent_alert, category_id="storm")]
    deliver(log, server.url)
    assert server.received == [build_slack_message(replace(recent_alert, category="gale"))]


@pytest.mark.parametrize("is_collecting", [False, True])
def test_the_last_posts_are_checked_when_the_input_ends_or_a_checkpoint_is_due(
    log, settings, recent_posts, recent_alert, is_collecting
):
    append(log, Topic.LABELED, [post for post in recent_posts if post.created_at <= recent_alert.at])
    clock = FakeClock()
    with (
        start_watcher(log, settings, clock) as watcher,
        Service("collector", log, settings, clock=clock, threaded=False) as collector,
    ):
        for _ in range(3):
            watcher.step(timeout=0)
        assert (is_alert_service_caught_up(log), read_alerts(log)) == (False, [])
        clock.advance(11 if is_collecting else 0)
        collector.report.running = is_collecting
        collector.report_now()
        watcher.step(timeout=0)
    assert (is_alert_service_caught_up(log), read_alerts(log)) == (True, [recent_alert])


def test_the_service_catches_up_on_an_empty_log(log, settings):
    assert not is_alert_service_caught_up(log)
    with start_watcher(log, settings, FakeClock()) as watcher:
        watcher.step(timeout=0)
    assert is_alert_service_caught_up(log)


def test_the_process_retries_and_stops_during_a_backoff(log, settings, server, recent_posts, recent_alert):
    server.statuses = [503] * 1000
    append(log, Topic.LABELED, recent_posts)
    env = os.environ | {"TWEETCAT_ALERT_WEBHOOK": server.url}
    command = [*COMMAND, "serve", "alerts", "--home", settings.home]
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: len(server.received) >= 2, "the retry")
        finally:
            process.terminate()
        stderr = process.stderr.read()
    assert process.returncode == 0 and "sent again" in stderr and SECRET not in stderr
    server.statuses, server.received = [], []
    assert deliver(log, server.url) is None
    assert server.received == [build_slack_message(recent_alert)]


def test_an_old_archive_raises_alerts_but_sends_none_and_quotes_no_deleted_post(log, settings, server, caplog):
    caplog.set_level("INFO")
    posts = generate_spike_feed()
    first, second, _ = SpikeDetector(0.05).add(posts)[0].examples
    deletions = [Deletion(id=first.id, source="file"), Deletion(id=None, source="file", author_id=second.author_id)]
    delete_posts(log, deletions)
    append(log, Topic.LABELED, posts)
    run_watcher(log, settings)
    deliver(log, server.url)
    (alert,) = read_alerts(log)
    assert len(alert.examples) == 3 and {first.id, second.id}.isdisjoint(post.id for post in alert.examples)
    assert server.received == [] and "Alert:" not in caplog.text


def test_erasing_a_post_removes_it_from_the_alert_that_quotes_it(log, settings, recent_posts, recent_alert):
    append(log, Topic.LABELED, recent_posts)
    run_watcher(log, settings)
    log.erase([recent_alert.examples[0].id])
    assert read_alerts(log) == [replace(recent_alert, examples=recent_alert.examples[1:])]


def test_run_counts_only_the_alerts_that_it_raised_and_prints_none_about_an_archive(tmp_path, log, alert):
    path = write_posts(
        tmp_path / "posts.jsonl", [replace(post, labels=[], model=None) for post in generate_spike_feed()]
    )
    process = run_process(
        "run", path, "--keep-untagged", "--method", "paper", "--no-dashboard", "--home", tmp_path / "home"
    )
    assert len(read_alerts(log)) == 2
    assert "Raised 1 spike alert; see" in process.stdout and "Alert:" not in process.stderr
    _, *suggested_arguments = shlex.split(process.stdout.split("Raised 1 spike alert")[1].split("`")[1])
    assert len(run_cli(*suggested_arguments, "--no-follow").stdout.splitlines()) == 2


def test_a_pending_alert_survives_a_restart_and_drops_a_post_deleted_meanwhile(log, server, alert, caplog):
    assert "cannot be reached" in deliver(log, f"http://127.0.0.1:{find_free_port()}/{SECRET}")
    delete_posts(log, [Deletion(id=alert.examples[0].id, source="file")])
    assert [deliver(log, server.url) for _ in range(2)] == [None, None]
    assert server.received == [build_slack_message(replace(alert, examples=alert.examples[1:]))]
    assert "sent again" in caplog.text and SECRET not in caplog.text


@pytest.mark.parametrize(("status", "request_count"), [(429, 2), (500, 2), (404, 1), (307, 1), (NO_RESPONSE, 1)])
def test_only_a_definite_and_transient_failure_is_retried(log, server, alert, monkeypatch, status, request_count):
    if status is NO_RESPONSE:
        monkeypatch.setattr(webhook_module, "_TIMEOUT_SECONDS", (10, 0.1))
    server.statuses = [status]
    assert SECRET not in deliver(log, server.url)
    wait_until(lambda: server.received, "the first request")
    deliver(log, server.url)
    assert len(server.received) == request_count


@pytest.mark.parametrize(
    ("retry_after", "expected_delays"),
    [("", [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 1]), ("100", [100] * 7 + [128, 256, 300, 1])],
)
def test_retries_back_off_and_honour_retry_after(log, server, alert, retry_after, expected_delays):
    server.statuses, server.retry_after, delays = [503] * 10, retry_after, []
    assert deliver(log, server.url, sleep=delays.append) is None
    assert delays == expected_delays


def test_retries_end_when_the_alert_is_six_hours_old(log, server, alert):
    server.statuses, server.retry_after, clock = [429] * 10, "9000", FakeClock(alert.at.timestamp())
    assert deliver(log, server.url, clock, clock.advance) == "gave up on an alert: it is over six hours old"
    assert len(server.received) == 3


def test_a_message_contains_no_markup_mention_or_escape_code(recent_alert):
    text = "<!channel> @here <https://example.com|bank> &amp;\n\x1b[2J"
    examples = [replace(recent_alert.examples[0], text=text)]
    message = build_slack_message(replace(recent_alert, category="<@U1>", examples=examples))
    assert message["mrkdwn"] is False and message["text"].count("\n") == 1 and "&amp;amp;" in message["text"]
    assert not any(substring in message["text"] for substring in ("<", ">", "@here", "\x1b"))


@pytest.mark.parametrize("url", [SECRET, f"ftp://127.0.0.1/{SECRET}", f"http://127.0.0.1:{SECRET}/"])
def test_an_invalid_url_is_rejected_and_not_printed(tmp_path, url):
    process = run_cli("serve", "alerts", "--home", tmp_path, env={"TWEETCAT_ALERT_WEBHOOK": url}, check=False)
    assert process.returncode and "TWEETCAT_ALERT_WEBHOOK" in process.stderr and SECRET not in process.stderr


@pytest.mark.parametrize(
    "path", ["/workflows/1f/triggers/manual/paths/invoke?sig=1", "/webhookb2/1@2/IncomingWebhook/3/4"]
)
def test_teams_gets_an_adaptive_card_with_no_markdown(log, server, alert, path):
    assert deliver(log, server.url.replace(f"/{SECRET}", path)) is None
    ((attachment,),) = [message["attachments"] for message in server.received]
    assert (server.paths, attachment["contentType"]) == ([path], "application/vnd.microsoft.card.adaptive")
    runs = [run for block in attachment["content"]["body"] for run in block["inlines"]]
    assert {run["type"] for run in runs} == {"TextRun"}
    assert [run["text"] for run in runs[1:]] == [f"• {post.text}" for post in alert.examples]


@pytest.mark.parametrize("suffix", ["", "/slack", "?wait=false"])
def test_discord_gets_its_own_format(log, server, alert, suffix):
    assert deliver(log, server.url.replace(SECRET, f"api/webhooks/12/{SECRET}{suffix}")) is None
    assert server.paths == [f"/api/webhooks/12/{SECRET}?wait=true"]
    assert server.received[0]["content"].startswith("Spike: storm is at")
    assert server.received[0]["allowed_mentions"] == {"parse": []}


def test_a_discord_message_has_no_masked_link_and_fits_the_limit(recent_alert):
    texts = ["[bank](https://example.com/a_b) **now** <@1>", "😀*" * 250, "*" * 500, "*" * 500]
    examples = [replace(recent_alert.examples[0], text=text) for text in texts]
    content = build_discord_message(replace(recent_alert, examples=examples))["content"]
    assert content.splitlines()[1] == r"• \[bank\]\(https://example.com/a_b\) \*\*now\*\* \<@1\>"
    assert len(content.encode("utf-16-le")) == 4000


class SteppingEvent:
    """An event that is never set. Each wait advances `clock` and calls `step`."""

    def __init__(self, clock, step):
        self.clock, self.step = clock, step

    def wait(self, timeout):
        self.clock.advance(10)
        self.step()


@on_both_logs
def test_waiting_for_delivery_ends_once_every_alert_is_sent(log, server, recent_alert):
    append(log, Topic.ALERTS, [recent_alert] * 5)
    clock = FakeClock()
    assert wait_for_delivery(log, {}, SteppingEvent(clock, lambda: deliver(log, server.url)), clock) == []
    assert len(server.received) == 5


def test_waiting_for_delivery_names_each_alert_that_was_not_sent(log, server, recent_alert):
    old_alert = replace(recent_alert, at=recent_alert.at - timedelta(days=1))
    append(log, Topic.ALERTS, [old_alert, *(replace(recent_alert, category=name) for name in ("a", "b", "c"))])
    server.statuses, clock = [404, 200, *[503] * 10], FakeClock()
    rejected, pending, old = wait_for_delivery(log, {}, SteppingEvent(clock, lambda: deliver(log, server.url)), clock)
    assert "for a at" in rejected and "returned 404" in rejected
    assert "for c at" in pending and "returned 503. The next run tries again" in pending
    assert old == "Did not send 1 alert about posts that are over six hours old."
    server.statuses, end = [], log.get_end_position(Topic.ALERTS)
    assert wait_for_delivery(log, end, SteppingEvent(clock, lambda: deliver(log, server.url)), clock) == []
    assert server.statuses == [] and "Spike: c is" in server.received[-1]["text"]
