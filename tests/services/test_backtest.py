import random
from datetime import timedelta

import pytest
from msgspec.structs import replace

from tests.services.feed import START, TOPICS, make_feed, make_post, write_tweets
from tests.support import parse_json_lines, run_cli
from tests.trends import feeds
from tweetcat.settings import Settings
from tweetcat_app.backtest import Backtest

#: Post 240, shortly before the second refit.
FROM = START + timedelta(minutes=2400)
CHESS = {"chess": ["rook", "pawn", "bishop", "gambit"]}


def run_backtest(posts, method="stream", delay=60):
    batches = Backtest(posts, Settings(method=method), FROM, None, delay).iter_batches()
    return {record.id: (record.model, record.labels) for records in batches for record in records}


def replace_hashtags(original, tags):
    return replace(original, text=original.text.split("#")[0] + " ".join(f"#{tag}" for tag in tags), hashtags=tags)


@pytest.mark.parametrize(
    ("method", "delay"), [("stream", 60), ("stream", 0), ("stream", 3600), ("text", 60), ("paper", 60)]
)
def test_labels_depend_on_neither_a_posts_own_hashtags_nor_any_later_post(method, delay):
    posts = make_feed(270)
    changed = [*posts[:256], replace_hashtags(posts[256], ("storms", "novel", "books")), *make_feed(120, 257, CHESS)]
    before, after = run_backtest(posts, method, delay), run_backtest(changed, method, delay)
    unchanged = [item.id for item in posts[240:257]]
    assert [after[key] for key in unchanged] == [before[key] for key in unchanged]
    assert any(before[key][1] for key in unchanged)
    assert after[posts[265].id] != before[posts[265].id]


def test_hashtags_become_usable_after_exactly_the_delay():
    burst = [replace(item, created_at=FROM) for item in make_feed(30, 240, CHESS)]
    probes = [
        replace(make_post(n, "rook pawn gambit", ["x"]), created_at=FROM + timedelta(seconds=s))
        for n, s in ((300, 0.49), (301, 0.5))
    ]
    labels = run_backtest(make_feed(215) + burst + probes, delay=0.5)
    assert ["chess" in [label.label for label in labels[item.id][1]] for item in probes] == [False, True]


def test_the_command_prints_the_range_whatever_the_order_of_the_files(tmp_path):
    posts = make_feed(450)
    shuffled = random.Random(0).sample(posts, len(posts))
    files = [write_tweets(tmp_path / f"{half}.jsonl", shuffled[half::2]) for half in (0, 1)]
    dates = "--from", "2024-03-03", "--until", "2024-03-03T13:00:00+01:00"
    result = run_cli("backtest", *files, *dates)
    printed = parse_json_lines(result.stdout)
    assert [item["id"] for item in printed] == [item.id for item in posts[288:360]]
    assert {label["from"] for item in printed for label in item["labels"]} == {"text"}
    assert sum([label["label"] for label in item["labels"]] == item["hashtags"] for item in printed) > 60
    assert all(word in result.stderr for word in ("2024-03-03", "F0.5", *TOPICS))
    assert run_cli("backtest", *reversed(files), *dates).stdout == result.stdout


def test_posts_before_the_first_model_are_printed_without_one(tmp_path):
    result = run_cli("backtest", write_tweets(tmp_path / "few.jsonl", make_feed(20)))
    assert [item["model"] for item in parse_json_lines(result.stdout)] == [None] * 20
    assert "before the first model" in result.stderr


@pytest.mark.parametrize(
    ("dated", "arguments", "message"),
    [
        (True, ["--from", "2030-01-01"], "No kept post lies between"),
        (True, ["--from", "March"], "is not like 2022-02-01"),
        (True, ["--from", "2024-03-02", "--until", "2024-03-01"], "must come before"),
        (True, ["--delay", "nan"], "--delay must be"),
        (False, [], "needs the posts' times"),
    ],
)
def test_what_cannot_be_tested_gets_a_message(tmp_path, dated, arguments, message):
    posts = [item if dated else replace(item, created_at=None) for item in make_feed(5)]
    result = run_cli("backtest", write_tweets(tmp_path / "posts.jsonl", posts), *arguments, check=False)
    assert result.returncode != 0
    assert message in result.stderr


def test_the_summary_lists_the_alerts():
    posts = [item for item, _ in feeds.generate_feed(52, lambda hour: 0.6 if hour >= 48 else 0.04)]
    backtest = Backtest(posts, Settings(keep_untagged=True), feeds.START + timedelta(hours=24), None, 60)
    assert sum(map(len, backtest.iter_batches())) == 28 * 40
    alerts = [line for line in backtest.format_summary().splitlines() if line.startswith("Alert: ")]
    assert [line.split()[1] for line in alerts] == ["storm"]
