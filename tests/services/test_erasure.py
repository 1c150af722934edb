"""A deleted post's text leaves every byte of the home."""

import dataclasses
import json
import sqlite3
import zlib
from contextlib import ExitStack, closing, suppress
from itertools import chain

import pytest
from msgspec.structs import replace
from xopen import xopen

from tests.dashboard.running import InProcessDashboard, make_labeled_record
from tests.services.feed import START, append_records, make_feed, make_post, on_sqlite, read_records, write_tweets
from tests.services.pipeline import Pipeline
from tests.support import parse_json_lines, run_cli
from tweetcat.control import redaction
from tweetcat.control.checkpoints import get_detector_hour_store
from tweetcat.control.erased_hashtags import hash_hashtag, publish_erased_hashtags
from tweetcat.control.erasure import DeletionBatch, DeletionFollower, delete_posts, exclude_deleted_posts
from tweetcat.control.feedback import FeedbackStore, Verdict, make_post_from_text
from tweetcat.control.feedback.examples import create_example_feedback, store_examples
from tweetcat.control.llm.answers import Answer
from tweetcat.control.llm.store import AnswerStore
from tweetcat.control.registry import NAMED_MODELS, Registry
from tweetcat.control.service import Service
from tweetcat.labeling import predict_labels
from tweetcat.log import TableName, Topic, open_log
from tweetcat.records import Deletion, Post, encode
from tweetcat.settings.categories import Definition
from tweetcat.trends.alerts import Alert
from tweetcat_alerts.service import SpikeWatcher
from tweetcat_dashboard.history import erasure as history_erasure

WORD, HASHTAG, FIELD = "zqxjword", "zqxjtag", "zqxjfield"
#: All that the deleted post alone has begins with this.
MARK = b"zqxj"
TEXT = f"{WORD} putt {WORD} fairway {WORD}, said nobody who has ever carried a bag round this course in the rain"
POST = make_post(100, TEXT, ["golf", HASHTAG], author="leaver")
OKAPI_TEXT = "okapi tapir quagga"
ROW = Post(id="7", text=f"My own answer is {WORD}row", author_id="respondent")


def read_contents(path):
    """Yield a file's bytes, and those of whatever it holds compressed."""
    yield path.read_bytes()
    if path.suffix == ".zst":
        with xopen(path, "rb", threads=0) as file:
            yield file.read()
    elif path.suffix == ".sqlite":
        with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as connection:
            tables = connection.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
            rows = (row for (name,) in tables for row in connection.execute(f"SELECT * FROM {name}"))
            for cell in chain.from_iterable(rows):
                if isinstance(cell, str | bytes):  # A value can span pages, which would split a word in the file.
                    yield cell.encode() if isinstance(cell, str) else cell
                with suppress(TypeError, zlib.error):
                    yield zlib.decompress(cell)


def find_files_with_mark(home):
    files = filter(lambda path: path.is_file(), sorted(home.rglob("*")))
    return [str(path.relative_to(home)) for path in files if any(MARK in data.lower() for data in read_contents(path))]


def collect_feed(directory, flags):
    """Collect the post among others, with a kept column, two retweets and a dead letter."""
    path = write_tweets(directory / "posts.jsonl", make_feed(100) + make_feed(300, first=101))
    tweet = {"id": POST.id, "text": POST.text, "lang": "en", "author_id": POST.author_id, "place": FIELD}
    tweet["created_at"] = POST.created_at.isoformat()
    extra_lines = [
        json.dumps(tweet),
        json.dumps({"id": "1", "text": "RT @leaver: …", "lang": "en", "retweeted_status": tweet}),
        json.dumps({"id": "2", "text": f"RT @leaver: {POST.text[:80]}…", "lang": "en"}),
        json.dumps(tweet)[:60],
    ]
    lines = path.read_text().splitlines()
    path.write_text("\n".join([*lines[:100], *extra_lines, *lines[100:], ""]))
    run_cli("collect", path, "--keep-untagged", "--keep-columns", "place", *flags)


