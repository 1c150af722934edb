"""The real client, through tweepy, against a local X."""

import logging
import time
from dataclasses import replace
from urllib.request import urlopen

import pytest

from tests.collector.helpers import collect, collect_until, read_ids, read_records, start_collector, wait_for_ids
from tests.collector.x_server import DISCONNECT, TOKEN, XServer, make_snowflake_id
from tests.support import find_free_port, run_cli, wait_until
from tweetcat.control.reports import read_reports
from tweetcat.errors import FeedError, SettingsError
from tweetcat.log import Topic, open_log
from tweetcat_collector.x import search
from tweetcat_collector.x.checkpoint import CHECKPOINT_STORE, StreamCheckpoint, StreamPosition
from tweetcat_collector.x.rules import build_off_topic_query, build_rules


@pytest.fixture
def server():
    with XServer() as server:
        yield server


@pytest.fixture
def settings(settings, server):
    return replace(settings, source="x", x_url=server.url, x_bearer_token=TOKEN, hashtags=("golf",), off_topic_share=0)


def publish(server, count, **options):
    return [server.add_post(f"Round {n} is over #golf", **options) for n in range(count)]


def test_rules_for_many_hashtags_are_short_enough_to_search_with(settings):
    settings = replace(settings, hashtags=tuple(f"#Tag{n}" for n in range(200)), categories={"sports": ["nba"]})
    rules = build_rules(settings)
    assert max(map(len, [*rules, build_off_topic_query(settings)])) <= 512
    assert rules[0].startswith("(#tag0 OR #tag1 OR")
    assert rules[-1].endswith("#tag199 OR #nba) lang:en -is:retweet")
    assert " ".join(rules).count("#") == 201


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"hashtags": ()}, "--hashtags or --rule"),
        ({"hashtags": ("golf) OR (the",)}, "not a hashtag"),
        ({"rules": ("a" * 1025,)}, "1,024"),
        ({"x_bearer_token": f"{TOKEN}\nmore"}, "TWEETCAT_X_BEARER_TOKEN"),
        ({"x_url": "http://127.0.0.2:1"}, "https://"),
    ],
)
def test_bad_settings_are_refused_before_any_request(settings, server, change, message):
    with pytest.raises(SettingsError, match=message) as error:
        collect(replace(settings, **change))
    assert TOKEN not in str(error.value)
    assert not server.rules


def test_only_rules_with_our_tag_are_changed(settings, server, caplog):
    foreign_rules = [{"id": "a", "value": "cats"}, {"id": "b", "value": "dogs", "tag": "pets"}]
    server.rules = [*foreign_rules, {"id": "c", "value": "#old", "tag": "tweetcat"}]
    collect_until(settings, publish(server, 1))
    after_first = list(server.rules)
    assert after_first[:2] == foreign_rules
    assert [rule["value"] for rule in after_first[2:]] == ["(#golf) lang:en -is:retweet"]
    assert "did not make: 2" in caplog.text
    collect_until(settings, publish(server, 1, streamed=False))
    assert server.rules == after_first


def test_a_rule_refused_inside_a_success_is_an_error(settings, server):
    with pytest.raises(FeedError, match="standalone term"):
        collect(replace(settings, rules=("has:hashtags lang:en -is:retweet",)))
    assert not server.connections


def test_long_escaped_and_edited_posts(settings, server):
    note = {"text": "Fish &amp; chips 🐟 " + "and more " * 40 + "#Golf", "entities": {"hashtags": [{"tag": "Golf"}]}}
    long, original = server.add_post("Fish &amp; chips…", note_tweet=note), server.add_post("A typpo #golf")
    collect_until(settings, [long, original])
    edit = server.add_post("A typo #golf", streamed=False)
    server.posts[-1]["edit_history_tweet_ids"] = [original, edit]
    collect_until(settings, [edit])
    assert read_ids(settings) == [long, edit]
    assert read_records(settings)[0]["text"].startswith("Fish & chips 🐟 and more")
    assert read_ids(settings, Topic.DELETIONS) == [original]
    assert {"lang", "created_at", "entities", "note_tweet"} <= set(server.connections[0]["tweet.fields"].split(","))


@pytest.mark.parametrize("fault", ["cut", "stall", "close", DISCONNECT, {"title": "ConnectionException"}])
def test_search_recovers_the_posts_lost_in_a_disconnection(settings, server, clock, fault):
    server.script.append((fault, 20))
    server.lost_post_count = 150
    summary = collect_until(
        replace(settings, idle_seconds=1 if fault == "stall" else settings.idle_seconds),
        expected_ids := publish(server, 200),
        clock,
    )
    assert sorted(read_ids(settings)) == expected_ids
    assert (summary.read_count, summary.dead_letter_count) == (200, 0)
    assert clock.waits == [0]


