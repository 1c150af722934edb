"""Periods, shares, saved charts, the report, suggestions and alerts, in headless Chromium."""

import csv
import io
import re
import struct
from datetime import timedelta
from xml.etree import ElementTree

import msgspec
import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from tests.dashboard.pages import (
    MARKUP,
    PHONE,
    download_file,
    drag_across_chart,
    get_button,
    get_link,
    has_horizontal_overflow,
    select_dates,
)
from tests.dashboard.pipeline import InProcessPipeline
from tests.dashboard.running import append_deletion, append_records, get_card, make_labeled_record, on_both_logs
from tests.support import run_cli
from tests.trends.feeds import START, generate_feed, write_posts
from tweetcat.log import Topic
from tweetcat.records import Post, encode
from tweetcat.settings.categories import Definition
from tweetcat.trends.alerts import Alert

pytestmark = pytest.mark.xdist_group("dashboard")

SVG = "{http://www.w3.org/2000/svg}"
DEFINITIONS = {"weather": Definition(keywords=("storm", "thunder", "hail")), "music": Definition(keywords=("jazz",))}


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Two baseline days, a day with no posts, and a day with a spike of storms. Each post has the column `region`."""
    directory = tmp_path_factory.mktemp("archive")
    posts = [post for post, _ in generate_feed(96, lambda hour: 0.6 if hour >= 72 else 0.1, per_hour=10)]
    rows = [
        msgspec.to_builtins(post) | {"region": "south" if index % 4 else "north"}
        for index, post in enumerate(posts)
        if (post.created_at - START).days != 2
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TWEETCAT_KEEP_COLUMNS", "region")
        with InProcessPipeline(
            directory / "home", DEFINITIONS, write_posts(directory / "posts.jsonl", rows)
        ) as pipeline:
            patch.undo()
            yield pipeline


def save_svg(page):
    """Return the texts and the paths of the first chart's SVG."""
    root = ElementTree.fromstring(download_file(page, "Save as SVG"))
    assert {element.tag for element in root.iter()} == {f"{SVG}{tag}" for tag in ("svg", "title", "text", "path")}
    return [element.text for element in root.iter(f"{SVG}text")], [path.attrib for path in root.iter(f"{SVG}path")]


def test_the_shares_view_keeps_its_state_and_shows_gaps(archive, open_view):
    page = open_view(archive.server, "shares", **PHONE)
    expect(page.locator("main")).to_contain_text(archive.server.get_json("shares", by="day")["caveats"][0])
    page.get_by_label("Category").select_option("storm")
    page.get_by_label("Share per").select_option("week")
    expect(page).to_have_url(re.compile("category=storm&by=week"))
    page.go_back()
    page.reload()
    expect(page.get_by_label("Category")).to_have_value("storm")
    page.locator(".plot").press("ArrowLeft")
    expect(page.locator(".readout")).to_have_text(re.compile(r"7 Mar 2024, 240 postsstorm[\d.]+%$"))
    page.locator(".plot").press("ArrowLeft")
    expect(page.locator(".readout")).to_have_text(re.compile(r"6 Mar 2024, 0 postsstorm\D$"))
    assert not has_horizontal_overflow(page)
    rows = csv.DictReader(io.StringIO(download_file(page, "Download CSV").decode("utf-8-sig")))
    assert [row["category"] for row in rows] == ["storm"] * 3


def test_an_unknown_category_leaves_the_picker_usable(archive, open_view):
    page = open_view(archive.server, "shares?category=chess")
    expect(get_card(page, "Share of posts")).to_contain_text("“chess”")
    expect(page.locator(".plot")).to_be_hidden()
    page.get_by_label("Category").select_option("weather")
    expect(page.locator(".legend")).to_have_text("weather")


