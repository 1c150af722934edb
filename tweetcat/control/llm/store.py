"""Answers and expansions in the feedback table, from which a deleted post's text can be removed."""

import threading
from collections.abc import Mapping, Sequence

from tweetcat.control.erasure import DeletionBatch, DeletionFollower, exclude_deleted_copies, exclude_deleted_examples
from tweetcat.control.llm.answers import Answer, AnswerSet, compute_answer_key
from tweetcat.control.store import (
    Changes,
    StoredMap,
    StoredValue,
    get_table_version,
    make_json_codec,
    read_snapshot,
    write_changes,
)
from tweetcat.log import Log, Position, TableName
from tweetcat.log.base import Closeable
from tweetcat.records import Post
from tweetcat.settings.categories import Definition
from tweetcat.settings.learning import MAX_LLM_BUDGET

_PREFIX = "llm/"
_ANSWERS = StoredMap(f"{_PREFIX}answer/", make_json_codec(Answer), TableName.FEEDBACK)
_EXPANSIONS = StoredMap(f"{_PREFIX}expansion/", make_json_codec(Definition), TableName.FEEDBACK)
_DELETIONS_POSITION = StoredValue("llm/deletions-read", make_json_codec(Position))
#: Beyond this, the oldest answers are dropped.
MAX_ANSWERS = MAX_LLM_BUDGET


class AnswerStore(Closeable):
    """A `TextStore` that any number of threads and processes may read and write."""

    def __init__(self, log: Log) -> None:
        self._log, self._lock = log, threading.RLock()
        self._deletions = DeletionFollower(log, self)
        self._answer_set = AnswerSet()
        self._entries: dict[str, bytes] = {}
        self._table_version: int | None = None

    def read(self) -> AnswerSet:
        """Return the stored answers. While they are unchanged, that is the same object."""
        with self._lock:
            if (version := get_table_version(self._log, TableName.FEEDBACK)) != self._table_version:
                if (entries := read_snapshot(self._log, _PREFIX, TableName.FEEDBACK)) != self._entries:
                    self._answer_set, self._entries = self._decode_entries(entries), entries
                self._table_version = version
            return self._answer_set

    def refresh(self) -> AnswerSet:
        """Erase the answers about deleted posts, and return the others."""
        with self._lock:
            if self.read().revision:
                self._deletions.apply()
            return self.read()

    def add_answers(self, answers: Sequence[Answer]) -> None:
        """Store `answers`, each merged with the stored answer of the same model about the same text."""
        with self._lock:
            stored, merged = self.read().answers, {}
            for answer in answers:
                key = compute_answer_key(answer.model, answer.post.text)
                labels = (stored[key].labels if key in stored else {}) | answer.labels
                merged[key] = Answer(answer.post, answer.model, labels, answer.is_random, answer.at)
            older_keys = [key for key in stored if key not in merged]
            expired_keys = older_keys[: max(len(older_keys) + len(merged) - MAX_ANSWERS, 0)]
            self._write(_ANSWERS.encode(merged) | _ANSWERS.encode(dict.fromkeys(expired_keys)))
            # Checking after the write also covers a deletion that another process applies meanwhile.
            self._write(_ANSWERS.encode(dict.fromkeys(self._find_deleted_keys(merged))))

    def add_expansions(self, expansions: Mapping[str, Definition]) -> None:
        self._write(_EXPANSIONS.encode(expansions))

    def get_deletions_position(self) -> Position | None:
        return _DELETIONS_POSITION.read(self._log)

    def erase(self, deletions: DeletionBatch) -> list[Post]:
        with self._lock:
            answer_set = self.read()
            keys = {key for key, answer in answer_set.answers.items() if deletions.covers(answer.post)}
            changes: Changes = {}
            if deletions.needs_full_check:
                keys.update(self._find_deleted_keys(answer_set.answers))
                # A model may reword a definition's example only slightly.
                kept = exclude_deleted_examples(self._log, answer_set.expansions)
                changes = _EXPANSIONS.encode(
                    {key: kept[key] for key in kept if kept[key] != answer_set.expansions[key]}
                )
            self._write(changes | _ANSWERS.encode(dict.fromkeys(keys)))
            _DELETIONS_POSITION.write(self._log, deletions.position)
            return [answer_set.answers[key].post for key in keys]

    def close(self) -> None:
        with self._lock:
            self._deletions.close()

    def _find_deleted_keys(self, answers: Mapping[str, Answer]) -> list[str]:
        kept_posts = exclude_deleted_copies(self._log, [answer.post for answer in answers.values()])
        kept_identities = set(map(id, kept_posts))
        return [key for key, answer in answers.items() if id(answer.post) not in kept_identities]

    def _decode_entries(self, entries: Mapping[str, bytes]) -> AnswerSet:
        answers = {key: answer for key, answer in self._answer_set.answers.items() if _ANSWERS[key].key in entries}
        answers |= _ANSWERS.decode({key: data for key, data in entries.items() if data != self._entries.get(key)})
        return AnswerSet(
            dict(sorted(answers.items(), key=lambda item: (item[1].at, item[0]))), _EXPANSIONS.decode(entries)
        )

    def _write(self, changes: Changes) -> None:
        if changes:
            write_changes(self._log, changes, TableName.FEEDBACK)
