"""Named categories in the pipeline, with no encoder."""

import shutil
from collections import Counter
from datetime import timedelta

import msgspec
import pytest

from tests.services.feed import TOPICS, append_records, make_feed, make_post, on_sqlite, read_records, write_tweets
from tests.services.pipeline import ManualExecutor
from tests.support import parse_json_lines, run_cli, run_process
from tweetcat.control.feedback import FeedbackStore, Verdict
from tweetcat.control.feedback.examples import store_examples
from tweetcat.control.registry import NAMED_MODELS, Registry
from tweetcat.control.reports import Tally, is_keeping_untagged, read_reports
from tweetcat.control.trainer_status import read_configured_categories
from tweetcat.labeling import label_with_active_models
from tweetcat.log import Topic
from tweetcat.records import Deletion, Post
from tweetcat.settings.categories import Definition
from tweetcat.storage import load_model, save_model
from tweetcat.training.sample import PostSample
from tweetcat_app.commands.pipeline import _read_examples
from tweetcat_trainer import backlog

KITCHEN = Definition(description="dough, flour and yeast", keywords=("oven",))
KITCHEN_TOML = '[categories.kitchen]\ndescription = "dough, flour and yeast"\nkeywords = ["oven"]\n'
KITCHEN_ONLY = {"categories": {"kitchen": KITCHEN}, "named_only": True}


@pytest.fixture
def write_config(tmp_path):
    def write_toml(text):
        (tmp_path / "tweetcat.toml").write_text(text)
        return "--config", tmp_path / "tweetcat.toml"

    return write_toml


def strip_hashtags(posts):
    return [msgspec.structs.replace(item, text=item.text.partition(" #")[0], hashtags=()) for item in posts]


def make_mixed_feed(count):
    """Every other post has no hashtag."""
    return [strip_hashtags([item])[0] if index % 2 else item for index, item in enumerate(make_feed(count))]


def is_about(text, topic):
    return not set(TOPICS[topic]).isdisjoint(text.split())


def get_named_labels(record):
    return [label["label"] for label in record["labels"] if label.get("named")]


def compute_accuracy(labeled_records, category, topic):
    correct = [(category in get_named_labels(record)) == is_about(record["text"], topic) for record in labeled_records]
    return sum(correct) / len(correct)


def count_named_models(log):
    return Counter(record.get("named_model") for record in read_records(log))


@on_sqlite
def test_run_labels_every_post_with_one_named_model_and_resumes(log, flags, write_config, tmp_path):
    """The main job, end to end with child processes."""
    path = write_tweets(tmp_path / "posts.jsonl", make_mixed_feed(520))
    config = write_config('[categories.golf]\nkeywords = ["putt"]\n' + KITCHEN_TOML + 'hashtags = ["baking"]')
    summary = run_process("run", path, "--no-dashboard", *flags, *config).stdout
    labeled_records = read_records(log)
    assert [record["id"] for record in labeled_records] == [item.id for item in make_feed(520)]
    assert list(count_named_models(log).values()) == [520]
    assert f"named categories is {labeled_records[0]['named_model']}" in summary
    counts = Counter(name for record in labeled_records for name in get_named_labels(record))
    header, *rows = summary.split("\n\n")[0].splitlines()
    assert header.split() == ["named", "category", "posts", "share"]
    assert [row.split() for row in rows] == [[name, str(n), f"{n / 520:.1%}"] for name, n in counts.most_common()]

    assert compute_accuracy([record for record in labeled_records if not record["hashtags"]], "kitchen", "baking") > 0.9
    labels_by_tag = {tag: record["labels"] for record in labeled_records for tag in record["hashtags"]}
    assert labels_by_tag["baking"][:2] == [
        {"label": "kitchen", "score": 1.0, "from": "hashtag", "named": True},
        {"label": "baking", "score": 1.0, "from": "hashtag"},
    ]
    assert [label for label in labels_by_tag["golf"] if label["label"] == "golf"] == [
        {"label": "golf", "score": 1.0, "from": "hashtag", "named": True}
    ]
    tallies = [msgspec.convert(record, Tally) for record in read_records(log, Topic.TALLIES)]
    assert {name for tally in tallies for name in tally.categories} == {"baking", "storm", "books"}
    (status,) = parse_json_lines(run_cli("status", "--json", *flags).stdout)
    assert status["named"]["up_to_date"] and list(status["named"]["categories"]) == ["golf", "kitchen"]
    assert status["lag"] == {"workers": 0, "trainer": 0}
    assert list(read_configured_categories(log)) == ["golf", "kitchen"] and is_keeping_untagged(read_reports(log))

    summary = run_process("run", path, "--no-dashboard", *flags, *config).stdout
    assert "Labelled 0 posts" in summary and f"named categories is {labeled_records[0]['named_model']}" in summary
    assert read_records(log) == labeled_records


