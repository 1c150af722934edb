"""The page in headless Chromium, on logs that the tests write: its URL, its lists and its error states."""

import re
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import msgspec
from playwright.sync_api import expect

from tests.dashboard.pages import get_button, select_dates
from tests.dashboard.running import (
    InProcessDashboard,
    append_deletion,
    append_records,
    get_card,
    make_labeled_record,
    on_both_logs,
    write_heartbeat,
)
from tests.support import run_cli
from tweetcat.control.llm.status import LLM_STATUS, LlmStatus
from tweetcat.control.reports import Report, Tally, write_report
from tweetcat.log import Topic
from tweetcat.models.counts import Counts
from tweetcat.records import Post, encode, make_dead_letter

START = datetime(2022, 2, 1, 12, tzinfo=UTC)
PHONE = {"width": 360, "height": 740}


def add_daily_posts(writer, server, count):
    """One a day. The odd ones have a hashtag."""

    def make_record(n):
        return make_labeled_record(
            n, f"day {n}", ["golf"], hashtags=("nba",) * (n % 2), created_at=START + timedelta(n)
        )

    append_records(writer, [make_record(n) for n in range(count)])
    server.wait_for_posts(count)


def get_first_post(page):
    return page.locator(".post .text").first


def test_the_address_keeps_the_period_the_tab_the_search_and_the_page(writer, server, open_view):
    add_daily_posts(writer, server, 70)
    page = open_view(server)
    page.get_by_label("Month").check()
    expect(page.locator(".steps b").first).to_have_text("30")
    page.get_by_role("link", name="Categories", exact=True).click()
    expect(page.get_by_label("Month")).to_be_checked()
    page.get_by_label("Find a category").fill("GOL")
    expect(page).to_have_url(re.compile("search=GOL"))
    page.get_by_role("link", name="golf").click()
    page.get_by_label("Wrongly given").check()
    page.get_by_role("button", name="Older posts").click()
    expect(get_first_post(page)).to_have_text("day 49")

    shared = open_view(server, page.url.partition("#/")[2])
    expect(get_first_post(shared)).to_have_text("day 49")
    expect(shared.get_by_label("Month")).to_be_checked()
    expect(shared.get_by_label("Wrongly given")).to_be_checked()

    page.go_back()
    expect(get_first_post(page)).to_have_text("day 69")
    page.go_back()
    expect(page.get_by_label("Recent")).to_be_checked()
    page.go_back()
    expect(page.get_by_label("Find a category")).to_have_value("GOL")


def test_the_stream_counts_narrows_and_pages_both_ways(writer, server, open_view):
    add_daily_posts(writer, server, 70)
    page = open_view(server, "stream", viewport=PHONE)
    expect(page.locator(".count")).to_have_text("70 posts")
    expect(page.get_by_role("button", name="Download CSV")).to_be_in_viewport()
    page.get_by_label("With no hashtag").focus()
    for _ in range(2):
        page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Download CSV")).to_be_focused()

    for button, day in ("Older", 39), ("Older", 9), ("Newer", 39), ("Newer", 69):
        page.get_by_role("button", name=f"{button} posts").press("Enter")
        expect(get_first_post(page)).to_have_text(f"day {day}")
        expect(page.locator(".list")).to_be_focused()
    page.get_by_label("With no hashtag").check()
    select_dates(page, "", "2022-02-04")
    expect(page.locator(".post .text")).to_have_text(["day 2", "day 0"])
    expect(page.locator(".count")).to_have_text("2 posts")


@on_both_logs
def test_a_paused_page_loses_deleted_posts_and_gains_none(writer, server, open_view):
    append_records(
        writer,
        [
            make_labeled_record(1, "regretted"),
            make_labeled_record(2, "deactivated", author_id="gone"),
            make_labeled_record(3, "kept"),
        ],
    )
    server.wait_for_posts(3)
    page = open_view(server, "stream")
    expect(page.locator(".post")).to_have_count(3)
    page.get_by_role("button", name="Pause").click()
    append_records(writer, [make_labeled_record(4, "later")])
    server.wait_for_posts(4)
    append_deletion(writer, "1")
    append_deletion(writer, author_id="gone", reason="account")
    server.wait_until(lambda: server.get_json("count") == {"count": 2}, "the deletions")
    expect(page.locator(".post .text")).to_have_text(["kept"])
    page.get_by_role("button", name="Resume").click()
    expect(page.locator(".post .text")).to_have_text(["later", "kept"])