def store_feedback(log):
    with FeedbackStore(log) as feedback:
        feedback.define_category("putting", Definition(examples=(POST.text, "a long putt for a birdie")))
        feedback.add([Verdict(post, {"putting": True}) for post in (POST, make_post_from_text(POST.text))])
    store_examples(log, create_example_feedback([POST, ROW], [["putting"], ["putting"]], "coded.csv"))


def run_services(settings):
    """Run every service until it is idle, and stop it."""
    with ExitStack() as stack:
        log = stack.enter_context(open_log(settings))
        pipeline = stack.enter_context(closing(Pipeline(log, settings)))
        pipeline.start_trainer()
        pipeline.start_worker()
        pipeline.run_until_idle()
        service = stack.enter_context(Service("alerts", log, settings, clock=pipeline.clock, threaded=False))
        writer = stack.enter_context(log.open_writer("alerts"))
        watcher = stack.enter_context(closing(SpikeWatcher(log, writer, service, settings)))
        pipeline.clock.advance(60)
        watcher.step(0)
        stack.enter_context(InProcessDashboard(settings, clock=pipeline.clock)).step()


@on_sqlite
def test_forget_leaves_no_trace_in_an_idle_home(settings, flags, tmp_path):
    configured = {"bad weather": Definition("rain and thunder", exclude=(POST.text,))}
    settings = dataclasses.replace(settings, categories=configured)
    collect_feed(tmp_path, flags)
    with open_log(settings) as log, AnswerStore(log) as answers, log.open_writer("test") as writer:
        store_feedback(log)
        answers.add_answers([Answer(POST, "model", {"digest": True}, False, 1.0)])
        figures = dict.fromkeys(["matches", "posts", "share", "usual_share", "usual_posts"], 1)
        alert = Alert(id="a", category="golf", since=START, at=START, examples=[POST], **figures)
        writer.append({Topic.ALERTS: [(alert.id, encode(alert))]}, quotes_field="examples")
    run_services(settings)
    kinds = {name.split("/")[0].split("-")[0] for name in find_files_with_mark(settings.home)}
    assert kinds == {"log.sqlite", "trainer", "dashboard", "folders"}

    assert run_cli("forget", POST.id, ROW.id, *flags).stderr == "Found and deleted 2 posts, and 2 retweets.\n"
    assert find_files_with_mark(settings.home) == []

    # The same input again restores nothing, and the redacted models still label.
    (tmp_path / "posts.jsonl").unlink()
    (second_directory := tmp_path / "again").mkdir()
    collect_feed(second_directory, flags)
    with open_log(settings) as log:
        store_feedback(log)
        append_records(log, Topic.POSTS, make_feed(1, first=500, topics={"baking": ["oven", "dough", "flour"]}))
    run_services(settings)
    assert find_files_with_mark(settings.home) == []
    with open_log(settings) as log, FeedbackStore(log) as feedback:
        assert feedback.read().definitions["putting"].examples == ("a long putt for a birdie",)
        records = read_records(log)
    assert len(records) == 401
    assert "baking" in [label["label"] for label in records[-1]["labels"]]


def test_a_feeds_deletion_leaves_the_kept_models(pipeline, log, settings):
    def read_spelled_words():
        versions = Registry(log).read_catalog().versions + Registry(log, NAMED_MODELS).read_catalog().versions
        return json.dumps([Registry(log).load(version).model.export()[0] for version in versions])

    second_post = make_post(99, "okapi", ["secondtag"])
    pipeline.append_posts([second_post, POST, *make_feed(250, first=101)])
    pipeline.start_trainer()
    pipeline.start_worker()
    pipeline.run_until_idle()
    assert HASHTAG in read_spelled_words()
    Registry(log).pin(None)
    delete_posts(log, [Deletion(id=POST.id, source="x")])
    pipeline.run_until(lambda: HASHTAG not in read_spelled_words())
    assert WORD not in read_spelled_words()
    delete_posts(log, [Deletion(id=second_post.id, source="x")])
    pipeline.run_until(lambda: second_post.id not in pipeline.trainer.feeder.hashtags.buffer)
    assert "secondtag" in read_spelled_words(), "a later deletion waits for the interval, or for the trainer's exit"
    pipeline.stop_service("trainer")
    assert "secondtag" not in read_spelled_words()
    assert Registry(log).read_catalog().current.name == Registry(log).read_catalog().pinned


