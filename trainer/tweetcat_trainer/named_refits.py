"""Drives the scheduler of named categories, and fits first on a backlog."""

from collections.abc import Sequence

from tweetcat.control.pacing import has_reached
from tweetcat.control.reports import WORKERS_GROUP, Report, get_worker_lag, read_reports, select_latest_reports
from tweetcat.formatting import format_count
from tweetcat.log import Log, Position, Topic
from tweetcat.runtime.clock import Clock
from tweetcat.settings.categories import Definition
from tweetcat.training.scheduler import RefitScheduler, Trigger
from tweetcat_trainer.backlog import BacklogSampler
from tweetcat_trainer.intake import WindowFeeder
from tweetcat_trainer.llm_rounds import LlmRounds


class NamedRefits:
    def __init__(
        self, log: Log, feeder: WindowFeeder, scheduler: RefitScheduler, llm: LlmRounds, clock: Clock, seed: int
    ) -> None:
        self._log, self._feeder, self._scheduler, self._strategy = log, feeder, scheduler, feeder.named
        self._sampler, self._llm = BacklogSampler(log, feeder, clock, seed), llm
        #: The definitions for which the sampled backlog has its final model, and whether a backlog waits for that.
        self._released_definitions: dict[str, Definition] | None = None
        self._is_awaited = False
        #: For `Report.released_until`.
        self.released_until: Position | None = None
        # A backlog that is known at start-up needs no model from the definitions alone.
        collectors = select_latest_reports(read_reports(log, "collector", clock))
        file_collectors = [collector for collector in collectors if collector.input_type == "file"]
        is_collecting = any(collector.alive for collector in file_collectors)
        if self._strategy.definitions and file_collectors and (is_collecting or log.lag(Topic.POSTS, WORKERS_GROUP)):
            self._start_scan([])

    @property
    def is_busy(self) -> bool:
        return self._scheduler.is_running or self._is_awaited or self._llm.is_teaching_files

    @property
    def is_sampling(self) -> bool:
        return self._sampler.scanned_count is not None

    def is_labeling_sample(self, workers: Sequence[Report], collectors: Sequence[Report]) -> bool:
        """Return whether the workers' latest posts are from a backlog that has been sampled."""
        return (
            self._fits_first(collectors)
            and bool(self._feeder.checkpoint.sampled_until)
            and not _has_live_worker(workers)
        )

    def close(self) -> None:
        self._sampler.close()

    def step(self, workers: Sequence[Report], collectors: Sequence[Report], timeout_seconds: float) -> None:
        sampled_until = self._feeder.checkpoint.sampled_until
        fits_first = self._fits_first(collectors)
        held_positions = [worker.held_until for worker in workers if worker.held_until]
        if not fits_first:
            self._sampler.close()
            self._is_awaited = False
        elif not all(has_reached(sampled_until, position) for position in held_positions):
            self._start_scan(workers)
        elif held_positions and not self._is_released:
            self._is_awaited = True
        self._sampler.step(collectors, timeout_seconds)

        self._scheduler.collect_result()
        if not (self.is_sampling or self._feeder.is_rebuilding or self._step_llm(workers, collectors)):
            if not self._must_keep_model(workers, collectors):
                self._scheduler.step(self._is_awaited)
            if not (self._is_released or self._scheduler.is_running or self._strategy.get_trigger(self._is_awaited)):
                self._released_definitions, self._is_awaited = self._strategy.definitions, False
        sampled_until = self._feeder.checkpoint.sampled_until
        self.released_until = (sampled_until if self._is_released else {}) if fits_first else None

    def describe(self) -> str:
        strategy, scheduler = self._strategy, self._scheduler
        if not strategy.definitions:
            return ""
        if (scanned_count := self._sampler.scanned_count) is not None:
            return f"sampling a backlog, {format_count(scanned_count, 'post')} so far"
        if self._llm.is_teaching_files and self._llm.status:
            return f"asking the LLM, {format_count(self._llm.status.answers, 'answer')} so far"
        if scheduler.error_message and not scheduler.is_running:
            return scheduler.error_message
        sizes = f"{format_count(len(strategy.buffer), 'post')} and {format_count(len(strategy.verdicts), 'verdict')}"
        suffix = ", with an encoder disabled or missing" if strategy.encoder_loader.is_missing else ""
        if scheduler.is_running:
            return f"refitting on {sizes}{suffix}, {scheduler.progress:.0%} done"
        return f"learning from {sizes}{suffix}"

    @property
    def _is_released(self) -> bool:
        return self._released_definitions == self._strategy.definitions

    def _fits_first(self, collectors: Sequence[Report]) -> bool:
        # A timed replay is a backlog for hashtags, but named categories treat it as a live feed.
        is_live = bool(collectors) and all(collector.input_type == "live" for collector in collectors)
        return bool(self._strategy.definitions) and not is_live

    def _step_llm(self, workers: Sequence[Report], collectors: Sequence[Report]) -> bool:
        """Return whether the next fit must wait for the LLM, which is so only for a backlog with no live feed."""
        input_types = {collector.input_type for collector in collectors}
        is_live = "live" in input_types or _has_live_worker(workers)
        is_awaited = self._is_awaited and not is_live
        # A pipe or a user's topic may go on as a live feed, which a failure of the LLM must not stop.
        is_finite = "pipe" not in input_types and not any(worker.input_topic for worker in workers)
        self._llm.step(is_live, is_awaited, is_required=is_awaited and is_finite)
        return is_awaited and self._llm.is_teaching_files

    def _start_scan(self, workers: Sequence[Report]) -> None:
        self._sampler.start_scan(workers)
        self._released_definitions, self._is_awaited = None, True

    def _must_keep_model(self, workers: Sequence[Report], collectors: Sequence[Report]) -> bool:
        """Return whether a due refit must be deferred, since only feedback may change the model in mid-backlog."""
        return (
            self._is_released
            and self.is_labeling_sample(workers, collectors)
            and self._strategy.get_trigger(on_backlog=False) in (Trigger.POSTS, Trigger.REFINEMENT)
            and get_worker_lag(self._log, workers) > 0
        )


def _has_live_worker(workers: Sequence[Report]) -> bool:
    return any(worker.posts and not worker.paced for worker in workers)