def test_an_adult_post_is_hidden_until_requested(writer, server, open_view):
    append_records(writer, [make_labeled_record(1, "explicit words", ["golf"], content_labels=("porn",))])
    server.step()
    page = None
    for view in "overview", "category?name=golf", "stream":
        page = open_view(server, view, page)
        expect(page.locator(".post")).to_contain_text("adult or graphic (porn)")
        assert "explicit" not in page.content()
    page.get_by_role("button", name="Show post").click()
    expect(get_first_post(page)).to_have_text("explicit words")


def test_a_failed_request_shows_a_message_and_not_the_stale_response(writer, server, open_view):
    add_daily_posts(writer, server, 20)
    page = open_view(server)
    expect(page.locator(".steps b").first).to_have_text("20")
    page.route("**/v1/trends?*", lambda route: route.fulfill(status=500))
    expect(page.get_by_role("alert")).to_contain_text("Not updated since")
    page.get_by_label("Week").check()
    expect(page.get_by_role("alert")).to_have_text("This could not be loaded. The server answered with error 500.")
    expect(page.locator(".steps")).to_be_hidden()
    page.unroute_all()
    expect(page.locator(".steps b").first).to_have_text("7")

    page.get_by_role("link", name="Stream").click()
    expect(get_first_post(page)).to_be_visible()
    page.route("**/v1/posts?search*", lambda route: route.abort())
    page.get_by_label("Search").fill("3")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    expect(get_first_post(page)).to_be_hidden()


@on_both_logs
def test_categories_and_dead_letters_have_pages(writer, server, open_view):
    letters = [(None, encode(make_dead_letter(b"%d" % n, f"reason {n}", file="a", line=n))) for n in range(10)]
    writer.append(
        {
            Topic.LABELED: [make_labeled_record(n, labels=[f"tag{n:03}"]) for n in range(130)],
            Topic.DEAD_LETTERS: letters,
        }
    )
    server.wait_for_posts(130)
    server.wait_until(lambda: server.get_json("status")["dead_letters"] == 10, "the dead letters")
    page = open_view(server, "categories")
    page.get_by_role("button", name="Next").click()
    expect(page.locator(".pager .note")).to_have_text("101 to 130 of 130")
    expect(page.locator("tbody .name").first).to_have_text("tag100")
    page.get_by_label("Find a category").fill("tag00")
    expect(page.locator("tbody tr")).to_have_count(10)
    page.get_by_role("link", name="Health").click()
    get_card(page, "Dead letters").get_by_role("button", name="Next").click()
    reasons = [letter["reason"] for letter in server.get_json("dead-letters")["dead_letters"]]
    assert sorted(reasons) == [f"reason {n}" for n in range(10)]
    expect(get_card(page, "Dead letters").locator("li")).to_contain_text(reasons[8:])
    read_command, replay_command = get_card(page, "Dead letters").locator("pre").all_inner_texts()
    log_option = "--kafka" if server.settings.kafka else f"--home {server.settings.home}"
    assert "--no-follow" in read_command and log_option in read_command
    assert "tweetcat replay" in replay_command and log_option in replay_command


def test_accuracy_comes_with_its_caveat_and_without_search_tags(log, writer, server, open_view):
    counts = {"covid": Counts(90, 100, 90)} | {f"tag{n}": Counts(1, 2, 4) for n in range(30)}
    tally = Tally(model="000001", posted_at=time.time(), labeled_at=time.time(), posts=100, categories=counts)
    writer.append({Topic.LABELED: [make_labeled_record(1, labels=["covid"])], Topic.TALLIES: [(None, encode(tally))]})
    write_heartbeat(log, "collector", accuracy_caveat="No off-topic posts came.")
    server.step()
    page = None
    for view in "categories", "category?name=covid", "overview", "accuracy":
        page = open_view(server, view, page)
        expect(page.get_by_text("No off-topic posts came.")).to_be_visible()
        if view in ("overview", "accuracy"):
            expect(page.locator(".figure b", has_text="50%")).to_be_visible()
            expect(page.get_by_text("leaves out #covid")).to_contain_text("precision is 75%")
            expect(page.get_by_text("leaves out #covid")).to_contain_text("a tenth of the scored hashtagged posts")


