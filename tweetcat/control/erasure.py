"""The deletion mechanism. The log is the only record of what is deleted, and every other store of text follows it.

A store has two duties. It passes text through an `exclude_deleted_*` function before storing it, and it implements
`TextStore`, which a `DeletionFollower` drives: in the store's service while that runs, and otherwise in `forget`.
"""

import math
import re
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, Self, TypeVar

import msgspec

from tweetcat.control.erased_hashtags import add_candidate_hashtags
from tweetcat.control.store import StoredMap, make_json_codec
from tweetcat.log import Log, Position, Reader, Topic
from tweetcat.log.base import Closeable
from tweetcat.log.dead_letters import get_tombstone_id
from tweetcat.log.deletions import (
    Subjects,
    collect_fingerprints,
    find_covered_indices,
    get_post_subjects,
    is_covered_by_deletion,
)
from tweetcat.log.fingerprints import compute_copy_fingerprints
from tweetcat.records import Deletion, Post, decode_records, encode
from tweetcat.settings.categories import Definition

T = TypeVar("T")
PostT = TypeVar("PostT", bound=Post)

#: By the id of each dead letter that `replay` has settled, the ids of the posts that its payload gave.
SETTLED_LETTERS = StoredMap("settled-letters/", make_json_codec(list[str]))

_BATCH_RECORDS = 20_000
_FULL_CHECK_INTERVAL_SECONDS = 60
_PLATFORM_ID = re.compile(r"at://.+|\d{15,}")


@dataclass(frozen=True)
class DeletionBatch:
    ids: set[str]
    #: When each author was deleted, in Unix seconds.
    authors: dict[str, float]
    #: The position in the deletions topic after this batch.
    position: Position = field(default_factory=dict)
    #: Whether a store of copies is to pass them all through `exclude_deleted_copies`, since `ids` cannot identify them.
    #: A live feed deletes continuously, so for its deletions this is true once a minute.
    needs_full_check: bool = True

    @classmethod
    def from_deletions(cls, deletions: Sequence[Deletion]) -> Self:
        """An author's deletion that has no time is given infinity, which the log replaces by the present."""
        authors: dict[str, float] = {}
        for deletion in deletions:
            if deletion.id is None and (author := deletion.author_id):
                authors[author] = max(authors.get(author, 0), deletion.at.timestamp() if deletion.at else math.inf)
        return cls({deletion.id for deletion in deletions if deletion.id is not None}, authors)

    def add_copies(self, deleted_posts: Collection[Post]) -> Self:
        """Return a batch that also covers the retweets that refer to `deleted_posts` by id or by text."""
        return replace(self, ids=self.ids | collect_fingerprints(deleted_posts) | {post.id for post in deleted_posts})

    def covers(self, post: Post) -> bool:
        ids, authors, created_at = get_post_subjects(post)
        return not self.ids.isdisjoint(ids) or any(
            is_covered_by_deletion(created_at, self.authors[author]) for author in authors if author in self.authors
        )


class TextStore(Protocol):
    def get_deletions_position(self) -> Position | None:
        """Return the position that `erase` stored last, or None to start from the oldest deletion."""

    def erase(self, deletions: DeletionBatch) -> Iterable[Post]:
        """Remove the posts that `deletions` covers, store its position with or after that, and return the posts."""


class DeletionFollower(Closeable):
    """Applies the deletions topic to one store, each deletion at least once."""

    def __init__(self, log: Log, store: TextStore) -> None:
        self._log, self._store = log, store
        self._reader: Reader | None = None
        self._full_check_at = -math.inf

    def apply(self) -> list[Post]:
        """Apply the deletions that the log holds now, and return the posts that the store removed."""
        reader = self._reader = self._reader or self._log.reader(Topic.DELETIONS, self._store.get_deletions_position())
        removed_posts: list[Post] = []
        try:
            remaining = reader.lag()  # A live feed appends continuously, so the loop is bounded by the initial lag.
            while remaining > 0 and reader.lag():
                batch = reader.read(_BATCH_RECORDS, timeout=1)
                remaining -= max(len(batch), 1)
                removed_posts += self._apply_batch(list(decode_records(batch.values, Deletion)), reader.position)
        except BaseException:
            self.close()  # The next call resumes from the store's position, so it skips no deletion.
            raise
        return removed_posts

    def close(self) -> None:
        if self._reader:
            self._reader.close()
        self._reader = None

    def _apply_batch(self, deletions: list[Deletion], position: Position) -> list[Post]:
        requested, now = DeletionBatch.from_deletions(deletions), time.monotonic()
        # Another program may have written to the topic, without erasing.
        erase_missing_ids(self._log, requested.ids)
        erasure_times = self._log.get_author_erasure_times(requested.authors)
        if missing := {
            author: deleted_at
            for author, deleted_at in requested.authors.items()
            if author not in erasure_times or erasure_times[author] < deleted_at <= time.time()
        }:
            self._log.erase_authors(missing)
            erasure_times |= self._log.get_author_erasure_times(missing)
        is_routine = all(deletion.source == "bluesky" and deletion.reason != "requested" for deletion in deletions)
        if needs_full_check := not is_routine or now >= self._full_check_at:
            self._full_check_at = now + _FULL_CHECK_INTERVAL_SECONDS
        removed_posts = list(
            self._store.erase(DeletionBatch(requested.ids, erasure_times, dict(position), needs_full_check))
        )
        # The log lacks the fingerprints of a post that it no longer holds, and Kafka cannot look a post up.
        erase_missing_ids(self._log, collect_fingerprints(removed_posts))
        add_candidate_hashtags(self._log, removed_posts)
        return removed_posts


