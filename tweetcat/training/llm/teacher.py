"""The rounds in which an LLM teaches. `train`, `evaluate`, `backtest`, the estimator and the trainer all run these."""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from tweetcat.control.erasure import exclude_deleted_copies
from tweetcat.control.llm.answers import Answer, LlmVerdict, compute_expansion_key
from tweetcat.control.llm.status import Agreement
from tweetcat.control.llm.store import AnswerStore
from tweetcat.errors import InsufficientDataError
from tweetcat.formatting import format_count
from tweetcat.log import Log
from tweetcat.log.base import Closeable
from tweetcat.models import Examples, Model
from tweetcat.models.categories.hashtags import make_fit_options
from tweetcat.runtime.clock import Clock
from tweetcat.settings import Settings
from tweetcat.training.encoder_loader import EncoderLoader
from tweetcat.training.llm.budget import Budget
from tweetcat.training.llm.dispatch import Dispatcher
from tweetcat.training.llm.endpoint import Endpoint
from tweetcat.training.llm.examples import extend_examples, quote_verdicts, select_quoted_verdicts
from tweetcat.training.llm.messages import Prompt, Reply
from tweetcat.training.llm.selection import measure_agreement, select_posts, shuffle_posts
from tweetcat.training.llm.tasks import POSTS_PER_REQUEST, CategoryCatalog, ExpandItem, ExpandTask, LabelItem, LabelTask

if TYPE_CHECKING:
    from tweetcat.training.llm.client import ChatClient

logger = logging.getLogger(__name__)

#: A round doubles the number of answers, and has at least this many posts.
_MIN_ROUND_SIZE = 100
#: A round on a live feed selects from the newest posts, and takes at most this share of them.
_LIVE_CANDIDATES, _MAX_LIVE_SHARE = 4_000, 1 / 3
#: The student that selects posts sees this many unlabelled ones, and no transformer, so that a round takes seconds.
_STUDENT_POOL_SIZE = 1_000


@dataclass(frozen=True)
class Session:
    """The input of one call of `LlmTeacher.run_session`."""

    #: The user's definitions, people's verdicts, and in `unlabeled` the posts that may be sent, oldest first.
    examples: Examples
    budget: Budget
    #: Whether a stored answer about this text may be used.
    is_usable_text: Callable[[str], bool]
    cancelled: threading.Event = field(default_factory=threading.Event)


