"""Sends a task's items in batches, a few at once, and adapts to the server's failures.

Only the HTTP calls run on other threads. Every charge and every write happens on the caller's.
"""

import math
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from tweetcat.errors import LlmError
from tweetcat.runtime.background import run_in_background
from tweetcat.runtime.clock import Clock
from tweetcat.training.llm.budget import Budget
from tweetcat.training.llm.messages import Outcome, Prompt, Reply
from tweetcat.training.llm.prompts import MalformedReplyError

MAX_CONCURRENCY = 4
#: The context that the instructions and a reply take, and the fewest bytes of JSON that a token usually covers.
_RESERVED_TOKENS, _BYTES_PER_TOKEN = 1_100, 3
_MIN_TASK_BYTES = 400
_MAX_TOKEN_FACTOR = 16
#: An item that got no answer is sent once more, in a batch that is smaller by this factor.
_RETRY_DIVISOR = 4
_MIN_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS, _MAX_RETRY_AFTER_SECONDS = 0.5, 8.0, 120.0
#: The number of consecutive failures after which the server counts as unusable.
_MAX_FAILURES = {Outcome.TIMED_OUT: 3, Outcome.UNREACHABLE: 4}
_DEFAULT_MAX_FAILURES = 8


@dataclass
class Limits:
    """The size of a request, as failures have reduced it."""

    max_task_bytes: int
    #: Divides a task's usual number of items in a batch.
    batch_divisor: int = 1
    #: Multiplies the usual `max_tokens`, since a reasoning model's thoughts count towards it.
    token_factor: int = 1

    def get_batch_size(self, usual_size: int, is_retry: bool) -> int:
        return max(usual_size // self.batch_divisor // (_RETRY_DIVISOR if is_retry else 1), 1)


@dataclass(kw_only=True)
class Item:
    is_retry: bool = False


ItemT = TypeVar("ItemT", bound=Item)


@dataclass(frozen=True)
class Request(Generic[ItemT]):
    items: list[ItemT]
    prompt: Prompt
    #: The definitions that it is charged to, if its items are posts.
    charged_digests: tuple[str, ...] = ()


class LlmTask(ABC, Generic[ItemT]):
    @abstractmethod
    def take_request(self, queue: deque[ItemT], limits: Limits) -> Request[ItemT] | None:
        """Remove at least one item from the front of `queue`. Return None if those are not to be sent."""

    @abstractmethod
    def store_reply(self, request: Request[ItemT], content: str) -> list[ItemT]:
        """Store the valid answers, and return the items that have none. Raises `MalformedReplyError`."""

    @abstractmethod
    def store_declined(self, items: list[ItemT]) -> None:
        """Record that the model will not answer `items`, so that they are not paid for again."""


class Dispatcher:
    def __init__(self, complete: Callable[[Prompt], Reply], host: str, context_tokens: int, clock: Clock) -> None:
        self._complete, self._host, self._clock = complete, host, clock
        self._limits = Limits((context_tokens - _RESERVED_TOKENS) * _BYTES_PER_TOKEN)
        self._concurrency, self._max_concurrency = 1, MAX_CONCURRENCY
        self._resume_at = -math.inf
        #: Consecutive failures. Requests that were already in flight at the latest one have an older generation.
        self._failure_count = self._generation = 0
        self._has_connected = False
        #: The type of the latest task, whether it has had a well-formed reply, and its latest failure.
        self._task_type: type | None = None
        self._has_valid_reply, self._last_detail = False, ""

    def run(self, task: LlmTask[ItemT], items: Iterable[ItemT], budget: Budget, cancelled: threading.Event) -> None:
        """Return when every item is answered, given up or over budget. Replies in flight are stored before an error."""
        queue = deque(items)
        if queue and type(task) is not self._task_type:
            # The first request goes alone, so that a wrong key, a refused parameter or a timeout costs only one.
            self._task_type, self._has_valid_reply, self._last_detail, self._concurrency = type(task), False, "", 1
        in_flight: dict[Future[Reply], tuple[Request[ItemT], int]] = {}
        error: LlmError | None = None
        while in_flight or (queue and not error and not cancelled.is_set()):
            delay_seconds = self._resume_at - self._clock.get_monotonic_time()
            can_send = queue and not error and not cancelled.is_set() and len(in_flight) < self._concurrency
            if can_send and delay_seconds <= 0:
                if request := task.take_request(queue, self._limits):
                    self._charge_request(request, budget, 1)
                    future = run_in_background("llm-request", partial(self._complete, request.prompt))
                    in_flight[future] = request, self._generation
            elif not in_flight:
                self._clock.wait(cancelled, delay_seconds)
            else:
                for future in wait(in_flight, return_when=FIRST_COMPLETED).done:
                    try:
                        queue.extendleft(reversed(self._handle_result(task, future, *in_flight.pop(future), budget)))
                    except LlmError as new_error:
                        error = error or new_error
        if error:
            self._failure_count, self._concurrency = 0, 1
            raise error

    def relax_limits(self) -> None:
        """Undo one reduction, so that a past overload does not limit a long-running trainer permanently."""
        self._limits.batch_divisor = max(self._limits.batch_divisor // 2, 1)
        self._max_concurrency = min(2 * self._max_concurrency, MAX_CONCURRENCY)

    def check_usable(self) -> None:
        """Raise `LlmError` if the latest type of task has had failures, and no well-formed reply."""
        if self._last_detail and not self._has_valid_reply:
            detail, self._last_detail = self._last_detail, ""
            raise self._make_error(detail)

    def _charge_request(self, request: Request[ItemT], budget: Budget, sign: int) -> None:
        if request.charged_digests:
            budget.charge_posts(sign * len(request.items), request.charged_digests)

    def _handle_result(
        self, task: LlmTask[ItemT], future: Future[Reply], request: Request[ItemT], generation: int, budget: Budget
    ) -> list[ItemT]:
        """Return the items to send again."""
        try:
            reply = future.result()
        except LlmError:
            self._charge_request(request, budget, -1)
            raise
        self._has_connected |= reply.outcome is not Outcome.UNREACHABLE
        if reply.is_billed:
            budget.add_tokens(reply.prompt_tokens, reply.completion_tokens)
        else:
            self._charge_request(request, budget, -1)
        if reply.outcome in (Outcome.COMPLETED, Outcome.DECLINED, Outcome.INVALID):
            return self._handle_answers(task, request, reply)
        self._last_detail = reply.detail
        if reply.outcome in (Outcome.BUSY, Outcome.TIMED_OUT, Outcome.UNREACHABLE):
            self._back_off(reply)
        if generation == self._generation:
            self._generation += 1
            self._shrink_requests(request, reply)
            self._count_failure(reply)
        return request.items

    def _handle_answers(self, task: LlmTask[ItemT], request: Request[ItemT], reply: Reply) -> list[ItemT]:
        unanswered = request.items
        if reply.outcome is Outcome.COMPLETED:
            try:
                unanswered = task.store_reply(request, reply.content)
                reply = Reply(Outcome.DECLINED, "the reply has no valid answer")
            except MalformedReplyError:
                reply = Reply(Outcome.INVALID, "the reply is not the JSON that was asked for")
        self._last_detail = reply.detail
        if reply.outcome is Outcome.DECLINED:
            self._has_valid_reply = True
            task.store_declined([item for item in unanswered if item.is_retry])
        if len(unanswered) < len(request.items):
            self._failure_count, self._concurrency = 0, min(self._concurrency + 1, self._max_concurrency)
        elif not request.items[0].is_retry:
            self._count_failure(reply)
        retried_items = [item for item in unanswered if not item.is_retry]
        for item in retried_items:
            item.is_retry = True
        return retried_items

    def _back_off(self, reply: Reply) -> None:
        if reply.outcome is Outcome.UNREACHABLE and not self._has_connected:
            raise LlmError(f"Cannot reach the LLM at {self._host} ({reply.detail}). Check --llm-url, and the server.")
        if reply.retry_after_seconds > _MAX_RETRY_AFTER_SECONDS:
            raise LlmError(
                f"The LLM at {self._host} asks for a wait of {reply.retry_after_seconds:,.0f} s ({reply.detail}).",
                reply.retry_after_seconds,
            )
        backoff_seconds = min(_MIN_BACKOFF_SECONDS * 2**self._failure_count, _MAX_BACKOFF_SECONDS)
        resume_at = self._clock.get_monotonic_time() + max(backoff_seconds, reply.retry_after_seconds)
        self._resume_at, self._concurrency = max(self._resume_at, resume_at), 1

    def _shrink_requests(self, request: Request[ItemT], reply: Reply) -> None:
        limits = self._limits
        if reply.outcome is Outcome.TIMED_OUT:  # A local server may be queueing the requests.
            self._max_concurrency = max(self._max_concurrency // 2, 1)
        if reply.outcome in (Outcome.TIMED_OUT, Outcome.TRUNCATED, Outcome.TOO_LONG) and len(request.items) > 1:
            limits.batch_divisor *= 2
        if reply.outcome is Outcome.TRUNCATED:
            limits.token_factor = min(4 * limits.token_factor, _MAX_TOKEN_FACTOR)
        if reply.outcome is Outcome.TOO_LONG:
            limits.token_factor = max(limits.token_factor // 2, 1)  # Some servers count `max_tokens` too.
            limits.max_task_bytes = max(len(request.prompt.task.encode()) * 2 // 3, _MIN_TASK_BYTES)

    def _count_failure(self, reply: Reply) -> None:
        self._failure_count += 1
        if self._failure_count >= _MAX_FAILURES.get(reply.outcome, _DEFAULT_MAX_FAILURES):
            raise self._make_error(reply.detail, reply.retry_after_seconds)

    def _make_error(self, detail: str, retry_after_seconds: float = 0.0) -> LlmError:
        return LlmError(
            f"The LLM at {self._host} gives no usable answer ({detail}). Check the server and --llm-model.",
            retry_after_seconds,
        )
