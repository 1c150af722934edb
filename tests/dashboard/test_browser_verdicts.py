"""Only the verdicts that the user meant are stored, and each can be undone. In headless Chromium."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.pages import PHONE, get_button, get_link
from tests.dashboard.running import append_records, get_card, make_labeled_record, write_heartbeat
from tests.support import wait_until
from tweetcat.control.feedback import FeedbackStore
from tweetcat.control.llm.answers import Answer, compute_definition_digests
from tweetcat.control.llm.store import AnswerStore
from tweetcat.records import Post

pytestmark = pytest.mark.xdist_group("dashboard")

FEEDBACK_URL = "**/v1/feedback"
#: Clicks Yes, and clicks it again as soon as the next post is in the document.
DOUBLE_TAP = """async () => {
    const stage = document.querySelector(".stage"), button = document.querySelector(".answers .yes");
    const options = { childList: true, subtree: true };
    const hasChanged = new Promise((resolve) => new MutationObserver(resolve).observe(stage, options));
    button.click();
    await hasChanged;
    button.click();
}"""


@pytest.fixture
def server(server, writer):
    """A dashboard with the named categories "tea" and "news", and posts that have the label "golf"."""
    append_records(writer, [make_labeled_record(number, f"Oolong {number}", ["golf"]) for number in range(6)])
    server.wait_for_posts(6)
    for name in "tea", "news":
        server.send_json("PUT", "named", {"name": name, "description": f"All about {name}"})
    return server


@pytest.fixture
def read_verdicts(log):
    with FeedbackStore(log) as store:
        yield lambda: [dict(judged.labels) for judged in store.read().judged.values() if judged.labels]


def open_review(open_view, server, **options):
    page = open_view(server, "review?name=tea", **options)
    expect(get_button(page, "Yes")).to_be_enabled()
    return page


def drop_next_response(page):
    """The server handles the next verdict, but the page gets a network error."""

    def handle_route(route):
        route.fetch()
        route.abort()

    page.route(FEEDBACK_URL, handle_route, times=1)


def test_a_double_tap_gives_one_verdict(server, read_verdicts, open_view):
    page = open_review(open_view, server)
    page.evaluate(DOUBLE_TAP)
    expect(page.locator(".review")).to_contain_text("Saved: yes.")
    expect(get_button(page, "Yes")).to_be_enabled()
    assert read_verdicts() == [{"tea": True}]


def test_typing_in_a_list_of_categories_gives_no_verdict(server, read_verdicts, open_view):
    page = open_review(open_view, server)
    page.get_by_text("No, it is about…").click()
    page.keyboard.press("n")
    page.get_by_label("Category").press("n")
    expect(page.locator(".review h2")).to_have_text("Is this post about news?")
    expect(get_button(page, "Yes")).to_be_enabled()
    page.keyboard.type("ews")
    expect(page.get_by_label("Category")).to_be_focused()
    get_button(page, "Yes").click()
    expect(page.locator(".review")).to_contain_text("Saved: yes.")
    assert read_verdicts() == [{"news": True}]


def test_undo_waits_for_a_save_and_survives_a_change_of_mode(server, read_verdicts, open_view):
    page = open_review(open_view, server)
    post, pending_routes = page.locator(".stage .text"), []
    first_text = post.inner_text()
    page.keyboard.press("n")
    expect(page.locator(".review")).to_contain_text("Saved: no.")
    second_text = post.inner_text()

    page.route(FEEDBACK_URL, lambda route: pending_routes.append(route))
    page.keyboard.press("y")
    # Playwright runs route handlers only during a call to the page.
    wait_until(lambda: page.evaluate("true") and pending_routes, "the request to be intercepted")
    page.keyboard.press("u")
    pending_routes[0].continue_()
    expect(page.locator(".review [role=status]")).to_have_text("Undone: yes.")
    expect(post).to_have_text(second_text)
    assert read_verdicts() == [{"tea": False}]

    page.get_by_label("Measure", exact=True).check()
    get_button(page, "Undo").click()
    expect(page.locator(".review [role=status]")).to_have_text("Undone: no.")
    expect(post).to_have_text(first_text)
    assert read_verdicts() == []


@pytest.mark.parametrize("retry", ["Yes", "No", "Skip"])
def test_undo_leaves_no_verdict_after_a_lost_response(server, read_verdicts, open_view, retry):
    page = open_review(open_view, server)
    drop_next_response(page)
    get_button(page, "Yes").click()
    expect(page.locator(".review .problem")).to_contain_text("Not saved")
    get_button(page, retry).click()
    expect(page.locator(".review [role=status]")).not_to_be_empty()
    assert read_verdicts() == {"Yes": [{"tea": True}], "No": [{"tea": False}], "Skip": []}[retry]
    get_button(page, "Undo").click()
    expect(page.locator(".review [role=status]")).to_contain_text("Undone")
    assert read_verdicts() == []


def test_a_correction_is_undone_after_a_double_click_or_a_retry_and_withdrawn_after_a_reload(
    server, read_verdicts, open_view
):
    page = open_view(server, "stream")
    chip, message = page.locator(".chip", has_text="golf").first, page.locator(".correction [role=status]")
    chip.click()
    get_button(page, "No").dblclick()
    get_button(page, "Undo").click()
    expect(message).to_have_text("Undone.")
    assert read_verdicts() == []

    drop_next_response(page)
    get_button(page, "No").click()
    expect(message).to_contain_text("Not saved")
    expect(chip).to_have_attribute("data-verdict", "false")
    get_button(page, "No").click()
    expect(message).not_to_contain_text("Not saved")
    get_button(page, "Yes").click()
    expect(chip).to_have_attribute("data-verdict", "true")

    page.reload()
    chip.click()
    expect(message).to_have_text("A person answered yes.")
    get_button(page, "Withdraw").click()
    expect(chip).to_have_attribute("data-verdict", "")
    assert read_verdicts() == []


def test_an_open_tab_cannot_restore_a_deleted_category(server, read_verdicts, open_view):
    page = open_review(open_view, server)
    named_page = server.get_json("named")
    page.route("**/v1/named?*", lambda route: route.fulfill(json=named_page))
    server.send_json("DELETE", "named?name=tea")
    get_button(page, "Yes").click()
    expect(page.locator(".review .problem")).to_contain_text("Not saved")
    assert server.get_named_category("tea") is None and read_verdicts() == []
    page.unroute_all()
    expect(page.locator("main")).to_contain_text("“tea” has been deleted")
    get_button(page, "Restore").click()
    expect(get_card(page, "Progress")).to_contain_text("All about tea")


def test_the_review_counts_down_to_precision_and_recall(named_pipeline, open_view):
    server = named_pipeline.server
    page = open_view(server, "review?name=severe weather&purpose=measure")
    precision = page.locator(".figure", has_text="Precision")
    review_count = server.get_named_category("severe weather")["reviews_needed"]["measure"]
    expect(precision).to_contain_text(f"{review_count} more reviews needed")
    for post in server.get_json("review", category="severe weather", purpose="measure", limit=review_count - 1)[
        "posts"
    ]:
        server.send_json("POST", "feedback", {"id": post["id"], "labels": {"severe weather": True}})
    expect(precision).to_contain_text("1 more review needed")
    page.reload()  # The page's queue may hold a post that has just been judged.
    get_button(page, "Yes").click()
    expect(page.locator(".figure", has_text="Recall")).to_contain_text("95% interval")
    expect(precision).not_to_contain_text("needed")


def test_banners_do_not_push_the_post_under_the_buttons_on_a_phone(log, server, open_view):
    write_heartbeat(log, "worker")
    write_heartbeat(log, "collector", keeps_untagged=False, running=False, error="posts.gz is damaged. " * 8)
    server.step()
    page = open_review(open_view, server, **PHONE)
    expect(page.locator(".banner")).to_contain_text(["has failed", "No trainer"])
    post, buttons = page.locator(".stage .post").bounding_box(), page.locator(".answers").bounding_box()
    assert post["y"] + post["height"] <= buttons["y"] <= page.viewport_size["height"] - buttons["height"]


def test_a_verdict_says_whether_the_llm_gave_it(log, server, open_view):
    with AnswerStore(log) as answers, FeedbackStore(log) as store:
        digest = compute_definition_digests(store.read().definitions)["tea"]
        answers.add_answers([Answer(Post(id="5", text="Oolong 5"), "llama3", {digest: True}, True, 1)])
    server.step()
    page = open_view(server, "review?name=tea")
    expect(get_card(page, "Progress")).to_contain_text("The LLM also gave 1 yes and 0 no.")
    get_link(page, "Stream").click()
    chip = page.locator(".chip", has_text="tea")
    expect(chip).to_have_text("teaLLM")
    chip.click()
    expect(page.locator(".correction")).to_contain_text("The LLM (llama3) answered yes.")
    expect(get_button(page, "Withdraw")).to_have_count(0)
    get_button(page, "Yes").click()
    expect(chip).to_have_text("tea")