def test_a_post_that_search_indexes_late_is_collected(settings, server, clock):
    def read_gap():
        return CHECKPOINT_STORE.read(log).gap

    collect_until(settings, publish(server, 2), clock)
    missed = publish(server, 1, streamed=False)
    late = server.make_post("Written just before we came back #golf")
    with start_collector(settings, clock=clock), open_log(settings) as log:
        wait_for_ids(settings, missed)
        wait_until(lambda: read_gap().id == int(missed[0]), "the first search to finish")
        server.posts.append(late)
        clock.advance(search.SEARCH_LAG_SECONDS)
        wait_for_ids(settings, [late["id"]])
        wait_until(lambda: read_gap() is None, "the gap to close")
    assert len(server.searches) == 2


def test_a_gap_persists_through_a_refused_search_and_a_restart(settings, server):
    collect_until(settings, publish(server, 2))
    missed = publish(server, 5, streamed=False)
    server.search_script.append((429, {"title": "Too Many Requests"}))
    with start_collector(settings):
        wait_until(lambda: server.searches, "a search")
        server.unsent.append(
            later := server.make_post("An hour later #golf", id=str(make_snowflake_id(time.time() + 3600)))
        )
        wait_for_ids(settings, [later["id"]])
    assert len(server.searches) == 1
    collect_until(settings, missed)


def test_a_gap_older_than_seven_days_is_filled_for_seven_days(settings, server, caplog):
    with open_log(settings) as log:
        CHECKPOINT_STORE.write(log, StreamCheckpoint(newest=StreamPosition(5, time.time() - 9 * 86400)))
    collect_until(settings, publish(server, 2, streamed=False))
    assert int(server.searches[0]["since_id"]) > make_snowflake_id(time.time() - 7 * 86400)
    assert "seven days" in caplog.text


def test_a_sampled_rule_is_never_searched_for(settings, server):
    server.script.append(("cut", 1))
    collect_until(replace(settings, rules=("the sample:1",)), publish(server, 3))
    assert not server.searches


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (("close", 0), [0, 0.25, 0.5, 0.75]),
        ((DISCONNECT, 1), [0, 0.25, 0.5, 0.75]),
        ((503, {"title": "Service Unavailable"}), [5, 10, 20, 40, 80, 160, 320, 320]),
        ((429, {"title": "Too Many Requests"}), [60, 120, 240]),
    ],
)
def test_waits_follow_the_prescribed_schedule(settings, server, clock, fault, expected):
    server.script.extend([fault] * len(expected))
    collect_until(settings, publish(server, 10), clock)
    assert clock.waits == expected


def test_a_rate_limit_delays_until_its_reset_time(settings, server, clock):
    server.script.append((429, {}, {"x-rate-limit-reset": int(clock.get_time()) + 600}))
    collect_until(settings, publish(server, 1), clock)
    assert clock.waits == [pytest.approx(600.5, abs=0.5)]


@pytest.mark.parametrize(
    ("status", "header", "expected"), [(429, "1200", 1200), (503, "90", 90), (429, "5", 60), (429, "soon", 60)]
)
def test_retry_after_is_the_least_delay(settings, server, clock, status, header, expected):
    server.script.append((status, {}, {"Retry-After": header}))
    collect_until(settings, publish(server, 1), clock)
    assert clock.waits == [expected]


def test_too_many_connections_is_reported_and_retried(settings, server, clock, caplog):
    server.script.append((429, {"title": "ConnectionException", "connection_issue": "TooManyConnections"}))
    collect_until(settings, publish(server, 1), clock)
    assert clock.waits == [60]
    assert "another program holds" in caplog.text
    assert server.max_open_count == 1


@pytest.mark.parametrize(
    ("response", "message"),
    [
        ((401, {}), "TWEETCAT_X_BEARER_TOKEN"),
        ((402, {"title": "CreditsDepleted"}), "no credit"),
        ((403, {}), "no access"),
        ((409, {}), "no rules"),
        ((429, {"title": "UsageCapExceeded"}, {"x-rate-limit-remaining": 49}), "monthly cap"),
        ((429, {"title": "Too Many Requests", "type": "https://api.x.com/2/problems/usage-capped"}), "monthly cap"),
        (({"errors": [{"type": "https://api.twitter.com/2/problems/usage-capped"}]}, 0), "monthly cap"),
        (({"errors": [{"title": "CreditsDepleted"}]}, 0), "no credit"),
    ],
)
def test_a_permanent_error_is_not_retried(settings, server, response, message):
    server.script.append(response)
    with pytest.raises(FeedError, match=message):
        collect(settings)
    assert len(server.connections) == 1


def test_the_token_reaches_no_log_even_when_the_server_echoes_it(settings, server, caplog):
    caplog.set_level(logging.DEBUG)
    collect_until(settings, publish(server, 1))
    assert "secret" not in caplog.text
    env = server.env | {"TWEETCAT_X_BEARER_TOKEN": "wrong-secret"}
    result = run_cli("collect", "--source", "x", "--rule", "golf", "--home", settings.home, env=env, check=False)
    assert result.returncode == 1
    assert "401" in result.stderr
    assert "secret" not in result.stderr