def make_okapi_posts(first_number):
    posts = make_feed(5, first_number, {HASHTAG: OKAPI_TEXT.split()})
    return [replace(post, author_id="leaver") for post in posts]


@on_sqlite
@pytest.mark.parametrize("max_scanned_posts", [0, 200_000])
def test_a_deleted_hashtag_leaves_running_services(pipeline, log, settings, monkeypatch, max_scanned_posts):
    def step_services():
        for _ in range(3):
            pipeline.clock.advance(11)
            pipeline.run_until_idle()
            watcher.step(0)
            dashboard.step()

    def label_similar_post(number):
        pipeline.append_posts([make_post(number, OKAPI_TEXT, [], author="stayer")])
        step_services()
        (record,) = (record for record in read_records(log) if record["id"] == make_post(number, "").id)
        return [label["label"] for label in record["labels"]]

    def read_detector_labels():
        return {name for counts in get_detector_hour_store(dict).read(log).values() for name in counts["labels"]}

    monkeypatch.setattr(redaction, "_MAX_SCANNED_POSTS", max_scanned_posts)
    posts = make_okapi_posts(400)
    pipeline.append_posts(make_feed(250, first=101))
    pipeline.start_trainer()
    pipeline.start_worker()
    with ExitStack() as stack:
        service = stack.enter_context(Service("alerts", log, settings, clock=pipeline.clock, threaded=False))
        writer = stack.enter_context(log.open_writer("alerts"))
        watcher = stack.enter_context(closing(SpikeWatcher(log, writer, service, settings)))
        dashboard = stack.enter_context(InProcessDashboard(settings, clock=pipeline.clock))
        step_services()
        pipeline.append_posts(posts)  # Too few for a refit, so workers know the hashtag only from a lesson.
        step_services()
        assert HASHTAG in label_similar_post(410)
        assert HASHTAG in read_detector_labels()
        delete_posts(log, [Deletion(id=post.id, source="bluesky") for post in posts])
        step_services()
        assert HASHTAG not in label_similar_post(411)
        assert HASHTAG not in dashboard.get("/v1/trends").text + dashboard.get("/v1/posts").text
        assert HASHTAG.encode() not in b"".join(log.get_table(TableName.STATE).scan("").values())
        assert HASHTAG not in read_detector_labels()
    pipeline.close()
    log.scrub()
    assert find_files_with_mark(settings.home) == []


@on_sqlite
def test_a_worker_skips_an_erased_hashtag_in_lessons_that_cannot_be_rewritten(pipeline, log):
    def learn_and_predict(first_number):
        pipeline.append_posts(make_okapi_posts(first_number))
        pipeline.run_until_idle()
        return predict_names()

    def predict_names():
        pipeline.follower.poll()
        (labels,) = predict_labels(pipeline.follower.get_active_models().main, [make_post(410, OKAPI_TEXT)])
        return [label.label for label in labels]

    pipeline.append_posts(make_feed(250, first=101))
    pipeline.start_trainer()
    pipeline.start_worker()
    pipeline.run_until_idle()
    assert HASHTAG in learn_and_predict(400)
    publish_erased_hashtags(log, [hash_hashtag(HASHTAG)])
    assert HASHTAG not in predict_names()
    assert HASHTAG in learn_and_predict(405), "later posts may use it again"


