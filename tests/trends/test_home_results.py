"""`shares`, `report` and `tail` on a home that has kept columns, a random sample, and then a rename and a merge."""

import csv
import io
import json
import random
import re
import shutil
from contextlib import closing

import pytest

from tests.services.pipeline import Pipeline
from tests.study.test_commands import MARKUP, Page
from tests.support import parse_json_lines, run_cli
from tests.trends.feeds import START, WORDS, generate_feed
from tweetcat.control.feedback import Draw, FeedbackStore, Verdict
from tweetcat.log import Topic, open_log
from tweetcat.records import encode
from tweetcat.settings import Settings
from tweetcat.settings.categories import Definition
from tweetcat.trends.alerts import Alert
from tweetcat_app.record_filter import RecordFilter, create_label_filter

pytestmark = pytest.mark.xdist_group("home_results")

ROWS = generate_feed(4 * 24, lambda hour: 0.1 if hour < 48 else 0.5, per_hour=5)
STORM_IDS = {post.id for post, subject in ROWS if subject == "storm"}


def get_region(post, subject):
    """Every storm is in the north."""
    return "north" if subject == "storm" or post.created_at.hour % 2 else MARKUP


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Storms and golf are named categories. Only storms have a random sample."""
    directory = tmp_path_factory.mktemp("home_results")
    with (directory / "posts.csv").open("w", newline="", encoding="utf-8") as file:
        rows = ((post.id, post.text, post.created_at, "en", get_region(post, subject)) for post, subject in ROWS)
        csv.writer(file).writerows([("id", "text", "created_at", "lang", "Region"), *rows])
    settings = Settings(home=directory / "home", encoder="none")
    with open_log(settings) as log, FeedbackStore(log) as store, closing(Pipeline(log, settings)) as pipeline:
        for name in ("storm", "golf"):
            store.define_category(name, Definition(f"{name} {MARKUP}", keywords=tuple(WORDS[name].split())))
        run_cli("collect", directory / "posts.csv", "--keep-untagged", "--keep-columns", "*", "--home", settings.home)
        pipeline.start_trainer()
        pipeline.start_worker()
        pipeline.run_until_idle()
        sample = random.Random(0).sample(ROWS, 160)
        store.add([Verdict(post, {"storm": subject == "storm"}, Draw("storm", len(ROWS))) for post, subject in sample])
    return settings.home


@pytest.fixture
def copied_home(home, tmp_path):
    return shutil.copytree(home, tmp_path / "home")


def read_shares(home, *flags):
    return list(csv.DictReader(io.StringIO(run_cli("shares", "--home", home, *flags).stdout)))


def read_tail(home, *flags):
    return parse_json_lines(run_cli("tail", "--from-start", "--no-follow", "--home", home, *flags).stdout)


def write_report(home, directory, *flags):
    run_cli("report", "--home", home, "--out", directory / "report.html", *flags)
    return Page(directory / "report.html")


def test_the_home_is_grouped_by_a_kept_column(home):
    rows = read_shares(home, "--by", "day", "--by", "region", "--category", "Storm")
    assert len(rows) == 8 and sum(int(row["posts"]) for row in rows) == len(ROWS)
    for row in rows:
        subjects = [
            subject
            for post, subject in ROWS
            if (str(post.created_at.date()), get_region(post, subject)) == (row["period"], row["group"])
        ]
        assert int(row["posts"]) == len(subjects)
        assert float(row["low"]) <= subjects.count("storm") / len(subjects) <= float(row["high"])
    error = run_cli("shares", "--home", home, "--by", "county", check=False).stderr
    assert "no post has the column 'county'" in error.lower() and "'Region'" in error


def test_only_a_category_with_a_sample_has_an_interval(home):
    rows = read_shares(home, "--by", "all", "--category", "storm", "--category", "golf")
    assert [(row["basis"], bool(row["low"]), bool(row["high"])) for row in rows] == [
        ("period sample", True, True),
        ("model only", False, False),
    ]


def test_the_report_has_the_figures_of_shares_and_keeps_text_as_text(home, tmp_path):
    flags = "--by", "day", "--by", "region", "--from", "2024-03-05", "--until", "2024-03-07"
    page = write_report(home, tmp_path, *flags)
    assert page.is_self_contained() and "svg" in page.tags and page.text.count(MARKUP) >= 4
    assert "240 posts, from 5 March 2024 to 6 March 2024" in page.text and "2024-03-04" not in page.text
    for row in read_shares(home, *flags, "--category", "storm"):
        assert f"{float(row['high']):.1%}" in page.text and row["basis"] in page.text
    assert re.search(r"storm 160 checked posts\s+\d+\.\d%.*golf no post checked\s+not measured", page.text, re.DOTALL)
    assert "model only" in page.text and "check 30 posts" in page.text


def test_the_report_draws_a_band_only_for_an_interval(home, tmp_path):
    for category, band_count in (("storm", 1), ("golf", 0)):
        write_report(home, tmp_path, "--by", "day", "--category", category)
        assert (tmp_path / "report.html").read_text("utf-8").count('class="band ') == band_count


def test_the_report_quotes_posts_of_its_period_and_never_a_deleted_one(copied_home, tmp_path):
    def find_quoted_posts(*flags):
        write_report(copied_home, tmp_path, "--category", "storm", "--from", "2024-03-07", *flags)
        quotes = re.findall(r'<blockquote><p dir="auto">(.*?)</p>', (tmp_path / "report.html").read_text("utf-8"))
        return [post for post, _ in ROWS if post.text in quotes]

    quoted_posts = find_quoted_posts()
    assert len(quoted_posts) == 3 and all(post.id in STORM_IDS and post.created_at.day == 7 for post in quoted_posts)
    run_cli("forget", quoted_posts[0].id, "--home", copied_home)
    assert quoted_posts[0] not in find_quoted_posts()
    assert find_quoted_posts("--no-quotes") == []


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--from", "2030-01-01"], "no post in this period"), (["--category", "chess"], "no category 'chess'")],
)
def test_a_report_that_fails_leaves_no_file(home, tmp_path, flags, message):
    result = run_cli("report", "--home", home, "--out", tmp_path / "report.html", *flags, check=False)
    assert result.returncode == 1 and message in result.stderr and not list(tmp_path.iterdir())


def test_tail_filters_by_category_and_score_and_prints_kept_columns(home):
    records = read_tail(home)
    assert {record["fields"]["Region"] for record in records} == {"north", MARKUP}

    def select(names, min_score):
        return [
            record
            for record in records
            if any(
                label["label"] in (names or [label["label"]]) and label["score"] >= min_score
                for label in record["labels"]
            )
        ]

    scores = sorted(label["score"] for record in records for label in record["labels"] if label["label"] == "storm")
    threshold = scores[len(scores) // 4]
    assert read_tail(home, "--category", "STORM") == select(["storm"], 0) != []
    assert (
        read_tail(home, "--category", "storm", "--min-score", threshold)
        == select(["storm"], threshold)
        != select(["storm"], 0)
    )
    assert read_tail(home, "--category", "storm", "--category", "golf") == select(["storm", "golf"], 0)
    assert read_tail(home, "--min-score", threshold) == select([], threshold)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--category", "chess"], "There is no category"),
        (["--category", "storm", "--topic", "posts"], "labeled or alerts"),
        (["--min-score", "0.5", "--topic", "alerts"], "needs the topic labeled"),
        (["--min-score", "nan"], "from 0 to 1"),
    ],
)
def test_tail_refuses_a_filter_that_cannot_match(home, flags, message):
    result = run_cli("tail", "--from-start", "--no-follow", "--home", home, *flags, check=False)
    assert result.returncode and message in result.stderr and not result.stdout


def test_results_follow_a_rename_and_a_merge_before_any_refit(copied_home, tmp_path):
    alert = Alert(
        id="1",
        category="storm",
        since=START,
        at=START,
        matches=1,
        posts=2,
        share=0.5,
        usual_share=0.1,
        usual_posts=9,
        examples=[],
    )
    storms, golf = (read_shares(copied_home, "--by", "all", "--category", name)[0] for name in ("storm", "golf"))
    storm_ids = [record["id"] for record in read_tail(copied_home, "--category", "storm")]
    settings = Settings(home=copied_home)
    with open_log(settings) as log, log.open_writer("test") as writer:
        writer.append({Topic.ALERTS: [("1", encode(alert))]})
        running_filter = RecordFilter(log, Topic.ALERTS, create_label_filter(log, settings, ["storm"], None))
        run_cli("categories", "rename", "storm", "Weather", "--home", copied_home)
        running_filter.refresh_categories()
        assert [json.loads(value)["category"] for value in running_filter.apply([encode(alert)])] == ["Weather"]
    assert read_shares(copied_home, "--by", "all", "--category", "storm") == [storms | {"category": "Weather"}]
    records = read_tail(copied_home, "--category", "weather")
    assert [record["id"] for record in records] == storm_ids
    assert all("Weather" in [label["label"] for label in record["labels"]] for record in records)
    assert read_tail(copied_home, "--topic", "alerts", "--category", "golf") == []
    assert re.search(r"Weather 160 checked posts\s+\d+\.\d%", write_report(copied_home, tmp_path).text, re.DOTALL)

    run_cli("categories", "merge", "golf", "Weather", "--home", copied_home)
    (merged,) = read_shares(copied_home, "--by", "all", "--category", "golf")
    assert merged["category"] == "Weather"
    assert float(merged["share"]) == pytest.approx(float(storms["share"]) + float(golf["share"]), abs=0.1)
