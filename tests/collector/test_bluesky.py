"""The real client against a local Jetstream, in both formats."""

import json
from dataclasses import replace
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from tests.collector.helpers import collect, collect_until, read_ids, read_records, start_collector, wait_for_ids
from tests.collector.jetstream_server import JetstreamServer, make_uri
from tests.support import find_free_port, wait_until
from tweetcat.control.feedback import FeedbackStore
from tweetcat.control.reports import is_keeping_untagged, read_reports
from tweetcat.errors import FeedError
from tweetcat.log import Topic, open_log
from tweetcat.settings.categories import Definition
from tweetcat_collector.bluesky.feed import MAX_FRAME_BYTES


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
def server(request):
    with JetstreamServer(request.param) as server:
        yield server


@pytest.fixture
def settings(settings, server):
    return replace(settings, source="bluesky", bluesky_url=server.url)


def publish(server, *bounds, **options):
    return [server.add_post(n, f"This is what happened in round {n} #golf", **options) for n in range(*bounds)]


def make_facet(tag, start, end):
    features = [{"$type": "app.bsky.richtext.facet#tag", "tag": tag}]
    return {"index": {"byteStart": start, "byteEnd": end}, "features": features}


def test_hashtags_are_read_from_facets_and_tags_and_stacked_facets_count_once(settings, server):
    facets = [make_facet("Golf", 0, 1)] * 300 + [make_facet("golf", 900, -4)]
    collect_until(
        settings, [server.add_post(1, "What a round that was #Golf", facets=facets, tags=["Augusta", "golf"])]
    )
    assert read_records(settings)[0]["hashtags"] == ["golf", "augusta"]
    assert "app.bsky.feed.post" in server.queries[0].values()


@pytest.mark.parametrize("server", [1], indirect=True)
@pytest.mark.parametrize(("language", "expected"), [("en,es", ["es", "en"]), ("all", ["fi", "es", "en"])])
def test_several_languages_are_collected(settings, server, language, expected):
    server.add_post(1, "Olipa tänään mahtava kierros ja aurinko paistoi koko päivän #golf", langs=["fi"])
    server.add_post(2, "Qué partido tan bonito hemos jugado esta mañana #golf", langs=["es"])
    collect_until(replace(settings, language=language), publish(server, 3, 4))
    assert [post["language"] for post in read_records(settings)] == expected


def test_a_restart_misses_and_repeats_nothing(settings, server):
    server.delete_post("older")
    server.add_raw_frame("{broken")
    collect_until(settings, first_ids := publish(server, 20))
    summary = collect_until(settings, later_ids := publish(server, 20, 40))
    assert read_ids(settings) == first_ids + later_ids
    assert (summary.read_count, summary.deletion_count, summary.dead_letter_count) == (20, 0, 0)


def test_an_event_that_is_out_of_order_at_a_disconnection_is_not_missed(settings, server):
    expected_ids = publish(server, 3) + publish(server, 3, 4, step_us=-5000)
    collect_until(settings, expected_ids[:1])
    server.script.append(("cut", 3))
    collect_until(settings, expected_ids := expected_ids + publish(server, 4, 5, step_us=-5000))
    assert read_ids(settings) == expected_ids


@pytest.mark.parametrize("step_us", [100, 200_000])
def test_repeated_drops_during_a_fast_replay_still_make_progress(settings, server, clock, step_us):
    server.script.extend([("cut", 25), ("error", 25), ("close", 25)] * 20)
    summary = collect_until(settings, expected_ids := publish(server, 300, step_us=step_us), clock)
    assert read_ids(settings) == expected_ids
    assert summary.read_count == 300
    assert len(server.queries) < 20
    assert min(clock.waits[1:]) >= 0.25


def test_an_idle_socket_is_replaced(settings, server):
    server.script.append(("stall", 5))
    collect_until(replace(settings, idle_seconds=0.2), expected_ids := publish(server, 10))
    assert read_ids(settings) == expected_ids
    assert "cursor" in server.queries[-1]


def test_backoff_grows_and_the_health_check_fails_while_the_server_sends_nothing(settings, server, clock):
    server.script.extend([("close", 0)] * 3 + [(503, "busy")] * 2 + [(429, "slow down"), (503, "busy")])
    port, clock.max_waits = find_free_port(), 7

    def read_health_error():
        try:
            urlopen(f"http://127.0.0.1:{port}/healthz")
        except HTTPError as error:
            return error.read().decode()

    with start_collector(settings, port=port, clock=clock):
        wait_until(lambda: len(clock.waits) == 7, "reconnections")
        wait_until(lambda: "HTTP 503" in (read_health_error() or ""), "the health check to name the last failure")
        metrics = urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
    assert clock.waits == [0, 0.25, 0.5, 5, 10, 60, 20]
    assert 'tweetcat_feed_reconnects_total{cause="network"} 3.0' in metrics
    assert "tweetcat_feed_last_event_timestamp_seconds" in metrics


