"""Periods, scores, kept columns and the refusal of what is unknown, on logs that the tests write."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.dashboard.running import InProcessDashboard, append_records, make_labeled_record
from tests.dashboard.test_stream_api import export_rows
from tweetcat.log import open_log
from tweetcat.settings import Settings

pytestmark = pytest.mark.xdist_group("dashboard")

START = datetime(2020, 1, 1, tzinfo=UTC)
DAY_COUNT, POSTS_PER_DAY = 500, 4
SPIKE_DAYS = range(40, 47)


def make_archive_record(number):
    """`storm` is on one post in 40, and on every post in the week from 10 February 2020."""
    day, created_at = number // POSTS_PER_DAY, START + timedelta(days=number / POSTS_PER_DAY)
    labels = ["storm"] if number % (1 if day in SPIKE_DAYS else 40) == 0 else []
    fields = {"region": ["north", "south", "north"][number % 3], "source": "=survey"} if number < 9 else {}
    if number == 1:
        labels, fields = ["Health care"], {"region:code": 7}
    return make_labeled_record(number, labels=labels, created_at=created_at, **({"fields": fields} if fields else {}))


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    settings = Settings(home=tmp_path_factory.mktemp("archive"), encoder="none")
    with open_log(settings) as log, log.open_writer("test") as writer:
        append_records(writer, list(map(make_archive_record, range(DAY_COUNT * POSTS_PER_DAY))))
    with InProcessDashboard(settings) as server:
        server.step()
        yield server


@pytest.mark.parametrize(
    ("period", "post_count"),
    [
        ({"from": "2020-02-10", "to": "2020-02-16"}, 28),
        ({"from": "2020-02-10", "to": "2020-02-10"}, 4),
        ({"from": "2020-02-10T06:00:00Z", "to": "2020-02-10T14:00+02:00"}, 1),
        ({"from": "2020-01-02", "to": "2021-03-31"}, 455 * 4),
        ({"from": "2021-05-13"}, 8),
        ({"to": "2020-01-03"}, 12),
        ({"from": "0001-01-01", "to": "9999-12-31"}, 2000),
        ({"to": "1960-01-01"}, 0),
        ({"from": "2030-01-01"}, 0),
        ({"span": "7d"}, 28),
    ],
)
def test_every_endpoint_counts_the_same_posts_in_a_period(archive, period, post_count):
    trends = archive.get_json("trends", **period)
    assert trends["totals"]["posts"] == sum(point["posts"] for point in trends["points"]) == post_count
    assert 1 <= len(trends["points"]) <= 100
    assert archive.get_json("count", **period)["count"] == len(export_rows(archive, **period)) == post_count
    sizes = {category["name"]: category["posts"] for category in archive.get_json("categories", **period)["categories"]}
    assert sizes.get("storm", 0) == archive.get_json("count", category="storm", **period)["count"]


def test_a_past_rise_is_listed_by_its_share_of_posts(archive):
    assert archive.get_json("trends", span="30d")["rising"] == []
    (storm,) = archive.get_json("trends", **{"from": "2020-02-10", "to": "2020-02-16"})["rising"]
    rise = storm["rise"]
    # It is the only label in both windows, so its share of labels is constant.
    assert (storm["name"], rise["posts"], rise["share"], rise["usual_share"]) == ("storm", 28, 1, 2 / 84)
    assert rise["growth"] == pytest.approx(42)


def test_a_category_is_new_in_a_past_period_and_the_warm_up_is_no_baseline(writer, server):
    def make_record(hour):
        labels = ["steady"] * (hour >= 40) + ["fresh"] * (hour >= 72)
        return make_labeled_record(
            hour, labels=labels, created_at=START + timedelta(hours=hour), model="000001" if labels else None
        )

    append_records(writer, list(map(make_record, range(200))))
    server.step()
    rising = server.get_json("trends", **{"from": "2020-01-01", "to": "2020-01-04"})["rising"]
    assert [(series["name"], series["rise"]["growth"]) for series in rising] == [("fresh", None)]


def test_posts_are_filtered_by_category_and_score(writer, server):
    tagged = make_labeled_record(2, labels=["golf", "nba"], hashtags=("golf",))
    append_records(writer, [make_labeled_record(1, labels=["golf"]), tagged, make_labeled_record(3)])
    server.step()
    for query, expected in [
        ({"min_score": 0}, "12"),
        ({"min_score": 0.8}, "12"),
        ({"min_score": 0.99}, "2"),
        ({"min_score": 0.99, "category": "golf"}, "2"),
        ({"min_score": 0.99, "category": "nba"}, ""),
        ({"min_score": 0.99, "predicted": True}, ""),
    ]:
        assert [row["id"] for row in export_rows(server, **query)] == list(expected), query
        assert server.get_json("count", **query) == {"count": len(expected)}


def test_kept_columns_are_returned_filtered_grouped_and_exported(archive):
    assert archive.get_json("status")["fields"] == ["region", "source", "region:code"]
    (post,) = archive.get_json("posts", field="region:south", limit=1)["posts"]
    assert (post["id"], post["fields"]) == ("7", {"region": "south", "source": "=survey"})
    assert archive.get_json("count", field=["region:south", "region:north", "source:=survey"]) == {"count": 8}
    assert archive.get_json("count", field="region:") == {"count": 1992}
    assert archive.get_json("count", field="region:code:7") == {"count": 1}
    assert archive.get_json("fields", name="region", to="2020-01-02", limit=2) == {
        "name": "region",
        "count": 3,
        "values": [{"value": "north", "posts": 5}, {"value": "south", "posts": 2}],
    }
    (row,) = export_rows(archive, field="region:north", category="storm")
    assert (row["source"], row["fields.source"], row["region"], row["region:code"]) == ("x", "'=survey", "north", "")


def test_a_category_is_found_in_any_case_and_an_unknown_one_is_an_error(archive):
    assert archive.get_json("count", category="#health\N{NO-BREAK SPACE}CARE") == {"count": 1}
    assert archive.get_json("trends", category="health care")["category"] == "Health care"
    for path in "trends", "posts", "count", "stream", "export.csv":
        response = archive.get(f"/v1/{path}", category="chess")
        assert (response.status_code, response.json()["detail"]) == (404, "There is no category “chess”."), path


def test_every_endpoint_refuses_an_unknown_parameter(archive):
    paths = archive.get("/openapi.json").json()["paths"]
    requests = [
        (method, path, None) for path in paths for method in paths[path] if "requestBody" not in paths[path][method]
    ]
    assert len(requests) > 20
    for method, path, body in [*requests, ("post", "/v1/classify", {"texts": ["hello"]})]:
        response = archive.send(method, path.removeprefix("/v1/"), body, params={"min_scroe": 1})
        assert response.status_code == 422 and "no parameter `min_scroe`" in response.json()["detail"], path


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("count?category=storm&category=storm", "`category` takes one value"),
        ("count?min_score=2", "`min_score` must be 1.0 or less."),
        ("count?min_score=nan", "`min_score` must be"),
        ("count?field=region", "NAME:VALUE"),
        ("count?field=city:Oulu", "No post has the column “city”"),
        ("fields?name=city", "No post has the column “city”"),
        ("trends?span=7d&from=2020-01-01", "either `span`"),
        ("trends?from=2020-13-01", "`from` must be a date"),
        ("stream?span=7d", "no parameter `span`"),
        ("export.csv?search=" + "a+" * 33, "at most 32 terms"),
    ],
)
def test_an_invalid_filter_is_refused_with_its_cause(archive, path, cause):
    response = archive.get(f"/v1/{path}")
    assert response.status_code == 422 and cause in response.json()["detail"]
