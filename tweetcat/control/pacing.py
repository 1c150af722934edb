"""Flow control on a backlog, which workers could otherwise label before the trainer has learned anything.

Named categories are fitted first: a worker holds a batch until the trainer has released it. Hashtags are learned
prequentially: after each round, a worker waits until the trainer has learned it.
"""

import itertools
import math
import threading

from tweetcat.control.follower import ModelFollower
from tweetcat.control.input_topics import get_sampled_marker
from tweetcat.control.reports import TRAINER_GROUP, WORKERS_GROUP, Report, read_reports
from tweetcat.control.service import Service
from tweetcat.control.trainer_status import IS_REFITTING, IS_REFITTING_NAMED
from tweetcat.log import Batch, Log, Position, Topic
from tweetcat.runtime.clock import SYSTEM_CLOCK, Clock
from tweetcat.settings import Settings

MIN_ROUND_SIZE, MAX_ROUND_SIZE = 25, 5_000
#: How long to wait for a trainer that may be starting. A post loses more with no model than with an old one.
_TIMEOUT_WITHOUT_MODEL_SECONDS, _TIMEOUT_WITH_MODEL_SECONDS = 10.0, 2.0
#: Heartbeats can pause during compilation, so a service that is not known to be dead gets this long.
_HEARTBEAT_TIMEOUT_SECONDS = 30.0
_HEARTBEAT_CACHE_SECONDS = 0.25
_MIN_APPEND_SIZE = 500
_APPEND_POLL_SECONDS, _POLLS_PER_HEARTBEAT_READ = 0.02, 25


def get_round_size(post_count: int, settings: Settings) -> int:
    """Return 0.05% of `post_count` (1% on Kafka, where commits are slower), since later posts teach less."""
    fraction = 1 / 100 if settings.kafka else 1 / 2000
    return min(max(int(post_count * fraction), MIN_ROUND_SIZE), MAX_ROUND_SIZE)


def is_trainer_busy(log: Log) -> bool:
    """Return whether the trainer has labelled posts to read, or is refitting."""
    return bool(log.lag(Topic.LABELED, TRAINER_GROUP) or IS_REFITTING.read(log) or IS_REFITTING_NAMED.read(log))


def read_active_reports(log: Log, service: str, clock: Clock = SYSTEM_CLOCK) -> list[Report]:
    """Return the heartbeats of the instances that may be working, oldest instance first."""
    return [
        report
        for report in read_reports(log, service, clock)
        if report.running and report.healthy and not report.killed and report.age_seconds < _HEARTBEAT_TIMEOUT_SECONDS
    ]


def has_reached(position: Position, target: Position) -> bool:
    return all(position.get(partition, 0) >= offset for partition, offset in target.items())


def wait_for_append(log: Log, settings: Settings, worker_count: int, stopping: threading.Event, post_count: int) -> int:
    """Block a collector until the workers are about to run out, and return how many posts it may then append.

    This keeps Kafka's partitions in step, and gives a pipe backpressure. A backlog that is being sampled is exempt.
    """
    size = max(_MIN_APPEND_SIZE, 2 * worker_count * get_round_size(post_count, settings))
    for poll_index in itertools.count():
        if log.lag(Topic.POSTS, WORKERS_GROUP) < size:
            break
        reads_heartbeats = poll_index % _POLLS_PER_HEARTBEAT_READ == 0
        if reads_heartbeats and any(trainer.is_sampling for trainer in read_active_reports(log, "trainer")):
            return MAX_ROUND_SIZE
        if stopping.wait(_APPEND_POLL_SECONDS):
            break
    return size


