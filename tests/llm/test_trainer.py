"""The trainer's rounds, on a backlog and on a live feed."""

from datetime import UTC, datetime

import pytest

from tests.llm.server import list_topics, make_error
from tests.services.feed import TOPICS, make_feed, read_records
from tests.services.pipeline import ManualExecutor
from tests.support import FakeClock
from tweetcat.control.erasure import delete_posts
from tweetcat.control.feedback import Draw, FeedbackStore, Verdict
from tweetcat.control.llm.status import LLM_STATUS
from tweetcat.errors import LlmError
from tweetcat.records import Deletion

_HOUR_SECONDS = 3600


def start_live_feed(pipeline, **options):
    pipeline.clock = FakeClock(datetime(2024, 3, 1, 0, 30, tzinfo=UTC).timestamp())
    pipeline.start_collector("live")
    pipeline.start_trainer(**options)
    pipeline.start_worker()


def feed_posts(pipeline, posts):
    pipeline.append_posts(posts)
    pipeline.run_until_idle()


def build_fit_input(pipeline):
    strategy = pipeline.trainer.feeder.named
    return strategy.llm_input.extend_examples(strategy.build_examples())


@pytest.mark.parametrize(
    "settings",
    ["sqlite", pytest.param("kafka", marks=[pytest.mark.kafka, pytest.mark.xdist_group("kafka")])],
    indirect=True,
)
def test_a_backlog_waits_for_the_answers_and_gets_one_model(pipeline, server, log):
    llm_executor = ManualExecutor()
    pipeline.append_posts(make_feed(100), is_backlog=True)
    pipeline.start_trainer(llm_executor=llm_executor, llm_budget=80)
    pipeline.start_worker()
    pipeline.run_until(lambda: llm_executor.tasks)
    pipeline.run_steps(50)
    assert pipeline.get_labeled_count() == 0
    assert pipeline.services["trainer"].report.named_message == "asking the LLM, 0 answers so far"
    llm_executor.run_task()
    pipeline.run_until_idle()
    version, status = pipeline.get_named_version(), LLM_STATUS.read(log)
    assert [record["named_model"] for record in read_records(log)] == 100 * [version.name]
    assert version.facts["llm_answers"] == len(server.sent_texts) == 80
    assert (status.budget_period, status.budget_used, status.answers, status.held_out) == ("total", 80, 80, 20)
    assert pipeline.get_metric("trainer", "llm_posts_total") == 80
    assert pipeline.get_metric("trainer", "llm_tokens_total", kind="prompt") == 500
    assert pipeline.get_metric("trainer", "llm_agreement") == status.agreement > 0.8

    # Neither a restart, nor one without the LLM, asks again or changes the model.
    for overrides in ({"llm_budget": 80}, {"llm_url": None, "llm_model": None}):
        pipeline.stop_service("trainer")
        pipeline.start_trainer(**overrides)
        pipeline.run_until_idle()
        assert (len(server.requests), pipeline.get_named_version()) == (5, version)
    assert "now turned off" in LLM_STATUS.read(log).format_text()


def test_a_failure_on_a_backlog_stops_the_trainer_before_any_label(pipeline, server):
    server.intercept = lambda request: make_error(401)
    pipeline.append_posts(make_feed(30), is_backlog=True)
    pipeline.start_trainer()
    pipeline.start_worker()
    with pytest.raises(LlmError, match="refused the key"):
        pipeline.run_until_idle()
    assert pipeline.get_labeled_count() == 0


def test_a_live_feed_never_waits_for_the_llm_and_outlasts_its_failure(pipeline, server, log, caplog):
    llm_executor = ManualExecutor()
    start_live_feed(pipeline, llm_executor=llm_executor)
    pipeline.run_steps()
    feed_posts(pipeline, make_feed(30))
    assert len([record for record in read_records(log) if record["named_model"]]) == 30
    server.intercept = lambda request: make_error(429, code="credit_balance_exhausted")
    llm_executor.run_task()
    feed_posts(pipeline, make_feed(10, 30))
    assert (pipeline.get_labeled_count(), llm_executor.tasks) == (40, [])
    assert "The trainer goes on without the LLM" in caplog.text
    assert "learning without it. The account" in LLM_STATUS.read(log).format_text()
    assert pipeline.get_metric("trainer", "llm_failing") == 1

    server.intercept = lambda request: None
    pipeline.run_until(lambda: llm_executor.tasks)
    llm_executor.run_task()
    pipeline.run_until_idle()
    assert (LLM_STATUS.read(log).problem, pipeline.get_named_version().facts["llm_answers"]) == (None, 20)


def test_the_daily_budget_holds_across_restarts_and_follows_drift(pipeline, server, log):
    start_live_feed(pipeline, llm_budget=24)
    feed_posts(pipeline, make_feed(30, topics={name: TOPICS[name] for name in ("golf", "books")}))
    assert len(server.sent_texts) == 12
    pipeline.clock.advance(23 * _HOUR_SECONDS)
    pipeline.run_steps()
    assert len(server.sent_texts) == 24
    pipeline.stop_service("trainer")
    pipeline.start_trainer(llm_budget=24)
    new_posts = make_feed(30, 30, topics={"baking": TOPICS["baking"]})
    feed_posts(pipeline, new_posts)
    assert len(server.sent_texts) == LLM_STATUS.read(log).budget_used == 24

    pipeline.clock.advance(6 * _HOUR_SECONDS)
    pipeline.run_steps()
    status = LLM_STATUS.read(log)
    assert (status.budget_period, status.budget_used, status.posts) == ("day", 6, 30)
    assert {post.text for post in new_posts} & set(server.sent_texts[24:])


def test_people_override_the_llm_and_deletions_erase_its_answers(pipeline, server, log):
    start_live_feed(pipeline)
    posts = make_feed(20)
    feed_posts(pipeline, posts)
    corrected, sampled, deleted, *_ = (post for post in posts if list_topics(post.text) == ["golf"])
    with FeedbackStore(log) as feedback:
        feedback.add([Verdict(corrected, {"golf": False}), Verdict(sampled, {"golf": True}, Draw("golf", 10))])
        delete_posts(log, [Deletion(id=deleted.id, source="x")])
        server.requests.clear()
        feed_posts(pipeline, make_feed(20, 20))
        assert len(feedback.read().judged) == 2
    (request,) = server.requests
    assert request.task["categories"] == [{"name": "golf", "exclude": [corrected.text]}, {"name": "baking"}]
    examples = build_fit_input(pipeline)
    assert examples.verdicts == [(corrected, {"golf": False})]
    assert {post.text for post in posts} - {post.text for post, *_ in examples.llm_verdicts} == {
        sampled.text,
        deleted.text,
    }
    assert pipeline.get_named_version().facts["llm_answers"] == 38