def test_deep_nesting_is_one_dead_letter_and_no_loop(settings, server):
    first_ids = publish(server, 2)
    server.add_raw_frame('{"did": "did:plc:a", "commit": {"record": ' + "[" * 5000 + "]" * 5000 + "}}")
    server.script.extend([("cut", 3), ("cut", 2)])
    collect_until(settings, first_ids + publish(server, 2, 4))
    assert ["nested" in letter["reason"] for letter in read_records(settings, Topic.DEAD_LETTERS)] == [True]


def test_a_frame_over_the_limit_is_skipped(settings, server):
    first_ids = publish(server, 2)
    server.add_raw_frame(json.dumps("x" * MAX_FRAME_BYTES))
    collect_until(settings, expected_ids := first_ids + publish(server, 2, 4))
    assert read_ids(settings) == expected_ids
    assert len(read_records(settings, Topic.DEAD_LETTERS)) == 1


def test_deletions_and_closed_accounts(settings, server):
    collect_until(settings, [*publish(server, 2), *publish(server, 2, 4, author="b")])
    server.delete_post(0)
    server.close_account("b")
    collect_until(settings, last_ids := publish(server, 4, 5))
    assert read_ids(settings) == [make_uri(1), *last_ids]
    deletions = read_records(settings, Topic.DELETIONS)
    assert [(record["id"], record["author_id"]) for record in deletions] == [
        (make_uri(0), "did:plc:a"),
        (None, "did:plc:b"),
    ]
    assert ["at" in record for record in deletions] == [False, True]


@pytest.mark.parametrize("server", [1], indirect=True)
def test_a_new_category_makes_a_running_collector_keep_untagged_posts(settings, server, clock):
    with start_collector(settings, clock=clock), open_log(settings) as log, FeedbackStore(log) as feedback:
        server.add_post(0, "This is what happened in the first round")
        wait_for_ids(settings, tagged_ids := publish(server, 1, 2))
        feedback.define_category("golf", Definition())
        clock.advance(2)
        wait_until(lambda: is_keeping_untagged(read_reports(log)), "the collector to follow")
        wait_for_ids(settings, later_ids := [server.add_post(2, "This is what happened in the last round")])
    assert read_ids(settings) == tagged_ids + later_ids


@pytest.mark.parametrize("server", [2], indirect=True)
def test_a_cursor_that_is_too_old_falls_back_to_its_time_with_a_warning(settings, server, caplog):
    collect_until(settings, publish(server, 3))
    server.oldest_seq = 100
    collect_until(settings, publish(server, 3, 6))
    assert [int(query["cursor"]) >= 10**15 for query in server.queries[1:]] == [False, True]
    assert "too old" in caplog.text


def test_a_sequence_number_is_not_sent_to_another_host(settings, server):
    collect_until(settings, publish(server, 3))
    with JetstreamServer(2) as other, start_collector(replace(settings, bluesky_url=other.url)):
        assert int(wait_until(lambda: other.queries, "a connection")[0]["cursor"]) >= 10**15


def test_a_change_of_host_misses_no_post_although_its_clock_is_behind(settings, server):
    first_ids = publish(server, 2)
    collect_until(settings, [last_id := server.add_post(2, "Stamped late by this host #golf", step_us=20_000_000)])
    with JetstreamServer(2) as other:
        other.add_post(2, "Stamped late by this host #golf")
        collect_until(replace(settings, bluesky_url=other.url), later_ids := publish(other, 3, 5))
    assert read_ids(settings) == [*first_ids, last_id, *later_ids]


def test_a_wrong_address_stops_with_its_cause(settings):
    with pytest.raises(FeedError, match=r"404.*bluesky_url"):
        collect(replace(settings, bluesky_url=settings.bluesky_url + "/wrong"))
    with pytest.raises(FeedError, match="bluesky_url"):
        collect(replace(settings, bluesky_url="ws://127.0.0.1:port/"))


@pytest.mark.parametrize("has_initial_seq", [True, False])
def test_a_newer_host_repeats_no_deletion(settings, server, has_initial_seq):
    server.is_newer_host = has_initial_seq
    for number in range(150):
        server.delete_post(f"old{number}")
    collect_until(settings, publish(server, 3))
    server.is_newer_host = True
    collect_until(settings, publish(server, 3, 6))
    collect_until(settings, publish(server, 6, 9))
    assert len(read_records(settings, Topic.DELETIONS)) == 150
    assert server.queries[-1]["cursor"] == "156"
