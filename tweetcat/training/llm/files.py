"""An LLM teacher for the commands that work on files. They keep its answers in the log, as the trainer does."""

import logging
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from hashlib import blake2b

from tweetcat.control.feedback import make_post_from_text
from tweetcat.control.llm.store import AnswerStore
from tweetcat.control.llm.usage import INPUT_USAGE
from tweetcat.formatting import format_count
from tweetcat.log.base import Closeable
from tweetcat.log.existing import open_log_preserving_retention
from tweetcat.models import Examples
from tweetcat.records import Post
from tweetcat.runtime.clock import SYSTEM_CLOCK
from tweetcat.settings import Settings
from tweetcat.settings.categories import Definition, check_category_count
from tweetcat.training.buffer import truncate_post
from tweetcat.training.encoder_loader import EncoderLoader
from tweetcat.training.llm.budget import Budget
from tweetcat.training.llm.endpoint import Endpoint, check_llm_settings
from tweetcat.training.llm.teacher import LlmTeacher, Session

logger = logging.getLogger(__name__)


class FileTeacher(Closeable):
    """Spends one budget on one input, over any number of fits. `posts` identify the input."""

    def __init__(self, endpoint: Endpoint, settings: Settings, posts: Iterable[Post]) -> None:
        logger.info("%s", endpoint.format_notice(settings))
        with ExitStack() as exit_stack:
            log = exit_stack.enter_context(open_log_preserving_retention(settings))
            store = exit_stack.enter_context(AnswerStore(log))
            encoders = EncoderLoader(settings, SYSTEM_CLOCK)
            self._teacher = exit_stack.enter_context(LlmTeacher(endpoint, settings, log, store, encoders, SYSTEM_CLOCK))
            self._budget = Budget(log, INPUT_USAGE[_compute_scope(endpoint.model, posts)], settings.llm_budget)
            self._initial_usage = self._budget.read_usage()
            self._exit_stack = exit_stack.pop_all()
        #: The texts that fits have been offered. The log may also hold answers about test rows, or about later posts.
        self._texts: set[str] = set()
        self._session: Session | None = None

    def close(self) -> None:
        self._exit_stack.close()

    def add_answers(self, examples: Examples, budget_share: float = 1.0) -> Examples:
        """Return `examples` as the LLM has extended them, having used at most `budget_share` of the budget so far."""
        self._texts.update(post.text for post in examples.unlabeled)
        self._session = session = Session(examples, self._budget.release_share(budget_share), self._texts.__contains__)
        self._teacher.run_session(session)
        return self._teacher.build_examples(session, self._teacher.list_verdicts(session))

    def format_summary(self) -> str:
        usage, initial = self._budget.read_usage(), self._initial_usage
        post_count = usage.posts - initial.posts
        answer_count = len(self._teacher.list_verdicts(self._session)) if self._session else 0
        summary = (
            f"The LLM was sent {format_count(post_count, 'post')}, for {usage.prompt_tokens - initial.prompt_tokens:,} "
            f"prompt and {usage.completion_tokens - initial.completion_tokens:,} completion tokens. "
            f"The model learns from {format_count(answer_count, 'stored answer')}."
        )
        if (lost_count := min(usage.posts, self._budget.limit) - answer_count) > 0:
            summary += f" {lost_count:,} of the budget went on retries, or on posts that got no answer."
        agreement = self._teacher.measure_agreement(self._session) if self._session and post_count else None
        return f"{summary} {agreement.format_text()}" if agreement else summary


def add_llm_answers(examples: Examples, settings: Settings, quote_rows: bool = True) -> Examples:
    """Return `examples` with the LLM's expansions and answers, or unchanged if none is set. Raises `LlmError`.

    Without `quote_rows`, no coded row affects the answers, so those rows can be cross-validated.
    """
    if not (endpoint := check_llm_settings(settings)):
        return examples
    if settings.method not in (None, "semantic"):
        logger.warning("The LLM is not used, since only the semantic method can learn from it.")
        return examples
    definitions = dict.fromkeys(examples.list_categories(), Definition()) | dict(examples.definitions)
    check_category_count(len(definitions))
    # A deletion finds a post that has no id by its text.
    posts = [truncate_post(post if post.id else make_post_from_text(post.text)) for post in examples.unlabeled]
    known = replace(examples, definitions=definitions, unlabeled=posts)
    with FileTeacher(endpoint, settings, posts) as teacher:
        extended = teacher.add_answers(known if quote_rows else replace(known, posts=[], labels=[], weights=None))
        logger.info("%s", teacher.format_summary())
    return replace(extended, posts=examples.posts, labels=examples.labels, weights=examples.weights)


def _compute_scope(model: str, posts: Iterable[Post]) -> str:
    digest = blake2b(model.encode(), digest_size=12)
    for text in sorted({post.text for post in posts}):
        digest.update(text.encode())
    return digest.hexdigest()
