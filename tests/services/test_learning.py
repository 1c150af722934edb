"""The refit scheduler and its two strategies."""

import dataclasses

import pytest

from tests.services.feed import START, TOPICS, make_feed, make_post
from tests.services.pipeline import ManualExecutor
from tests.support import FakeClock
from tweetcat.control.feedback import Draw, Feedback, Verdict
from tweetcat.models.categories.hashtags import HashtagRules
from tweetcat.models.weighting.statistics import TermStatistics
from tweetcat.models.weighting.terms import Analyzer
from tweetcat.settings import Settings
from tweetcat.settings.categories import Definition
from tweetcat.training import named_strategy
from tweetcat.training.executors import execute_inline
from tweetcat.training.hashtag_strategy import HashtagStrategy
from tweetcat.training.named_strategy import NamedStrategy
from tweetcat.training.scheduler import ModelRejectedError, RefitScheduler, Trigger
from tweetcat.training.window_statistics import WindowStatistics

#: Each tag with another topic's words.
SWAPPED_TOPICS = dict(zip(TOPICS, reversed(TOPICS.values()), strict=True))
NAMED_SETTINGS = Settings(categories={"sports": ["golf"]}, encoder="none")


class ListPublisher(list):
    """Records the snapshot of each published model."""

    def prepare_upload(self, snapshot):
        return lambda stored: snapshot

    def publish(self, uploaded, duration_seconds):
        self.append(uploaded)


def refit(strategy):
    return strategy.fit(strategy.create_snapshot(Trigger.POSTS, on_backlog=False), lambda fraction: None)


def test_only_new_hashtagged_posts_enter_the_window():
    strategy = HashtagStrategy(Settings(ignore=("icymi",)))
    posts = [
        make_post(1, "A fine round", ["golf"]),
        make_post(2, "RT @ann: A fine round", ["golf"]),
        make_post(3, "a fine round! https://example.com/x", ["golf"]),
        make_post(4, "no tag"),
        make_post(5, "an ignored tag", ["icymi"]),
        make_post(6, "stuffed", [f"tag{number}" for number in range(31)]),
    ]
    assert strategy.add(posts) == posts[:1]
    assert strategy.buffer.drop_counts == {"copy": 2, "no hashtag": 2, "too many hashtags": 1}


def test_incremental_statistics_equal_a_fresh_count_as_posts_and_categories_change():
    posts = (
        make_feed(60)
        + make_feed(40, first=60, topics=TOPICS | {"chess": ["rook", "pawn", "gambit"]})
        + make_feed(60, first=100)
    )
    statistics, has_chess = WindowStatistics(), set()
    for first in range(0, 120, 10):
        window = posts[first : first + 40]
        categories = HashtagRules().choose_categories(window)
        examples = categories.build_examples(window, online=False)
        documents = Analyzer.from_language("en", categories.tags).analyze_texts([item.text for item in window])
        assert statistics.update(examples, "en") == TermStatistics.from_documents(documents, examples.labels)
        has_chess.add("chess" in categories.names)
    assert has_chess == {True, False}


@pytest.mark.parametrize(
    ("strategy", "expected_sizes"),
    [
        (lambda: HashtagStrategy(Settings()), [200, 250, 300, 353, 415, 488, 574, 675]),
        (lambda: NamedStrategy(NAMED_SETTINGS, FakeClock()), [1, 51, 102, 204, 408]),
    ],
    ids=["hashtag", "named"],
)
def test_refits_are_triggered_by_the_number_of_new_posts(strategy, expected_sizes):
    strategy, sizes = strategy(), []
    for item in make_feed(700):
        strategy.add([item])
        if trigger := strategy.get_trigger(on_backlog=False):
            sizes.append(len(strategy.create_snapshot(trigger, on_backlog=False).posts))
    assert sizes == expected_sizes


@pytest.mark.parametrize("kind", ["hashtag", "named"])
def test_the_scheduler_survives_a_failed_fit(kind, monkeypatch):
    clock, publisher = FakeClock(), ListPublisher()
    strategy = HashtagStrategy(Settings(method="paper")) if kind == "hashtag" else NamedStrategy(NAMED_SETTINGS, clock)
    scheduler = RefitScheduler(strategy, publisher, execute_inline, clock)
    strategy.add(make_feed(200))
    with monkeypatch.context() as patch:
        patch.setattr(strategy, "fit", lambda *arguments: 1 / 0)
        scheduler.step()
        scheduler.step()
    assert (scheduler.outcome_counts, publisher) == ({"failed": 1}, [])
    assert scheduler.error_message == "The last refit failed: division by zero"
    strategy.add(make_feed(200, first=200))
    scheduler.step()
    assert (scheduler.outcome_counts, scheduler.error_message) == ({"failed": 1, "published": 1}, None)