class LlmTeacher(Closeable):
    """Use it from one thread at a time."""

    def __init__(
        self,
        endpoint: Endpoint,
        settings: Settings,
        log: Log,
        store: AnswerStore,
        encoders: EncoderLoader,
        clock: Clock,
    ) -> None:
        self._endpoint, self._settings, self._store, self._clock = endpoint, settings, store, clock
        self._encoders, self._exclude_deleted = encoders, partial(exclude_deleted_copies, log)
        self._client: ChatClient | None = None
        self._dispatcher = Dispatcher(self._complete_prompt, endpoint.host, settings.llm_context_tokens, clock)

    def close(self) -> None:
        if self._client:
            self._client.close()

    def run_session(self, session: Session) -> None:
        """Ask whatever is missing and within the budget. A daily budget gets one round. Raises `LlmError`."""
        catalog = CategoryCatalog(session.examples.definitions)
        self._dispatcher.relax_limits()
        self._expand_definitions(session, catalog)
        self._complete_answers(session, catalog)
        asked_texts: set[str] = set()
        while not session.cancelled.is_set() and (items := self._select_round(session, catalog, asked_texts)):
            asked_texts.update(item.post.text for item in items)
            self._request_labels(session, items, session.budget.new_post_limit)
            if session.budget.is_daily:
                break
        self._dispatcher.check_usable()

    def list_verdicts(self, session: Session) -> list[LlmVerdict]:
        verdicts = self._store.read().list_verdicts(session.examples.definitions, self._endpoint.model)
        return [verdict for verdict in verdicts if session.is_usable_text(verdict.post.text)]

    def build_examples(self, session: Session, verdicts: Sequence[LlmVerdict]) -> Examples:
        # Replies arrive in any order, which must not change the model.
        verdicts = sorted(verdicts, key=lambda verdict: verdict.post.text)
        return extend_examples(session.examples, self._store.read(), self._endpoint.model, verdicts)

    def measure_agreement(self, session: Session) -> Agreement | None:
        # The student learns people's verdicts, so a post that has one cannot be held out.
        judged_texts = {post.text for post, _ in session.examples.verdicts}
        verdicts = [verdict for verdict in self.list_verdicts(session) if verdict.post.text not in judged_texts]
        answered_texts = {verdict.post.text for verdict in verdicts}
        unlabeled = [post for post in session.examples.unlabeled if post.text not in answered_texts]
        session = replace(session, examples=replace(session.examples, unlabeled=unlabeled))
        return measure_agreement(verdicts, partial(self._fit_student, session))

    def _complete_prompt(self, prompt: Prompt) -> Reply:
        if not self._client:  # The dispatcher sends its first request alone.
            from tweetcat.training.llm.client import ChatClient

            self._client = ChatClient(self._endpoint, self._settings.llm_timeout_seconds, self._settings.seed)
        return self._client.request_completion(prompt)

    def _expand_definitions(self, session: Session, catalog: CategoryCatalog) -> None:
        model, expansions = self._endpoint.model, self._store.refresh().expansions
        names = [
            name for name, digest in catalog.digests.items() if compute_expansion_key(model, digest) not in expansions
        ]
        task = ExpandTask(catalog, self._store, model, self._settings.language)
        self._dispatcher.run(task, map(ExpandItem, names), session.budget, session.cancelled)

    def _complete_answers(self, session: Session, catalog: CategoryCatalog) -> None:
        """Ask about the newest answered posts again, for only the categories that are new or edited."""
        items = []
        for answer in self._list_answers(session, catalog)[::-1][: session.budget.limit]:
            if missing := {name: digest for name, digest in catalog.digests.items() if digest not in answer.labels}:
                items.append(LabelItem(answer.post, tuple(missing), answer.is_random, tuple(missing.values())))
        self._request_labels(session, sorted(items, key=lambda item: item.names), session.budget.limit)

    def _select_round(self, session: Session, catalog: CategoryCatalog, asked_texts: set[str]) -> list[LabelItem]:
        budget, examples, answers = session.budget, session.examples, self._list_answers(session, catalog)
        names, digests = tuple(catalog.digests), tuple(catalog.digests.values())
        # On files, answers from another input's budget count too.
        remaining = budget.new_post_limit - max(budget.count_used(digests), 0 if budget.is_daily else len(answers))
        known_texts = {answer.post.text for answer in answers} | {post.text for post, _ in examples.verdicts}
        known_texts |= asked_texts
        posts = {post.text: post for post in examples.unlabeled if post.text.strip() and post.text not in known_texts}
        candidates, count = list(posts.values()), min(remaining, max(len(answers), _MIN_ROUND_SIZE))
        if budget.is_daily:
            candidates = candidates[-_LIVE_CANDIDATES:]
            count = min(count, max(int(_MAX_LIVE_SHARE * len(candidates)), POSTS_PER_REQUEST))
        elif remaining >= len(candidates) or remaining - count < _MIN_ROUND_SIZE:
            count = remaining
        if count <= 0 or not (candidates := self._exclude_deleted(candidates)):
            return []
        student = self._fit_student(session, self.list_verdicts(session)) if count < len(candidates) else None
        drawn, chosen = select_posts(shuffle_posts(candidates, self._settings.seed), count, student)
        return [
            LabelItem(msgspec.structs.replace(post, fields=msgspec.UNSET), names, is_random, digests)
            for group, is_random in ((drawn, True), (chosen, False))
            for post in group
        ]

    def _list_answers(self, session: Session, catalog: CategoryCatalog) -> list[Answer]:
        answers = self._store.read().list_answers(self._endpoint.model, catalog.digests.values())
        return [answer for answer in answers if session.is_usable_text(answer.post.text)]

    def _request_labels(self, session: Session, items: list[LabelItem], limit: int) -> None:
        if not items:
            return
        if not session.budget.is_daily and limit > session.budget.count_used(items[0].charged_digests):
            logger.info("Asking the LLM about %s.", format_count(len(items), "post"))
        examples, model, always_label = session.examples, self._endpoint.model, self._settings.always_label
        quoted = select_quoted_verdicts(examples, self.list_verdicts(session))
        kept_texts = {post.text for post in self._exclude_deleted([post for post, _ in quoted])}
        catalog = CategoryCatalog(examples.definitions, quote_verdicts(examples.definitions, quoted, kept_texts))
        task = LabelTask(
            catalog, self._store, model, session.budget, limit, always_label, self._clock, self._exclude_deleted
        )
        self._dispatcher.run(task, items, session.budget, session.cancelled)

    def _fit_student(self, session: Session, verdicts: Sequence[LlmVerdict]) -> Model | None:
        from tweetcat.models.semantic.fitting import distill

        examples = self.build_examples(session, verdicts)
        unlabeled = shuffle_posts(examples.unlabeled, self._settings.seed)[-_STUDENT_POOL_SIZE:]
        encoders = self._encoders.load(static_only=True)._replace(transformer=None)
        options = replace(make_fit_options(self._settings), beta=1.0, min_precision=None)
        try:
            return distill(replace(examples, unlabeled=unlabeled), options, encoders)
        except InsufficientDataError:
            return None
