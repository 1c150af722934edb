import csv
import io
import logging
import random
import re
from datetime import timedelta

import pytest

from tests.study.test_commands import Page
from tests.support import run_cli
from tests.trends.feeds import START, WORDS, generate_feed, make_post
from tweetcat.errors import InputError
from tweetcat.io.files import ReadOptions
from tweetcat.storage import load_model
from tweetcat.trends.breakdown import Breakdown
from tweetcat.trends.files import read_grouped_posts
from tweetcat.trends.rows import GroupedPost, RowScorer

CODES = {subject: subject for subject in WORDS} | {"jazz": "=jazz"}


def write_table(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("id", "text", "created_at", "region", "code"), *rows])
    return path


def generate_noisy_rows(count, seed):
    """Yield posts with codes, a third of which are random. A model can only memorise those."""
    rng = random.Random(seed)
    for number in range(count):
        subject = rng.choice(list(WORDS))
        post = make_post(rng, subject if rng.random() < 2 / 3 else rng.choice(list(WORDS)), number, START)
        post.text += f" w{rng.getrandbits(40):x}"
        yield post, CODES[subject]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("shares")
    rows = [(post.id, post.text, "", "", code) for post, code in generate_noisy_rows(400, seed=0)]
    table = write_table(directory / "coded.csv", rows)
    run_cli("train", table, "--label-column", "code", "--method", "text", "--out", directory / "model")
    return directory / "model"


@pytest.fixture(scope="module")
def archive(model):
    """Two weeks, in which storms go from a tenth to a half. One row in eight is coded."""
    posts = generate_feed(14 * 24, lambda hour: 0.1 if hour < 7 * 24 else 0.5, per_hour=6)
    rows = [
        (post.id, post.text, post.created_at.isoformat(), "@north" * (index % 3 > 0), CODES[subject] * (index % 8 == 0))
        for index, (post, subject) in enumerate(posts)
    ]
    return write_table(model.parent / "archive.csv", [*rows, ("x", "undated storm", "", "", "")])


def parse_table(process):
    return list(csv.DictReader(io.StringIO(process.stdout)))


def test_coded_rows_correct_a_model_that_understates_the_change(model, archive):
    plain = run_cli("shares", archive, archive, "--model", model, "--by", "week")
    corrected = run_cli("shares", archive, "--model", model, "--label-column", "code", "--category", "storm")
    assert plain.stdout.splitlines()[0] == "period,category,posts,share,low,high,basis"
    assert {(row["low"], row["high"], row["basis"]) for row in parse_table(plain)} == {("", "", "model only")}
    assert {row["basis"] for row in parse_table(corrected)} == {"period sample"} and "check 30 posts" in plain.stderr
    assert "leaves out the model's error" in plain.stderr and "leaves out" not in corrected.stderr
    assert "1 post with no time" in corrected.stderr
    assert {(row["period"], row["posts"]) for row in parse_table(plain)} == {
        ("2024-03-04", "1008"),
        ("2024-03-11", "1008"),
    }
    for row, truth in zip(parse_table(corrected), (0.1, 0.5), strict=True):
        assert truth - 0.08 < float(row["low"]) < truth < float(row["high"]) < truth + 0.08


def test_a_survey_is_grouped_by_any_column_and_cells_stay_text(model, archive):
    rows = parse_table(run_cli("shares", archive, "--model", model, "--label-column", "code", "--by", "Region"))
    assert {(row["period"], row["posts"]) for row in rows} == {("", "673"), ("'@north", "1344")}
    assert {row["category"] for row in rows} == {"'=jazz", "coffee", "golf", "storm"}


def estimate_all_shares(model, coded, uncoded):
    rows = [GroupedPost(post, "all", [code]) for post, code in coded]
    return RowScorer(load_model(model), rows).estimate_shares([rows, [GroupedPost(post, "all") for post, _ in uncoded]])


def test_training_rows_do_not_make_the_model_look_perfect(model, caplog):
    caplog.set_level(logging.INFO)
    uncoded = list(generate_noisy_rows(3000, seed=1))
    trained, fresh = (estimate_all_shares(model, generate_noisy_rows(400, seed), uncoded) for seed in (0, 2))
    assert "models fitted on parts" in caplog.text
    for trained_share, fresh_share in zip(trained, fresh, strict=True):
        assert trained_share.low < 0.25 < trained_share.high
        assert trained_share.high - trained_share.low == pytest.approx(fresh_share.high - fresh_share.low, rel=0.15)


def test_training_rows_beside_a_fresh_sample_are_counted_but_not_taken_for_random(model):
    seeds = [row for row in generate_noisy_rows(400, seed=0) if row[1] == "golf"]
    golf = estimate_all_shares(model, [*seeds, *generate_noisy_rows(200, seed=3)], generate_noisy_rows(3000, seed=4))[2]
    assert (golf.category, golf.coded, golf.posts) == ("golf", 200, 3200 + len(seeds))
    assert golf.low < (800 + len(seeds)) / golf.posts < golf.high