def test_a_line_breaks_where_there_are_no_readings(server, open_view):
    readings = [{"at": at, "posts_per_second": 5, "lag": 0} for at in (0, 2, 600, 602)]
    page = open_view(server, "api")
    page.route("**/v1/activity?*", lambda route: route.fulfill(json={"pulse": readings}))
    page.get_by_role("link", name="Health").click()
    plot = get_card(page, "Throughput").locator("canvas")
    expect(plot).to_be_visible()
    orange_columns = """(canvas) => {
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        const columns = new Set();
        for (let at = 0; at < data.length; at += 4)
            if (data[at] > data[at + 2] + 100) columns.add((at / 4) % canvas.width);
        return columns.size / canvas.width;
    }"""
    assert 0 < plot.evaluate(orange_columns) < 0.1


def test_the_stream_says_when_posts_have_been_pruned(settings, log, open_view):
    with log.open_writer("collector", is_live_feed=True) as writer:
        append_records(writer, [make_labeled_record(n, "long " * 200) for n in range(1000)])
    with InProcessDashboard(replace(settings, history_mb=1)) as server:
        server.step()
        expect(open_view(server, "stream").get_by_text("can no longer be searched")).to_contain_text("history_mb")


def test_the_header_follows_the_services(log, writer, server, open_view):
    page = open_view(server, "health")
    state, notice = page.locator("#state"), page.locator("#notice")
    expect(state).to_have_text("Waiting")
    expect(notice).to_contain_text("No worker is running")
    append_records(writer, [make_labeled_record(1, model=None)])
    server.step()
    expect(state).to_have_text("Stopped")
    write_heartbeat(log, "worker", posts_per_second=3)
    server.step()
    expect(state).to_have_text("Not learning")
    expect(notice).to_contain_text("No trainer is running")
    write_heartbeat(log, "trainer", warming=(1, 214), dropped={"copy": 104})
    server.step()
    expect(state).to_have_text("Warming up")
    expect(notice).to_contain_text("1 of 214 posts")
    write_heartbeat(log, "collector", dropped={"other language": 14})
    server.step()
    expect(page.locator(".figure", has_text="Dropped").locator("b")).to_have_text("14")
    expect(get_card(page, "Not learned from")).to_contain_text("104")
    write_heartbeat(log, "trainer", warming=(214, 214))
    server.step()
    expect(notice).to_contain_text("compiles")
    write_heartbeat(log, "collector", running=False, error="posts.gz is damaged.")
    server.step()
    expect(notice).to_contain_text("A collector has failed: posts.gz is damaged.")
    server.stop()
    expect(state).to_have_text("Disconnected")
    with server:
        server.step()
        expect(state).to_have_text("Trouble")


def test_each_failure_and_a_backlog_with_no_worker_have_a_banner(log, writer, server, open_view):
    append_records(writer, [make_labeled_record(1)])
    writer.append({Topic.POSTS: [(str(n), encode(Post(id=str(n), text="Tee time"))) for n in range(3)]})
    write_heartbeat(log, "worker", running=False)
    write_heartbeat(log, "trainer", running=False, error="The disk is full.")
    write_heartbeat(log, "collector", running=False, error="posts.gz is damaged.")
    server.step()
    banners = open_view(server).locator("#notice .banner")
    expect(banners).to_contain_text(["posts.gz is damaged", "The disk is full", "with 3 posts waiting"])


def test_a_users_own_model_needs_no_trainer(model, log, writer, server, open_view):
    append_records(writer, [make_labeled_record(1)])
    write_heartbeat(log, "worker")
    server.step()
    page = open_view(server, "health")
    expect(page.locator("#notice")).to_contain_text("No trainer is running")
    run_cli("models", "publish", model, "--home", server.settings.home)
    server.wait_until(lambda: server.get_json("status")["model"], "the model to load")
    expect(page.locator("#state")).to_have_text("Idle")
    expect(page.locator("#notice")).to_be_empty()


