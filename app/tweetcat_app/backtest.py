"""The trainer's and the worker's code in one process, on the posts' own clock."""

import logging
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import chain, compress, pairwise

import msgspec
import numpy as np

from tweetcat.control.accuracy import (
    AccuracySummary,
    format_accuracy_summary,
    format_accuracy_table,
    format_category_table,
)
from tweetcat.control.feedback import Feedback
from tweetcat.control.registry import NAMED_MODELS
from tweetcat.errors import InsufficientDataError
from tweetcat.formatting import format_count
from tweetcat.labeling import (
    ActiveModels,
    build_labeled_records,
    convert_predictions,
    merge_labels,
    predict_labels,
    predict_named_labels,
)
from tweetcat.models import Examples, Model, OnlineModel
from tweetcat.models.categories.hashtags import HashtagRules
from tweetcat.models.counts import Counts, add_counts, sum_counts
from tweetcat.models.online.lessons import Lesson
from tweetcat.records import Label, LabeledPost, Post
from tweetcat.runtime.clock import Clock
from tweetcat.runtime.terminal import make_printable
from tweetcat.settings import Settings
from tweetcat.storage import StoredModel
from tweetcat.storage.named_model import NamedModel
from tweetcat.text.hashtags import remove_hashtags
from tweetcat.training.executors import execute_inline
from tweetcat.training.gate import partial_fit
from tweetcat.training.hashtag_strategy import HashtagStrategy
from tweetcat.training.llm.endpoint import check_llm_settings
from tweetcat.training.llm.files import FileTeacher
from tweetcat.training.named_strategy import NamedStrategy
from tweetcat.training.scheduler import LlmInput, RefitScheduler, Snapshot, Strategy
from tweetcat.trends.alerts import Alert, describe_alert
from tweetcat.trends.spikes import SpikeDetector
from tweetcat_app.summary import format_named_shares
from tweetcat_worker.scoring import Outcomes

logger = logging.getLogger(__name__)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_MICROSECONDS_PER_DAY = timedelta(days=1) // _MICROSECOND
_MAX_BATCH_SIZE = 20_000
_MAX_LISTED_CATEGORIES = 15


class _PostClock(Clock):
    """The time of the post being labelled. A fit takes no time on it, so it causes no cooldown."""

    seconds = 0.0

    def get_time(self) -> float:
        return self.seconds

    def get_monotonic_time(self) -> float:
        return self.seconds


class _MemoryPublisher:
    def __init__(self, name_prefix: str) -> None:
        self.latest: StoredModel | None = None
        self._name_prefix, self._version_count = name_prefix, 0

    def prepare_upload(self, snapshot: Snapshot) -> Callable[[StoredModel], StoredModel]:
        # The strategy keeps updating its model, so the copy here acts as the worker's.
        return lambda stored: replace(stored, model=copy(stored.model))

    def publish(self, uploaded: StoredModel, duration_seconds: float) -> None:
        self._version_count += 1
        self.latest = replace(uploaded, name=f"{self._name_prefix}{self._version_count:06}")


class _Replay:
    """Offers posts to a strategy as the trainer would, but fits only the last of the refits that fall due."""

    def __init__(self, strategy: Strategy, posts: list[Post], clock: Clock, name_prefix: str, on_backlog: bool) -> None:
        self._strategy, self._posts, self._on_backlog = strategy, posts, on_backlog
        self.publisher = _MemoryPublisher(name_prefix)
        self.scheduler = RefitScheduler(strategy, self.publisher, execute_inline, clock)
        self._offered_count = 0

    def count_posts_until_refit(self) -> int:
        return max(self._strategy.count_posts_until_refit(self._on_backlog), 1)

    def offer_posts(self, end: int) -> list[Post]:
        """Offer the posts before index `end`, and return those that were admitted."""
        start, self._offered_count = self._offered_count, end
        return self._strategy.add(self._posts[start:end])

    def learn_until(self, end: int) -> list[Post]:
        """Offer the posts before index `end`, refit, and return the admitted posts that the model has not seen."""
        admitted_posts: list[Post] = []
        seen_count, previous_model = 0, self.publisher.latest
        while self._offered_count < end:
            admitted_posts += self.offer_posts(min(end, self._offered_count + self.count_posts_until_refit()))
            if self.scheduler.schedule(self._on_backlog):
                seen_count = len(admitted_posts)
        self.scheduler.step(self._on_backlog)
        return admitted_posts if self.publisher.latest is previous_model else admitted_posts[seen_count:]


