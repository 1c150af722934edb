"""Runs the LLM teacher beside the trainer's loop, and hands its stored answers to the strategy."""

import logging
import math
from concurrent.futures import Future
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from tweetcat.control.llm.answers import AnswerSet, compute_definition_digests
from tweetcat.control.llm.status import LLM_STATUS, Agreement, LlmStatus
from tweetcat.control.llm.store import AnswerStore
from tweetcat.control.llm.usage import TRAINER_USAGE
from tweetcat.errors import LlmError, LogError
from tweetcat.log import Log
from tweetcat.log.base import Closeable
from tweetcat.models import Examples
from tweetcat.runtime.clock import Clock
from tweetcat.settings import Settings
from tweetcat.training.buffer import MAX_CHARACTERS
from tweetcat.training.executors import Executor
from tweetcat.training.llm.budget import Budget
from tweetcat.training.llm.endpoint import check_llm_settings
from tweetcat.training.llm.examples import extend_examples
from tweetcat.training.llm.teacher import LlmTeacher, Session
from tweetcat.training.scheduler import LlmInput
from tweetcat_trainer.intake import WindowFeeder

logger = logging.getLogger(__name__)

#: On a live feed, a round follows `clamp(posts before the last one, _MIN_NEW_POSTS, _MAX_NEW_POSTS)` new posts, or
#: `_ROUND_INTERVAL_SECONDS`, if the budget allows.
_MIN_NEW_POSTS, _MAX_NEW_POSTS, _ROUND_INTERVAL_SECONDS = 20, 1_000, 60.0
#: A day's budget is released hour by hour, but this share at once while there are fewer answers than the budget.
_INITIAL_SHARE = 0.5
_MIN_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 30.0, 3600.0
_STATUS_INTERVAL_SECONDS = 1.0


class _LlmJob(NamedTuple):
    session: Session
    future: Future[Agreement | None]
    posts_seen: int
    started_at: float