def test_bad_lines_are_dead_letters_and_later_posts_are_collected(settings, server):
    server.unsent.extend([b"{broken", b"\xff\xfe", b'{"data": ' + b"[" * 5000 + b"]" * 5000 + b"}"])
    server.script.append(("endless", 3))
    collect_until(settings, publish(server, 2))
    reasons = [letter["reason"] for letter in read_records(settings, Topic.DEAD_LETTERS)]
    assert len(reasons) == 4
    assert "nested" in reasons[2]
    assert "more than 1,048,576 bytes" in reasons[3]


def test_the_budget_holds_across_restarts_and_counts_dropped_posts(settings, server):
    expected_ids = publish(server, 100, lang="es")
    arguments = ("collect", "--source", "x", "--hashtags", "golf", "--home", settings.home, "--budget", 30)
    env = server.env | {"TWEETCAT_OFF_TOPIC_SHARE": "0"}
    first = run_cli(*arguments, env=env).stderr
    for message in ("30 of the budget's 30", "not enough to train on", "The budget is spent", "30 other language"):
        assert message in first
    again = run_cli(*arguments, env=env, check=False)
    assert (again.returncode, len(server.connections)) == (1, 1)
    assert "larger --budget" in again.stderr
    assert collect(replace(settings, budget=len(expected_ids) - 25, language="es")).kept_count == 45


def test_a_gap_is_filled_only_as_far_as_the_budget_goes(settings, server):
    collect_until(settings, publish(server, 5))
    publish(server, 500, streamed=False)
    assert collect(replace(settings, budget=130)).kept_count == 125
    assert len(server.billed) == 130


def test_a_share_of_the_budget_buys_off_topic_posts(settings, server):
    expected_ids, port = publish(server, 140), find_free_port()
    with start_collector(replace(settings, off_topic_share=0.3), port=port):
        wait_for_ids(settings, expected_ids)
        metrics = urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
    off_topic = [post for post in read_records(settings) if post["hashtags"] == ["elsewhere"]]
    assert 45 <= len(off_topic) <= 60
    assert server.searches[0]["query"].endswith("has:hashtags lang:en -is:retweet -#golf")
    assert "tweetcat_feed_budget_posts 1000.0" in metrics
    assert "tweetcat_feed_budget_spent_posts" in metrics


def test_the_spending_of_earlier_runs_is_not_compensated_with_off_topic_posts(settings, server):
    with open_log(settings) as log:
        CHECKPOINT_STORE.write(log, StreamCheckpoint(spent_count=1000))
    publish(server, 100)
    collect(replace(settings, off_topic_share=0.3, budget=1100))
    assert 20 <= sum(post["hashtags"] == ["elsewhere"] for post in read_records(settings)) <= 40


@pytest.mark.parametrize(
    ("language", "operator"),
    [
        ("he", "lang:iw"),
        ("id", "lang:in"),
        ("zh", "(lang:zh-CN OR lang:zh-TW)"),
        ("zh-tw", "lang:zh-TW"),
        ("en-GB", "lang:en"),
        ("nb", "lang:no"),
        ("en,es", "(lang:en OR lang:es)"),
        ("en-gb,en,he,zh-tw", "(lang:en OR lang:iw OR lang:zh-TW)"),
    ],
)
def test_rules_spell_a_language_as_x_does(settings, language, operator):
    settings = replace(settings, language=language)
    assert build_rules(settings) == [f"(#golf) {operator} -is:retweet"]
    assert f" {operator} " in build_off_topic_query(settings)


@pytest.mark.parametrize(("language", "expected"), [("en,es", ["en", "es"]), ("all", ["en", "es", "fi"])])
def test_the_stream_and_search_collect_several_languages(settings, server, language, expected):
    settings = replace(settings, language=language)
    collect_until(settings, publish(server, 1, lang="en"))
    publish(server, 1, streamed=False, lang="fi")
    collect_until(settings, publish(server, 1, streamed=False, lang="es"))
    assert sorted(post["language"] for post in read_records(settings)) == expected
    rule = "(#golf) -is:retweet" if language == "all" else "(#golf) (lang:en OR lang:es) -is:retweet"
    assert [server.rules[0]["value"], server.searches[0]["query"]] == [rule, rule]
    assert ("lang:" in build_off_topic_query(settings)) == (language != "all")


def test_a_refused_off_topic_search_is_reported_across_restarts_until_one_succeeds(settings, server):
    def read_caveat():
        with open_log(settings) as log:
            return read_reports(log, "collector")[-1].accuracy_caveat

    settings = replace(settings, off_topic_share=0.5, budget=30)
    server.search_script.append((400, {"title": "Invalid Request"}))
    publish(server, 30)
    collect(settings)
    assert "off-topic" in read_caveat()
    with pytest.raises(FeedError, match="budget is spent"):
        collect(settings)
    assert "off-topic" in read_caveat()
    publish(server, 70)
    collect(replace(settings, budget=100))
    assert read_caveat() is None
