"""Posts, the event stream and the export, on logs that the tests write."""

import csv
import io
import json
import socket
import time
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice

import pytest

from tests.dashboard.running import (
    InProcessDashboard,
    append_deletion,
    append_records,
    make_dashboard_process,
    make_labeled_record,
    on_both_logs,
)
from tweetcat.control.reports import Tally
from tweetcat.log import Topic, open_log
from tweetcat.models.counts import Counts
from tweetcat.models.f_score import compute_f_beta
from tweetcat.records import encode, make_dead_letter


def export_rows(server, **query):
    body = server.get("/v1/export.csv", **query).content.decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(body, newline="")))


def iter_events(response):
    event = {}
    for line in response.iter_lines(chunk_size=1):
        name, _, value = line.decode().partition(": ")
        if name:
            event[name] = value
        elif event:
            yield event
            event = {}


def open_stream(server, headers=None, **query):
    return server.http.get(server.url + "/v1/stream", params=query, headers=headers, stream=True, timeout=120)


@pytest.mark.faults
@on_both_logs
def test_history_survives_a_crash_and_counts_each_post_once(settings, writer):
    env = {"TWEETCAT_KAFKA": settings.kafka or "", "TWEETCAT_TOPIC_PREFIX": settings.topic_prefix}
    with make_dashboard_process("--home", settings.home, env=env) as server:
        append_records(writer, [make_labeled_record(n, labels=["golf"]) for n in range(12_000)])
        server.wait_for_posts(1)
        server.kill_and_restart()
        append_records(writer, [make_labeled_record(12_000, labels=["golf"])])
        server.wait_for_posts(12_001)
        assert server.get_json("categories")["categories"][0]["posts"] == 12_001
        assert sorted(int(row["id"]) for row in export_rows(server)) == list(range(12_001))


def test_a_failed_batch_is_recorded_once_after_a_restart(writer, server, monkeypatch):
    append_records(writer, [make_labeled_record(1, labels=["golf"])])
    server.step()
    append_records(writer, [make_labeled_record(2, labels=["golf"])])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("tweetcat_dashboard.history.rows.add_post_counts", lambda *_, **__: 1 / 0)
        server.step()
    server.restart()
    server.step()
    assert [row["id"] for row in export_rows(server)] == ["1", "2"]
    assert server.get_json("categories")["categories"][0]["posts"] == 2
    append_deletion(writer, "1")
    server.step()
    assert [server.get_json("status")[key] for key in ("posts", "remembered")] == [2, 1]


def test_a_post_keeps_its_language(writer, server):
    append_records(writer, [make_labeled_record(1), make_labeled_record(2, language="fi")])
    server.step()
    assert [post.get("language") for post in server.get_json("posts")["posts"]] == ["fi", None]


@on_both_logs
def test_an_inactive_account_leaves_the_api_and_the_export(writer, server):
    append_records(
        writer,
        [
            make_labeled_record(1, "gone quiet", author_id="did:plc:gone"),
            make_labeled_record(2, author_id="did:plc:stays"),
        ],
    )
    server.wait_for_posts(2)
    append_deletion(writer, author_id="did:plc:gone", reason="account")
    server.wait_until(lambda: server.get_json("count") == {"count": 1}, "the deletion")
    assert [post["id"] for post in server.get_json("posts")["posts"]] == ["2"]
    assert "gone" not in server.get("/v1/export.csv").text


def test_content_labels_are_marked_in_the_api_and_the_export(writer, server):
    label_sets = [("porn", "nudity"), ("spoiler",)]
    append_records(
        writer,
        [
            make_labeled_record(0),
            *(make_labeled_record(n, content_labels=content_labels) for n, content_labels in enumerate(label_sets, 1)),
        ],
    )
    server.wait_for_posts(3)
    page = server.get_json("posts")
    assert [post.get("content_labels") for post in page["posts"]] == [["spoiler"], ["porn", "nudity"], None]
    assert page["sensitive"] == [False, True, False]
    assert [row["content_labels"] for row in export_rows(server)] == ["", "porn; nudity", "spoiler"]


