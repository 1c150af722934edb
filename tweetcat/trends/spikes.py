"""Detect a jump in a category's share of a labelled feed.

Every ten minutes of event time, the last hour, six hours and day are each compared with the preceding week.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import cached_property
from itertools import groupby
from typing import Any

import msgspec
import numpy as np
from scipy.special import rel_entr

from tweetcat.records import LabeledPost
from tweetcat.trends.alerts import Alert, PostFilter, choose_examples
from tweetcat.trends.hours import WORD_BUCKETS, HourCounts, list_word_buckets

_HOUR_SECONDS, _CHECK_SECONDS = 3600, 600
_WINDOW_HOURS, _BASELINE_HOURS = (1, 6, 24), 7 * 24
_RETAINED_HOURS = max(_WINDOW_HOURS) + _BASELINE_HOURS
#: The minimum time between a category's alerts. By then, the baseline has absorbed a lasting rise.
_COOLDOWN_SECONDS = 4 * 24 * _HOUR_SECONDS
_MIN_MATCHES, _MIN_GROWTH, _MIN_Z_SCORE = 20, 3.0, 5.0
_MIN_BASELINE_POSTS = 200
#: A category's recent posts must have `_MIN_AUTHORS` authors, so that a few accounts cannot raise an alert.
_RECENT_POST_COUNT, _MIN_AUTHORS = 24, 10
#: A word confirms a spike if it occurs in this fraction of the category's recent posts, and its excess count is at
#: least this fraction of the category's excess count.
_MIN_WORD_FRACTION = 0.25
_MIN_WORD_GROWTH, _MIN_WORD_Z_SCORE = 2.5, 4.0


class DetectorState(msgspec.Struct):
    """The state from which a detector resumes. It holds no post's text. Times are in Unix seconds."""

    #: By hours since the Unix epoch.
    hours: dict[int, HourCounts] = {}
    latest_post: float = 0.0
    #: The time of each category's last alert.
    alerted: dict[str, float] = {}


def compute_z_score(count: Any, post_count: int, baseline_count: Any, baseline_post_count: int) -> Any:
    """Return the distance between two proportions in standard deviations (likelihood ratio), for counts or arrays.

    >>> round(float(compute_z_score(30, 100, 10, 1000)), 1), float(compute_z_score(1, 100, 10, 1000))
    (10.5, 0.0)
    """
    share = (count + baseline_count) / (post_count + baseline_post_count)
    deviance = sum(
        rel_entr(observed, total * share) + rel_entr(total - observed, total * (1 - share))
        for observed, total in ((count, post_count), (baseline_count, baseline_post_count))
    )
    return np.sqrt(np.maximum(2 * deviance, 0))


class _HourRange:
    """The counts from `start_hour` up to `stop_hour`, summed lazily."""

    def __init__(self, hours: dict[int, HourCounts], start_hour: int, stop_hour: int) -> None:
        self.start = start_hour * _HOUR_SECONDS
        self._hours = list(filter(None, map(hours.get, range(start_hour, stop_hour))))
        self.posts = sum(counts.posts for counts in self._hours)

    def count_matches(self, category: str) -> int:
        return sum(counts.labels.get(category, 0) for counts in self._hours)

    @cached_property
    def models(self) -> set[str]:
        return set().union(*(counts.models for counts in self._hours))

    @cached_property
    def words(self) -> np.ndarray:
        return np.sum([counts.words for counts in self._hours], axis=0, dtype=float)