def test_bad_input_is_explained(model, archive, tmp_path):
    with pytest.raises(InputError, match=r"no column 'county'.*'region'"):
        list(read_grouped_posts([archive], ReadOptions(), Breakdown.parse(["county"])))
    with pytest.raises(InputError, match="--time-column"):
        list(read_grouped_posts([model.parent / "coded.csv"], ReadOptions(), Breakdown()))
    with pytest.raises(InputError, match="not the model's categories"):
        estimate_all_shares(model, [(make_post(random.Random(0), "golf", 1, START + timedelta(1)), "17")], [])
    assert "--model" in run_cli("shares", archive, check=False).stderr
    assert "no pipeline" in run_cli("shares", "--home", tmp_path / "typo", check=False).stderr


def test_a_period_and_a_column_are_combined(model, archive):
    flags = archive, "--model", model, "--category", "storm"
    rows = parse_table(run_cli("shares", *flags, "--by", "week", "--by", "region", "--label-column", "code"))
    assert [(row["period"], row["group"], row["posts"], row["basis"]) for row in rows] == [
        (week, group, posts, "period sample")
        for week in ("2024-03-04", "2024-03-11")
        for group, posts in (("", "336"), ("'@north", "672"))
    ]
    by_position = parse_table(run_cli("shares", *flags, "--by", "4", "--by", "day"))
    assert len(by_position) == 28 and sum(int(row["posts"]) for row in by_position) == 2016
    assert "one period" in run_cli("shares", *flags, "--by", "day", "--by", "week", check=False).stderr


def test_overlapping_files_count_once_and_equal_answers_count_twice(model, tmp_path):
    answers = ["storm warning", "golf today", "golf today", "more coffee"]
    (tmp_path / "early.csv").write_text("\n".join(["text", *answers]) + "\n")
    (tmp_path / "late.csv").write_text("\n".join(["text", "a new first row", *answers, "a new last row"]) + "\n")
    result = run_cli("shares", "early.csv", "late.csv", "--model", model, "--by", "all", cwd=tmp_path)
    assert {row["posts"] for row in parse_table(result)} == {"6"} and "4 posts that came before" in result.stderr


def test_files_that_each_number_their_rows_lose_none(model, tmp_path):
    for name in ("storm", "golf"):
        (tmp_path / f"{name}.csv").write_text(f"id,text\n1,{name} one\n2,{name} two\n")
    result = run_cli("shares", "storm.csv", "golf.csv", "--model", model, "--by", "all", cwd=tmp_path)
    assert {row["posts"] for row in parse_table(result)} == {"4"}


def test_a_time_range_keeps_the_sample_of_other_periods(model, archive):
    flags = archive, "--model", model, "--label-column", "code", "--category", "STORM", "--by", "day"
    all_rows = parse_table(run_cli("shares", *flags))
    assert parse_table(run_cli("shares", *flags, "--from", "2024-03-06", "--until", "2024-03-08")) == all_rows[2:4]
    assert {row["basis"] for row in all_rows} == {"overall sample"}
    assert "no post in this period" in run_cli("shares", *flags, "--from", "2025-01-01", check=False).stderr


def test_a_report_on_files_measures_accuracy_on_rows_that_the_model_has_not_seen(model, tmp_path):
    flags = "--model", model, "--label-column", "code", "--by", "all"
    run_cli("report", model.parent / "coded.csv", *flags, "--out", tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    # A quarter of the codes cannot be predicted from the text, but the model has memorised them.
    precisions = re.findall(r"(?:golf|storm|coffee) 400 checked posts\s+([\d.]+)%", page.text)
    assert len(precisions) == 3 and all(60 < float(precision) < 88 for precision in precisions)
    assert "models fitted on parts" in page.text and page.is_self_contained()
    result = run_cli("report", model.parent / "coded.csv", *flags, "--out", model.parent / "coded.csv", check=False)
    assert "end --out in .html" in result.stderr


@pytest.mark.parametrize("is_random", [False, True])
def test_rows_that_were_checked_because_they_were_marked_are_no_random_sample(model, tmp_path, is_random):
    truths = list(generate_noisy_rows(600, seed=5))
    rows = [(post.id, post.text, "", "", code * (index < 100)) for index, (post, code) in enumerate(truths)]
    classified = parse_table(
        run_cli("classify", write_table(tmp_path / "in.csv", rows), "--model", model, "--format", "csv")
    )
    confidences = sorted(float(row["tweetcat_confidence"]) for row in classified[100:])
    for index, (row, (_, code)) in enumerate(zip(classified[100:], truths[100:], strict=True)):
        row["tweetcat_check"] = "yes" * (float(row["tweetcat_confidence"]) < confidences[100])
        if index % 5 == 0 if is_random else row["tweetcat_check"]:
            row |= {"code": code, "tweetcat_coded_by": "person"}
    with (tmp_path / "checked.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(classified[0]), *(row.values() for row in classified)])
    run_cli("classify", "checked.csv", "--model", model, "--out", "again.csv", cwd=tmp_path)
    flags = "--model", model, "--label-column", "code", "--by", "all"
    before, checked, again = (
        run_cli("shares", f"{name}.csv", *flags, cwd=tmp_path) for name in ("in", "checked", "again")
    )
    assert checked.stdout == again.stdout
    assert ("no random sample" in checked.stderr) == (checked.stdout == before.stdout) == (not is_random)
