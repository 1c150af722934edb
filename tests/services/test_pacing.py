"""Workers wait for the trainer on a backlog, and only there."""

import threading

import pytest

from tests.services.feed import make_feed, on_sqlite, publish_model, read_records
from tests.services.pipeline import ManualExecutor
from tweetcat.control.pacing import MAX_ROUND_SIZE, wait_for_append
from tweetcat.control.registry import Registry
from tweetcat.settings.categories import Definition

pytestmark = on_sqlite


@pytest.mark.parametrize("is_collected_first", [True, False])
def test_a_backlog_is_labeled_prequentially(pipeline, log, is_collected_first):
    if is_collected_first:
        pipeline.append_posts(make_feed(330), is_backlog=True)
    pipeline.start_worker()
    pipeline.run_steps()
    pipeline.start_trainer()
    pipeline.run_steps()
    if not is_collected_first:
        pipeline.append_posts(make_feed(330), is_backlog=True)
    pipeline.run_until_idle()
    models = [record["model"] for record in read_records(log)]
    assert models == [None] * 200 + ["000001"] * 50 + ["000002"] * 50 + ["000003"] * 30


def test_a_round_waits_for_the_trainer_and_its_refit(pipeline):
    executor = ManualExecutor()
    pipeline.start_trainer(executor, method="paper")
    pipeline.start_worker()
    pipeline.append_posts(make_feed(300), is_backlog=True)
    pipeline.run_steps(30)
    assert pipeline.get_labeled_count() == 200
    executor.run_task()
    pipeline.run_steps(30)
    assert pipeline.get_labeled_count() == 250


def test_a_live_feed_never_waits_for_a_refit(pipeline):
    pipeline.start_trainer(ManualExecutor(), categories={"kitchen": Definition()})
    pipeline.start_worker()
    pipeline.append_posts(make_feed(300))
    pipeline.run_steps(2)
    pipeline.append_posts(make_feed(300, first=300))
    pipeline.run_steps(1)
    assert pipeline.get_labeled_count() == 600


def test_a_worker_that_has_caught_up_does_not_wait(pipeline):
    pipeline.start_trainer(ManualExecutor())
    pipeline.start_worker()
    pipeline.run_steps()
    for first in range(0, 300, 20):
        pipeline.append_posts(make_feed(20, first), is_backlog=True)
        pipeline.run_steps(1)
    assert pipeline.get_labeled_count() == 300


def test_with_no_trainer_a_worker_continues_after_a_timeout(pipeline):
    pipeline.start_worker()
    pipeline.append_posts(make_feed(300), is_backlog=True)
    pipeline.run_steps()
    assert pipeline.get_labeled_count() == 0
    pipeline.clock.advance(10)
    pipeline.run_steps(2)
    assert pipeline.get_labeled_count() == 300


def test_a_pinned_model_labels_a_backlog_in_one_batch(pipeline, log, paper_model, tmp_path):
    Registry(log).pin(publish_model(log, paper_model, tmp_path).name)
    pipeline.start_trainer(ManualExecutor())
    pipeline.start_worker()
    pipeline.append_posts(make_feed(300), is_backlog=True)
    pipeline.run_steps(1)
    assert pipeline.get_labeled_count() == 300


def test_the_collector_is_not_blocked_while_its_backlog_is_sampled(pipeline, log, settings):
    pipeline.start_collector("file")
    pipeline.append_posts(make_feed(600), is_backlog=True)
    stopping = threading.Event()
    stopping.set()
    assert wait_for_append(log, settings, 1, stopping, post_count=600) == 500
    pipeline.start_trainer(categories={"kitchen": Definition()})
    pipeline.run_steps(1)
    assert wait_for_append(log, settings, 1, threading.Event(), post_count=600) == MAX_ROUND_SIZE
