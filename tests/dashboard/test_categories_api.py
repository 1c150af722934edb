"""Managing named categories, and what a verdict request may change, through the API."""

from datetime import UTC, datetime

import pytest

from tests.dashboard.pipeline import InProcessPipeline
from tests.dashboard.running import append_records, make_labeled_record
from tests.support import parse_json_lines, run_cli
from tweetcat.control.feedback import FeedbackStore
from tweetcat.control.llm.answers import Answer, compute_definition_digests
from tweetcat.control.llm.store import AnswerStore
from tweetcat.control.trainer_status import CONFIGURED_CATEGORIES
from tweetcat.log import Topic, open_log
from tweetcat.records import Post, encode
from tweetcat.settings.categories import MAX_CATEGORIES, Definition
from tweetcat.suggestions.suggesting import Suggestion
from tweetcat.trends.alerts import Alert
from tweetcat_collector.sample.categories import CATEGORIES
from tweetcat_dashboard.named.suggester import SuggestionSearch

pytestmark = pytest.mark.xdist_group("dashboard")


@pytest.fixture(scope="module")
def mutable_pipeline(tmp_path_factory):
    """Like `named_pipeline`, for tests that leave changes. Each uses categories of its own."""
    definitions = CATEGORIES | {"coffee": Definition(), "chess": Definition()}
    with InProcessPipeline(tmp_path_factory.mktemp("categories"), definitions) as services:
        yield services


def add_verdict(server, post_id, **labels):
    return server.send_json("POST", "feedback", {"id": post_id, "labels": labels})


def get_answer_counts(server, name):
    category = server.get_named_category(name)
    return category["yes"], category["no"]


def get_post_ids(server, category):
    return {post["id"] for post in server.get_json("posts", category=category, limit=1000)["posts"]}


@pytest.fixture
def tea_server(writer, server):
    append_records(writer, [make_labeled_record(number, f"tea {number}") for number in range(3)])
    server.wait_for_posts(3)
    server.send_json("PUT", "named", {"name": "tea", "description": "Leaves"})
    return server


def test_a_rename_and_a_merge_keep_the_verdicts_and_the_old_names_go_on_working(log, tea_server):
    server = tea_server
    CONFIGURED_CATEGORIES.write(log, {"coffee": Definition()})
    add_verdict(server, "0", tea=True, coffee=False)
    renamed = server.send_json("POST", "named/rename", {"name": "TEA", "new_name": "Hot\N{NO-BREAK SPACE}drinks "})
    assert (renamed["id"], renamed["name"], renamed["former_names"]) == ("tea", "Hot drinks", ["tea"])
    assert add_verdict(server, "1", tea=False, coffee=False)["labels"] == {"Hot drinks": False, "coffee": False}
    assert server.get_json("review", category="tea")["category"] == "Hot drinks"
    assert server.send("POST", "named/rename", {"name": "tea", "new_name": "Coffee"}).status_code == 409
    merged = server.send_json("POST", "named/merge", {"name": "coffee", "into": "hot drinks"})
    assert (merged["yes"], merged["no"], merged["definition"]["description"]) == (1, 1, "Leaves; coffee")
    assert [category["name"] for category in server.get_json("named")["categories"]] == ["Hot drinks"]


def test_an_unknown_category_is_a_404(tea_server):
    for request in [
        ("GET", "review?category=typo"),
        ("DELETE", "named?name=typo"),
        ("POST", "named/restore", {"name": "typo"}),
        ("POST", "named/rename", {"name": "typo", "new_name": "a"}),
        ("POST", "named/merge", {"name": "tea", "into": "typo"}),
    ]:
        response = tea_server.send(*request)
        assert (response.status_code, "“typo”" in response.json()["detail"]) == (404, True), request


