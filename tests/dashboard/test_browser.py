"""Every view, in headless Chromium."""

import csv
import json
import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from tests.dashboard.pages import patch_responses
from tests.dashboard.running import InProcessDashboard, get_card, make_labeled_record
from tests.support import run_cli
from tweetcat.log import Topic

pytestmark = pytest.mark.xdist_group("dashboard")

VIEWS = ["overview", "stream", "try", "categories", "category?name=astronomy", "accuracy", "health", "api"]
VIEWS += ["define", "review", "shares", "alerts"]
MARKUP = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script><b>bold</b>"
STARGAZING = "Saturn and its rings through my telescope tonight"


def test_the_overview_summarizes_the_pipeline(pipeline, open_view):
    page = open_view(pipeline.server)
    total = pipeline.server.get_json("trends")["totals"]["posts"]
    expect(page.locator(".steps b").first).to_have_text(f"{total:,}")
    expect(page.locator(".steps")).to_contain_text("on hashtagged posts, with their tags hidden")
    expect(get_card(page, "Largest categories").locator("canvas")).to_be_visible()
    expect(get_card(page, "Largest categories")).to_contain_text("2025")
    expect(get_card(page, "Latest predictions").locator(".post")).to_have_count(5)
    expect(page.get_by_label("Text to label")).not_to_be_empty()
    page.get_by_label("5 min").check()
    expect(get_card(page, "Largest categories")).to_contain_text("per 5 seconds")


def test_the_stream_filters_explains_pages_and_exports(pipeline, open_view):
    page = open_view(pipeline.server, "stream")
    expect(page.locator(".post")).to_have_count(30)
    newest = page.locator(".post").first.get_attribute("data-id")
    page.get_by_role("button", name="Older posts").click()
    expect(page.locator(".post").first).not_to_have_attribute("data-id", newest)

    page.get_by_label("Search").fill("TELESCOPE")
    page.get_by_label("Category").fill("astronomy")
    expected_ids = [
        post["id"] for post in pipeline.server.get_json("posts", search="telescope", category="astronomy")["posts"]
    ]
    expect(page.locator(".post")).to_have_count(len(expected_ids))
    expect(get_card(page, "Posts").locator(".count")).to_contain_text(f"{len(expected_ids)} post")
    page.get_by_role("button", name="astronomy").first.click()
    expect(page.locator(".post mark", has_text="telescope").first).to_be_visible()

    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        assert [row["id"] for row in csv.DictReader(file)] == expected_ids[::-1]


def test_a_post_arrives_live_as_text_and_disappears_when_deleted(pipeline, open_view):
    page = open_view(pipeline.server, "stream?search=onerror")
    expect(page.get_by_text("No remembered post matches")).to_be_visible()
    text = f"{MARKUP} {STARGAZING} #astronomy"
    pipeline.add_posts({"id": "77", "text": text, "lang": "en", "created_at": "2025-03-28T20:00:00Z"})
    expect(page.locator(".post .text")).to_have_text(text)
    chip = page.get_by_role("button", name="#astronomy")
    chip.click()
    expect(page.locator(".post mark").first).to_be_visible()
    expect(page.locator(".post .text")).to_have_text(text)
    assert page.locator(".post .text :not(mark)").count() == 0 and page.title() != "run"
    chip.click()
    run_cli("forget", "77", "--home", pipeline.settings.home)
    pipeline.run_until_idle()
    expect(page.locator(".post")).to_have_count(0)


def test_a_category_has_terms_accuracy_and_mistakes(pipeline, open_view):
    page = open_view(pipeline.server, "categories")
    page.get_by_label("Find a category").fill("astronom")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="astronomy").click()
    expect(page.locator("h1")).to_have_text("astronomy")
    expect(get_card(page, "Strongest terms").locator("li").first).to_be_visible()
    expect(page.locator(".figure", has_text="Recall")).to_contain_text(re.compile(r"\d+%"))
    for title, mistake in [("Missed", "missed"), ("Wrongly given", "wrong")]:
        page.get_by_label(title).check()
        expected = pipeline.server.get_json("posts", category="astronomy", mistake=mistake, limit=10)["posts"]
        expect(page.locator(".post .text")).to_have_text([post["text"] for post in expected])


