"""The history follows the renames, merges and deletions of named categories."""

import pytest

from tests.dashboard.running import InProcessDashboard, append_records
from tests.support import parse_json_lines, run_cli
from tweetcat.control.feedback import FeedbackStore
from tweetcat.records import Label, LabeledPost, encode
from tweetcat.settings.categories import Definition
from tweetcat_dashboard.history.pruning import prune


def make_named_record(number, **scores):
    labels = [Label(name, score, "text", named=True) for name, score in scores.items()]
    return str(number), encode(LabeledPost(id=str(number), text="a post", model=None, labels=labels))


@pytest.fixture
def store(log):
    with FeedbackStore(log) as opened:
        for name in "tea", "coffee":
            opened.define_category(name, Definition())
        yield opened


@pytest.fixture
def server(settings, log, store):
    """It retains posts 1 to 3. Its counts also have a pruned post of each category, and a second one of tea."""
    with log.open_writer("live", is_live_feed=True) as writer:
        append_records(
            writer, [make_named_record(n, **{name: 0.6}) for n, name in enumerate(["tea", "tea", "coffee"], 7)]
        )
    with log.open_writer("files") as writer:
        scores = [{"tea": 0.9}, {"coffee": 0.8}, {"coffee": 0.9, "tea": 0.7}]
        append_records(writer, [make_named_record(n, **post_scores) for n, post_scores in enumerate(scores, 1)])
    with InProcessDashboard(settings) as dashboard:
        dashboard.wait_for_posts(6)
        with dashboard.backend.pipeline.history.connect() as db:
            prune(db, max_live_bytes=0, min_arrival_time=None)
            db.execute("INSERT INTO once_named VALUES ('tea', 'tea'), ('coffee', 'coffee')")
        db.close()
        yield dashboard


def get_sizes(server):
    server.step()
    return {category["name"]: category["posts"] for category in server.get_json("categories")["categories"]}


def get_scores(posts):
    return {post["id"]: {label["label"]: label["score"] for label in post["labels"]} for post in posts}


def test_posts_counts_and_old_names_follow_a_rename(settings, writer, store, server):
    store.rename_category("tea", "Green Tea")
    append_records(writer, [make_named_record(4, tea=0.5)])
    assert get_sizes(server) == {"Green Tea": 5, "coffee": 3}
    expected = {"1": {"Green Tea": 0.9}, "3": {"coffee": 0.9, "Green Tea": 0.7}, "4": {"Green Tea": 0.5}}
    for name in "tea", "green tea":
        assert get_scores(server.get_json("posts", category=name)["posts"]) == expected
        assert [server.get_json("trends", category=name)[key] for key in ("category", "is_named")] == [
            "Green Tea",
            True,
        ]
    exported = parse_json_lines(run_cli("export", "--category", "tea", "--home", settings.home).stdout)
    assert get_scores(exported).items() >= expected.items()


def test_a_merge_counts_a_post_with_both_labels_once(store, server):
    store.merge_categories("coffee", "tea")
    assert get_sizes(server) == {"tea": 6}
    assert get_scores(server.get_json("posts", category="tea", min_score=0.85)["posts"]) == {
        "1": {"tea": 0.9},
        "3": {"tea": 0.9},
    }


def test_two_categories_can_exchange_their_names(store, server):
    store.rename_category("tea", "temporary")
    store.rename_category("coffee", "tea")
    store.rename_category("temporary", "coffee")
    assert get_sizes(server) == {"coffee": 4, "tea": 3}
    assert get_scores(server.get_json("posts", category="coffee")["posts"]).keys() == {"1", "3"}


def test_a_deleted_category_is_an_error(settings, store, server):
    store.delete_category("tea")
    server.step()
    response = server.get("/v1/trends", category="tea")
    assert (response.status_code, response.json()["detail"]) == (404, "The category “tea” has been deleted.")
    assert "has been deleted" in run_cli("export", "--category", "tea", "--home", settings.home, check=False).stderr