def test_a_deleted_category_takes_no_verdict_and_is_restored_whole(tea_server):
    server = tea_server
    add_verdict(server, "0", tea=True)
    server.send_json("DELETE", "named?name=tea")
    response = server.send("POST", "feedback", {"id": "1", "labels": {"tea": True}})
    assert (response.status_code, "has been deleted" in response.json()["detail"]) == (409, True)
    assert server.send("POST", "feedback", {"id": "1", "labels": {"new": True}, "create": False}).status_code == 409
    server.restart()
    page = server.get_json("named")
    assert (page["categories"], [(row["name"], row["yes"]) for row in page["deleted"]]) == ([], [("tea", 1)])
    restored = server.send_json("POST", "named/restore", {"name": "Tea"})
    assert (restored["definition"], restored["yes"]) == ({"description": "Leaves"}, 1)
    assert server.get_json("named")["deleted"] == []


def test_names_ignore_case_and_pasted_spaces(tea_server):
    server = tea_server
    assert server.send_json("PUT", "named", {"name": "Ukraine\N{NO-BREAK SPACE}war\u200b"})["name"] == "Ukraine war"
    add_verdict(server, "0", **{"ukraine war": True})
    assert server.send("PUT", "named?create=true", {"name": "UKRAINE WAR"}).status_code == 409
    server.send_json("DELETE", "named?name=ukraine war")
    assert server.send_json("PUT", "named?create=true", {"name": "Ukraine War"})["yes"] == 1


def test_one_category_too_many_is_refused(log, server):
    CONFIGURED_CATEGORIES.write(log, {f"c{number}": Definition() for number in range(MAX_CATEGORIES)})
    for request in [("PUT", "named", {"name": "a"}), ("POST", "feedback", {"text": "a", "labels": {"a": True}})]:
        response = server.send(*request)
        assert (response.status_code, "at most 200" in response.json()["detail"]) == (409, True)


def test_a_repeated_verdict_is_stored_once_so_one_undo_removes_it(tea_server):
    first, retry = (add_verdict(tea_server, "0", tea=True) for _ in range(2))
    assert first == retry
    tea_server.send_json("DELETE", f"feedback/{retry['verdict']}")
    assert get_answer_counts(tea_server, "tea") == (0, 0)


def test_a_correction_is_withdrawn_without_its_id_and_other_labels_stay(tea_server):
    server = tea_server
    add_verdict(server, "0", tea=False, golf=True)
    add_verdict(server, "0", tea=True)
    server.restart()
    for _ in range(2):
        assert server.send("DELETE", "feedback?id=0&category=TEA").status_code == 204
    assert server.get_json("feedback", id=["0", "1", "404"])["verdicts"] == [
        {"id": "0", "category": "golf", "value": True, "annotator": "person"}
    ]


def test_a_suggestion_is_recognised_under_another_name(server):
    suggestion = Suggestion("oolong", Definition(keywords=("oolong", "sencha")), 0.1)
    server.backend.pipeline.suggester.latest = SuggestionSearch("ready", [suggestion])
    assert server.get_json("suggestions")["suggestions"][0]["defined_as"] is None
    server.send_json("PUT", "named", {"name": "Tea", "keywords": ["oolong", "sencha"]})
    assert server.get_json("suggestions")["suggestions"][0]["defined_as"] == "Tea"


def test_an_alert_follows_a_rename_and_gives_the_window_of_its_posts(writer, server):
    times = [datetime(2022, 2, 24, *time, tzinfo=UTC) for time in [(3, 59), (4, 0), (4, 37, 5, 250), (4, 38)]]
    append_records(writer, [make_labeled_record(index, created_at=time) for index, time in enumerate(times)])
    figures = {"since": times[1], "at": times[2], "matches": 2, "posts": 2, "share": 1, "usual_share": 0}
    alerts = [
        Alert(id=str(key), category="storm", category_id=key, usual_posts=9, examples=[], **figures)
        for key in (None, "storm")
    ]
    writer.append({Topic.ALERTS: [(alert.id, encode(alert)) for alert in alerts]})
    server.send_json("PUT", "named", {"name": "storm"})
    server.send_json("POST", "named/rename", {"name": "storm", "new_name": "gale"})
    server.wait_for_posts(4)
    named, hashtag = server.get_json("alerts")["alerts"]
    assert [(alert["category"], alert["named"]) for alert in (named, hashtag)] == [("gale", True), ("storm", False)]
    window = {key: named[key] for key in ("from", "to")}
    assert [post["id"] for post in server.get_json("posts", **window)["posts"]] == ["2", "1"]
    periods = window, {"from": "2022-02-25"}, {"to": window["from"]}
    assert [server.get_json("alerts", **period)["count"] for period in periods] == [2, 0, 0]