class BacklogPacer:
    """A worker's side. With `await_trainer`, it never assumes that the trainer is absent."""

    def __init__(
        self, log: Log, models: ModelFollower, service: Service, settings: Settings, await_trainer: bool = False
    ) -> None:
        self._log, self._models, self._service, self._settings = log, models, service, settings
        self._await_trainer, self._clock = await_trainer, service.clock
        self._trainer: Report | None = None
        self._trainer_seen_at = self._waiting_since = self._clock.get_monotonic_time()
        self._trainer_read_at = -math.inf
        self._is_live = self._awaits_round = False
        self._batch_size = MIN_ROUND_SIZE
        #: The trainer's `released_until` when this worker last had the model that goes with it.
        self._released_until: Position = {}

    def get_batch_size(self) -> int:
        """Return the limit for the next read: a round, unless the last batch was live or rounds have no effect."""
        is_paced = self._needs_rounds() if self._service.report.paced else not (self._is_live or self._models.pinned)
        self._batch_size = get_round_size(self._service.report.posts, self._settings) if is_paced else MAX_ROUND_SIZE
        return self._batch_size

    def record_read(self, batch: Batch) -> None:
        self._is_live = bool(batch) and not batch.is_backlog
        self._waiting_since = self._clock.get_monotonic_time()
        if batch and self._service.report.paced != batch.is_backlog:
            self._service.report.paced = batch.is_backlog
            self._service.report_now()

    def record_commit(self, batch: Batch) -> None:
        # After a short batch the worker has caught up, as on a slow replay, and need not wait.
        self._awaits_round = batch.is_backlog and len(batch) >= self._batch_size
        self._waiting_since = self._clock.get_monotonic_time()

    def can_read(self) -> bool:
        """Return whether the trainer has learned the last round, and this worker has any resulting model."""
        self._awaits_round = self._awaits_round and self._needs_rounds() and not self._is_round_learned()
        return not self._awaits_round

    def can_label(self, batch: Batch) -> bool:
        """Return whether this worker has the model of named categories for `batch`. If not, request it."""
        if not batch.is_backlog:
            return True
        if input_topic := self._settings.input_topic:
            end = get_sampled_marker(input_topic)
        else:
            end = {partition: offset + 1 for partition, offset in zip(batch.partitions, batch.offsets, strict=True)}
        held_until = end if self._expects_trainer() and not self._is_released(end) else None
        if held_until != self._service.report.held_until:
            self._service.report.held_until = held_until
            self._service.report_now()
        return held_until is None

    def wait(self) -> None:
        """Sleep for a poll interval, which grows with the time already waited."""
        elapsed_seconds = self._clock.get_monotonic_time() - self._waiting_since
        seconds = min(max(0.02 if self._settings.kafka else 0.001, elapsed_seconds / 20), 0.1)
        self._clock.wait(self._service.stopping, seconds)

    def _is_released(self, end: Position) -> bool:
        if not (self._trainer and self._trainer.message):  # The message is empty until the trainer's first step.
            return False
        if (released_until := self._trainer.released_until) is None:
            return True
        if released_until != self._released_until and self._models.is_current():
            self._released_until = released_until
        return has_reached(self._released_until, end)

    def _is_round_learned(self) -> bool:
        has_lag = self._log.lag(Topic.LABELED, TRAINER_GROUP) >= self._batch_size
        return not (has_lag or IS_REFITTING.read(self._log)) and self._models.is_current()

    def _needs_rounds(self) -> bool:
        return self._expects_trainer() and (self._trainer is None or self._trainer.learns_hashtags)

    def _expects_trainer(self) -> bool:
        """Return whether a trainer is running or may be starting, and can change this worker's labels."""
        if self._models.pinned:
            return False
        now = self._clock.get_monotonic_time()
        if now - self._trainer_read_at >= _HEARTBEAT_CACHE_SECONDS:
            trainers = read_active_reports(self._log, "trainer", self._clock)
            self._trainer, self._trainer_read_at = trainers[-1] if trainers else None, now
        if self._trainer:
            self._trainer_seen_at = now
        has_model = self._models.version or self._models.named_version
        timeout_seconds = _TIMEOUT_WITH_MODEL_SECONDS if has_model else _TIMEOUT_WITHOUT_MODEL_SECONDS
        return self._await_trainer or now - self._trainer_seen_at < timeout_seconds
