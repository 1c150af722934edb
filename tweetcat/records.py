"""The records on the public topics, which the commands also print."""

import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal, TypeVar

import msgspec

SCHEMA = 1
MAX_RECORD_BYTES = 256 * 1024

Record = TypeVar("Record")


class Post(msgspec.Struct, kw_only=True, gc=False):
    """A post. Its text is unescaped, its hashtags are case-folded without `#`, and its time is in UTC."""

    schema: int = SCHEMA
    id: str
    source: str = "file"
    text: str
    created_at: datetime | None = None
    author_id: str | None = None
    hashtags: tuple[str, ...] = ()
    #: The author's own content warnings, such as Bluesky's `porn`. A record that has none lacks the field.
    content_labels: tuple[str, ...] | msgspec.UnsetType = msgspec.UNSET
    #: The declared or detected ISO 639 code. It is unset if unknown, and None only where another producer wrote null.
    language: str | msgspec.UnsetType | None = msgspec.UNSET
    #: The id and the author of the post that this one retweets or boosts. Deleting either deletes this post too.
    original_id: str | msgspec.UnsetType = msgspec.UNSET
    original_author_id: str | msgspec.UnsetType = msgspec.UNSET
    #: When the feed reported this version, if it is an edit of a Bluesky post.
    edited_at: datetime | msgspec.UnsetType = msgspec.UNSET
    #: The user's own columns, by name or dotted path, as JSON values. It is unset unless `keep_columns` names some.
    fields: dict[str, Any] | msgspec.UnsetType = msgspec.UNSET
    #: The file that a row was collected from, if its id is only unique within that file.
    file: str | msgspec.UnsetType = msgspec.UNSET


class Evidence(msgspec.Struct, gc=False):
    """One reason for a label. Weights compare within a label, and more is stronger."""

    kind: Literal["word", "author", "trend", "similar", "name"]
    value: str
    weight: float


class Label(msgspec.Struct, omit_defaults=True, gc=False):
    label: str
    score: float
    origin: Literal["hashtag", "text"] = msgspec.field(name="from")
    evidence: list[Evidence] | None = None
    #: True for a named category, whose score is the chance that the post is about it. Other labels lack the field.
    named: bool = False


class LabeledPost(Post, kw_only=True, gc=False):
    """A post with its labels, best first. `model` is None while the pipeline warms up."""

    model: str | None
    #: The version that gave the named categories. A record that no such model saw lacks the field.
    named_model: str | msgspec.UnsetType = msgspec.UNSET
    labels: list[Label]


class Deletion(msgspec.Struct, kw_only=True, gc=False):
    """A request to forget one post or, where `id` is None, everything by an author."""

    schema: int = SCHEMA
    id: str | None
    source: str
    author_id: str | None = None
    reason: Literal["deleted", "edited", "account", "requested"] = "deleted"
    #: When the author was deleted, where the feed says. Their later posts are not covered.
    at: datetime | msgspec.UnsetType = msgspec.UNSET


class DeadLetter(msgspec.Struct, kw_only=True):
    """Invalid input, with its origin, the reason and its content.

    A line of a file has `file` and `line`; a record of a topic has `topic`, `partition` and `offset`.
    `payload` spells bytes that are not UTF-8 as `\\xNN`, and `truncated` says that it is incomplete.
    """

    schema: int = SCHEMA
    #: Identifies the letter, even in a copy whose payload has been corrected. Earlier releases wrote none.
    id: str | msgspec.UnsetType = msgspec.UNSET
    service: str = "collector"
    reason: str
    file: str | None = None
    line: int | None = None
    topic: str | None = None
    partition: int | None = None
    offset: int | None = None
    payload: str | None = None
    truncated: bool = False


def make_dead_letter(raw: bytes | None, reason: str, **location: str | int | None) -> DeadLetter:
    """Return a dead letter for `raw`, truncated so that it fits a record however it is escaped."""
    limit = MAX_RECORD_BYTES // 8
    payload = None if raw is None else raw[:limit].decode(errors="backslashreplace")
    fields = {"reason": reason, "payload": payload, "truncated": raw is not None and len(raw) > limit}
    return msgspec.convert(fields | location, DeadLetter)


def decode_records(values: Iterable[bytes | None], record_type: type[Record]) -> Iterator[Record]:
    """Yield the values that decode as `record_type`. Any program may have written to a topic."""
    decode = msgspec.json.Decoder(record_type).decode
    for value in values:
        with suppress(ValueError, RecursionError):
            yield decode(value or b"")


encode = msgspec.json.Encoder().encode


def fold_tag(tag: str) -> str:
    """Return the form in which records hold a tag.

    >>> fold_tag("#Straße")
    'strasse'
    """
    return unicodedata.normalize("NFC", tag.lstrip("#＃").rstrip("\ufe0e\ufe0f").casefold())
