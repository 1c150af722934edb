"""No method may read a tag that it is asked to predict, however the feed spelled it."""

import json
import random

import pytest

from tests.support import parse_json_lines, run_cli
from tweetcat.records import Post
from tweetcat.text.hashtags import remove_hashtags

TAGS = ["COVID-19", "sci-fi", "D&D", "🐱", "2026", "c++", "$TSLA"]


@pytest.fixture(scope="module")
def random_posts_path(tmp_path_factory):
    """Posts whose tags have nothing to do with their words."""
    generator, path = random.Random(0), tmp_path_factory.mktemp("skeets") / "posts.jsonl"
    words = "the we have was very good day people think time work new home really today going".split()  # noqa: SIM905
    with path.open("w") as file:
        for number in range(700):
            tag = generator.choice(TAGS)
            facet = {"features": [{"$type": "app.bsky.richtext.facet#tag", "tag": tag}]}
            text = f"{' '.join(generator.sample(words, 8))} {'' if tag[0] == '$' else '#'}{tag}"
            record = {"text": text, "langs": ["en"], "facets": [facet]}
            commit = {"operation": "create", "collection": "app.bsky.feed.post", "rkey": str(number), "record": record}
            event = {"did": f"did:plc:{number}", "time_us": (1_700_000_000 + 100 * number) * 10**6, "commit": commit}
            file.write(json.dumps(event | {"kind": "commit"}) + "\n")
    return path


@pytest.mark.parametrize("method", ["stream", "text", "paper"])
def test_a_backtest_on_random_text_does_no_better_than_chance(random_posts_path, method):
    records = parse_json_lines(run_cli("backtest", random_posts_path, "--method", method, "--optimize", "f2").stdout)
    is_correct = [label["label"] in record["hashtags"] for record in records for label in record["labels"]]
    assert len(is_correct) > 100 and sum(is_correct) / len(is_correct) < 0.25


@pytest.mark.parametrize("method", ["stream", "text", "paper"])
def test_evaluating_a_trained_model_on_random_text_does_no_better_than_chance(random_posts_path, method, tmp_path):
    lines = random_posts_path.read_text().splitlines(keepends=True)
    (tmp_path / "early.jsonl").write_text("".join(lines[:400]))
    (tmp_path / "late.jsonl").write_text("".join(lines[400:]))
    run_cli("train", tmp_path / "early.jsonl", "--method", method, "--out", tmp_path / "model")
    report = run_cli("evaluate", tmp_path / "late.jsonl", "--model", tmp_path / "model", "--json", "-").stdout
    assert json.loads(report)["best_f"] < 0.3


def test_the_rmht_dataset_holds_no_part_of_a_label(random_posts_path):
    rows = parse_json_lines(run_cli("dataset", random_posts_path).stdout)
    assert len(rows) > 600 and all(row["labels"] and len(row["text"].split()) == 8 for row in rows)


@pytest.mark.parametrize(
    ("text", "tags", "expected"),
    [
        ("a #sci-fi, #sci b", ("sci-fi", "sci"), "a , b"),
        ("a ＃Straße-1 b", ("strasse-1",), "a b"),
        ("a #cafe\u0301-bar b", ("café-bar",), "a b"),
        ("#a#b c", ("a", "b"), "c"),
        ("costs $5 or $50", ("$5",), "costs or $50"),
    ],
)
def test_declared_tags_are_cut_however_they_are_written(text, tags, expected):
    assert remove_hashtags(Post(id="1", text=text, hashtags=tags)) == expected