def test_a_renamed_category_labels_the_same_posts(mutable_pipeline):
    server = mutable_pipeline.server
    before = get_post_ids(server, "coffee")
    server.send_json("POST", "named/rename", {"name": "coffee", "new_name": "C1"})
    (record,) = server.classify(json={"texts": ["Morning #coffee"]}).json()["results"]
    assert [label["label"] for label in record["labels"] if label.get("named")] == ["C1", "food and drink"]
    mutable_pipeline.run_until_idle()
    assert server.get_named_category("C1")["learned"] and get_post_ids(server, "C1") == before != set()


def test_the_default_review_gives_precision_and_recall_after_the_stated_number_of_verdicts(mutable_pipeline):
    server = mutable_pipeline.server
    needed = server.get_named_category("nature")["reviews_needed"]
    assert needed == {"both": 40, "measure": 20}
    remaining = needed["both"]
    while remaining:
        for post in server.get_json("review", category="nature", limit=min(remaining, 13))["posts"]:
            category = server.get_named_category("nature")
            assert (category["reviews_needed"]["both"], category["accuracy"]["precision"]) == (remaining, None)
            add_verdict(server, post["id"], nature=not {"birding", "gardening"}.isdisjoint(post["hashtags"]))
            remaining -= 1
    category = server.get_named_category("nature")
    assert category["reviews_needed"] == {"both": 0, "measure": 0}
    assert category["accuracy"]["precision"] and category["accuracy"]["recall"]
    assert server.get_json("review", category="nature", limit=8)["sampled"] == [False, False, False, True] * 2


def test_review_starts_with_the_llms_disagreements_and_a_person_overrides_its_answer(mutable_pipeline, tmp_path):
    server, home = mutable_pipeline.server, mutable_pipeline.settings.home
    agreed, *disputed = server.get_json("posts", category="chess", limit=3)["posts"]
    with open_log(mutable_pipeline.settings) as log, AnswerStore(log) as answers, FeedbackStore(log) as store:
        digest = compute_definition_digests(store.read().definitions)["chess"]
        posts = [Post(id=post["id"], text=post["text"], hashtags=post["hashtags"]) for post in (agreed, *disputed)]
        answers.add_answers([Answer(post, "tiny", {digest: post is posts[0]}, True, 1) for post in posts])
    server.step()
    queue = server.get_json("review", category="chess", purpose="teach", limit=5)["posts"]
    assert {post["id"] for post in queue[:2]} == {post["id"] for post in disputed}
    assert not add_verdict(server, queue[0]["id"], chess=True)["sampled"]
    assert server.get_json("review", category="chess", purpose="teach", limit=5)["posts"][0]["id"] == queue[1]["id"]
    category = server.get_named_category("chess")
    assert [category[key] for key in ("yes", "llm_yes", "llm_no")] == [1, 1, 1] and not category["accuracy"]["checked"]

    expected = {(agreed["id"], True, "llm:tiny"), (queue[0]["id"], True, "person"), (queue[1]["id"], False, "llm:tiny")}
    verdicts = server.get_json("feedback", id=[post.id for post in posts])["verdicts"]
    assert {(row["id"], row["value"], row["annotator"]) for row in verdicts if row["category"] == "chess"} == expected
    run_cli("feedback", "export", "--out", file := tmp_path / "verdicts.jsonl", "--home", home)
    rows = [row for row in parse_json_lines(file.read_text()) if row["category"] == "chess"]
    assert {(row["id"], row["verdict"] == "yes", row["annotator"]) for row in rows} == expected
    assert "Left out 2: an LLM's answer" in run_cli("feedback", "import", file, "--home", tmp_path / "other").stdout
