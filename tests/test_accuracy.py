"""Accuracy regression tests on real data. Each lower bound is slightly below its value in docs/accuracy.md."""

import pytest

from benchmarks.accuracy.feeds import open_feed
from benchmarks.accuracy.scoring import score_records
from benchmarks.common import find_month_files, read_rows
from tests.support import DATA, needs_real_data, parse_json_lines, run_cli

pytestmark = needs_real_data


def score_output(truth_file, stdout):
    return score_records({row["id"]: row["labels"] for row in read_rows(truth_file)}, parse_json_lines(stdout))


def test_stream_on_the_live_task():
    files = find_month_files(DATA, "2021-12", "2022-02")
    stdout = run_cli("backtest", *files, "--from", "2022-02-01", "--until", "2022-02-11").stdout
    metrics = score_output(DATA / "stream" / "live-truth.jsonl.gz", stdout)
    assert metrics["f05"] > 0.688 and metrics["calibration_error"] < 0.03


@pytest.mark.parametrize(("name", "min_f05"), [("london", 0.53), ("crypto", 0.55)])
def test_stream_on_open_feeds(name, min_f05):
    feed = open_feed(DATA, name)
    stdout = run_cli("backtest", *feed.files, "--from", feed.start.isoformat(), "--until", feed.end.isoformat()).stdout
    assert feed.score(parse_json_lines(stdout))["f05"] > min_f05


@pytest.mark.parametrize(
    ("name", "min_f05"), [("anes-3", 0.76), ("banking77", 0.93), ("finnish-ministries", 0.73), ("health-rmht", 0.71)]
)
def test_text_on_labelled_sets(name, min_f05, tmp_path):
    directory = DATA / "labelled" / name
    run_cli("train", directory / "train.jsonl.gz", "--label-column", "labels", "--method", "text", "--out", tmp_path)
    stdout = run_cli("classify", directory / "test.jsonl.gz", "--model", tmp_path).stdout
    assert score_output(directory / "test.jsonl.gz", stdout)["f05"] > min_f05
