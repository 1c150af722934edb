import csv
import io
import random
import re
import shlex
import tomllib

import pytest

from tests.support import read_manual_section, require_encoder, run_cli, run_process
from tests.trends.feeds import WORDS, generate_feed, write_posts
from tweetcat.control.feedback import Draw, FeedbackStore, Verdict
from tweetcat.log import open_log
from tweetcat.settings import Settings

pytestmark = [pytest.mark.encoder, pytest.mark.xdist_group("guide")]

ROWS = generate_feed(14 * 24, lambda hour: 0.1 if hour < 7 * 24 else 0.5, per_hour=3)
TRUTH = [sum(subject == "storm" for _, subject in week) / 504 for week in (ROWS[:504], ROWS[504:])]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """The directory in which the guide's commands have been run."""
    require_encoder()
    directory = tmp_path_factory.mktemp("guide")
    write_posts(directory / "posts.jsonl", [post for post, _ in ROWS])
    with (directory / "coded.csv").open("w", newline="") as file:
        rows = ((post.text, post.created_at, n % 2, subject * (n % 5 == 0)) for n, (post, subject) in enumerate(ROWS))
        csv.writer(file).writerows([("text", "created_at", "region", "code"), *rows])
    headings = "Find the subjects", "Estimate their shares", "Run the pipeline on it"
    blocks = re.findall(
        r"```sh\n(.*?)```", "".join(read_manual_section("archive.md", heading) for heading in headings), re.DOTALL
    )
    for line in "".join(blocks).splitlines():
        command, _, output_name = line.partition(" > ")
        _, *arguments = shlex.split(command)
        process = (run_process if arguments[0] == "run" else run_cli)(*arguments, cwd=directory)
        (directory / (output_name or "printed")).write_text(process.stdout, "utf-8")
    return directory


def parse_storm_shares(text):
    rows = [row for row in csv.DictReader(io.StringIO(text)) if row["category"] == "storm"]
    return [{name: float(row[name]) for name in ("posts", "share", "low", "high") if row[name]} for row in rows]


def test_the_guide_finds_the_subjects_and_their_trend(directory):
    outputs = {path.name: path.read_text("utf-8", "replace") for path in directory.iterdir() if path.is_file()}
    assert tomllib.loads(outputs["categories.toml"])["categories"].keys() == WORDS.keys()
    assert [row["share"] for row in parse_storm_shares(outputs["shares.csv"])] == pytest.approx(TRUTH, abs=0.1)
    assert all(
        row["low"] < true_share < row["high"]
        for row, true_share in zip(parse_storm_shares(outputs["corrected.csv"]), TRUTH, strict=True)
    )
    assert [row["posts"] for row in parse_storm_shares(outputs["regions.csv"])] == [252] * 4
    assert "period sample" in outputs["report.html"] and "model only" in outputs["daily.html"]
    assert outputs["more.toml"] == ""


def test_the_home_is_rescored_and_corrected_by_its_sample(directory):
    days = parse_storm_shares((directory / "daily.csv").read_text("utf-8"))
    # The first posts came before any model, so their records have no labels.
    assert len(days) == 14 and days[0]["share"] > 0.03 and days[-1]["share"] > 0.35

    # These annotators define the category more broadly than the model does.
    sample = random.Random(0).sample(ROWS[1:], 200)
    with open_log(Settings(home=directory / ".tweetcat")) as log, FeedbackStore(log) as store:
        store.add(
            [Verdict(post, {"storm": subject in ("storm", "golf")}, Draw("storm", 1008)) for post, subject in sample]
        )
        store.add([Verdict(post, {"storm": False}) for post, subject in ROWS if (post, subject) not in sample][:100])
    run_cli("forget", ROWS[0][0].id, cwd=directory)
    process = run_cli("shares", "--category", "storm", cwd=directory)
    weeks = parse_storm_shares(process.stdout)
    assert [row["posts"] for row in weeks] == [503, 504] and "leaves out" not in process.stderr
    for row, week in zip(weeks, (ROWS[1:504], ROWS[504:]), strict=True):
        assert row["low"] < sum(subject in ("storm", "golf") for _, subject in week) / len(week) < row["high"]
