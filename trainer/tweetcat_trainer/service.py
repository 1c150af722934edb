"""The trainer's loop."""

import math
import shutil
import sys
from contextlib import ExitStack, closing

from tweetcat.control.feedback import FeedbackStore
from tweetcat.control.llm.status import LLM_STATUS
from tweetcat.control.pacing import read_active_reports
from tweetcat.control.registry import NAMED_MODELS, Registry
from tweetcat.control.reports import Report, format_warm_up_message
from tweetcat.control.service import Service
from tweetcat.control.store import Changes
from tweetcat.control.trainer_status import CONFIGURED_CATEGORIES, IS_REFITTING, IS_REFITTING_NAMED, NEEDS_UNTAGGED
from tweetcat.formatting import format_count
from tweetcat.log import Log, open_log
from tweetcat.models.categories.named import has_table_form
from tweetcat.runtime.gc_tuning import raise_gc_threshold
from tweetcat.settings import Settings
from tweetcat.training.executors import Executor, execute_on_thread
from tweetcat.training.scheduler import RefitScheduler
from tweetcat_trainer.intake import MAX_BATCH_SIZE, WindowFeeder
from tweetcat_trainer.llm_rounds import LlmRounds
from tweetcat_trainer.metrics import TrainerMetrics
from tweetcat_trainer.named_refits import NamedRefits
from tweetcat_trainer.publishing import RegistryPublisher

_READ_TIMEOUT_SECONDS = 0.05
_FEEDBACK_POLL_SECONDS = 0.1
_HEARTBEAT_POLL_SECONDS = 0.25


def run_trainer(settings: Settings, port: int | None = None) -> None:
    """Learn until stopped."""
    with open_log(settings) as log, Service("trainer", log, settings, port) as service, ExitStack() as exit_stack:
        trainer = Trainer(log, service, settings, exit_stack)
        exit_stack.enter_context(raise_gc_threshold())
        # After each call into SQLite or a kernel, this thread waits this long for a refit to release the GIL.
        sys.setswitchinterval(0.001)
        while not service.stopping.is_set():
            trainer.step()