@on_sqlite
def test_the_history_keeps_an_erased_hashtag_that_a_post_which_the_log_has_dropped_uses(log, settings):
    with InProcessDashboard(settings) as dashboard, log.open_writer("test") as writer:
        writer.append({Topic.LABELED: [make_labeled_record(1, labels=["golf"], hashtags=("golf",))]})
        dashboard.step()
        publish_erased_hashtags(log, [hash_hashtag("golf")])
        dashboard.clock.advance(11)
        dashboard.step()
        assert dashboard.get_json("trends", category="golf")["totals"]["posts"] == 1


@on_sqlite
@pytest.mark.parametrize("deleted", [{"id": "1"}, {"id": None, "author_id": "leaver"}])
def test_the_history_finds_retweets_for_which_no_deletion_is_appended_as_on_kafka(log, settings, deleted):
    records = [
        make_labeled_record(1, TEXT, author_id="leaver"),
        make_labeled_record(2, TEXT, author_id="fan", original_id="1"),
        make_labeled_record(3, f"RT @leaver: {TEXT[:80]}…", author_id="fan"),
        make_labeled_record(4, "another post", author_id="fan", original_id="5", original_author_id="leaver"),
        make_labeled_record(6, TEXT, author_id="someone else"),
    ]
    with InProcessDashboard(settings) as dashboard, log.open_writer("test") as writer:
        writer.append({Topic.LABELED: records})
        dashboard.step()
    with history_erasure.open_idle_store(settings, log) as store:
        removed_posts = store.erase(DeletionBatch.from_deletions([Deletion(source="x", **deleted)]))
    assert sorted(post.id for post in removed_posts) == list("123" if deleted["id"] else "1234")


def test_forget_counts_posts_and_hides_their_retweets_on_either_log(log, flags, tmp_path):
    collect_feed(tmp_path, flags)
    message = run_cli("forget", POST.id, "404", *flags).stderr
    assert message.startswith("Found and deleted 1 post, and 2 retweets. No post was found for 1 id (404)")
    for topic, record_count in ("posts", 400), ("dead-letters", 0), ("deletions", 4):
        output = run_cli("tail", "--topic", topic, "--from-start", "--no-follow", *flags).stdout
        assert (len(parse_json_lines(output)), WORD in output) == (record_count, False)


@on_sqlite
def test_an_authors_deletion_covers_postdated_posts_and_is_applied_once(log):
    postdated, later = (make_post(number, "putt", author="leaver") for number in (5, 6))
    deletion = Deletion(id=None, source="bluesky", author_id="leaver", at=START)
    append_records(log, Topic.POSTS, [postdated])
    delete_posts(log, [deletion])
    append_records(log, Topic.POSTS, [later])
    delete_posts(log, [deletion])
    assert [record["id"] for record in read_records(log, Topic.POSTS)] == [later.id]
    with DeletionFollower(log, ListStore([postdated, later], failure_count=0)) as follower:
        assert follower.apply() == [postdated]


class ListStore:
    def __init__(self, posts, failure_count):
        self.posts, self.position, self._failure_count = posts, None, failure_count

    def get_deletions_position(self):
        return self.position

    def erase(self, deletions):
        if (failure_count := self._failure_count) > 0:
            self._failure_count = failure_count - 1
            raise OSError("the disk is full")
        removed_posts = list(filter(deletions.covers, self.posts))
        self.posts, self.position = [post for post in self.posts if post not in removed_posts], deletions.position
        return removed_posts


def test_a_follower_skips_no_deletion_after_a_failure_and_records_another_programs(log):
    posts = make_feed(3)
    store = ListStore(posts, failure_count=1)
    deletions = [Deletion(id=posts[0].id, source="x"), Deletion(id=None, source="x", author_id=posts[1].author_id)]
    append_records(log, Topic.DELETIONS, [*deletions, b"not a deletion"])
    with DeletionFollower(log, store) as follower:
        with pytest.raises(OSError, match="full"):
            follower.apply()
        assert (follower.apply(), follower.apply()) == (posts[:2], [])
    assert store.posts == exclude_deleted_posts(log, posts) == posts[2:]