def test_the_labeled_topic_agrees_with_rescoring_by_the_final_model(pipeline, log):
    """`tail` prints the topic, and the dashboard rescores it."""
    pipeline.append_posts(make_mixed_feed(300), is_backlog=True)
    pipeline.start_trainer(categories={"kitchen": KITCHEN})
    pipeline.start_worker()
    pipeline.run_until_idle()
    labeled_records = read_records(log)
    assert count_named_models(log) == {pipeline.get_named_version().name: 300}
    rescored = label_with_active_models(
        pipeline.follower.get_active_models(), msgspec.convert(labeled_records, list[Post])
    )
    assert list(map(get_named_labels, msgspec.to_builtins(rescored))) == list(map(get_named_labels, labeled_records))
    assert compute_accuracy(labeled_records, "kitchen", "baking") > 0.9


@on_sqlite
def test_the_pipeline_and_train_fit_the_same_model(pipeline, log, flags, write_config, tmp_path, monkeypatch):
    monkeypatch.setattr(PostSample.__init__, "__defaults__", (200,))
    path = write_tweets(tmp_path / "posts.jsonl", make_mixed_feed(500))
    config = write_config('ignore = ["storm"]\n' + KITCHEN_TOML + '[categories.golf]\nhashtags = ["storm"]')
    run_cli("collect", path, *flags, *config)
    pipeline.start_trainer(ignore=("storm",), categories={"kitchen": KITCHEN, "golf": Definition(hashtags=("storm",))})
    pipeline.run_until_idle()
    run_cli("train", path, "--distill", "--out", tmp_path / "model", *config)
    version = pipeline.get_named_version()
    assert (version.name, version.facts["posts"]) == ("n000001", 200)
    pipeline_model, trained_model = (
        Registry(log, NAMED_MODELS).load(version).model,
        load_model(tmp_path / "model").model,
    )
    probes = make_feed(100, first=1_000)
    assert pipeline_model.predict(probes).to_label_lists() == trained_model.predict(probes).to_label_lists()
    assert (pipeline_model.predict_probabilities(probes) == trained_model.predict_probabilities(probes)).all()


@on_sqlite
def test_a_backlog_is_held_until_its_file_is_collected_and_its_model_is_fitted(pipeline, log):
    executor = ManualExecutor()
    pipeline.start_trainer(executor, **KITCHEN_ONLY)
    pipeline.start_worker()
    pipeline.run_steps()
    executor.run_task()
    pipeline.start_collector("file")
    for first in (0, 100):
        pipeline.append_posts(make_feed(100, first), is_backlog=True)
        pipeline.run_steps(50)
    assert pipeline.services["trainer"].report.named_message == "sampling a backlog, 200 posts so far"
    append_records(log, Topic.DELETIONS, [Deletion(id="1150", source="x")])
    pipeline.stop_service("collector")
    pipeline.run_steps()
    assert pipeline.get_labeled_count() == 0
    executor.run_task()
    pipeline.run_until_idle()
    assert (count_named_models(log), pipeline.get_named_version().facts["posts"]) == ({"n000002": 199}, 199)


@on_sqlite
def test_a_pipe_that_stays_open_is_labeled_once_it_is_idle(pipeline, log):
    pipeline.start_collector("pipe")
    pipeline.start_trainer(**KITCHEN_ONLY)
    pipeline.start_worker()
    for first in (0, 100, 200):
        pipeline.append_posts(make_feed(100, first), is_backlog=True)
        pipeline.run_steps(3)
    assert pipeline.get_labeled_count() == 0
    pipeline.clock.advance(backlog.PIPE_IDLE_SECONDS)
    pipeline.run_steps(5)
    assert count_named_models(log) == {"n000002": 300}
    pipeline.append_posts(make_feed(1, 300), is_backlog=True)
    pipeline.run_steps(3)
    assert count_named_models(log) == {"n000002": 301}


@on_sqlite
def test_a_timed_replay_is_learned_as_a_live_feed(pipeline, log):
    pipeline.start_collector("live")
    pipeline.start_trainer(**KITCHEN_ONLY)
    pipeline.start_worker()
    for first in (0, 60):
        pipeline.append_posts(make_feed(60, first), is_backlog=True)
        pipeline.run_until_idle()
    assert pipeline.get_named_version().facts["posts"] == 120
    assert [record["named_model"] for record in read_records(log)[:60]] == ["n000001"] * 60