def test_a_band_is_drawn_only_once_a_sample_has_been_checked(archive, open_view):
    server = archive.server
    page = open_view(server, "shares?category=music")
    post_count = server.get_json("shares", category="music")["posts_to_check"]
    review_link = get_link(page, f"Check {post_count} posts for music")
    expect(review_link).to_have_attribute("href", "#/review?name=music&purpose=measure")
    assert not [path for path in save_svg(page)[1] if "opacity" in path]

    for post in server.get_json("review", category="music", purpose="measure", limit=post_count)["posts"]:
        server.send_json("POST", "feedback", {"id": post["id"], "labels": {"music": "jazz" in post["text"]}})
    expect(review_link).to_be_hidden()
    page.locator(".plot").press("ArrowLeft")
    expect(page.locator(".readout small")).to_have_text(re.compile(r"[\d.]+%.[\d.]+%"))
    assert [path for path in save_svg(page)[1] if "opacity" in path]


def test_shares_are_grouped_by_a_kept_column(archive, open_view):
    page = open_view(archive.server, "shares?category=weather")
    page.get_by_label("Group by").select_option("region")
    expect(page.locator(".legend li")).to_have_text(["south", "north"])
    page.get_by_label("Share per").select_option("all")
    rows = archive.server.get_json("shares", category="weather", by="all", group="region")["shares"]
    expect(page.locator("tbody tr")).to_have_text(
        [f"weather{row['group']}{row['share']:.1%}{row['posts']}model only" for row in rows]
    )


def test_a_period_is_selected_by_dates_and_applies_to_every_view(archive, open_view):
    server, period = archive.server, {"from": "2024-03-04", "to": "2024-03-05"}
    page = open_view(server)
    select_dates(page, *period.values())
    expect(page).to_have_url(re.compile(r"\?from=2024-03-04&to=2024-03-05$"))
    expect(page.locator(".steps b").first).to_have_text("480")
    expect(page.locator(".post time").first).to_contain_text("5 Mar")
    get_link(page, "Stream").click()
    expect(page.locator(".count")).to_have_text("480 posts")
    get_link(page, "Shares").click()
    page.locator(".plot").press("ArrowLeft")
    expect(page.locator(".readout")).to_contain_text("5 Mar 2024")
    get_link(page, "Accuracy").click()
    expect(get_card(page, "Precision and recall")).to_contain_text("4 Mar 2024 to 5 Mar 2024")
    get_link(page, "Categories").click()
    post_count = server.get_json("count", category="weather", **period)["count"]
    expect(page.locator("tr", has_text="weather").locator("td").nth(1)).to_have_text(str(post_count))
    get_link(page, "weather").click()
    page.reload()
    expect(page.locator(".figure b").first).to_have_text(str(post_count))
    expect(page.locator(".dates")).to_have_text("4 Mar 2024 to 5 Mar 2024")
    page.get_by_label("All", exact=True).check()
    expect(page).to_have_url(re.compile(r"#/category\?name=weather$"))


def test_a_period_is_selected_by_dragging(archive, open_view):
    page = open_view(archive.server, "shares")
    drag_across_chart(page, 0.1, 0.4)
    expect(page).to_have_url(re.compile(r"\?from=2024-03-04&to=2024-03-05$"))
    page.go_back()
    get_link(page, "Overview").click()
    expect(page.locator(".steps b").first).to_have_text("720")
    drag_across_chart(page, 0.13, 0.05)
    expect(page).to_have_url(re.compile(r"from=2024-03-04T03%3A00%3A00Z&to=2024-03-04T15%3A00%3A00Z$"))
    expect(page.locator(".steps b").first).to_have_text("120")


def test_a_chart_is_saved_in_the_light_theme_at_a_fixed_size(archive, open_view):
    page = open_view(archive.server, color_scheme="dark", **PHONE)
    texts, paths = save_svg(page)
    assert {"Named categories", "weather", "music", "5 Mar"} <= set(texts)
    assert paths[0]["fill"] == "#fff" and {"#27506e", "#3f8fa6"} <= {path["fill"] for path in paths}
    png = download_file(page, "Save as PNG")
    assert png.startswith(b"\x89PNG") and struct.unpack(">I", png[16:20]) == (1920,)


