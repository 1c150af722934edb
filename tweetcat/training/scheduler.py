"""The refit scheduler, which the trainer and `backtest` share. A strategy decides what to fit, and when."""

import logging
import math
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

from tweetcat.errors import InsufficientDataError, LlmError, LogError, TweetcatError
from tweetcat.models import Examples
from tweetcat.models.base import Progress
from tweetcat.records import Post
from tweetcat.runtime.clock import Clock
from tweetcat.settings.categories import Definition
from tweetcat.storage import StoredModel
from tweetcat.training.buffer import PostBuffer
from tweetcat.training.executors import Executor

logger = logging.getLogger(__name__)

#: On a live feed the cooldown after a refit is this multiple of its duration, so refits run a quarter of the time.
_COOLDOWN_FACTOR = 3
_MAX_COOLDOWN_SECONDS = 600


class Trigger(Enum):
    #: There are enough new posts, or new answers from an LLM.
    POSTS = auto()
    #: A definition or a verdict changed. This skips the cooldown, and preempts a refit with another trigger.
    FEEDBACK = auto()
    #: The published model is provisional.
    REFINEMENT = auto()


class LlmInput(NamedTuple):
    """What an LLM adds to the input of a fit."""

    #: A change triggers a refit.
    revision: str = ""
    #: It runs on the executor's thread.
    extend_examples: Callable[[Examples], Examples] | None = None


@dataclass(frozen=True)
class Snapshot:
    """The input of one refit."""

    trigger: Trigger
    #: Whether workers wait for the result.
    on_backlog: bool
    posts: list[Post]
    #: The number of posts that the strategy had ever admitted.
    posts_seen: int
    definitions: dict[str, Definition] = field(default_factory=dict)
    feedback_revision: str = ""
    verdicts: Sequence[tuple[Post, Mapping[str, bool]]] = ()
    llm_input: LlmInput = field(default_factory=LlmInput)


class ModelRejectedError(Exception):
    """The new model is clearly worse than the current one."""


class FitCancelledError(Exception):
    """The refit was preempted, or would reproduce the published model."""


class Strategy(ABC):
    """`fit` runs on the executor's thread, and every other method on the scheduler's."""

    #: The kind of model, for messages.
    description: str
    buffer: PostBuffer
    posts_seen = 0

    @abstractmethod
    def add(self, posts: Sequence[Post]) -> list[Post]:
        """Offer posts to the buffer, and return those that it admitted."""

    @abstractmethod
    def count_posts_until_refit(self, on_backlog: bool) -> int:
        """Return how many more posts must be admitted before they trigger a refit."""

    @abstractmethod
    def get_trigger(self, on_backlog: bool) -> Trigger | None:
        """Return the reason why a refit is due, if one is."""

    @abstractmethod
    def create_snapshot(self, trigger: Trigger, on_backlog: bool) -> Snapshot:
        """Return the input of a refit, and reset the trigger."""

    @abstractmethod
    def import_dependencies(self) -> None:
        """Import what `fit` imports lazily. Importing SciPy from two threads at once fails."""

    @abstractmethod
    def fit(self, snapshot: Snapshot, progress: Progress) -> StoredModel:
        """Raises `ModelRejectedError`, `FitCancelledError` or `InsufficientDataError`."""


class Publisher(Protocol):
    def prepare_upload(self, snapshot: Snapshot) -> Callable[[StoredModel], Any]:
        """Return the slow half of publishing, which runs on the executor's thread after the fit."""

    def publish(self, uploaded: Any, duration_seconds: float) -> None:
        """Activate the result of an upload."""


@dataclass
class _Job:
    trigger: Trigger
    started_at: float
    future: Future[Any] = field(init=False)
    progress: float = 0.0
    is_cancelled: bool = False
    #: Acquired either to cancel or to upload, since a concurrent publication would delete an upload's files.
    claim: threading.Lock = field(default_factory=threading.Lock)

    def report_progress(self, fraction: float) -> None:
        if self.is_cancelled:
            raise FitCancelledError
        self.progress = fraction


