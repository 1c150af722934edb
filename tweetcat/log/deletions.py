"""Which records a deletion covers. Both back ends and every other store of text decide it here."""

import time
from collections.abc import Container, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from tweetcat.log.base import Tombstones, Topic
from tweetcat.log.dead_letters import extract_payload_ids, get_letter_id, get_tombstone_id
from tweetcat.log.fingerprints import compute_copy_fingerprints, compute_original_fingerprints, has_retweet_prefix
from tweetcat.log.quotes import parse_quotes, remove_quotes
from tweetcat.records import DeadLetter, Deletion, Post, decode_records

_ALERT_QUOTES_FIELD = "examples"


class Subjects(NamedTuple):
    """The ids and the authors whose deletion covers a post or a record."""

    ids: Sequence[str]
    authors: Sequence[str] = ()
    created_at: datetime | None = None


class PostHeader(msgspec.Struct, gc=False):
    """The fields of a post that its deletion depends on. Another program's record may lack any of them."""

    id: str | None = None
    source: str = "file"
    text: str = ""
    created_at: datetime | None = None
    author_id: str | None = None
    original_id: str | None = None
    original_author_id: str | None = None


_decode_header = msgspec.json.Decoder(PostHeader).decode


def parse_post_header(value: bytes | None) -> PostHeader:
    try:
        return _decode_header(value or b"")
    except (ValueError, RecursionError):
        return PostHeader()


def is_covered_by_deletion(created_at: datetime | None, deleted_at: float) -> bool:
    """Whether a post was written by the time its author was deleted, in Unix seconds. One with no time counts.

    >>> [is_covered_by_deletion(at, 86_400) for at in (datetime(1970, 1, 1), datetime(1970, 1, 3), None)]
    [True, False, True]
    """
    return created_at is None or created_at.replace(tzinfo=created_at.tzinfo or UTC).timestamp() <= deleted_at


def get_post_subjects(post: Post | PostHeader) -> Subjects:
    """A retweet is covered with its original, which is identified by its text where the feed gave no id."""
    ids, authors = [post.id] if post.id else [], [post.author_id] if post.author_id else []
    if post.original_id:
        ids.append(post.original_id)
    elif has_retweet_prefix(post.text):
        ids += compute_copy_fingerprints(post.text)
    if post.original_author_id:
        authors.append(post.original_author_id)
    return Subjects(ids, authors, post.created_at)


def collect_fingerprints(deleted_posts: Iterable[Post | PostHeader]) -> set[str]:
    """Return the fingerprints to erase with these posts. A retweet has none, since its original may remain."""
    originals = (post for post in deleted_posts if not (post.original_id or has_retweet_prefix(post.text)))
    return {fingerprint for post in originals for fingerprint in compute_original_fingerprints(post.text)}


def list_implied_deletions(
    erased_posts: Iterable[Post | PostHeader], ids: Container[str], authors: Mapping[str, float]
) -> list[Deletion]:
    """Return a deletion for each erased post that the deletions of `ids` and `authors` do not name by themselves.

    Those are retweets, and a deleted author's posts that are dated after the deletion although they preceded it.
    """
    times = {author: min(deleted_at, time.time()) for author, deleted_at in authors.items()}
    return [
        Deletion(id=post.id, source=post.source, author_id=post.author_id)
        for post in erased_posts
        if post.id and post.id not in ids
        if post.author_id not in times or not is_covered_by_deletion(post.created_at, times[post.author_id])
    ]


def parse_record_subjects(topic: str, value: bytes | None) -> Subjects:
    """Return the subjects of a dead letter if `topic` holds those, and otherwise of a post."""
    if topic != Topic.DEAD_LETTERS:
        return get_post_subjects(parse_post_header(value))
    if not (letter := next(decode_records([value], DeadLetter), None)):
        return Subjects(())
    ids, authors = extract_payload_ids(letter.payload or "")
    return Subjects([get_tombstone_id(get_letter_id(letter)), *ids], authors)


def find_covered_indices(tombstones: Tombstones, items: Sequence[Subjects]) -> set[int]:
    erased_ids = tombstones.get_erased_ids({name for item in items for name in item.ids})
    erasure_times = tombstones.get_author_erasure_times({author for item in items for author in item.authors})
    if not (erased_ids or erasure_times):
        return set()
    return {
        index
        for index, (ids, authors, created_at) in enumerate(items)
        if not erased_ids.isdisjoint(ids)
        or any(is_covered_by_deletion(created_at, erasure_times[name]) for name in authors if name in erasure_times)
    }


def redact_records(tombstones: Tombstones, topic: Topic, values: Sequence[bytes | None]) -> dict[int, bytes | None]:
    """Return, by index, what replaces each record that holds deleted text: None, or an alert without the quote."""
    if topic in (Topic.POSTS, Topic.LABELED, Topic.DEAD_LETTERS):
        return dict.fromkeys(
            find_covered_indices(tombstones, [parse_record_subjects(topic, value) for value in values])
        )

    def is_deleted(quote: bytes) -> bool:
        return bool(find_covered_indices(tombstones, [parse_record_subjects(topic, quote)]))

    return {
        index: remove_quotes(value, _ALERT_QUOTES_FIELD, is_deleted)
        for index, value in enumerate(values if topic == Topic.ALERTS else ())
        if value and any(map(is_deleted, parse_quotes(value, _ALERT_QUOTES_FIELD)))
    }