def test_markup_in_a_saved_chart_stays_text(server, writer, open_view):
    append_records(writer, [make_labeled_record(1, labels=[f"</text>{MARKUP}\x08"], created_at=START)])
    server.wait_for_posts(1)
    assert f"</text>{MARKUP} " in save_svg(open_view(server))[0]


def test_the_report_has_the_selected_period_and_category(archive, open_view):
    page = open_view(archive.server, "shares?category=weather&from=2024-03-07")
    report = download_file(page, "Download report").decode()
    assert "weather" in report and "2024-03-07" in report and "<svg" in report
    assert "music" not in report and "2024-03-04" not in report


def test_a_suggestion_is_renamed_as_it_is_added_without_its_posts_text(archive, open_view):
    server = archive.server
    page = open_view(server, "categories", **PHONE)
    get_link(page, "Suggestions").click()
    expect(page.locator(".suggestions .card").first.locator(".post")).to_have_count(3)
    assert not has_horizontal_overflow(page)
    suggestion = server.get_json("suggestions")["suggestions"][0]
    page.get_by_label(f"Name for {suggestion['name']}", exact=True).fill("pastimes")
    get_button(page, "Add pastimes").press("Enter")
    expect(get_link(page, "Added: open pastimes")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("pastimes")
    expect(get_link(page, "Edit")).to_be_visible()
    expect(get_card(page, "Live accuracy")).to_have_count(0)
    definition = server.get_named_category("pastimes")["definition"]
    assert definition["keywords"] == suggestion["definition"]["keywords"]
    assert not definition.get("examples")

    deleted, *remaining = suggestion["examples"]
    run_cli("forget", deleted["post"]["id"], "--home", server.settings.home)
    server.step()
    assert server.get_json("suggestions")["suggestions"][0]["examples"] == remaining


def test_a_search_of_too_few_posts_says_so(server, open_view):
    expect(open_view(server, "suggestions").locator("main")).to_contain_text("suggestions need 30")


@on_both_logs
def test_an_alert_shows_its_retained_examples_and_leads_to_its_posts(server, writer, open_view):
    texts = [MARKUP, "Thunder all night", "After the window"]
    records = [
        make_labeled_record(number, text, [MARKUP], created_at=START + timedelta(minutes=40 * number))
        for number, text in enumerate(texts)
    ]
    append_records(writer, records)
    alert = Alert(
        id="first",
        category=MARKUP,
        since=START,
        at=START + timedelta(hours=1),
        matches=30,
        posts=100,
        share=0.3,
        usual_share=0.02,
        usual_posts=1000,
        examples=[Post(id="0", text=texts[0]), Post(id="1", text=texts[1]), Post(id="9", text="Never recorded")],
    )
    older = [replace(alert, id=str(number), category="older", examples=[]) for number in range(10)]
    writer.append({Topic.ALERTS: [(item.id, encode(item)) for item in (*older, alert)]}, quotes_field="examples")
    server.wait_for_posts(3)
    server.wait_until(lambda: server.get_json("alerts")["count"] == 11, "the alerts")
    page = open_view(server, "overview", **PHONE)
    expect(get_card(page, "Spike alerts")).to_contain_text(f"{MARKUP} reached 30.0% of posts, up from 2.0%")
    get_link(get_card(page, "Spike alerts"), "All").click()
    expect(get_card(page, MARKUP).locator(".text")).to_have_text(texts[:2])
    expect(page.locator("main")).to_contain_text("1 to 10 of 11")
    assert not has_horizontal_overflow(page)

    get_link(get_card(page, MARKUP), "Its posts").click()
    expect(get_card(page, "Posts").locator(".text")).to_have_text([texts[1], texts[0]])
    page.go_back()
    append_deletion(writer, "1")
    server.wait_until(lambda: server.get_json("count") == {"count": 2}, "the deletion")
    expect(get_card(page, MARKUP).locator(".text")).to_have_text([MARKUP])
    assert "Thunder" not in server.get("/v1/alerts").text
    select_dates(page, "2024-03-05", "")
    expect(page.locator("main")).to_contain_text("No category’s share has jumped in this period.")