def erase_from_log(log: Log, deletions: DeletionBatch) -> list[Post]:
    """Record the tombstones, and return the posts that the log removed. Append the deletions' records afterwards."""
    # An author's deletion that is read again must not erase what they have written since.
    erasure_times = log.get_author_erasure_times(deletions.authors)
    authors = {name: at for name, at in deletions.authors.items() if at > erasure_times.get(name, -math.inf)}
    posts = list(decode_records([*log.erase(list(deletions.ids)), *log.erase_authors(authors)], Post))
    add_candidate_hashtags(log, posts)
    return posts


def delete_posts(log: Log, deletions: Sequence[Deletion]) -> list[Post]:
    """Erase `deletions` from the log and append them for the other stores. Returns the posts that the log removed."""
    with log.open_writer("forget") as writer:
        requested = DeletionBatch.from_deletions(deletions)
        posts = erase_from_log(log, requested)
        # The broken payload that a replayed post came from need not show its id.
        ids, settled = requested.ids | {post.id for post in posts}, SETTLED_LETTERS.read(log)
        log.erase([get_tombstone_id(name) for name, post_ids in settled.items() if not ids.isdisjoint(post_ids)])
        for start in range(0, len(deletions), _BATCH_RECORDS):
            batch = deletions[start : start + _BATCH_RECORDS]
            writer.append({Topic.DELETIONS: [(deletion.id, encode(deletion)) for deletion in batch]})
    return posts


def exclude_deleted_posts(log: Log, posts: Sequence[PostT]) -> list[PostT]:
    """Return the posts that no deletion covers, however old."""
    return _exclude_covered(log, posts, map(get_post_subjects, posts))


def exclude_deleted_copies(log: Log, posts: Sequence[PostT]) -> list[PostT]:
    """Like `exclude_deleted_posts`, for coded rows: one that lacks a platform's id is also matched by its text.

    A row that the log still holds, with its id and text, is another post that has the same text.
    """
    kept_identities = set(map(id, _exclude_covered(log, posts, map(_get_copy_subjects, posts))))
    if text_matches := exclude_deleted_posts(log, [post for post in posts if id(post) not in kept_identities]):
        records = log.find_posts([post.id for post in text_matches]) or []
        stored_texts = {post.id: post.text for post in decode_records(records, Post)}
        kept_identities |= {id(post) for post in text_matches if stored_texts.get(post.id, "").startswith(post.text)}
    return [post for post in posts if id(post) in kept_identities]


def exclude_deleted_examples(log: Log, definitions: Mapping[str, Definition]) -> dict[str, Definition]:
    """Return `definitions` without the entries of `examples` and `exclude` that are the text of a deleted post."""
    texts = [text for definition in definitions.values() for text in (*definition.examples, *definition.exclude)]
    kept_texts = set(_exclude_covered(log, texts, (Subjects(compute_copy_fingerprints(text)) for text in texts)))
    return {
        name: msgspec.structs.replace(
            definition,
            examples=tuple(text for text in definition.examples if text in kept_texts),
            exclude=tuple(text for text in definition.exclude if text in kept_texts),
        )
        for name, definition in definitions.items()
    }


def find_settled_letters(log: Log, letter_ids: Iterable[str]) -> set[str]:
    """Return the ids of the dead letters that have been replayed, or erased with their post."""
    ids_by_tombstone = {get_tombstone_id(letter_id): letter_id for letter_id in letter_ids}
    replayed_ids = SETTLED_LETTERS.read(log).keys() & ids_by_tombstone.values() if ids_by_tombstone else set()
    return replayed_ids | {ids_by_tombstone[name] for name in get_erased_ids(log, ids_by_tombstone.keys())}


def erase_missing_ids(log: Log, ids: set[str]) -> None:
    if missing_ids := ids - get_erased_ids(log, ids):
        log.erase(list(missing_ids))


def get_erased_ids(log: Log, ids: Collection[str]) -> set[str]:
    return tombstones.get_erased_ids(ids) if ids and (tombstones := log.get_tombstones()) else set()


def _get_copy_subjects(post: Post) -> Subjects:
    subjects = get_post_subjects(post)
    if _PLATFORM_ID.fullmatch(post.id):
        return subjects
    return subjects._replace(ids=[*subjects.ids, *compute_copy_fingerprints(post.text)])


def _exclude_covered(log: Log, items: Sequence[T], subjects: Iterable[Subjects]) -> list[T]:
    """`subjects` is consumed only if the log has a tombstone."""
    if not items or not (tombstones := log.get_tombstones()):
        return list(items)
    covered_indices = find_covered_indices(tombstones, list(subjects))
    return [item for index, item in enumerate(items) if index not in covered_indices]
