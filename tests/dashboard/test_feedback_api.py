"""Verdicts, definitions and the review queue, through the API."""

import csv
import io
from dataclasses import replace

import pytest

from tests.dashboard.running import (
    InProcessDashboard,
    append_deletion,
    append_records,
    make_labeled_record,
    on_both_logs,
    write_heartbeat,
)
from tests.support import FakeClock
from tweetcat.control.feedback import FeedbackStore
from tweetcat.control.trainer_status import CONFIGURED_CATEGORIES
from tweetcat.settings.categories import Definition
from tweetcat_dashboard.api.dependencies import WRITE_BURST, RateLimiter

pytestmark = pytest.mark.xdist_group("dashboard")


def read_verdicts(log):
    return {key: judged_post.labels for key, judged_post in FeedbackStore(log).read().judged.items()}


@on_both_logs
def test_a_verdict_survives_a_restart_can_be_undone_and_is_deleted_with_its_post(writer, log, server):
    for count, post in enumerate([make_labeled_record(1, "Oolong", ["golf"]), make_labeled_record(2, "Sencha")], 1):
        append_records(writer, [post])  # One at a time, since Kafka keeps no order between partitions.
        server.wait_for_posts(count)
    first = server.send_json("POST", "feedback", {"id": "1", "labels": {"Tea": True, "#GOLF": False}})
    assert (first["labels"], first["created"]) == ({"Tea": True, "golf": False}, ["Tea"])
    later = server.send_json("POST", "feedback", {"id": "1", "labels": {"tea": False}})
    server.send_json("POST", "feedback", {"id": 2, "labels": {"tea": True}})
    assert read_verdicts(log) == {"1": {"Tea": False, "golf": False}, "2": {"Tea": True}}, "stored before the response"
    server.restart()
    assert server.get_json("posts")["verdicts"] == [{"Tea": True}, {"Tea": False, "golf": False}]
    server.send_json("DELETE", f"feedback/{later['verdict']}")
    rows = csv.DictReader(io.StringIO(server.get("/v1/export.csv").text))
    assert [row["verdicts"] for row in rows] == ["Tea: yes; golf: no", "Tea: yes"]
    append_deletion(writer, "1")
    server.wait_until(lambda: read_verdicts(log) == {"2": {"Tea": True}}, "the deleted post's verdicts to be erased")


def test_invalid_feedback_is_rejected_with_its_cause(log, server):
    for body, status, cause in [
        ({"id": "404", "labels": {"tea": True}}, 404, "not remembered"),
        ({"labels": {"tea": True}}, 422, "either `id` or `text`"),
        ({"text": "a", "labels": {}}, 422, "cannot be empty"),
        ({"text": "a", "labels": {"tea": "yes"}}, 422, "true or false"),
        ({"text": "a", "labels": {"tea": True, "TEA": False}}, 422, "twice"),
        ({"text": "a", "labels": {"a\nb": True}}, 422, "on one line"),
        ({"text": " ", "labels": {"tea": True}}, 422, "some text"),
        ({"text": "a" * 70_000, "labels": {"tea": True}}, 413, "64 KiB"),
    ]:
        response = server.send("POST", "feedback", body)
        assert (response.status_code, cause in response.json()["detail"]) == (status, True), response.text
    assert FeedbackStore(log).read().revision == ""