def test_the_list_the_count_and_the_export_share_their_filters(writer, server):
    def make_record(day, number, text, labels=(), **fields):
        return make_labeled_record(number, text, labels, created_at=datetime(2022, 2, day, 12, tzinfo=UTC), **fields)

    append_records(
        writer,
        [
            make_record(1, 1, "An award for software"),
            make_record(2, 2, "This war can’t go on", ["ukraine"]),
            make_record(3, 3, "War! #Ukraine", ["ukraine", "nato"], hashtags=("ukraine",)),
        ],
    )
    server.wait_for_posts(3)
    for query, expected in [
        ({"search": "war"}, "23"),
        ({"search": '"war can\'t"'}, "2"),
        ({"category": "#Ukraine"}, "23"),
        ({"category": "UKRAINE", "predicted": True}, "2"),
        ({"untagged": True}, "12"),
        ({"from": "2022-02-02", "to": "2022-02-02"}, "2"),
    ]:
        assert [post["id"] for post in server.get_json("posts", **query)["posts"]] == list(expected[::-1]), query
        assert [row["id"] for row in export_rows(server, **query)] == list(expected), query
        assert server.get_json("count", **query) == {"count": len(expected)}
    assert server.get_json("trends", category="#Ukraine")["totals"]["posts"] == 2


def test_accuracy_leads_with_the_figure_that_leaves_out_search_tags(writer, server):
    counts = {"coronavirus": Counts(90, 100, 90)} | {f"tag{n}": Counts(1, 2, 4) for n in range(30)}
    tally = Tally(model="000001", posted_at=time.time(), labeled_at=time.time(), posts=100, categories=counts)
    writer.append({Topic.LABELED: [make_labeled_record(1)], Topic.TALLIES: [(None, encode(tally))]})
    server.step()
    trends = server.get_json("trends")
    assert (trends["search_tags"], trends["totals"]["precision"]) == (["coronavirus"], 0.75)
    assert [trends["headline"][key] for key in ("precision", "recall", "f05")] == [
        0.5,
        0.25,
        compute_f_beta(30, 60, 120),
    ]
    assert server.get_json("trends", category="coronavirus")["headline"]["precision"] == 0.9


def test_posts_follow_the_retention_that_is_stored_with_the_home(settings, writer, server):
    append_records(writer, [make_labeled_record(1)])
    server.clock.advance(7200)
    server.step()
    assert server.get_json("count") == {"count": 1}
    open_log(replace(settings, retention_hours=1)).close()
    server.clock.advance(10)
    server.step()
    assert server.get_json("status")["pruned"] == {"for_size": 0, "for_age": 1}
    assert server.get_json("posts")["posts"] == []


def test_two_dashboards_in_one_home_share_one_history(settings, writer, server):
    with InProcessDashboard(settings) as second:
        append_records(writer, [make_labeled_record(n) for n in range(10)])
        server.step()
        append_records(writer, [make_labeled_record(10)])
        second.step()
        assert second.get_json("count") == {"count": 10}, "only the lock's holder records"
        server.stop()
        second.step()
        assert [post["id"] for post in second.get_json("posts")["posts"]] == [str(n) for n in range(10, -1, -1)]


def test_deleted_text_leaves_the_disk(tmp_path, writer, server):
    def is_on_disk():
        return any(b"regrettable" in file.read_bytes() for file in tmp_path.glob("dashboard-*.sqlite*"))

    append_records(writer, [make_labeled_record(1, "a regrettable remark"), make_labeled_record(2)])
    server.wait_for_posts(2)
    assert is_on_disk()
    append_deletion(writer, "1")
    server.clock.advance(10)
    server.step()
    assert not is_on_disk()
    assert server.get("/v1/evidence", id="1", label="golf").status_code == 404


@on_both_logs
def test_the_stream_is_filtered_and_resumes(writer, server):
    append_records(writer, [make_labeled_record(0, labels=["golf"])])
    server.wait_for_posts(1)
    with open_stream(server, category="golf") as response:
        append_records(
            writer, [make_labeled_record(n, "two\n\nlines", ["golf" if n % 2 else "nba"]) for n in range(1, 8)]
        )
        server.wait_for_posts(8)
        first = list(islice(iter_events(response), 2))
    with open_stream(server, {"Last-Event-ID": first[-1]["id"]}, category="golf") as response:
        rest = list(islice(iter_events(response), 2))
    assert sorted(json.loads(event["data"])["id"] for event in first + rest) == ["1", "3", "5", "7"]


