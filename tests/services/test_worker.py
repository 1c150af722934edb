import json
import socket
import subprocess
import sys
from urllib.error import HTTPError
from urllib.request import urlopen

import msgspec
import pytest
from hypothesis import given
from hypothesis import settings as property_settings
from hypothesis import strategies as st

from tests.services.feed import append_records, make_feed, make_post, on_sqlite, publish_model, read_records
from tests.support import FakeClock, find_free_port, parse_json_lines, run_cli
from tweetcat.control.reports import Report, Tally, read_reports, write_report
from tweetcat.control.service import Service
from tweetcat.labeling import ActiveModels, build_labeled_records
from tweetcat.log import Batch, Topic
from tweetcat.models.counts import Counts, sum_counts
from tweetcat.records import MAX_RECORD_BYTES, Post, encode
from tweetcat.runtime.health import serve_monitoring
from tweetcat.runtime.sockets import get_url
from tweetcat_worker.accuracy import HALF_LIFE_POSTS, RollingAccuracy
from tweetcat_worker.decoding import decode_posts
from tweetcat_worker.scoring import BatchLabeler

BAD_RECORDS = {
    b'{"id": "1", "text": "cut sh': "invalid JSON",
    b'{"id": "1", "text": "\xff"}': "invalid UTF-8",
    None: "null value",
    b'{"id": "1", "text": "' + b"x" * MAX_RECORD_BYTES + b'"}': "oversized",
    b'{"id": 1, "text": "a number for an id"}': "not a post",
    b'{"id": "1"}': "not a post",
    b'{"schema": 2, "id": "1", "text": "from the future"}': "not a post",
    b'{"id": "1", "text": "", "more": ' + b"[" * 5000 + b"]" * 5000 + b"}": "invalid JSON",
}


def make_batch(values):
    return Batch(list(values), [0] * len(values), list(range(len(values))))


def fetch_response(port, path):
    try:
        with urlopen(f"http://127.0.0.1:{port}{path}", timeout=30) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()


@pytest.mark.parametrize(("value", "reason"), BAD_RECORDS.items(), ids=BAD_RECORDS.values())
def test_an_invalid_record_becomes_a_dead_letter_and_the_rest_are_decoded(value, reason):
    valid_posts = make_feed(2)
    posts, (dead_letter,) = decode_posts(make_batch([encode(valid_posts[0]), value, encode(valid_posts[1])]))
    assert list(map(encode, posts)) == list(map(encode, valid_posts))
    assert dead_letter.reason.startswith(reason)
    assert (dead_letter.service, dead_letter.topic, dead_letter.offset) == ("worker", "posts", 1)


@property_settings(derandomize=True, deadline=None)
@given(st.lists(st.none() | st.binary() | st.text().map(lambda text: encode({"id": "1", "text": text}))))
def test_every_record_is_a_post_or_a_dead_letter(values):
    posts, letters = decode_posts(make_batch(values))
    assert len(posts) + len(letters) == len(values)


def test_another_producers_posts_are_normalized():
    documents = [
        {"id": "1", "text": "Fine #Golf", "created_at": "2024-03-01T10:00:00"},
        {"id": "2", "text": "", "hashtags": ["#Golf", "golf"]},
    ]
    posts, _ = decode_posts(make_batch(list(map(encode, documents))))
    assert [item.hashtags for item in posts] == [("golf",), ("golf",)]
    assert encode(posts[0].created_at) == b'"2024-03-01T10:00:00Z"'


def test_a_tally_scores_predictions_with_the_tags_hidden(paper_model):
    posts = [make_post(n, "putt fairway birdie", tags) for n, tags in enumerate([["golf"], ["storm", "rare"], []])]
    labeler = BatchLabeler(ActiveModels(paper_model))
    labeler.label_posts(posts[2:])
    assert labeler.create_tally() is None
    assert [record.id for item in posts[:2] for record in labeler.label_posts([item])] == ["1000", "1001"]
    tally = labeler.create_tally()
    assert tally.categories == {"golf": Counts(1, 2, 1), "storm": Counts(0, 0, 1), "rare": Counts(0, 0, 1)}
    assert (tally.posts, tally.missed) == (2, [("1001", "storm"), ("1001", "rare")])


def test_rolling_accuracy_decays_and_keeps_its_totals_with_unbounded_tags():
    rolling = RollingAccuracy({})
    for step in range(400):
        counts = {f"tag{step}-{n}": Counts(0, 0, 1) for n in range(100)} | {"golf": Counts(50, 100, 100)}
        rolling.add(Tally(model="1", posted_at=0, labeled_at=0, posts=HALF_LIFE_POSTS, categories=counts))
    top_counts = rolling.get_counts(20)
    assert (len(top_counts), next(iter(top_counts))) == (21, "golf")
    assert sum_counts(top_counts.values()) == Counts(pytest.approx(100), pytest.approx(200), pytest.approx(400))