def test_changes_need_the_token_and_the_same_site(settings, log):
    requests = [
        ("POST", "feedback"),
        ("DELETE", "feedback/1"),
        ("PUT", "named"),
        ("DELETE", "named"),
        ("GET", "review"),
    ]
    with InProcessDashboard(replace(settings, api_token="0123456789abcdef")) as server:
        for request in requests:
            assert server.send(*request, headers={"Authorization": None}).status_code == 401
            assert server.send(*request, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403


def test_the_rate_limit_allows_a_burst_and_then_refills():
    clock = FakeClock(0)
    limiter = RateLimiter(clock)
    assert sum(limiter.acquire_token() for _ in range(WRITE_BURST + 10)) == WRITE_BURST
    clock.advance(1)
    assert sum(limiter.acquire_token() for _ in range(100)) == 50


def test_a_write_beyond_the_rate_limit_is_a_429(settings, log, monkeypatch):
    monkeypatch.setattr("tweetcat_dashboard.api.dependencies.WRITE_BURST", 1)
    with InProcessDashboard(settings) as server:
        assert [server.send("PUT", "named", {"name": "tea"}).status_code for _ in range(2)] == [200, 429]


def test_exclude_is_stored_and_returned(log, server):
    category = server.send_json("PUT", "named", {"name": "apple", "exclude": [" apple pie ", " "]})
    assert category["definition"] == server.get_named_category("apple")["definition"] == {"exclude": ["apple pie"]}
    assert FeedbackStore(log).read().definitions == {"apple": Definition(exclude=("apple pie",))}
    response = server.send("PUT", "named", {"name": "apple", "exclude": "pie"})
    assert (response.status_code, response.json()["detail"].split(".")[0]) == (422, "`exclude` must be an array")


def test_the_settings_override_a_definition_and_the_response_says_so(log, server):
    server.send_json("PUT", "named", {"name": "tea", "description": "Mine"})
    CONFIGURED_CATEGORIES.write(log, {"tea": Definition("Theirs")})
    write_heartbeat(log, "collector", keeps_untagged=False)
    server.step()
    assert server.get_named_category("tea")["overridden"]
    assert server.get_named_category("tea")["definition"] == {"description": "Theirs"}
    assert server.send("PUT", "named", {"name": "Tea"}).status_code == 409
    assert server.get_json("named")["keeps_untagged"] is False


def test_only_drawn_posts_join_the_sample_and_no_post_comes_twice(writer, log, server):
    append_records(writer, [make_labeled_record(number, f"tea {number}") for number in range(60)])
    server.wait_for_posts(60)
    server.send_json("PUT", "named", {"name": "tea"})
    first = server.get_json("review", category="TEA", limit=12)
    assert first["sampled"] == [False, True] * 6
    for post, sampled in zip(first["posts"], first["sampled"], strict=True):
        assert server.send_json("POST", "feedback", {"id": post["id"], "labels": {"tea": True}})["sampled"] == sampled
    rest = server.get_json("review", category="tea", limit=200)
    assert sorted(int(post["id"]) for post in first["posts"] + rest["posts"]) == list(range(60))

    drawn = rest["posts"][rest["sampled"].index(True)]["id"]
    assert not server.send_json("POST", "feedback", {"id": drawn, "labels": {"tea": False}, "correction": True})[
        "sampled"
    ]
    assert server.get_named_category("tea")["accuracy"] == {"checked": 6, "precision": None, "recall": None}
    assert len(FeedbackStore(log).read().get_training_posts()) == 7


def test_adult_hashtags_stay_off_the_overview_and_the_list(writer, server):
    marked = [
        make_labeled_record(n, "x", ["lewd", "art"], hashtags=("lewd", "art"), content_labels=("porn",))
        for n in range(4)
    ]
    append_records(writer, marked + [make_labeled_record(n, "y", ["art"], hashtags=("art",)) for n in range(4, 30)])
    server.wait_for_posts(30)
    assert [category["name"] for category in server.get_json("trends")["largest"]] == ["art"]
    page = server.get_json("categories", hide_sensitive=True)
    assert ([category["name"] for category in page["categories"]], page["hidden"]) == (["art"], 1)
    assert server.get_json("categories")["count"] == 2


def test_a_new_category_rescores_the_history_and_deleting_it_restores_the_hashtag(named_pipeline):
    server = named_pipeline.server

    def get_jazz_labels():
        posts = server.get_json("posts", category="jazz", limit=1000)["posts"]
        return {post["id"]: [label for label in post["labels"] if label["label"] == "jazz"] for post in posts}

    def is_consistent():
        trends = server.get_json("trends", category="jazz")
        return trends["totals"]["posts"] == sum(point["posts"] for point in trends["points"]) == len(get_jazz_labels())

    before, total = get_jazz_labels(), server.get_json("trends")["totals"]["posts"]
    server.send_json("PUT", "named", {"name": "jazz", "description": "Saxophone, trumpet and gigs"})
    named_pipeline.run_until_idle()
    assert {labels[0].get("named") for labels in get_jazz_labels().values()} == {True}
    assert get_jazz_labels().keys() - before.keys(), "posts from the warm-up, which had no label, should gain it"
    assert is_consistent()
    assert server.get_json("trends", category="jazz")["totals"]["precision"] is None
    assert server.get_json("categories", search="jazz")["categories"][0]["precision"] is None
    labels = server.classify(json={"texts": ["Tonight #jazz"]}).json()["results"][0]["labels"]
    assert [label.get("named") for label in labels if label["label"] == "jazz"] == [True]

    server.send_json("DELETE", "named?name=jazz")
    named_pipeline.run_until_idle()
    assert get_jazz_labels() == before
    assert is_consistent() and server.get_json("trends")["totals"]["posts"] == total


def test_a_random_sample_gives_precision_and_recall(named_pipeline):
    server = named_pipeline.server
    for post in server.get_json("review", category="nature", purpose="measure", limit=60)["posts"]:
        is_about = not {"birding", "gardening"}.isdisjoint(post["hashtags"])
        server.send_json("POST", "feedback", {"id": post["id"], "labels": {"nature": is_about}})
    accuracy = server.get_named_category("nature")["accuracy"]
    assert accuracy["checked"] == 60
    assert accuracy["recall"]["low"] < accuracy["recall"]["value"] == 1
    assert accuracy["precision"]["low"] < accuracy["precision"]["value"] <= accuracy["precision"]["high"]