@on_sqlite
def test_a_restart_in_mid_backlog_keeps_the_model(pipeline, log):
    pipeline.append_posts(strip_hashtags(make_feed(300)), is_backlog=True)
    for labeled_count in (100, 200):
        pipeline.start_trainer(categories={"kitchen": KITCHEN})
        pipeline.start_worker()
        pipeline.run_until(lambda: pipeline.get_labeled_count() == labeled_count)  # noqa: B023
        pipeline.close()
    assert count_named_models(log) == {pipeline.get_named_version().name: 300}


@on_sqlite
def test_a_backlog_waits_for_a_new_category_but_not_for_a_verdict(pipeline, log):
    executor, posts = ManualExecutor(), strip_hashtags(make_feed(300))
    pipeline.append_posts(posts, is_backlog=True)
    pipeline.start_trainer(executor)
    pipeline.start_worker()
    pipeline.run_until(lambda: pipeline.get_labeled_count() == 50)
    with FeedbackStore(log) as feedback:
        feedback.define_category("kitchen", KITCHEN)
        pipeline.run_steps(10)
        assert pipeline.get_labeled_count() == 50
        while executor.tasks:
            executor.run_task()
            pipeline.run_steps(2)
        feedback.add([Verdict(posts[0], {"kitchen": True})])
        pipeline.run_steps(20)
    assert (pipeline.get_labeled_count(), len(executor.tasks)) == (300, 1)


@on_sqlite
def test_the_list_form_gives_a_category_for_certain_to_its_hashtags(pipeline, log, flags, write_config, tmp_path):
    path = write_tweets(tmp_path / "posts.jsonl", make_mixed_feed(600))
    run_cli("collect", path, *flags, *write_config('[categories]\nhobbies = ["golf", "#Baking", "storm"]'))
    pipeline.start_trainer(named_only=True, ignore=("storm",), categories={"hobbies": ["golf", "#Baking", "storm"]})
    pipeline.start_worker()
    pipeline.run_until_idle()
    labeled_records = read_records(log)
    assert count_named_models(log) == {"n000001": 300}
    assert {label["label"] for record in labeled_records for label in record["labels"]} == {"hobbies"}
    certain = [record for record in labeled_records if record["labels"] and record["labels"][0]["from"] == "hashtag"]
    assert certain == [record for record in labeled_records if record["hashtags"][0] in ("golf", "baking")]
    assert "not being kept" in run_cli("status", *flags).stdout


@on_sqlite
def test_examples_seed_categories_on_a_feed_with_no_hashtags(pipeline, log, tmp_path):
    path, posts = tmp_path / "coded.csv", make_feed(40, first=5000)
    rows = (f"{bare.text},{item.hashtags[0]}\n" for item, bare in zip(posts, strip_hashtags(posts), strict=True))
    path.write_text("text,topic\n" + "".join(rows))
    flags = dict.fromkeys(["examples_text_column", "text_column", "label_separator"])
    examples = _read_examples(flags | {"examples": path, "label_column": "topic"})
    with FeedbackStore(log) as feedback:
        assert store_examples(log, examples) == 40
        pipeline.append_posts(strip_hashtags(make_feed(120)), is_backlog=True)
        pipeline.start_trainer()
        pipeline.start_worker()
        pipeline.run_until_idle()
        assert [record["model"] for record in read_records(log)] == [pipeline.get_named_version().name] * 120
        assert min(compute_accuracy(read_records(log), topic, topic) for topic in TOPICS) > 0.9
        judged = next(iter(feedback.read().judged.values()))
        correction = {name: not answer for name, answer in judged.labels.items()}
        feedback.add([Verdict(judged.post, correction)])
        assert store_examples(log, examples) == 0
        assert feedback.read().judged[judged.post.id].labels == correction