def test_accuracy_and_health(pipeline, open_view):
    page = open_view(pipeline.server, "accuracy")
    totals = pipeline.server.get_json("trends")["headline"]
    expect(page.locator(".figure", has_text="matched a tag")).to_contain_text(f"{totals['hits']:.0f} of")
    expect(page.locator(".figure", has_text="F0.5")).to_contain_text(f"{totals['f05']:.2f}")
    expect(get_card(page, "Precision and recall").get_by_text("New model")).to_be_visible()
    expect(get_card(page, "Models").get_by_text("in use")).to_have_count(1)

    page.get_by_role("link", name="Health").click()
    expect(get_card(page, "Services").get_by_text("healthy", exact=True)).to_have_count(len(pipeline.services))
    expect(get_card(page, "Throughput").locator("canvas")).to_be_visible()
    pipeline.add_posts({"id": "78", "text": "Hyvää huomenta kaikille #kahvi", "lang": "fi"}, {"id": []})
    expect(get_card(page, "Dropped posts")).to_contain_text("other language")
    expect(get_card(page, "Dropped posts")).not_to_contain_text("no hashtag")
    expect(get_card(page, "Dead letters").locator("li")).not_to_have_count(0)


def test_the_keyboard_reaches_the_charts_and_the_try_it_box(pipeline, open_view):
    page = open_view(pipeline.server)
    expect(page.locator("canvas")).to_be_visible()

    def press_tab_until(selector, key="Tab"):
        for _ in range(40):
            page.keyboard.press(key)
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"{selector} cannot be reached")

    page.keyboard.press("Tab")
    expect(page.get_by_text("Skip to content")).to_be_focused()
    press_tab_until(".plot")
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".readout")).to_contain_text("Mar")
    press_tab_until("nav a[href='#/try']", "Shift+Tab")
    page.keyboard.press("Enter")
    press_tab_until("textarea")
    page.keyboard.type("Espresso from freshly roasted beans")
    expect(page.locator(".verdict .chip", has_text="coffee")).to_be_visible()
    expect(page.locator(".verdict mark", has_text="beans").first).to_be_visible()


def test_every_view_fits_a_phone_in_dark_mode(pipeline, open_view):
    page = open_view(pipeline.server, viewport={"width": 360, "height": 740}, color_scheme="dark")
    for view in VIEWS:
        page.goto(f"{pipeline.server.url}/?{view[:9]}#/{view}")
        expect(page.locator("h1")).to_be_visible()
        expect(page.get_by_text("Loading…").locator("visible=true")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, view
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "light")


def test_try_it_shows_near_misses_and_keeps_its_text(pipeline, open_view):
    page = open_view(pipeline.server, "try")
    box = page.get_by_label("Text to label")
    expect(get_card(page, "What the model knows").get_by_role("link", name="coffee")).to_be_visible()
    box.fill("I love coffee")
    expect(page.locator(".answer").get_by_role("link", name="coffee")).to_be_visible()
    box.fill("zzz")
    expect(page.locator(".answer")).to_contain_text("nothing in this text points to")
    box.fill("the moon")
    expect(page.locator(".near")).to_contain_text("below the cut-off")
    for text in page.locator(".near .number").all_inner_texts():
        score, cutoff = map(float, text.split(", needs "))
        assert score < cutoff
    page.locator(".near a").first.click()
    expect(get_card(page, "Strongest terms")).to_be_visible()
    page.go_back()
    expect(box).to_have_value("the moon")
    box.fill("x " * 3000 + STARGAZING + " #astronomy")
    expect(page.locator(".verdict .chip").first).to_have_text("#astronomy")
    box.fill("x" * 100_001)
    expect(page.locator(".answer")).to_have_text("This text has 100,001 characters, and the limit is 100,000.")


