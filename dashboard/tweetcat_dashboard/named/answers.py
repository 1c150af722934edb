"""An LLM's answers that no person has overridden, and those with which the named model disagrees."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import msgspec
import numpy as np

from tweetcat.control.feedback import Feedback, Verdict
from tweetcat.control.feedback.annotators import ANSWERED_TEXT_LENGTH, list_llm_verdicts
from tweetcat.control.llm.answers import AnswerSet
from tweetcat.labeling import ActiveModels
from tweetcat.records import Post
from tweetcat.storage.named_model import NamedModel
from tweetcat.trends.active import ActiveScorer
from tweetcat_dashboard.history.tables import ANY_BLOCK, hash_id

#: Only the latest answers are compared with the model, which bounds the time of a request.
_MAX_COMPARED_ANSWERS = 5_000


class LlmAnswers:
    """An immutable view of one `Feedback` and one `AnswerSet`."""

    def __init__(self, feedback: Feedback, answer_set: AnswerSet) -> None:
        self.feedback, self.answer_set = feedback, answer_set

    @cached_property
    def counts(self) -> Counter[tuple[str, bool]]:
        """The number of texts by category and answer."""
        return Counter(
            (name, verdict.labels[name]) for verdicts in self._by_text.values() for name, verdict in verdicts.items()
        )

    def get_post_verdicts(self, post: Post) -> dict[str, Verdict]:
        """Return the latest answer about the text of `post`, by category."""
        return self._by_text.get(post.text[:ANSWERED_TEXT_LENGTH], {})

    def iter_disagreements(self, db: sqlite3.Connection, named: NamedModel | None, name: str) -> Iterator[int]:
        """Yield the `seq` of each retained post on which the model contradicts the LLM, most confident model first."""
        verdicts = [by_name[name] for by_name in self._by_text.values() if name in by_name][-_MAX_COMPARED_ANSWERS:]
        scorer = ActiveScorer(ActiveModels(named=named), self.feedback.categories)
        if not (verdicts and named and name in scorer.named_categories):
            return
        margins = (
            scorer.compute_scores([verdict.post for verdict in verdicts], [name])[:, 0] - named.stored.model.cutoff
        )
        for index in np.argsort(-np.abs(margins), kind="stable").tolist():
            if (margins[index] >= 0) != verdicts[index].labels[name]:
                yield from _find_seqs(db, verdicts[index].post)

    @cached_property
    def _by_text(self) -> dict[str, dict[str, Verdict]]:
        by_text: dict[str, dict[str, Verdict]] = {}
        for verdict in list_llm_verdicts(self.feedback, self.answer_set):
            by_text.setdefault(verdict.post.text, {}).update(dict.fromkeys(verdict.labels, verdict))
        return by_text


def _find_seqs(db: sqlite3.Connection, post: Post) -> list[int]:
    """Return the `seq` of the retained post with the id and the text of `post`, if there is one."""
    rows = db.execute(f"SELECT seq, record FROM posts WHERE {ANY_BLOCK} AND key = ?", [hash_id(post.id)])
    return [seq for seq, record in rows if msgspec.json.decode(record, type=Post).text.startswith(post.text)][:1]
