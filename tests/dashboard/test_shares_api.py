"""Shares and the report, through the API."""

import pytest

from tests.dashboard.pipeline import InProcessPipeline
from tests.support import run_cli
from tests.trends.feeds import START, generate_feed, write_posts

pytestmark = pytest.mark.xdist_group("dashboard")


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Two baseline days, a day with no posts, and a day with a spike of "storm"."""
    directory = tmp_path_factory.mktemp("archive")
    rows = generate_feed(96, lambda hour: 0.6 if hour >= 72 else 0.1, per_hour=10)
    for post, _ in rows:
        post.fields = {"region": "north" if int(post.id) % 2 else "south"}
    path = write_posts(directory / "posts.jsonl", [post for post, _ in rows if (post.created_at - START).days != 2])
    with InProcessPipeline(directory / "home", posts_path=path) as pipeline:
        yield pipeline.server


def test_shares_follow_the_posts_and_match_the_command(archive):
    page = archive.get_json("shares", by="day", category="#Storm")
    days = [(share["period"], share["category"], share["posts"]) for share in page["shares"]]
    assert days == [(f"2024-03-0{day}", "storm", 240) for day in (4, 5, 7)]
    baseline, _, spike = page["shares"]
    assert (baseline["basis"], baseline["low"], baseline["high"]) == ("model only", None, None)
    assert 2 * baseline["share"] < spike["share"]
    assert "leaves out the model's error" in page["caveats"][0]
    served = archive.get("/v1/shares", by="day", category="storm", format="csv").text
    printed = run_cli("shares", "--by", "day", "--category", "storm", "--home", archive.settings.home).stdout
    assert served.splitlines() == printed.splitlines()
    assert archive.get("/v1/shares", category="chess").status_code == 404
    assert archive.get("/v1/shares", by="year").status_code == 422


def test_shares_take_a_period_and_a_group(archive):
    page = archive.get_json("shares", by="all", category="storm", group="region", to="2024-03-04")
    assert [(share["group"], share["posts"]) for share in page["shares"]] == [("north", 120), ("south", 120)]
    assert page["posts_to_check"] == 30
    assert archive.get("/v1/shares", group="city").status_code == 422


def test_the_report_is_one_page_about_the_period(archive):
    response = archive.get("/v1/report", by="day", category="storm", **{"from": "2024-03-05"})
    assert response.headers["Content-Disposition"] == 'attachment; filename="tweetcat-report.html"'
    assert "<svg" in response.text and "2024-03-07" in response.text and "2024-03-04" not in response.text
    assert archive.get("/v1/report", category="chess").status_code == 404
    empty = archive.get("/v1/report", to="2020-01-01")
    assert (empty.status_code, empty.json()["detail"]) == (422, "There is no post in this period.")