def test_try_it_tells_a_score_from_its_cutoff_and_explains_only_the_model_in_use(model_server, open_view):
    nearest = [{"label": name, "score": score, "from": "text"} for name, score in [("low", 0.01), ("close", 0.5904)]]
    patch = {"nearest": [nearest], "cutoff": 0.5932, "has_hashtag_model": False}
    page = open_view(model_server, "try")
    patch_responses(page, "**/v1/classify", lambda body: body | patch)
    page.get_by_label("Text to label").fill("zzz")
    expect(page.locator(".near .number")).to_have_text(["0.01, needs 0.59", "0.590, needs 0.593"])
    expect(page.locator(".near")).not_to_contain_text("hashtag")
    page.unroute_all(behavior="ignoreErrors")


def test_the_overview_says_why_it_has_no_accuracy_when_there_is_a_model(pipeline, open_view):
    page = open_view(pipeline.server, "overview?from=2001-01-01&to=2001-01-02")
    expect(page.locator(".steps")).to_contain_text("No label in this period could be checked against a hashtag")
    expect(page.locator("main")).not_to_contain_text(re.compile("once there is a model|precision is"))


def test_the_api_example_gets_a_label(pipeline, model_server, open_view):
    for server in pipeline.server, model_server:
        command = get_card(open_view(server, "api"), "Label a text").locator("pre")
        expect(command).to_contain_text("--json")
        request = json.loads(command.inner_text().split("'")[1])
        assert server.classify(json=request).json()["results"][0]["labels"]


def test_try_it_and_the_reference_recover_with_the_server(model_server, open_view):
    page = open_view(model_server, "categories")
    expect(page.locator(".names")).to_be_visible()
    for tab, result in ("Try it", ".verdict .chip"), ("API", "summary"):
        page.route(re.compile("/v1/|openapi"), lambda route: route.abort())
        page.get_by_role("link", name=tab, exact=True).click()
        if tab == "Try it":
            page.get_by_label("Text to label").fill(STARGAZING)
        expect(page.locator(".try, .card:has(.operations)").get_by_role("alert")).to_contain_text("cannot be reached")
        page.unroute_all()
        expect(page.locator(result).first).to_be_visible()
        expect(page.get_by_role("alert")).to_have_count(0)


def test_markup_in_a_label_stays_text_and_the_token_is_requested(settings, writer, open_view):
    writer.append({Topic.LABELED: [make_labeled_record(1, labels=[MARKUP])]})
    with InProcessDashboard(replace(settings, api_token="the-right-token")) as server:
        server.step()
        page = open_view(server, "categories")
        page.get_by_label("Token", exact=True).fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("That token was not accepted.")
        page.get_by_label("Token", exact=True).fill("the-right-token")
        page.keyboard.press("Enter")
        page.get_by_role("link", name=MARKUP).click()
        expect(page.locator("h1")).to_have_text(MARKUP)
        expect(page.locator(".chip span")).to_have_text(MARKUP)
        assert page.locator("main img, main script").count() == 0


def test_one_model_has_its_own_views_and_the_reference(model_server, open_view):
    page = open_view(model_server)
    expect(page.locator("nav a")).to_have_text(["Try it", "Categories", "API"])
    page.get_by_role("link", name="Categories").click()
    page.get_by_role("link", name="astronomy").click()
    expect(get_card(page, "Strongest terms").locator("li").first).to_be_visible()
    page.goto(model_server.url + "/docs")
    expect(page.locator("summary")).to_have_count(5)
    page.locator("summary", has_text="/v1/classify").click()
    expect(page.locator("details[open]")).to_contain_text('"texts": [string, …]')