def test_only_live_posts_are_pruned_for_size_and_a_client_gets_a_gap_event(settings, log):
    for is_live_feed, numbers in (False, range(700)), (True, range(700, 2000)):
        with log.open_writer("collector", is_live_feed=is_live_feed) as writer:
            append_records(writer, [make_labeled_record(n, "long " * 200) for n in numbers])
    with InProcessDashboard(replace(settings, history_mb=1)) as server:
        server.wait_for_posts(2000)
        server.clock.advance(10)
        server.step()
        pruned_count = server.get_json("status")["pruned"]["for_size"]
        assert 0 < pruned_count < 1300
        assert [int(row["id"]) for row in export_rows(server)] == [*range(700), *range(700 + pruned_count, 2000)]
        with open_stream(server, {"Last-Event-ID": "700"}) as response:
            gap, post = islice(iter_events(response), 2)
    assert (gap["event"], json.loads(gap["data"])) == ("gap", {"missed": pruned_count})
    assert json.loads(post["data"])["id"] == str(700 + pruned_count)


def test_stalled_clients_block_neither_recording_nor_the_exit_of_the_process(settings, writer):
    token = "a-token-for-the-tests"
    headers = f"HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
    append_records(writer, [make_labeled_record(n, "long " * 2000) for n in range(1200)])
    with make_dashboard_process("--home", settings.home, env={"TWEETCAT_API_TOKEN": token}) as server:
        server.wait_for_posts(1200)
        clients = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(3)]
        clients[0].sendall(f"GET /v1/stream {headers}Last-Event-ID: 0\r\n\r\n".encode())
        clients[1].sendall(f"GET /v1/export.csv {headers}\r\n".encode())
        clients[2].sendall(f"POST /v1/classify {headers}Content-Length: 99\r\n\r\n{{".encode())
        assert [client.recv(12) for client in clients[:2]] == [b"HTTP/1.1 200"] * 2
        append_records(writer, [make_labeled_record(n) for n in range(1200, 1300)])
        server.wait_for_posts(1300)
    for client in clients:
        client.close()
    assert token not in server.read_stderr()


def test_export_keeps_ids_and_texts_and_makes_no_formula(writer, server):
    texts = ["too early", '=HYPERLINK("x")', 'two\r\nlines, "quoted" 🐈', "too late"]
    times = [(1, 23), (2, 0), (3, 23), (4, 0)]
    append_records(
        writer,
        [
            make_labeled_record(
                1512000000000000001 + n, text, ["@golf"], created_at=datetime(2022, 4, *times[n], tzinfo=UTC)
            )
            for n, text in enumerate(texts)
        ],
    )
    server.wait_for_posts(4)
    rows = export_rows(server, **{"from": "2022-04-02", "to": "2022-04-03"})
    assert [(row["id"], row["text"], row["labels"]) for row in rows] == [
        ("1512000000000000002", "'" + texts[1], "'@golf"),
        ("1512000000000000003", texts[2], "'@golf"),
    ]


@on_both_logs
def test_pages_links_and_dead_letters(writer, server):
    ids = ["at://did:plc:abc/app.bsky.feed.post/3k", "javascript:alert(1)", "20"]
    letter = make_dead_letter(b"private words", "not JSON", file="posts.jsonl", line=3)
    writer.append({Topic.DEAD_LETTERS: [(None, encode(letter))]})
    for count, post_id in enumerate(ids, 1):
        append_records(writer, [make_labeled_record(post_id)])
        server.wait_for_posts(count)
    newest = server.get_json("posts", limit=2)
    oldest = server.get_json("posts", limit=2, before=newest["older"])
    assert newest["links"] == ["https://x.com/i/status/20", None]
    assert (oldest["links"], oldest["older"]) == (["https://bsky.app/profile/did:plc:abc/post/3k"], None)
    (summary,) = server.wait_until(lambda: server.get_json("activity")["dead_letters"], "the dead letter")
    assert (summary["reason"], summary["origin"]) == ("not JSON", "posts.jsonl:3")
    assert "private" not in str(summary)


def test_an_empty_log_and_bad_queries_get_clear_responses(server):
    assert server.get_json("trends")["period"] is None
    assert server.get_json("models") == {"models": []}
    warming = server.classify(json={"texts": ["hello"]})
    assert (warming.status_code, warming.headers["Retry-After"]) == (503, "5")
    for path, cause in [
        ("posts?limit=0", "`limit` must be 1 or more."),
        ("posts?before=" + "9" * 30, "`before`"),
        ("posts?mistake=wrong", "`category`"),
        ("posts?search=" + "a+" * 600, "`search` can be at most 1,000 characters long."),
        ("trends?span=ever", "`span` must be '5m', "),
        ("export.csv?from=yesterday", "`from` must be a date, such as"),
        ("export.csv?from=2022-02-02&to=2022-02-01", "after the last"),
        ("terms", "`category`"),
    ]:
        response = server.get(f"/v1/{path}")
        assert response.status_code == 422 and cause in response.json()["detail"], path
