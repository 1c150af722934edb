"""Defining, reviewing and correcting named categories, in headless Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.pages import MARKUP, PHONE, get_button, get_link
from tests.dashboard.running import append_records, get_card, make_labeled_record, write_heartbeat
from tweetcat.control.feedback import FeedbackStore
from tweetcat.control.trainer_status import CONFIGURED_CATEGORIES
from tweetcat.settings.categories import Definition

pytestmark = pytest.mark.xdist_group("dashboard")


def test_a_category_is_created_edited_and_deleted(named_pipeline, open_view):
    server = named_pipeline.server
    page = open_view(server, "categories")
    expect(get_card(page, "Named categories")).to_contain_text("Too few checked")
    page.get_by_role("link", name="New category").click()
    page.get_by_label("Name", exact=True).fill("night sky")
    page.get_by_label("Description").fill("Telescope, Saturn, galaxy")
    expect(get_card(page, "Best matches")).to_contain_text("Saturn")
    page.get_by_label("Hashtags").fill("#astronomy, astrophotography")
    get_button(page, "Create").click()
    expect(page.locator("h1")).to_have_text("night sky")
    named_pipeline.run_until_idle()
    expect(page.locator(".post .chip.is-named", has_text="night sky")).to_have_count(10)
    expect(page.locator(".figure", has_text="Precision")).to_contain_text("Too few checked")
    expect(page.locator("main")).not_to_contain_text("hidden tag")

    page.get_by_role("link", name="Edit").click()
    expect(page.get_by_label("Hashtags")).to_have_value("astronomy astrophotography")
    page.get_by_label("Keywords").fill("dark sky, moon")
    page.get_by_label("Exclude").fill("Saturn cars, used\n\nmoon cake")
    get_button(page, "Save").click()
    page.get_by_role("link", name="Edit").click()
    expect(page.get_by_label("Exclude")).to_have_value("Saturn cars, used\nmoon cake")
    definition = server.get_named_category("night sky")["definition"]
    assert (definition["keywords"], definition["exclude"]) == (["dark sky", "moon"], ["Saturn cars, used", "moon cake"])
    get_button(page, "Delete").click()
    expect(get_card(page, "Named categories")).to_contain_text("sport")
    named_pipeline.run_until_idle()
    expect(get_card(page, "Named categories")).not_to_contain_text("night sky")


def test_a_category_is_renamed_merged_deleted_and_restored(writer, server, open_view):
    append_records(writer, [make_labeled_record(number) for number in range(2)])
    server.wait_for_posts(2)
    for post_id, name in enumerate(["tea", "coffee"]):
        server.send_json("PUT", "named", {"name": name, "description": f"All about {name}"})
        server.send_json("POST", "feedback", {"id": post_id, "labels": {name: True}})
    other_tab = open_view(server, "review?name=tea")
    page = open_view(server, "define?name=tea")
    page.get_by_label("New name").fill("Coffee")
    get_button(page, "Rename").click()
    expect(page.get_by_role("alert")).to_contain_text("coffee")
    page.get_by_label("New name").fill("hot\xa0drinks")
    get_button(page, "Rename").click()
    expect(page.locator("h1")).to_have_text("hot drinks")
    expect(other_tab).to_have_url(re.compile(r"name=hot\+drinks$"))
    expect(get_card(other_tab, "Progress")).to_contain_text("1 yes")

    page.goto(f"{server.url}/#/define?name=coffee")
    page.get_by_label("Merge into").select_option("hot drinks")
    page.once("dialog", lambda dialog: dialog.accept())
    get_button(page, "Merge").click()
    expect(page.locator("h1")).to_have_text("hot drinks")
    expect(get_card(other_tab, "Progress")).to_contain_text("2 yes")
    page.goto(f"{server.url}/#/category?name=COFFEE")
    expect(page.locator("h1")).to_have_text("hot drinks")

    merged = server.get_named_category("hot drinks")
    get_link(page, "Edit").click()
    get_button(page, "Delete").click()
    expect(page.locator("main")).to_contain_text("Deleted “hot drinks”. Its definition and 2 verdicts are kept.")
    page.reload()
    get_button(page, "Undo").click()
    expect(get_card(page, "Named categories")).to_contain_text("hot drinks")
    expect(get_card(page, "Deleted categories")).to_have_count(0)
    assert server.get_named_category("hot drinks") == merged


def test_a_missing_category_says_so_and_can_be_restored_or_created(writer, server, open_view):
    append_records(writer, [make_labeled_record(1)])
    server.wait_for_posts(1)
    server.send_json("PUT", "named", {"name": "tea", "description": "Oolong"})
    page = open_view(server, "category?name=tea")
    expect(page.locator(".figures")).to_be_visible()
    server.send_json("DELETE", "named?name=tea")
    expect(page.locator("main")).to_contain_text("“tea” has been deleted")
    expect(page.locator(".figures")).to_have_count(0)
    get_button(page, "Restore").click()
    expect(page.locator(".heading")).to_contain_text("Oolong")

    for view in "review", "define", "category":
        page.goto(f"{server.url}/#/{view}?name=chess")
        expect(page.locator("main")).to_contain_text("There is no category “chess”.")
    get_link(page, "Create it").click()
    expect(page.get_by_label("Name", exact=True)).to_have_value("chess")
    page.get_by_label("Name", exact=True).fill("TEA")
    get_button(page, "Create").click()
    expect(page.get_by_role("alert")).to_contain_text("tea")
    assert server.get_named_category("tea")["definition"]["description"] == "Oolong"
    page.get_by_label("Name", exact=True).fill("board\xa0games")
    get_button(page, "Create").click()
    expect(page).to_have_url(re.compile(r"category\?name=board\+games$"))


def test_accuracy_lists_the_named_models_by_the_time_of_their_posts(named_pipeline, open_view):
    models = get_card(open_view(named_pipeline.server, "accuracy"), "Models").locator("tr", has_text="in use")
    expect(models.filter(has_text="Named categories")).to_contain_text("All remembered posts")
    expect(models.filter(has_text="Hashtags")).to_contain_text(re.compile(r"From \d+ \w+ 2025"))


def test_the_review_works_from_the_keyboard(named_pipeline, open_view):
    server = named_pipeline.server
    page = open_view(server, "review?name=sport")
    text, progress = page.locator(".stage .text"), get_card(page, "Progress")
    texts = []
    for key, message in ("y", "Saved: yes"), ("n", "Saved: no"), ("s", "Skipped"):
        texts.append(text.inner_text())
        page.keyboard.press(key)
        expect(page.locator(".review")).to_contain_text(message)
    expect(progress).to_contain_text("1 yes, 1 no")
    for earlier in reversed(texts[1:]):
        page.keyboard.press("u")
        expect(text).to_have_text(earlier)
    expect(progress).to_contain_text("1 yes, 0 no")

    page.get_by_text("No, it is about…").click()
    get_button(page, "severe weather").click()
    expect(progress).to_contain_text("1 yes, 1 no")
    assert server.get_named_category("severe weather")["yes"] == 1


def test_the_review_fits_a_phone_and_keeps_a_post_whose_verdict_failed(writer, server, open_view):
    append_records(writer, [make_labeled_record(number, f"{MARKUP} {number} " + "long " * 100) for number in range(4)])
    server.wait_for_posts(4)
    server.send_json("PUT", "named", {"name": MARKUP})
    page = open_view(server, "review", **PHONE)
    expect(page.locator(".review h2")).to_have_text(f"Is this post about {MARKUP}?")
    text = page.locator(".stage .text").inner_text()
    expect(get_button(page, "Yes")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 375 and page.locator("main img").count() == 0

    page.route("**/v1/feedback", lambda route: route.abort(), times=1)
    get_button(page, "Yes").tap()
    expect(page.locator(".review .problem")).to_contain_text("Not saved")
    expect(page.locator(".stage .text")).to_have_text(text)
    for verdict_count in range(1, 5):
        text = page.locator(".stage .text").inner_text()
        get_button(page, "Yes").tap()
        expect(page.locator(".stage")).not_to_contain_text(text)  # Until then, a tap is ignored.
        expect(get_card(page, "Progress")).to_contain_text(f"{verdict_count} yes")
    expect(page.locator(".stage")).to_contain_text("No post is left")


def test_the_review_says_whether_the_labels_have_converged(named_pipeline, open_view):
    server = named_pipeline.server
    named_pipeline.run_until_idle()
    page = open_view(server, "review?name=food and drink")
    for post in server.get_json("posts", limit=60)["posts"]:  # These verdicts agree with the model.
        has_label = any(label["label"] == "food and drink" for label in post["labels"])
        server.send_json("POST", "feedback", {"id": post["id"], "labels": {"food and drink": has_label}})
    named_pipeline.run_until_idle()
    expect(get_card(page, "Progress")).to_contain_text("The last round of verdicts changed")
    is_settled = server.get_named_category("food and drink")["settled"]
    expect(get_card(page, "Progress")).to_contain_text("stopped helping" if is_settled else "still helps")


def test_a_label_is_corrected_in_the_stream(writer, log, server, open_view):
    append_records(writer, [make_labeled_record(1, "Oolong", ["golf"])])
    server.step()
    server.send_json("PUT", "named", {"name": "tea"})
    page = open_view(server, "stream")
    golf = page.locator(".chip", has_text="golf")
    golf.click()
    get_button(page, "No").click()
    expect(golf).to_have_attribute("data-verdict", "false")
    expect(page.get_by_role("link", name="Make golf one")).to_be_visible()
    get_button(page, "Undo").click()
    expect(golf).to_have_attribute("data-verdict", "")

    get_button(page, "Add a label").click()
    get_button(page, "Yes").click()
    expect(page.locator(".correction")).to_contain_text("Saved")
    page.reload()
    expect(page.locator(".chip", has_text="tea")).to_have_attribute("data-verdict", "true")
    assert FeedbackStore(log).read().judged["1"].labels == {"tea": True}


def test_the_page_says_what_blocks_a_category(log, server, open_view):
    server.send_json("PUT", "named", {"name": "tea"})
    CONFIGURED_CATEGORIES.write(log, {"tea": Definition()})
    write_heartbeat(log, "collector", keeps_untagged=False)
    server.step()
    page = open_view(server, "categories")
    for text in "Posts with no hashtag are not being kept", "The settings file also defines tea", "No trainer":
        expect(page.locator(".notices")).to_contain_text(text)
    page.goto(f"{server.url}/#/define?name=tea")
    expect(page.get_by_role("alert")).to_contain_text("settings file, which wins")
    expect(get_button(page, "Save")).to_be_disabled()