class Backtest:
    """Labels the posts from `start` up to `end`. A post may be learned `delay` seconds after it was written."""

    def __init__(
        self,
        posts: Iterable[Post],
        settings: Settings,
        start: datetime | None,
        end: datetime | None,
        delay: float,
        examples: Feedback | None = None,
    ) -> None:
        self._settings, self._llm_endpoint = settings, check_llm_settings(settings)
        self._posts = _sort_posts(posts, end)
        self._times = [_to_microseconds(post.created_at) for post in self._posts]
        # Even with no delay, a post must not be learned at its own instant.
        self._delay_microseconds = max(round(delay * 1e6), 1)
        self._first_index = bisect_left(self._times, _to_microseconds(start)) if start else 0
        if self._first_index == len(self._posts):
            last_time = f"{self._posts[-1].created_at:%Y-%m-%d %H:%M}" if self._posts else None
            hint = f"The last before --until is from {last_time}." if last_time else "None is older than --until."
            raise InsufficientDataError(f"No kept post lies between --from and --until. {hint}")
        if settings.categories or not examples:
            HashtagRules.from_settings(settings)  # Raises for settings that name no category, or an empty name.
        self._clock = _PostClock()
        self._hashtags, self._named = HashtagStrategy(settings), NamedStrategy(settings, self._clock)
        self._named.set_feedback(examples or Feedback())
        # Hashtags follow the schedule of a live feed. Named categories skip the quick fits, as on a backlog.
        self._hashtag_replay = _Replay(self._hashtags, self._posts, self._clock, "", on_backlog=False)
        self._named_replay = _Replay(self._named, self._posts, self._clock, NAMED_MODELS.name_prefix, on_backlog=True)
        self._replays = [self._hashtag_replay] * self._hashtags.is_enabled
        self._replays += [self._named_replay] * bool(self._named.definitions)
        self._explain = False
        #: A copy of an online model that learns post by post, so that its evidence is what was known at the time.
        self._explainer: Model | None = None
        self._detector = SpikeDetector(settings.alert_min_share)
        self._alerts: list[Alert] = []
        self._posts_without_model = 0
        self._named_counts = Counter[str]()
        self._counts_by_day: dict[str, Counts] = {}
        self._counts_by_category: dict[str, Counts] = {}

    def __len__(self) -> int:
        return len(self._posts) - self._first_index

    def iter_batches(self, explain: bool = False) -> Iterator[list[LabeledPost]]:
        self._explain = explain
        if not (self._llm_endpoint and self._named.definitions):
            yield from self._iter_labeled_batches()
            return
        with FileTeacher(self._llm_endpoint, self._settings, self._posts) as teacher:
            self._named.llm_input = LlmInput(extend_examples=partial(self._add_llm_answers, teacher))
            yield from self._iter_labeled_batches()
            logger.info("%s", teacher.format_summary())

    def _add_llm_answers(self, teacher: FileTeacher, examples: Examples) -> Examples:
        """Half of the budget is available at --from, and the rest in step with the replay."""
        labeled_count = bisect_left(self._times, self._clock.seconds * 1e6) - self._first_index
        return teacher.add_answers(examples, min(0.5 + max(labeled_count, 0) / len(self), 1))

    def _iter_labeled_batches(self) -> Iterator[list[LabeledPost]]:
        start = self._first_index
        while start < len(self._posts):
            self._clock.seconds = self._times[start] / 1e6
            if self._hashtags.is_enabled:
                self._learn_hashtags(self._count_learnable_posts(start))
            if self._named.definitions:
                self._named_replay.learn_until(self._count_learnable_posts(start))
            end = self._find_batch_end(start)
            records = self._build_records(self._posts[start:end], self._predict_hashtags(start, end))
            self._alerts += self._detector.add(records)
            yield records
            start = end
        self._alerts += self._detector.check()

    def _count_learnable_posts(self, index: int) -> int:
        """Return how many posts may have been learned when the post at `index` is labelled."""
        return bisect_right(self._times, self._times[index] - self._delay_microseconds)

    def _find_batch_end(self, start: int) -> int:
        """A batch lies within a day, and ends before a refit can fall due."""
        new_count = min([_MAX_BATCH_SIZE, *(replay.count_posts_until_refit() for replay in self._replays)])
        end_time = (self._times[start] // _MICROSECONDS_PER_DAY + 1) * _MICROSECONDS_PER_DAY
        if (last_index := self._count_learnable_posts(start) + new_count - 1) < len(self._times):
            end_time = min(end_time, self._times[last_index] + self._delay_microseconds)
        return min(bisect_left(self._times, end_time), start + _MAX_BATCH_SIZE)

    def _learn_hashtags(self, end: int) -> None:
        publisher = self._hashtag_replay.publisher
        previous_model, unseen_posts = publisher.latest, self._hashtag_replay.learn_until(end)
        if not (stored := publisher.latest):
            return
        if stored is not previous_model and self._explain and self._hashtags.learns_online:
            self._explainer = copy(stored.model)
        for model in filter(None, [stored.model, self._explainer]):
            partial_fit(model, unseen_posts, self._hashtags.get_labels(unseen_posts))

    def _predict_hashtags(self, start: int, end: int) -> list[list[Label]]:
        """An online model learns each post at the instant in the batch at which it becomes learnable."""
        posts, stored = self._posts[start:end], self._hashtag_replay.publisher.latest
        if not stored:
            return [[] for _ in posts]
        if not isinstance(stored.model, OnlineModel):
            # An online model hides every hashtag itself, whereas the others hide only their categories' tags.
            masked_posts = [msgspec.structs.replace(post, text=remove_hashtags(post)) for post in posts]
            return predict_labels(stored, masked_posts, self._explain, ignore_tag_presence=True)
        new_posts = self._hashtag_replay.offer_posts(self._count_learnable_posts(end - 1))
        targets = self._hashtags.get_labels(new_posts)
        learnable_at = np.array([_to_microseconds(post.created_at) for post in new_posts], np.int64)
        learned_counts = np.searchsorted(learnable_at + self._delay_microseconds, self._times[start:end], side="right")
        index_by_id = {post.id: index for index, post in reversed(list(enumerate(posts)))}
        indices = np.array([index_by_id.get(post.id, -1) for post in new_posts], np.int64)
        predicted = convert_predictions(
            stored.model.replay(posts, Lesson.from_posts(new_posts, targets), learned_counts, indices)
        )
        if self._explainer:
            for post, labels, (first, last) in zip(posts, predicted, pairwise([0, *learned_counts]), strict=True):
                partial_fit(self._explainer, new_posts[first:last], targets[first:last])
                for label in labels:
                    label.evidence = self._explainer.explain(post, label.label)
        return predicted

    def _build_records(self, posts: list[Post], predicted: list[list[Label]]) -> list[LabeledPost]:
        stored = self._named_replay.publisher.latest
        named = NamedModel(stored, self._named.definitions) if stored else None
        models = ActiveModels(self._hashtag_replay.publisher.latest, named)
        self._posts_without_model += 0 if models else len(posts)
        if self._hashtags.is_enabled:
            self._count_outcomes(posts, predicted, models.reserved_names | self._named.definitions.keys())
        if not named:
            return build_labeled_records(posts, predicted, models.name)
        masked_posts = [msgspec.structs.replace(post, text=remove_hashtags(post), hashtags=()) for post in posts]
        labels = predict_named_labels(named, masked_posts, self._explain)
        self._named_counts.update(label.label for label in chain.from_iterable(labels))
        return build_labeled_records(posts, merge_labels(named, labels, predicted), models.name, named.stored.name)

    def _count_outcomes(self, posts: list[Post], predicted: list[list[Label]], excluded_names: frozenset[str]) -> None:
        tags = self._hashtags.rules.map_hashtags(posts)
        targets = self._hashtags.get_labels(list(compress(posts, tags)))
        counts = Outcomes().add(list(compress(predicted, tags)), targets).get_counts(excluded_names)
        add_counts(self._counts_by_category, counts)
        day = (_EPOCH + _to_microseconds(posts[0].created_at) * _MICROSECOND).date().isoformat()
        add_counts(self._counts_by_day, {day: sum_counts(counts.values())})

    def format_summary(self) -> str:
        sections = []
        if self._named.definitions:
            sections.append(format_named_shares(self._named.definitions, self._named_counts, len(self)))
        if self._counts_by_category:
            sections.append(format_accuracy_table("day (UTC)", self._counts_by_day))
            sections.append(format_category_table(self._counts_by_category, _MAX_LISTED_CATEGORIES))
        if self._counts_by_category or not sections:
            scored_count = sum(map(bool, self._hashtags.rules.map_hashtags(self._posts[self._first_index :])))
            accuracy = AccuracySummary.from_counts(self._counts_by_category, scored_count)
            sections.append(
                format_accuracy_summary(f"{format_count(len(self), 'post')}, with hashtags hidden", accuracy)
            )
        if self._alerts:
            sections.append("\n".join(f"Alert: {make_printable(describe_alert(alert))}" for alert in self._alerts))
        if count := self._posts_without_model:
            sections.append(f"{count:,} of them came before the first model. Give earlier posts as well.")
        if count := sum(replay.scheduler.outcome_counts["failed"] for replay in self._replays):
            sections.append(f"{format_count(count, 'refit')} failed, so some posts had an older model or none.")
        return "\n\n".join(sections)


def _sort_posts(posts: Iterable[Post], end: datetime | None) -> list[Post]:
    """Return the dated posts before `end`, oldest first."""
    dated_posts, undated_count = [], 0
    for post in posts:
        if post.created_at is None:
            undated_count += 1
        elif end is None or post.created_at < end:
            dated_posts.append(post)
    if undated_count and not dated_posts:
        raise InsufficientDataError("A backtest needs the posts' times, and these have none. Name their --time-column.")
    if undated_count:
        logger.warning("Left out %s with no time.", format_count(undated_count, "post"))
    # The id breaks ties, so that the order of the files does not matter.
    return sorted(dated_posts, key=lambda post: (post.created_at, len(post.id), post.id))


def _to_microseconds(timestamp: datetime | None) -> int:
    return ((timestamp or _EPOCH) - _EPOCH) // _MICROSECOND