def test_backtest_gives_named_categories_without_a_posts_hashtags_or_later_posts(write_config, tmp_path):
    posts, decoy = make_mixed_feed(300), make_post(400, "thunder gale hail", ["baking"])
    start = posts[249].created_at + timedelta(minutes=1)
    options = "--from", start.isoformat(), *write_config(KITCHEN_TOML + 'hashtags = ["baking"]')
    result = run_cli("backtest", write_tweets(tmp_path / "posts.jsonl", [*posts, decoy]), *options)
    labeled_records = parse_json_lines(result.stdout)
    assert len(labeled_records) == 51 and not get_named_labels(labeled_records[-1])
    assert compute_accuracy(labeled_records, "kitchen", "baking") > 0.9
    assert {label["from"] for record in labeled_records for label in record["labels"]} == {"text"}
    assert "named category" in result.stderr
    result = run_cli("backtest", write_tweets(tmp_path / "fewer.jsonl", posts[:270]), *options)
    assert parse_json_lines(result.stdout) == labeled_records[:20]


@on_sqlite
def test_a_published_model_labels_as_classify_does_until_it_is_unpinned(pipeline, log, flags, paper_model, tmp_path):
    save_model(paper_model, tmp_path / "model")
    paths = (
        write_tweets(tmp_path / "0.jsonl", make_mixed_feed(60)),
        write_tweets(tmp_path / "1.jsonl", make_feed(260, 60)),
    )
    run_process("run", paths[0], "--model", tmp_path / "model", "--no-dashboard", *flags)
    assert not read_reports(log, "trainer")
    classified = parse_json_lines(run_cli("classify", *paths, "--model", tmp_path / "model").stdout)
    shutil.rmtree(tmp_path / "model")
    run_cli("collect", paths[1], *flags)
    pipeline.start_trainer(method="paper", categories={"kitchen": KITCHEN})
    pipeline.start_worker()
    pipeline.run_until_idle()
    assert read_records(log) == classified
    versions = parse_json_lines(run_cli("models", "list", "--json", *flags).stdout)
    assert [version["version"] for version in versions if version["state"]] == [classified[0]["model"]]
    run_cli("models", "unpin", *flags)
    assert Registry(log).read_catalog().current.name.isdigit() and pipeline.get_named_version()


@on_sqlite
def test_posts_wait_while_the_published_model_cannot_be_loaded(pipeline, log, paper_model, stream_model, tmp_path):
    for name, model in (("corrupt", paper_model), ("valid", stream_model)):
        save_model(model, tmp_path / name)
    version = Registry(log).publish_user_model(tmp_path / "corrupt", tmp_path)
    next(log.get_artifact(version.artifact).glob("*.npy")).write_bytes(b"")
    pipeline.append_posts(make_feed(5))
    pipeline.start_worker()
    pipeline.run_steps()
    is_healthy, message = pipeline.services["worker"].check_health()
    assert (is_healthy, "cannot be loaded" in message, read_records(log)) == (False, True, [])
    version = Registry(log).publish_user_model(tmp_path / "valid", tmp_path)
    pipeline.run_until_idle()
    assert [record["model"] for record in read_records(log)] == [version.name] * 5


def test_an_interrupted_refit_and_a_lost_file_lose_no_verdict(pipeline, log, settings):
    posts = strip_hashtags(make_feed(260))
    append_records(log, Topic.LABELED, posts)
    verdicts = (Verdict(item, {"kitchen": is_about(item.text, "baking")}) for item in posts)
    with FeedbackStore(log) as feedback:
        feedback.define_category("kitchen", KITCHEN)
        for loses_file in (False, True):
            feedback.add([next(verdicts)])
            pipeline.start_trainer(executor := ManualExecutor())
            pipeline.run_until(lambda: executor.tasks and not pipeline.trainer.feeder.get_lag())
            pipeline.stop_service("trainer")
            feedback.add([next(verdicts)])
            if loses_file:
                shutil.rmtree(settings.home / "trainer")
        pipeline.start_trainer()
        version = pipeline.run_until(pipeline.get_named_version)
        assert version.feedback_revision == feedback.read().revision
    assert (version.facts["verdicts"], version.facts["posts"]) == (4, 256)


@on_sqlite
def test_a_category_labels_the_first_live_post_and_stops_when_it_is_deleted(pipeline, log):
    pipeline.start_trainer()
    pipeline.start_worker()

    def label_probe(number):
        pipeline.run_steps(1)
        pipeline.append_posts([make_post(number, "fresh dough and yeast in the oven")])
        pipeline.run_steps(1)
        record = read_records(log)[number]
        return record.get("named_model"), get_named_labels(record)

    with FeedbackStore(log) as feedback:
        feedback.define_category("kitchen", KITCHEN)
        assert label_probe(0) == ("n000001", ["kitchen"])
        feedback.delete_category("kitchen")
        assert label_probe(1) == (None, [])
        feedback.define_category("kitchen", KITCHEN)
        assert label_probe(2) == ("n000002", ["kitchen"])
