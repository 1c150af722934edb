"""The filtered stream, within a budget."""

import logging
from collections.abc import Mapping
from typing import Annotated

import msgspec

from tweetcat.control.checkpoints import get_accuracy_caveat_store
from tweetcat.errors import FeedError
from tweetcat.io.sources import parse_lines
from tweetcat.io.sources.chunks import Chunk
from tweetcat.records import make_dead_letter
from tweetcat.runtime.clock import Clock
from tweetcat.settings import Settings
from tweetcat_collector.live import LiveFeed
from tweetcat_collector.steps import Step
from tweetcat_collector.x.api import FIELDS, LineTooLongError, Stream, get_bearer_token, make_error, parse_problem
from tweetcat_collector.x.checkpoint import CHECKPOINT_STORE, StreamCheckpoint
from tweetcat_collector.x.rules import build_rules, install_rules
from tweetcat_collector.x.search import Search

logger = logging.getLogger(__name__)

_DOLLARS_PER_POST = 0.005
_MIN_TRAINING_POSTS = 200


class _Data(msgspec.Struct):
    id: Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,19}$")]


class _StreamLine(msgspec.Struct):
    data: _Data


_decode_line = msgspec.json.Decoder(_StreamLine).decode


def _parse_post_id(line: bytes) -> int | None:
    try:
        return int(_decode_line(line).data.id)
    except (ValueError, RecursionError):
        return None


class XFeed(LiveFeed):
    title = "X"

    def __init__(self, settings: Settings, state: Mapping[str, bytes], clock: Clock) -> None:
        super().__init__(settings, clock)
        self._token = get_bearer_token(settings)
        self._checkpoint = CHECKPOINT_STORE.decode(state) or StreamCheckpoint()
        self._rules = build_rules(settings)
        self._rules_installed = False
        self._stream = Stream(settings, self._on_connect, self._on_line)
        self._search = Search(settings, self._rules, self._checkpoint, self._deliver, self._save_caveat, clock)
        if self._remaining_budget <= 0:
            raise FeedError(self._format_budget_spent())
        self._log_budget()

    @classmethod
    def check(cls, settings: Settings) -> None:
        get_bearer_token(settings)
        build_rules(settings)

    @property
    def budget(self) -> tuple[int, int]:
        return self._checkpoint.spent_count, self._settings.budget

    @property
    def _remaining_budget(self) -> int:
        return self._settings.budget - self._checkpoint.spent_count

    def _log_budget(self) -> None:
        logger.info(
            f"X bills for every post. {self._remaining_budget:,} of the budget's {self._settings.budget:,} are left, "
            f"about ${self._remaining_budget * _DOLLARS_PER_POST:,.2f}; --budget changes it. The budget is "
            f"{'enough' if self._settings.budget >= _MIN_TRAINING_POSTS else 'not enough'} to train on: "
            f"a first model needs about {_MIN_TRAINING_POSTS} hashtagged posts."
        )
        if self._settings.rules or not self._settings.off_topic_share:
            logger.warning("Unless your rules also bring off-topic posts, live precision will look better than it is.")
        else:
            logger.info(f"{self._settings.off_topic_share:.0%} of it buys off-topic posts, to learn 'no label' from.")

    def _format_budget_spent(self) -> str:
        spent_count = self._checkpoint.spent_count
        return f"The budget is spent: X has sent {spent_count:,} posts. To continue, give a larger --budget."

    def _listen(self) -> None:
        if not self._rules_installed:
            install_rules(self._stream, self._rules)
            self._rules_installed = True
        try:
            self._stream.filter(tweet_fields=FIELDS)
        except LineTooLongError as error:
            self._emit(Step(Chunk(dead_letters=[make_dead_letter(error.prefix, str(error), file="x")])))
            raise
        logger.info(self._format_budget_spent())

    def _on_connect(self) -> None:
        logger.info("Connected to X.")
        self._search.record_connection()
        self._deliver([], True)
        self._search.run_due_searches()

    def _on_line(self, line: bytes) -> None:
        if line and b'"data"' not in line and (problem := parse_problem(line, self._token)):
            raise make_error(200, problem)
        self._record_event()
        self._deliver([line] if line else [], True)
        self._search.run_due_searches()

    def _save_caveat(self, caveat: str | None) -> None:
        self._emit(Step(state=get_accuracy_caveat_store("x").encode(caveat)))

    def _deliver(self, lines: list[bytes], matches_rules: bool) -> None:
        new_lines = []
        for line in lines:
            post_id = _parse_post_id(line)
            if self._checkpoint.record_post(post_id):
                new_lines.append(line)
            if post_id and matches_rules:
                self._checkpoint.advance(post_id, self._clock.get_time())
        self._emit(Step(parse_lines(new_lines, "x", self._settings.keep_columns), self._checkpoint.encode()))
        if self._remaining_budget <= 0:
            self._stream.disconnect()
