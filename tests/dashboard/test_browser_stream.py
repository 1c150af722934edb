"""The Stream's filters and download, and every view while posts are arriving, in headless Chromium."""

import csv
import io
import re
from datetime import timedelta
from itertools import count

import pytest
from playwright.sync_api import expect

from tests.dashboard.pages import MARKUP, download_file, get_button, get_link
from tests.dashboard.running import append_records, get_card, make_labeled_record
from tests.trends.feeds import START

pytestmark = pytest.mark.xdist_group("dashboard")


def test_kept_columns_are_shown_grouped_and_filtered(writer, server, open_view):
    regions = ["north", "south", "south", MARKUP]
    records = [
        make_labeled_record(n, f"post {n}", fields={"region": name, "stars": n}) for n, name in enumerate(regions)
    ]
    append_records(writer, [*records, make_labeled_record(4, "post 4")])
    server.wait_for_posts(5)
    page = open_view(server, "stream")
    expect(page.locator(".post[data-id='3'] .fields li")).to_have_text([f"region {MARKUP}", "stars 3"])
    groups = get_card(page, "Your columns")
    expect(groups.locator("li").first).to_have_text("south2")
    groups.get_by_label("south").check()
    groups.get_by_label("no value").check()
    expect(page.locator(".post .text")).to_have_text(["post 4", "post 2", "post 1"])
    page.get_by_label("Group by").select_option("stars")
    groups.get_by_label("2", exact=True).check()
    page.reload()
    expect(page.locator(".post .text")).to_have_text(["post 2"])
    rows = csv.DictReader(io.StringIO(download_file(page, "Download CSV").decode("utf-8-sig")))
    assert [(row["id"], row["region"]) for row in rows] == [("2", "south")]
    get_button(page, "Remove the filter stars:2").click()
    expect(page.locator(".count")).to_have_text("3 posts")
    assert page.locator("main img").count() == 0


def test_the_filters_follow_the_address(writer, server, open_view):
    append_records(
        writer,
        [
            make_labeled_record(1, "ukraine and russia", ["war"], hashtags=("war",)),
            make_labeled_record(2, "ukraine alone", ["war"]),
        ],
    )
    server.wait_for_posts(2)
    page = open_view(server, "stream?untagged=false&predicted=false")
    texts = page.locator(".post .text")
    expect(texts).to_have_count(2)
    expect(page.get_by_label("With no hashtag")).not_to_be_checked()
    page.get_by_label("Minimum score").fill("0.9")
    expect(texts).to_have_text(["ukraine and russia"])
    page.go_back()
    expect(page.get_by_label("Minimum score")).to_have_value("")

    page.get_by_text("Search syntax").click()
    examples = page.locator(".help code").all_inner_texts()
    assert all(server.get("/v1/count", search=example).ok for example in examples)
    page.get_by_label("Search").fill(examples[1])
    expect(texts).to_have_text(["ukraine alone"])


def test_a_download_error_ends_with_the_next_attempt_or_by_itself(server, open_view):
    page = open_view(server, "api")
    page.clock.install(time=0)
    page.clock.pause_at(3600)
    get_link(page, "Stream").click()
    for clear_error in lambda: download_file(page, "Download CSV"), lambda: page.clock.fast_forward(9000):
        page.route("**/v1/export.csv?*", lambda route: route.abort(), times=1)
        get_button(page, "Download CSV").click()
        expect(page.get_by_text("The download failed.")).to_be_visible()
        clear_error()
        expect(page.get_by_text("The download failed.")).to_be_hidden()


def test_views_keep_their_state_while_posts_arrive(writer, server, open_view):
    post_numbers = count(1)

    def add_post():
        number = next(post_numbers)
        record = make_labeled_record(number, f"post {number}", ["golf"], created_at=START + timedelta(hours=number))
        append_records(writer, [record])
        server.wait_for_posts(number)
        return number

    add_post()
    page = open_view(server)
    page.locator(".plot").focus()
    expect(page.locator(".steps b").first).to_have_text(str(add_post()))
    expect(page.locator(".plot")).to_be_focused()

    get_link(page, "Categories").click()
    get_link(page.locator("tbody"), "golf").focus()
    expect(page.locator("tbody td").nth(2)).to_have_text(str(add_post()))
    page.keyboard.press("Enter")
    page.locator(".dates > button").click()
    page.get_by_label("First day").fill("2024-03-04")
    expect(page.locator(".figure b").first).to_have_text(str(add_post()))
    expect(page.get_by_label("First day")).to_have_value("2024-03-04")

    get_link(page, "Stream").click()
    page.get_by_label("Search").press_sequentially("post ")
    expect(page).to_have_url(re.compile("search=post$"))
    expect(page.locator(".post .text").first).to_have_text(f"post {add_post()}")
    expect(page.get_by_label("Search")).to_have_value("post ")
    page.locator(".chip").first.click()
    expect(page.locator(".count")).to_have_text(f"{add_post()} posts")
    get_button(page, "No").click()
    expect(page.locator(".correction")).to_contain_text("Saved.")
    expect(page.locator(".post").first.locator(".chip")).to_have_attribute("data-verdict", "false")
    page.locator(".chip").first.click()
    expect(page.locator(".post .text").first).to_have_text("post 6")

    server.send_json("PUT", "named", {"name": "tea"})
    get_link(page, "Review").click()
    text = page.locator(".stage .text").inner_text()
    add_post()
    server.send_json("PUT", "named", {"name": "coffee"})
    expect(page.get_by_label("Category").locator("option")).to_have_text(["coffee", "tea"])
    expect(page.locator(".review h2")).to_have_text("Is this post about tea?")
    expect(page.locator(".stage .text")).to_have_text(text)