class Trainer:
    def __init__(
        self,
        log: Log,
        service: Service,
        settings: Settings,
        exit_stack: ExitStack,
        executor: Executor = execute_on_thread,
        llm_executor: Executor = execute_on_thread,
    ) -> None:
        self._log, self._service, self._settings, self._clock = log, service, settings, service.clock
        self.feeder = feeder = WindowFeeder(log, settings, exit_stack, self._clock)
        self._feedback = exit_stack.enter_context(FeedbackStore(log, self._clock, settings.definitions))
        feeder.named.set_feedback(self._feedback.refresh(), feeder.configured)
        self._llm = exit_stack.enter_context(LlmRounds(log, feeder, settings, self._clock, llm_executor))
        scratch_directory = settings.home / "trainer" / f"{settings.topic_prefix}.drafts"
        shutil.rmtree(scratch_directory, ignore_errors=True)
        scratch_directory.mkdir()
        self._hashtag_publisher, self._named_publisher = (
            RegistryPublisher(log, registry, feeder, scratch_directory, settings.keep_models)
            for registry in (Registry(log), Registry(log, NAMED_MODELS))
        )
        self._resume_strategies()
        self._hashtag_scheduler = RefitScheduler(feeder.hashtags, self._hashtag_publisher, executor, self._clock)
        self._named_scheduler = RefitScheduler(feeder.named, self._named_publisher, executor, self._clock)
        exit_stack.callback(self._hashtag_scheduler.cancel)
        exit_stack.callback(self._named_scheduler.cancel)
        named_refits = NamedRefits(log, feeder, self._named_scheduler, self._llm, self._clock, settings.seed)
        self._named_refits = exit_stack.enter_context(closing(named_refits))
        service.registry.register(TrainerMetrics(feeder, self._hashtag_scheduler, self._named_scheduler, self._llm))
        self._workers: list[Report] = []
        self._collectors: list[Report] = []
        self._feedback_read_at = self._heartbeats_read_at = -math.inf
        self._written_status: Changes = {}

    def step(self, timeout_seconds: float = _READ_TIMEOUT_SECONDS) -> None:
        feeder, service = self.feeder, self._service
        counted_strategy = feeder.hashtags if feeder.hashtags.is_enabled else feeder.named
        posts_seen = counted_strategy.posts_seen
        self._poll_control_stores()
        is_sampled = self._named_refits.is_labeling_sample(self._workers, self._collectors)
        record_count = feeder.step(
            0 if service.report.is_sampling else timeout_seconds, self._is_on_backlog(), is_sampled
        )
        if not feeder.is_rebuilding:
            self._hashtag_scheduler.step(self._is_on_backlog())
        self._named_refits.step(self._workers, self._collectors, timeout_seconds)
        if not feeder.named.definitions and not self._named_scheduler.is_running:
            self._named_publisher.withdraw()
        if not (self._hashtag_scheduler.is_running or self._named_scheduler.is_running):
            feeder.redactor.step()
        self._write_status()
        service.count_posts(counted_strategy.posts_seen - posts_seen, dropped=+feeder.hashtags.buffer.drop_counts)
        feeder.hashtags.buffer.drop_counts.clear()
        self._update_report()
        feeder.commit_offsets()  # After `_write_status`, so that a worker that sees no lag also sees a refit.
        service.sample_lag(feeder.get_lag, progressed=record_count > 0)
        if not self._is_on_backlog():  # Many small lessons would slow every worker.
            service.linger_after_small_batch(record_count, MAX_BATCH_SIZE)

    def _resume_strategies(self) -> None:
        if not self.feeder.hashtags.is_enabled:
            self._hashtag_publisher.withdraw()
        if (version := self._hashtag_publisher.latest) and (stored := self._hashtag_publisher.load_latest()):
            self.feeder.hashtags.resume(stored, version.posts_seen)
        if (version := self._named_publisher.latest) and self._named_publisher.load_latest():
            self.feeder.named.resume(version)

    def _poll_control_stores(self) -> None:
        now = self._clock.get_monotonic_time()
        if now - self._feedback_read_at >= _FEEDBACK_POLL_SECONDS:
            self._feedback_read_at = now
            self.feeder.named.set_feedback(self._feedback.refresh(), self.feeder.configured)
            self._llm.refresh_answers()
        if now - self._heartbeats_read_at >= _HEARTBEAT_POLL_SECONDS:
            self._heartbeats_read_at = now
            self._workers = read_active_reports(self._log, "worker", self._clock)
            self._collectors = read_active_reports(self._log, "collector", self._clock)

    def _is_on_backlog(self) -> bool:
        return any(worker.paced for worker in self._workers)

    def _write_status(self) -> None:
        status = (
            CONFIGURED_CATEGORIES.encode(self.feeder.configured)
            | NEEDS_UNTAGGED.encode(has_table_form(self._settings) or bool(self.feeder.named.feedback.definitions))
            | IS_REFITTING.encode(self._hashtag_scheduler.is_running)
            | IS_REFITTING_NAMED.encode(self._named_refits.is_busy)
            | LLM_STATUS.encode(self._llm.status)
        )
        if changes := dict(status.items() - self._written_status.items()):
            self.feeder.writer.append({}, changes)
            self._written_status = status

    def _update_report(self) -> None:
        report, hashtags, scheduler = self._service.report, self.feeder.hashtags, self._hashtag_scheduler
        pacing_state = self._named_refits.released_until, self._named_refits.is_sampling
        is_urgent = not report.message or pacing_state != (report.released_until, report.is_sampling)
        (report.released_until, report.is_sampling), report.learns_hashtags = pacing_state, hashtags.is_enabled
        version, named_version = self._hashtag_publisher.latest, self._named_publisher.latest
        report.named_model = named_version.name if named_version else None
        report.named_message = self._named_refits.describe()
        report.verdicts, size = len(self.feeder.named.verdicts), len(hashtags.buffer)
        if not hashtags.is_enabled or (report.named_message and not size and not version):
            report.warming, report.message = None, report.named_message or "no category is named yet"
        elif version:
            report.model, report.warming = version.name, None
            message = f"{'refitting on' if scheduler.is_running else 'learning from'} {format_count(size, 'post')}"
            share = self.feeder.throttle.share
            report.message = message + (f", and sampling {share:.0%} of the feed to keep up" if share < 1 else "")
        else:
            report.warming = size, size if scheduler.is_running else size + hashtags.count_posts_until_refit(False)
            reason = f". {scheduler.error_message}" if scheduler.error_message else ""
            report.message = format_warm_up_message(report.warming) + reason
        if is_urgent:
            self._service.report_now()