class SpikeDetector:
    """Takes labelled posts in approximate time order. The result does not depend on batch boundaries.

    A spike has at least `min_share` of the posts. `filter_deleted` is applied before any post is quoted.
    """

    def __init__(self, min_share: float, state: DetectorState | None = None, filter_deleted: PostFilter = list) -> None:
        self.state = state or DetectorState()
        self._min_share, self._filter_deleted = min_share, filter_deleted
        self._recent_posts: defaultdict[str, deque[LabeledPost]] = defaultdict(lambda: deque(maxlen=_RECENT_POST_COUNT))
        #: The time of the last of each category's `_recent_posts`.
        self._last_post_times: dict[str, float] = {}
        self._unchecked: set[str] = set()

    def add(self, posts: Iterable[LabeledPost]) -> list[Alert]:
        """Count `posts` and return new alerts. Posts with no time or no model are skipped."""
        alerts = []
        if not (timed_posts := [post for post in posts if post.created_at and post.model]):
            return []
        times, stop = list(map(_get_timestamp, timed_posts)), 0
        word_buckets, bounds = list_word_buckets([post.text for post in timed_posts])
        for step, group in groupby(int(timestamp // _CHECK_SECONDS) for timestamp in times):
            if step > self.state.latest_post // _CHECK_SECONDS:
                alerts += self.check()
            start, stop = stop, stop + len(list(group))
            self._advance_time(max(times[start:stop]))
            self._count_posts(timed_posts[start:stop], times[start:stop], word_buckets[bounds[start] : bounds[stop]])
        return alerts

    def check(self) -> list[Alert]:
        """Return new alerts as of the latest post. `add` calls this periodically; call it when a feed ends."""
        candidates = [name for name in sorted(self._unchecked) if self._can_alert(name)]
        self._unchecked.clear()
        alerts: dict[str, Alert] = {}
        stop_hour = int(self.state.latest_post // _HOUR_SECONDS) + 1
        for hours in _WINDOW_HOURS if candidates else ():
            window = _HourRange(self.state.hours, stop_hour - hours, stop_hour)
            min_matches = max(self._min_share * window.posts, _MIN_MATCHES)
            names = [name for name in candidates if name not in alerts and window.count_matches(name) >= min_matches]
            if not names:
                continue
            baseline = _HourRange(self.state.hours, stop_hour - hours - _BASELINE_HOURS, stop_hour - hours)
            if baseline.posts >= max(_MIN_BASELINE_POSTS, window.posts):
                spiking = [name for name in names if self._is_spike(name, window, baseline)]
                alerts |= {name: self._build_alert(name, window, baseline) for name in spiking}
        self.state.alerted |= dict.fromkeys(alerts, self.state.latest_post)
        return list(alerts.values())

    def _advance_time(self, timestamp: float) -> None:
        state = self.state
        is_new_hour = timestamp // _HOUR_SECONDS > state.latest_post // _HOUR_SECONDS
        state.latest_post = max(timestamp, state.latest_post)
        if is_new_hour:
            first_hour = self._get_first_retained_hour()
            state.hours = {hour: counts for hour, counts in state.hours.items() if hour >= first_hour}
            state.alerted = {
                name: alerted_at
                for name, alerted_at in state.alerted.items()
                if timestamp - alerted_at < _COOLDOWN_SECONDS
            }
            min_time = timestamp - max(_WINDOW_HOURS) * _HOUR_SECONDS
            for name in [name for name, last_time in self._last_post_times.items() if last_time < min_time]:
                del self._recent_posts[name], self._last_post_times[name]

    def _get_first_retained_hour(self) -> int:
        return int(self.state.latest_post // _HOUR_SECONDS) - _RETAINED_HOURS + 1

    def _count_posts(self, posts: Sequence[LabeledPost], times: Sequence[float], word_buckets: np.ndarray) -> None:
        """`times` are all in one hour."""
        if (hour := int(times[0] // _HOUR_SECONDS)) < self._get_first_retained_hour():
            return
        if hour not in self.state.hours:
            self.state.hours[hour] = HourCounts()
        self.state.hours[hour].add(posts, word_buckets)
        for post, timestamp in zip(posts, times, strict=True):
            for label in post.labels:
                self._last_post_times[label.label] = timestamp
                self._recent_posts[label.label].append(post)
                self._unchecked.add(label.label)

    def _can_alert(self, category: str) -> bool:
        return category not in self.state.alerted and len(self._recent_posts.get(category, ())) >= _MIN_AUTHORS

    def _get_recent_posts(self, category: str, window: _HourRange) -> list[LabeledPost]:
        return [post for post in self._recent_posts[category] if _get_timestamp(post) >= window.start]

    def _is_spike(self, category: str, window: _HourRange, baseline: _HourRange) -> bool:
        matches, baseline_matches = window.count_matches(category), baseline.count_matches(category)
        expected = baseline_matches / baseline.posts * window.posts
        if (
            matches < _MIN_GROWTH * expected
            or compute_z_score(matches, window.posts, baseline_matches, baseline.posts) < _MIN_Z_SCORE
        ):
            return False
        recent_posts = self._get_recent_posts(category, window)
        if len({post.author_id or post.id for post in recent_posts}) < _MIN_AUTHORS:
            return False
        return len(window.models | baseline.models) == 1 or _is_confirmed_by_words(
            recent_posts, matches - expected, window, baseline
        )

    def _build_alert(self, category: str, window: _HourRange, baseline: _HourRange) -> Alert:
        def get_score(post: LabeledPost) -> float:
            return max(label.score for label in post.labels if label.label == category)

        at, matches = datetime.fromtimestamp(self.state.latest_post, UTC), window.count_matches(category)
        return Alert(
            id=f"{at:%Y%m%dT%H%M%S}-{category}",
            category=category,
            since=datetime.fromtimestamp(window.start, UTC),
            at=at,
            matches=matches,
            posts=window.posts,
            share=matches / window.posts,
            usual_share=baseline.count_matches(category) / baseline.posts,
            usual_posts=baseline.posts,
            examples=choose_examples(
                self._filter_deleted(sorted(self._get_recent_posts(category, window), key=get_score)[::-1])
            ),
        )


def _is_confirmed_by_words(
    recent_posts: Sequence[LabeledPost], excess: float, window: _HourRange, baseline: _HourRange
) -> bool:
    """Return whether a word of `recent_posts` grew in the whole feed too. A new model changes labels, not words."""
    word_buckets, _ = list_word_buckets([post.text for post in recent_posts])
    is_frequent = np.bincount(word_buckets, minlength=WORD_BUCKETS) >= _MIN_WORD_FRACTION * len(recent_posts)
    window_counts, baseline_counts = window.words[is_frequent], baseline.words[is_frequent]
    expected = baseline_counts / baseline.posts * window.posts
    has_grown = (window_counts >= _MIN_WORD_GROWTH * expected) & (
        window_counts - expected >= _MIN_WORD_FRACTION * excess
    )
    return bool(
        np.any(
            has_grown
            & (compute_z_score(window_counts, window.posts, baseline_counts, baseline.posts) >= _MIN_WORD_Z_SCORE)
        )
    )


def _get_timestamp(post: LabeledPost) -> float:
    created_at = post.created_at
    return created_at.replace(tzinfo=created_at.tzinfo or UTC).timestamp() if created_at else 0.0
