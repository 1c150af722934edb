"""The base of the live feeds: a listener thread, and reconnection with backoff."""

import logging
import queue
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Generator
from contextlib import suppress
from typing import Literal, cast

from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_when_event_set
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from tweetcat.runtime.clock import Clock
from tweetcat.runtime.terminal import make_printable, show_progress_bar
from tweetcat.settings import Settings
from tweetcat_collector.steps import Step

logger = logging.getLogger(__name__)

MAX_EVENT_BYTES = 1024 * 1024
#: A connection that lasted this long was healthy, so the backoff is reset when it ends.
STABLE_CONNECTION_SECONDS = 60
#: X's rate limit window, and a second for rounding.
_MAX_RATE_LIMIT_SECONDS = 15 * 60 + 1
_MAX_RETRY_AFTER_SECONDS = 24 * 3600
_MAX_QUEUED_STEPS = 32
_POLL_SECONDS = 0.1

Cause = Literal["network", "stall", "notice", "http", "rate_limit"]


class Interruption(Exception):
    """A connection or request failed with a transient error."""

    def __init__(self, cause: Cause, message: str, retry_at: float = 0.0, retry_after_seconds: float = 0.0) -> None:
        """`retry_at` is the Unix time at which a rate limit resets. `retry_after_seconds` is from `Retry-After`."""
        super().__init__(message)
        self.cause = cause
        self.retry_at, self.retry_after_seconds = retry_at, retry_after_seconds


class FeedClosed(Exception):
    """Ends a feed's thread once the collector has stopped reading its steps."""


class Backoff:
    """The reconnection delays that X prescribes. Every feed uses them."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._failure_counts: Counter[str] = Counter()

    def record_failure(self, interruption: Interruption) -> float:
        """Return the seconds to wait before the next attempt."""
        schedule = interruption.cause if interruption.cause in ("http", "rate_limit") else "network"
        failure_count = min(self._failure_counts[schedule], 64)
        self._failure_counts[schedule] += 1
        delays = {
            "network": 0.25 * failure_count,
            "http": min(5 * 2**failure_count, 320),
            "rate_limit": min(60 * 2**failure_count, 960),
        }
        until_reset = min(interruption.retry_at - self._clock.get_time(), _MAX_RATE_LIMIT_SECONDS)
        return max(delays[schedule], until_reset, min(interruption.retry_after_seconds, _MAX_RETRY_AFTER_SECONDS))

    def reset(self) -> None:
        self._failure_counts.clear()

    def reset_to_first_delay(self) -> None:
        """Reset to the shortest non-zero delay, since a server may drop every connection after one event."""
        self._failure_counts = Counter(network=min(self._failure_counts["network"], 1))


def format_excerpt(response: object) -> str:
    """Return the start of a server's response as one line with no control characters."""
    return make_printable(str(response)[:300]).strip()


def parse_retry_after(header: str | None) -> float:
    """Return the seconds that a `Retry-After` header asks for, as a number or a date, or 0 if it is invalid."""
    try:
        return Retry().parse_retry_after(header) if header else 0.0
    except (InvalidHeader, ValueError, OverflowError):
        return 0.0


def _get_error(state: RetryCallState) -> Interruption:
    return cast(Interruption, state.outcome and state.outcome.exception())


class LiveFeed(ABC):
    """Listens in a thread, so that an idle socket never blocks a commit or a stop.

    A subclass is constructed with the settings, a snapshot of every key under `collector/NAME`, and the clock.
    The queue between the threads is bounded, so when the log is slower than the feed, memory does not grow.
    """

    title: str

    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._settings, self._clock = settings, clock
        self.last_event_at = self._clock.get_time()
        self._last_error = ""
        self.reconnect_counts: Counter[str] = Counter()
        self._backoff = Backoff(clock)
        self._closed = threading.Event()
        self._queue: queue.Queue[Step | Exception] = queue.Queue(_MAX_QUEUED_STEPS)

    @classmethod  # noqa: B027
    def check(cls, settings: Settings) -> None:
        """Raise `SettingsError` if the feed cannot work with these settings. Called before any service starts."""

    @property
    def budget(self) -> tuple[int, int] | None:
        """The numbers of posts billed and allowed, if the feed bills."""
        return None

    def get_problem(self) -> str | None:
        """Return the last connection error, once no event has arrived for `idle_seconds`."""
        idle_seconds = self._clock.get_time() - self.last_event_at
        return self._last_error if self._last_error and idle_seconds > self._settings.idle_seconds else None

    @abstractmethod
    def _listen(self) -> None:
        """Read from one connection. Raise `Interruption` to be called again, or return when the feed is finished."""

    def iter_steps(self) -> Generator[Step, None, None]:
        """Yield the input that has arrived since the last step, as soon as there is any."""
        threading.Thread(target=self._listen_with_retries, name=self.title, daemon=True).start()
        try:
            final_error = None
            with show_progress_bar(self.title, unit=" posts") as bar:
                while final_error is None:
                    step, final_error = self._dequeue_steps()
                    yield step
                    bar.update(len(step.chunk.posts))
            if not isinstance(final_error, FeedClosed):
                raise final_error
        finally:
            self._closed.set()

    def _dequeue_steps(self) -> tuple[Step, Exception | None]:
        step = Step()
        with suppress(queue.Empty):
            for index in range(_MAX_QUEUED_STEPS):
                item = self._queue.get(block=not index, timeout=_POLL_SECONDS)
                if isinstance(item, Exception):
                    return step, item
                step.extend(item)
        return step, None

    def _listen_with_retries(self) -> None:
        retrying = Retrying(
            retry=retry_if_exception_type(Interruption),
            stop=stop_when_event_set(self._closed),
            wait=lambda state: self._backoff.record_failure(_get_error(state)),
            before_sleep=self._record_reconnection,
            sleep=self._wait,
        )
        with suppress(FeedClosed):
            try:
                retrying(self._listen_once)
            except Exception as error:
                self._emit(error)
            else:
                self._emit(FeedClosed())

    def _listen_once(self) -> None:
        started_at = self._clock.get_time()
        try:
            self._listen()
        finally:
            if self.last_event_at - started_at >= STABLE_CONNECTION_SECONDS:
                self._backoff.reset()

    def _record_reconnection(self, state: RetryCallState) -> None:
        error = _get_error(state)
        self._last_error = f"{self.title}: {error}"
        self.reconnect_counts[error.cause] += 1
        logger.warning("%s. Connecting again in %.4g s.", self._last_error.rstrip("."), state.upcoming_sleep)

    def _wait(self, seconds: float) -> None:
        if self._clock.wait(self._closed, seconds):
            raise FeedClosed

    def _record_event(self) -> None:
        self.last_event_at = self._clock.get_time()
        self._last_error = ""

    def _emit(self, item: Step | Exception) -> None:
        while not self._closed.is_set():
            with suppress(queue.Full):
                return self._queue.put(item, timeout=_POLL_SECONDS)
        raise FeedClosed