def test_the_cooldown_applies_only_to_posts_on_a_live_feed():
    clock, executor = FakeClock(), ManualExecutor()
    strategy = NamedStrategy(NAMED_SETTINGS, clock)
    scheduler = RefitScheduler(strategy, ListPublisher(), executor, clock)
    scheduler.step()
    clock.advance(10)
    executor.run_task()
    scheduler.collect_result()
    strategy.add(make_feed(50))
    clock.advance(29)
    assert not scheduler.schedule()
    assert scheduler.schedule(on_backlog=True)
    strategy.set_feedback(Feedback("changed"))
    assert scheduler.schedule()
    strategy.add(make_feed(50, first=50))
    assert not scheduler.schedule()
    clock.advance(2)
    assert scheduler.schedule()


def test_feedback_preempts_a_slow_refit():
    clock, executor, publisher = FakeClock(), ManualExecutor(), ListPublisher()
    strategy = NamedStrategy(NAMED_SETTINGS, clock)
    scheduler = RefitScheduler(strategy, publisher, executor, clock)
    scheduler.step()
    executor.run_task()
    strategy.add(make_feed(60))
    scheduler.step()
    strategy.set_feedback(Feedback("changed", {"weather": Definition()}))
    scheduler.step()
    for index in (1, 0):
        executor.run_task(index)
        scheduler.step()
    assert [(snapshot.feedback_revision, len(snapshot.posts)) for snapshot in publisher] == [("", 0), ("changed", 60)]


def test_a_clearly_worse_model_is_rejected_at_most_twice():
    strategy = HashtagStrategy(Settings(method="paper", window_posts=400))
    strategy.add(make_feed(400))
    refit(strategy)

    def refit_on_mislabeled_posts(first):
        strategy.add(make_feed(280, first, SWAPPED_TOPICS) + make_feed(120, first + 280))
        return refit(strategy)

    for first in (1000, 2000):
        with pytest.raises(ModelRejectedError, match="on the newest 133 posts"):
            refit_on_mislabeled_posts(first)
    assert refit_on_mislabeled_posts(3000).facts["gate"]["clearly_worse"]


@pytest.mark.parametrize("method", ["paper", "stream"])
def test_a_model_that_is_as_good_is_promoted(method):
    strategy = HashtagStrategy(Settings(method=method))
    for first in (0, 300):
        strategy.add(make_feed(300, first))
        stored = refit(strategy)
    result = stored.facts["gate"]
    assert (result["posts"], result["clearly_worse"]) == (100, False)
    assert min(result["candidate"], result["current"]) > 0.9


@pytest.mark.parametrize("changes", [{}, {"method": "text"}, {"ignore": ("other",)}, {"optimize": "f1"}])
def test_changed_settings_trigger_a_refit(paper_model, changes):
    strategy = HashtagStrategy(Settings(**{"method": "paper"} | changes))
    strategy.add(make_feed(250))
    strategy.resume(paper_model, 250)
    assert strategy.get_trigger(on_backlog=False) == (Trigger.POSTS if changes else None)


def test_a_depleted_window_does_not_replace_a_good_model(paper_model):
    strategy = HashtagStrategy(Settings(method="paper"))
    strategy.resume(dataclasses.replace(paper_model, facts=paper_model.facts | {"posts": 50_000}), 0)
    strategy.add(make_feed(200, 1000, SWAPPED_TOPICS))
    assert strategy.count_posts_until_refit(on_backlog=False) == 200
    for first in (2000, 3000, 4000):
        strategy.add(make_feed(200, first, SWAPPED_TOPICS) + make_feed(100, first + 200))
        with pytest.raises(ModelRejectedError):
            refit(strategy)


def test_a_full_pool_admits_only_a_sample_of_a_busy_feed(monkeypatch):
    monkeypatch.setattr(named_strategy, "RECENT_POSTS", 40)
    posts = make_feed(441)
    for item in posts:
        item.created_at = START
    assert len(NamedStrategy(NAMED_SETTINGS, FakeClock()).add(posts)) == 40 + 1 + 400 // 20


def test_settings_override_a_definition_in_the_feedback():
    strategy = NamedStrategy(NAMED_SETTINGS, FakeClock())
    strategy.set_feedback(Feedback("changed", {"sports": Definition("overridden"), "weather": Definition()}))
    assert strategy.definitions == {"sports": Definition(hashtags=("golf",)), "weather": Definition()}


def test_nothing_is_learned_from_the_random_sample_or_about_an_undefined_category():
    strategy, posts = NamedStrategy(NAMED_SETTINGS, FakeClock()), make_feed(4)
    strategy.add(posts)
    verdicts = {
        "a": Verdict(posts[0], {"sports": True}, Draw("sports", 2.0)),
        "b": Verdict(posts[1], {"sports": False, "deleted": True}),
        "c": Verdict(posts[2], {"deleted": True}),
    }
    strategy.set_feedback(Feedback("revision", {}, verdicts))
    snapshot = strategy.create_snapshot(Trigger.FEEDBACK, on_backlog=False)
    assert (snapshot.verdicts, snapshot.posts) == ([(posts[1], {"sports": False})], posts[3:])