class RefitScheduler:
    """Runs one refit at a time, and survives one that fails."""

    def __init__(self, strategy: Strategy, publisher: Publisher, executor: Executor, clock: Clock) -> None:
        self._strategy, self._publisher, self._executor, self._clock = strategy, publisher, executor, clock
        self._pending_snapshot: Snapshot | None = None
        self._job: _Job | None = None
        self._cooldown_until = -math.inf
        #: By outcome: "published", "refused", "too_little_data" or "failed".
        self.outcome_counts: Counter[str] = Counter()
        self.last_duration_seconds = 0.0
        #: Why no model has been published since the last refit, unless the gate rejected it.
        self.error_message: str | None = None

    @property
    def is_running(self) -> bool:
        return self._job is not None

    @property
    def progress(self) -> float:
        return self._job.progress if self._job else 0.0

    def step(self, on_backlog: bool = False) -> None:
        """Publish a refit that has finished, and start one that is due. A backlog has no cooldown."""
        self.collect_result()
        self.schedule(on_backlog)
        if snapshot := self._pending_snapshot:
            self._pending_snapshot = None
            self._start(snapshot)
            self.collect_result()

    def schedule(self, on_backlog: bool = False) -> bool:
        """Take a snapshot if a refit is due, and return whether it was. `step` fits only the latest snapshot."""
        if not (trigger := self._strategy.get_trigger(on_backlog)):
            return False
        is_urgent = trigger is Trigger.FEEDBACK
        if is_urgent and self._job and self._job.trigger is not Trigger.FEEDBACK:
            self.cancel()
        if self._job or not (is_urgent or on_backlog or self._clock.get_monotonic_time() >= self._cooldown_until):
            return False
        self._pending_snapshot = self._strategy.create_snapshot(trigger, on_backlog)
        return True

    def cancel(self) -> None:
        """Abandon the running refit, unless it is already uploading. It stops at its next progress report."""
        if self._job and self._job.claim.acquire(blocking=False):
            self._job.is_cancelled, self._job = True, None

    def collect_result(self) -> None:
        """Publish the running refit if it has finished."""
        if not (self._job and self._job.future.done()):
            return
        job, self._job, now = self._job, None, self._clock.get_monotonic_time()
        self.last_duration_seconds = seconds = now - job.started_at
        self._cooldown_until = now + min(_COOLDOWN_FACTOR * seconds, _MAX_COOLDOWN_SECONDS)
        try:
            uploaded = job.future.result()
        except FitCancelledError:
            return
        except ModelRejectedError as error:
            outcome = "refused"
            logger.info("A new model was not promoted: %s.", error)
        except InsufficientDataError as error:
            outcome, self.error_message = "too_little_data", str(error)
        except (LogError, LlmError, OSError):
            raise
        except Exception as error:  # The input is persistent, so a trainer that exited would fail at every start.
            outcome, self.error_message = "failed", f"The last refit failed: {error}"
            is_unexpected = not isinstance(error, TweetcatError)
            logger.error("Cannot refit the %s: %s", self._strategy.description, error, exc_info=is_unexpected)
        else:
            outcome, self.error_message = "published", None
            self._publisher.publish(uploaded, seconds)
        self.outcome_counts[outcome] += 1

    def _start(self, snapshot: Snapshot) -> None:
        self._strategy.import_dependencies()
        job = self._job = _Job(snapshot.trigger, self._clock.get_monotonic_time())
        upload = self._publisher.prepare_upload(snapshot)

        def fit_and_upload() -> Any:
            stored = self._strategy.fit(snapshot, job.report_progress)
            if not job.claim.acquire(blocking=False):
                raise FitCancelledError
            return upload(stored)

        # Live posts matter more than a fresher model, if they share the cores.
        is_awaited = snapshot.on_backlog or snapshot.trigger is Trigger.FEEDBACK or not self.outcome_counts["published"]
        job.future = self._executor(fit_and_upload, not is_awaited)
