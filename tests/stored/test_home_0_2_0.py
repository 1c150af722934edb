"""A home with named categories, verdicts and alerts that release 0.2.0 wrote. See `write_archives.py`."""

import csv
import json

import msgspec
import pytest

from tests.dashboard.running import make_dashboard_process
from tests.stored.archives import extract_archive
from tests.support import parse_json_lines, run_cli, run_process
from tweetcat.control.follower import ModelFollower
from tweetcat.labeling import label_with_active_models
from tweetcat.log import open_log
from tweetcat.records import Post
from tweetcat.settings import Settings


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(extract_archive("homes/0.2.0", tmp_path))
    monkeypatch.setenv("TWEETCAT_HOME", "home")
    return tmp_path


def read_json_lines(path):
    return parse_json_lines(path.read_text("utf-8"))


def read_topic(topic):
    return parse_json_lines(run_cli("tail", "--from-start", "--no-follow", "--topic", topic).stdout)


def select_fields(actual, expected):
    """Return `actual` without the fields that later releases added, at any depth."""
    if isinstance(expected, dict):
        return {key: select_fields(actual[key], value) for key, value in expected.items()}
    if isinstance(expected, list):
        return [select_fields(*pair) for pair in zip(actual, expected, strict=True)]
    return actual


@pytest.mark.parametrize("topic", ["labeled", "alerts"])
def test_a_topic_keeps_its_records(directory, topic):
    assert read_topic(topic) == read_json_lines(directory / f"{topic}.jsonl")


def test_status_reports_the_same_models_categories_and_accuracy(directory):
    stored_status = json.loads((directory / "status.json").read_text("utf-8"))
    expected = {key: stored_status[key] for key in ("model", "named", "lag", "accuracy")}
    del expected["named"]["model_age_seconds"]
    assert expected["named"]["up_to_date"]
    assert select_fields(json.loads(run_cli("status", "--json").stdout), expected) == expected


def test_the_verdicts_and_the_random_sample_are_exported_unchanged(directory):
    expected = read_json_lines(directory / "verdicts.jsonl")
    assert sum(row["sample_weight"] is not None for row in expected) == 40
    assert select_fields(parse_json_lines(run_cli("feedback", "export").stdout), expected) == expected


def test_forget_erases_the_text_of_a_stored_verdict_from_the_disk(directory):
    *_, row = read_json_lines(directory / "verdicts.jsonl")

    def is_on_disk():
        return any(row["text"].encode() in path.read_bytes() for path in directory.glob("home/log.sqlite*"))

    assert is_on_disk()
    run_cli("forget", row["id"])
    assert not is_on_disk()


def test_the_published_models_give_the_same_labels(directory):
    records = json.loads((directory / "api.json").read_text())["classify"]["results"]
    with open_log(Settings(home=directory / "home")) as log, ModelFollower(log) as follower:
        actual = label_with_active_models(follower.get_active_models(), msgspec.convert(records, list[Post]))
    for record in records:
        for label in record["labels"]:
            label["score"] = pytest.approx(label["score"], abs=0.005)
    assert select_fields(json.loads(msgspec.json.encode(actual)), records) == records


def test_shares_are_the_same(directory):
    def parse_shares(text):
        rows = csv.DictReader(text.splitlines())
        return {(row["period"], row["category"], row["posts"]): float(row["share"]) for row in rows}

    expected = parse_shares((directory / "shares.csv").read_text("utf-8"))
    assert parse_shares(run_cli("shares", "--by", "day").stdout) == pytest.approx(expected, abs=0.002)


def test_the_dashboard_lists_the_same_posts_alerts_and_categories(directory):
    responses = json.loads((directory / "api.json").read_text())
    with make_dashboard_process() as server:
        for path in ("count", "alerts"):
            assert select_fields(server.get_json(path), responses[path]) == responses[path]
        categories = server.get_json("named")["categories"]
    fields = "name", "definition", "defined_in", "learned", "yes", "no"
    expected = [{field: category[field] for field in fields} for category in responses["named"]["categories"]]
    assert select_fields(categories, expected) == expected


def test_run_resumes_and_repeats_no_post_or_alert(directory):
    new_post = {"id": "1", "text": "Gales tonight #storm", "lang": "en", "created_at": "2025-03-29T00:01:00Z"}
    (directory / "new.jsonl").write_text(json.dumps(new_post) + "\n")
    run_process("run", "posts.jsonl", "new.jsonl", "--no-dashboard")
    *old_records, new_record = read_topic("labeled")
    assert old_records == read_json_lines(directory / "labeled.jsonl")
    assert new_record["id"] == "1"
    assert {"severe weather", "storm"} <= {label["label"] for label in new_record["labels"]}
    assert read_topic("alerts") == read_json_lines(directory / "alerts.jsonl")
    assert json.loads(run_cli("status", "--json").stdout)["named"]["verdicts"] == 57
