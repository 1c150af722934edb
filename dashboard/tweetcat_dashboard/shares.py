"""Shares of the retained posts, rescored by the active models."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import msgspec

from tweetcat.control.feedback import Feedback
from tweetcat.labeling import ActiveModels
from tweetcat.records import Post
from tweetcat.trends.active import estimate_active_shares
from tweetcat.trends.breakdown import Breakdown
from tweetcat.trends.shares import Share
from tweetcat_dashboard.history.database import History
from tweetcat_dashboard.history.posts import PostFilter, count_posts, get_last_seq, iter_record_pages

_BATCH_SIZE = 5000
_MAX_ENTRIES = 16
#: On a live feed the posts change continuously. A result that took over `_MIN_CACHED_SECONDS` is cached for
#: `_TTL_FACTOR` times its computation time, unless the post count grows by more than `_MAX_GROWTH_RATIO`.
_MIN_CACHED_SECONDS, _TTL_FACTOR, _MAX_GROWTH_RATIO = 1.0, 10, 0.02
_decode = msgspec.json.Decoder(Post).decode


@dataclass(frozen=True)
class _CachedShares:
    shares: list[Share]
    #: The numbers of recorded and of retained posts.
    post_counts: tuple[int, int]
    expires_at: float

    def is_valid(self, post_counts: tuple[int, int], now: float) -> bool:
        (recorded, retained), (recorded_now, _) = self.post_counts, post_counts
        is_recent = now < self.expires_at and recorded_now - recorded <= _MAX_GROWTH_RATIO * retained
        return post_counts == self.post_counts or is_recent


class ShareCache:
    """An estimate reads every post, so estimates run one at a time, and all clients share the results."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._lock = threading.RLock()
        self._entries: dict[tuple[object, ...], _CachedShares] = {}

    def get(
        self, models: ActiveModels, feedback: Feedback, breakdown: Breakdown, categories: Sequence[str]
    ) -> list[Share]:
        key = models.name, models.named and models.named.stored.name, feedback.revision, breakdown, *categories
        with self._lock:
            with self._history.open_snapshot() as db:
                post_counts, started = (get_last_seq(db), count_posts(db, PostFilter())), time.monotonic()
            cached = self._entries.pop(key, None)
            if cached is None or not cached.is_valid(post_counts, started):
                with self.read_posts(breakdown) as batches:
                    shares = estimate_active_shares(models, batches, breakdown, feedback, categories)
                elapsed = time.monotonic() - started
                cached = _CachedShares(
                    shares, post_counts, started + (_TTL_FACTOR * elapsed if elapsed > _MIN_CACHED_SECONDS else 0)
                )
            self._entries = dict([*self._entries.items(), (key, cached)][-_MAX_ENTRIES:])
            return cached.shares

    @contextmanager
    def read_posts(self, breakdown: Breakdown) -> Iterator[Iterator[list[Post]]]:
        """Wait for any other estimate, and yield the batches of posts in the time range of `breakdown`."""
        since, until = (edge.timestamp() if edge else None for edge in (breakdown.since, breakdown.until))
        with self._lock:
            pages = iter_record_pages(self._history, PostFilter(since=since, until=until), _BATCH_SIZE)
            yield (list(map(_decode, records)) for records in pages)