class LlmRounds(Closeable):
    """Without an LLM in `settings`, it sends nothing, and passes on the answers of the last one that this log had."""

    def __init__(self, log: Log, feeder: WindowFeeder, settings: Settings, clock: Clock, executor: Executor) -> None:
        self._log, self._strategy, self._clock, self._executor = log, feeder.named, clock, executor
        self._exit_stack = ExitStack()
        self._store = self._exit_stack.enter_context(AnswerStore(log))
        self._teacher: LlmTeacher | None = None
        stored = LLM_STATUS.read(log)
        self.status = stored and replace(stored, enabled=False, problem=None)
        if endpoint := check_llm_settings(settings):
            logger.info("%s", endpoint.format_notice(settings))
            teacher = LlmTeacher(endpoint, settings, log, self._store, feeder.named.encoder_loader, clock)
            self._teacher = self._exit_stack.enter_context(teacher)
            period = stored.budget_period if stored else "total" if feeder.checkpoint.sampled_until else "day"
            status = LlmStatus(
                model=endpoint.model, host=endpoint.host, budget=settings.llm_budget, budget_period=period
            )
            if stored and stored.model == endpoint.model:
                status = replace(
                    status, agreement=stored.agreement, held_out=stored.held_out, plateaued=stored.plateaued
                )
            self.status = status
        #: The running job, and the one that was started last.
        self._job: _LlmJob | None = None
        self._last_job: _LlmJob | None = None
        self._backoff_seconds, self._retry_at, self._counted_at = 0.0, -math.inf, -math.inf
        self._published_input: tuple[object, ...] = ()
        self._answer_count = 0
        self.refresh_answers()

    @property
    def is_teaching_files(self) -> bool:
        return bool(self._job and self.status and self.status.budget_period == "total")

    def close(self) -> None:
        if self._job:
            self._job.session.cancelled.set()
        self._exit_stack.close()

    def refresh_answers(self) -> None:
        """Apply deletions to the stored answers, and update the strategy's input and the status."""
        answers, strategy = self._store.refresh(), self._strategy
        if not self.status:
            return
        if self._published_input != (current_input := (answers, strategy.feedback, strategy.definitions)):
            self._published_input, model = current_input, self.status.model
            extend = partial(_extend_examples, answers, model, self._get_sampled_texts())
            strategy.llm_input = LlmInput(answers.revision and f"{answers.revision} {model}", extend)
            digests = compute_definition_digests(strategy.definitions).values()
            self._answer_count, self._counted_at = len(answers.list_answers(model, digests)), -math.inf
        if (now := self._clock.get_monotonic_time()) - self._counted_at >= _STATUS_INTERVAL_SECONDS:
            self.status, self._counted_at = self._count_usage(self.status), now

    def step(self, is_live: bool, is_awaited: bool, is_required: bool) -> None:
        """Collect a finished job, and start one that is due. With `is_required`, a failure raises `LlmError`."""
        if not (self._teacher and self.status):
            return
        if (is_live or is_awaited) and self.status.budget_period != (period := "day" if is_live else "total"):
            self.status = self._count_usage(replace(self.status, budget_period=period))
        if self._job and self._is_outdated(self._job, self.status):
            self._job.session.cancelled.set()
        self._collect_result(is_required)
        # Until the input is known, a failure could not be told to be fatal.
        is_input_known = is_live or is_awaited or len(self._strategy.buffer) > 0
        if not self._job and self._strategy.definitions and is_input_known and self._is_due(self.status, is_required):
            self._start_job(self._teacher, self.status)
            self._collect_result(is_required)

    def _is_outdated(self, job: _LlmJob, status: LlmStatus) -> bool:
        session = job.session
        is_daily = status.budget_period == "day"
        return (session.examples.definitions, session.budget.is_daily) != (self._strategy.definitions, is_daily)

    def _is_due(self, status: LlmStatus, is_required: bool) -> bool:
        now, last_job = self._clock.get_monotonic_time(), self._last_job
        if status.problem:
            return is_required or now >= self._retry_at
        if not last_job or last_job.session.cancelled.is_set() or self._is_outdated(last_job, status):
            return True
        new_count = self._strategy.posts_seen - last_job.posts_seen
        if status.budget_period == "total":
            return new_count > 0
        required_count = min(max(len(last_job.session.examples.unlabeled), _MIN_NEW_POSTS), _MAX_NEW_POSTS)
        has_waited = new_count >= required_count or now - last_job.started_at >= _ROUND_INTERVAL_SECONDS
        return has_waited and status.budget_used < self._create_budget(status).new_post_limit

    def _start_job(self, teacher: LlmTeacher, status: LlmStatus) -> None:
        self._strategy.import_dependencies()
        sampled_texts = self._get_sampled_texts()
        session = Session(
            self._strategy.build_examples(), self._create_budget(status), lambda text: text not in sampled_texts
        )
        started_at, lacks_agreement = self._clock.get_monotonic_time(), status.agreement is None and not self._last_job

        def run_session() -> Agreement | None:
            revision = self._store.read().revision
            teacher.run_session(session)
            is_changed = lacks_agreement or revision != self._store.read().revision
            return teacher.measure_agreement(session) if is_changed and not session.cancelled.is_set() else None

        future = self._executor(run_session, session.budget.is_daily)
        self._job = self._last_job = _LlmJob(session, future, self._strategy.posts_seen, started_at)

    def _collect_result(self, is_required: bool) -> None:
        if not (self._job and self._job.future.done() and self.status):
            return
        future, self._job, status = self._job.future, None, self.status
        try:
            if agreement := future.result():
                status = replace(
                    status,
                    agreement=agreement.score,
                    held_out=agreement.held_out_count,
                    plateaued=agreement.has_plateaued,
                )
        except (LogError, OSError):
            raise
        except Exception as error:  # The trainer must outlive a fault in teaching, as it does one in a refit.
            if is_required and isinstance(error, LlmError):
                raise
            self.status = replace(status, problem=str(error))
            self._schedule_retry(error, is_new=not status.problem)
        else:
            if status.problem:
                logger.info("The trainer is using the LLM again.")
            self.status, self._backoff_seconds = replace(status, problem=None), 0.0
        self._counted_at = -math.inf
        self.refresh_answers()

    def _schedule_retry(self, error: Exception, is_new: bool) -> None:
        if is_new:
            is_unexpected = not isinstance(error, LlmError)
            logger.warning(
                "The trainer goes on without the LLM, and will retry. %s", error, exc_info=is_unexpected and error
            )
        self._backoff_seconds = min(max(2 * self._backoff_seconds, _MIN_BACKOFF_SECONDS), _MAX_BACKOFF_SECONDS)
        retry_after_seconds = error.retry_after_seconds if isinstance(error, LlmError) else 0
        self._retry_at = self._clock.get_monotonic_time() + max(self._backoff_seconds, retry_after_seconds)

    def _create_budget(self, status: LlmStatus) -> Budget:
        if status.budget_period == "total":
            return Budget(self._log, TRAINER_USAGE["files"], status.budget)
        now = datetime.fromtimestamp(self._clock.get_time(), UTC)
        share = max((now.hour + 1) / 24, _INITIAL_SHARE if self._answer_count < status.budget else 0)
        return Budget(self._log, TRAINER_USAGE[now.date().isoformat()], status.budget, is_daily=True).release_share(
            share
        )

    def _count_usage(self, status: LlmStatus) -> LlmStatus:
        usages = TRAINER_USAGE.read(self._log).values()
        digests = compute_definition_digests(self._strategy.definitions).values()
        return replace(
            status,
            budget_used=self._create_budget(status).count_used(digests),
            posts=sum(usage.posts for usage in usages),
            prompt_tokens=sum(usage.prompt_tokens for usage in usages),
            completion_tokens=sum(usage.completion_tokens for usage in usages),
            answers=self._answer_count,
        )

    def _get_sampled_texts(self) -> set[str]:
        """Return the texts of people's random samples, which no model may learn, and no prompt may hold."""
        return {
            judged.post.text[:MAX_CHARACTERS] for judged in self._strategy.feedback.judged.values() if judged.sampled
        }


def _extend_examples(answers: AnswerSet, model: str, sampled_texts: set[str], examples: Examples) -> Examples:
    verdicts = answers.list_verdicts(examples.definitions, model)
    return extend_examples(
        examples, answers, model, [verdict for verdict in verdicts if verdict.post.text not in sampled_texts]
    )