@on_sqlite
def test_a_batch_that_is_read_again_is_counted_once(pipeline, log, paper_model, tmp_path, monkeypatch):
    posts, label_posts = make_feed(20, first=500), BatchLabeler.label_posts
    publish_model(log, paper_model, tmp_path)
    pipeline.append_posts(posts)
    pipeline.start_worker()

    def erase_and_label(labeler, chunk):
        log.erase([posts[0].id])
        return label_posts(labeler, chunk)

    with monkeypatch.context() as patch:
        patch.setattr(BatchLabeler, "label_posts", erase_and_label)
        pipeline.run_steps(1)
    assert (pipeline.get_labeled_count(), read_records(log)) == (0, [])
    pipeline.run_steps(2)
    assert pipeline.get_labeled_count() == len(read_records(log)) == 19
    assert sum_counts(pipeline.services["worker"].report.accuracy.values()).support == pytest.approx(19)


def test_the_service_warms_up_swaps_models_and_reports(pipeline, log, flags, paper_model, tmp_path):
    pipeline.start_worker()
    append_records(log, Topic.POSTS, [*make_feed(10), b"junk"])
    pipeline.run_until_idle()
    assert pipeline.services["worker"].check_health() == (True, "warming up, and no trainer is running")
    publish_model(log, paper_model, tmp_path)
    pipeline.append_posts(make_feed(30, first=500))
    pipeline.run_until_idle()
    assert [pipeline.get_metric("worker", name) for name in ("model_version", "live_true_total")] == [1, 30]
    assert pipeline.get_metric("worker", "live_f05") > 0.9
    pipeline.stop_service("worker")

    tail = "tail", "--from-start", "--no-follow", *flags
    printed = sorted(parse_json_lines(run_cli(*tail).stdout), key=lambda record: record["id"])
    assert [record["model"] for record in printed] == [None] * 10 + ["000001"] * 30
    dead_letters = parse_json_lines(run_cli(*tail, "--topic", "dead-letters").stdout)
    assert [dead_letter["payload"] for dead_letter in dead_letters] == ["junk"]
    status = json.loads(run_cli("status", "--json", *flags).stdout)
    assert (status["model"], status["lag"]["workers"], status["services"][0]["posts"]) == ("000001", 0, 40)
    assert status["accuracy"]["categories"]["golf"]["f05"] > 0.9
    assert "with their tags hidden" in run_cli("status", *flags).stdout


@on_sqlite
def test_health_fails_on_lag_without_progress_and_recovers(log, settings):
    port, clock = find_free_port(), FakeClock()
    with Service("worker", log, settings, port, clock=clock, threaded=False) as service:
        service.watch_lag(7, progressed=False)
        clock.advance(settings.stall_seconds + 1)
        service.report_now()
        assert fetch_response(port, "/healthz")[0] == 503
        assert "no progress" in read_reports(log)[0].message
        service.watch_lag(7, progressed=True)
        assert fetch_response(port, "/healthz")[0] == 200
        assert 'tweetcat_lag_records{service="worker"} 7' in fetch_response(port, "/metrics")[1]
        result = run_cli("serve", "worker", "--port", port, "--home", settings.home, check=False)
        assert "Choose another --port" in result.stderr


def test_monitoring_listens_on_ipv6():
    try:
        with socket.create_server(("::1", 0), family=socket.AF_INET6) as probe:
            port, url = probe.getsockname()[1], get_url("::1", probe)
    except OSError:
        pytest.skip("there is no IPv6 loopback")
    with serve_monitoring("::1", port, lambda: b"up 1", lambda: (True, "ok")), urlopen(f"{url}/metrics") as response:
        assert response.read() == b"up 1"


@on_sqlite
def test_old_heartbeats_are_pruned_except_the_last_of_each_service(log, settings):
    for name in ("worker", "collector"):
        write_report(log, Report(service=name, instance="old", started_at=0, updated_at=1))
    with Service("worker", log, settings, threaded=False) as service:
        service.report_now()
        assert [report.name for report in read_reports(log)] == ["collector/old", service.report.name]


def test_a_service_that_is_stuck_still_ends_on_a_signal():
    stuck = "with stop_on_signals(threading.Event(), 0.1): signal.raise_signal(signal.SIGTERM); time.sleep(600)"
    program = f"import signal, threading, time; from tweetcat.runtime.signals import stop_on_signals\n{stuck}"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr[:25]) == (1, "Stopped without finishing")


def test_a_labelled_record_has_every_field_of_its_post():
    post = Post(**{name: f"value of {name}" for name in Post.__struct_fields__ if name != "schema"})
    (record,) = build_labeled_records([post], [[]], None)
    assert msgspec.structs.asdict(post).items() <= msgspec.structs.asdict(record).items()