def test_try_it_treats_the_warm_up_as_normal(server, open_view):
    page = open_view(server, "try")
    page.get_by_label("Text to label").fill("Tee time")
    expect(page.locator(".answer")).to_contain_text("The first model is still being learned")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_the_llm_teacher_shows_its_cost_its_agreement_and_its_failure(log, server, open_view):
    status = LlmStatus(model="llama3", host="localhost", budget=1200, budget_used=300, posts=1500, prompt_tokens=9000)
    LLM_STATUS.write(log, status)
    server.step()
    page = open_view(server, "categories")
    card = get_card(page, "LLM teacher")
    expect(card.locator(".figure b")).to_have_text(["1,500", "300", "9,000", "–"])
    expect(card).to_contain_text("of 1,200 posts a day")
    expect(card).not_to_contain_text("stopped helping")
    changes = {"agreement": 0.78, "held_out": 200, "plateaued": True, "problem": "The credit is exhausted."}
    LLM_STATUS.write(log, msgspec.structs.replace(status, **changes))
    server.step()
    expect(card.locator(".figure", has_text="Agreement")).to_contain_text(re.compile("78%.* 200 held-out answers"))
    expect(card).to_contain_text("More budget has stopped helping")
    expect(card).not_to_contain_text("accura", ignore_case=True)
    expect(page.locator("#notice")).to_contain_text("learning without the LLM. The credit is exhausted.")


@on_both_logs
def test_a_dead_worker_shows_its_backlog_and_is_later_marked_as_replaced(log, writer, server, open_view):
    def start_worker(instance):
        now = server.clock.get_time()
        write_report(log, Report(service="worker", instance=instance, started_at=now, updated_at=now))
        server.wait_until(lambda: get_worker(instance), "the worker's heartbeat")

    def get_worker(instance):
        services = server.get_json("status")["services"]
        return next((service for service in services if service["instance"] == instance), None)

    page = open_view(server, "health")
    workers = get_card(page, "Services").locator("tr", has_text="worker")
    start_worker("first")
    expect(workers).to_contain_text(["healthy"])
    writer.append({Topic.POSTS: [("1", encode(Post(id="1", text="Tee time #golf")))]})
    server.clock.advance(60)
    server.backend.service.report_now()
    server.wait_until(lambda: get_worker("first")["lag"] > 0, "the worker's lag")
    # Kafka's offsets also count the transaction's marker.
    lag = re.compile("^[12]$" if server.settings.kafka else "^1$")
    expect(workers.locator("td")).to_contain_text(["worker", "silent", "–", "0", "0", lag])
    expect(page.locator("#state")).to_have_text("Trouble")
    start_worker("second")
    expect(workers).to_contain_text(["healthy", "(replaced)"])
    expect(page.locator("#state")).not_to_have_text("Trouble")


def test_a_dead_worker_is_reported_while_its_peer_runs(log, server, open_view):
    write_heartbeat(log, "worker")
    write_report(log, Report(service="worker", instance="dead", started_at=1, updated_at=time.time() - 60))
    server.step()
    expect(open_view(server).locator("#notice")).to_contain_text("A worker has gone silent")


def test_a_new_token_is_requested_and_sign_out_clears_it(settings, open_view):
    def sign_in(token):
        page.get_by_label("Token", exact=True).fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("Health")

    with InProcessDashboard(replace(settings, api_token="first")) as server:
        page = open_view(server, "health")
        sign_in("first ")
    expect(page.locator("#state")).to_have_text("Disconnected")
    server.settings = replace(settings, api_token="second")
    with server:
        expect(page.locator("#state")).to_have_text("Signed out")
        expect(page.locator("#notice")).to_be_empty()
        page.get_by_role("link", name="tweetcat").click()
        page.go_back()
        sign_in("second")
        other_tab = page.context.new_page()
        other_tab.goto(f"{server.url}/#/try")
        other_tab.get_by_label("Text to label").fill("private words")
        get_button(page, "Sign out").click()
        expect(other_tab.get_by_label("Token", exact=True)).to_be_visible()
        expect(page.get_by_label("Token", exact=True)).to_be_visible()
        expect(page.get_by_role("alert")).to_have_count(0)
        sign_in("second")
        expect(other_tab.get_by_label("Text to label")).to_have_value("")
