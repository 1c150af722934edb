"""Replay at a multiple of the recorded pace."""

import logging
import threading
from collections.abc import Iterator, Sequence

from tweetcat.records import Post
from tweetcat.runtime.clock import Clock

logger = logging.getLogger(__name__)

#: The minimum wait. Posts that become due within it are yielded together.
_TICK_SECONDS = 0.02
_MIN_LOGGED_WAIT_SECONDS = 60


class ReplaySchedule:
    """A post with no `created_at`, or with an earlier one than a previous post, is due immediately."""

    def __init__(self, speed: float, stopping: threading.Event, clock: Clock) -> None:
        self._speed, self._stopping, self._clock = speed, stopping, clock
        self._origin: tuple[float, float] | None = None

    def iter_pause_indices(self, posts: Sequence[Post]) -> Iterator[int]:
        """Yield the index of each post that is not yet due, and wait for it when the iterator is resumed."""
        for index, post in enumerate(posts):
            if self._get_seconds_until_due(post) > 0:
                yield index
                if (seconds := self._get_seconds_until_due(post)) > _MIN_LOGGED_WAIT_SECONDS:
                    logger.info("The next post is due in %.0f s; increase --speed to shorten the wait.", seconds)
                self._clock.wait(self._stopping, min(max(seconds, _TICK_SECONDS), threading.TIMEOUT_MAX))

    def _get_seconds_until_due(self, post: Post) -> float:
        if post.created_at is None:
            return 0.0
        posted_at, now = post.created_at.timestamp(), self._clock.get_monotonic_time()
        self._origin = self._origin or (posted_at, now)
        return (posted_at - self._origin[0]) / self._speed - (now - self._origin[1])
