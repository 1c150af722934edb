"""Bluesky's events, in both of Jetstream's formats, and its HTTP API's posts."""

import re
from datetime import UTC, datetime
from typing import Any

import msgspec

from tweetcat.io.sources.builder import ChunkBuilder
from tweetcat.io.sources.cells import Row
from tweetcat.io.sources.errors import InvalidRecordError
from tweetcat.io.sources.times import read_time
from tweetcat.records import Deletion, Post

_POST_COLLECTION = "app.bsky.feed.post"
_POST_URI = re.compile(rf"at://[^/]+/{re.escape(_POST_COLLECTION)}/[^/]+")
_INACTIVE_STATUSES = ("deleted", "takendown", "suspended", "deactivated")


class Account(msgspec.Struct, gc=False):
    active: bool | None = None
    status: str | None = None

    @property
    def is_inactive(self) -> bool:
        """The AT Protocol asks services not to show an inactive account's posts, whatever the reason."""
        return self.status in _INACTIVE_STATUSES if self.active is None else not self.active


class Commit(msgspec.Struct, gc=False):
    operation: str | None = None
    collection: str | None = None
    rkey: str | None = None
    #: Most records are not posts, so they are left undecoded.
    record: msgspec.Raw = msgspec.Raw(b"null")


class Payload(Commit, gc=False):
    """A v2 event, which has a commit's fields at its own level."""

    did: str | None = None
    time: Any = None
    account: Account | None = None
    active: bool | None = None
    status: str | None = None


class _Record(msgspec.Struct, gc=False):
    """Any app can write a record, so a post is kept even if every field but its text is malformed."""

    text: str
    created_at: Any = msgspec.field(name="createdAt", default=None)
    #: The Python SDK's spelling, when its models are saved as JSON.
    sdk_created_at: Any = msgspec.field(name="created_at", default=None)
    langs: Any = None
    facets: Any = None
    tags: Any = None
    labels: Any = None


_decode_record = msgspec.json.Decoder(_Record).decode


def add_payload(builder: ChunkBuilder, payload: Payload) -> None:
    if payload.did is None:
        builder.skip("notice")
    else:
        account = payload.account or Account(payload.active, payload.status)
        add_event(builder, payload.did, payload.time, payload, account)


def add_event(builder: ChunkBuilder, did: str, event_time: Any, commit: Commit | None, account: Account | None) -> None:
    if account and account.is_inactive:
        deleted_at = read_time(event_time) or msgspec.UNSET
        builder.chunk.deletions.append(
            Deletion(id=None, source="bluesky", author_id=did, reason="account", at=deleted_at)
        )
    elif not commit or commit.collection != _POST_COLLECTION:
        builder.skip("not a post")
    elif not commit.rkey:
        raise InvalidRecordError("the post has no id")
    else:
        _add_commit(builder, did, event_time, commit)


def _add_commit(builder: ChunkBuilder, did: str, event_time: Any, commit: Commit) -> None:
    uri = f"at://{did}/{_POST_COLLECTION}/{commit.rkey}"
    if commit.operation == "delete":
        builder.chunk.deletions.append(Deletion(id=uri, source="bluesky", author_id=did))
        return
    try:
        record = _decode_record(commit.record)
    except msgspec.ValidationError as error:
        raise InvalidRecordError(f"the post's record is malformed: {error}") from error
    _add_post(builder, uri, did, record, event_time)
    if commit.operation == "update":
        builder.chunk.posts[-1].edited_at = read_time(event_time) or datetime.now(UTC)


def is_post_view(row: Row) -> bool:
    """Return whether this is a post as the HTTP API gives it: a view with its `record`, or a repository's `value`."""
    return _POST_URI.fullmatch(str(row.get("uri"))) is not None and isinstance(
        row.get("record", row.get("value")), dict
    )


def add_post_view(builder: ChunkBuilder, view: Row) -> None:
    try:
        record = msgspec.convert(view.get("record", view.get("value")), _Record)
    except msgspec.ValidationError as error:
        raise InvalidRecordError(f"the post's record is malformed: {error}") from error
    did = view["uri"].split("/")[2]
    _add_post(builder, view["uri"], did, record, view.get("indexedAt"), view.get("labels"))


def _add_post(builder: ChunkBuilder, uri: str, did: str, record: _Record, event_time: Any, labels: Any = None) -> None:
    facet_tags = _get_facet_tags(record.facets)
    post = Post(
        id=uri,
        source="bluesky",
        text=record.text,
        created_at=read_time(record.created_at or record.sdk_created_at) or read_time(event_time),
        author_id=did,
        hashtags=tuple(tag.strip().lstrip("#＃") for tag in facet_tags + _filter_by_type(record.tags, str)),
        content_labels=_get_content_labels(record.labels, labels) or msgspec.UNSET,
    )
    # Bots often write hashtags without the facets that make them links.
    builder.add(post, ",".join(_filter_by_type(record.langs, str)) or None, None if facet_tags else record.text)


def _get_content_labels(self_labels: Any, moderation_labels: Any) -> tuple[str, ...]:
    """Return the author's own labels, and those that moderators gave and have not negated."""
    labels = _filter_by_type(self_labels.get("values"), dict) if isinstance(self_labels, dict) else []
    labels += [label for label in _filter_by_type(moderation_labels, dict) if not label.get("neg")]
    return tuple(dict.fromkeys(_filter_by_type([label.get("val") for label in labels], str)))


def _get_facet_tags(facets: Any) -> list[str]:
    features = (
        feature for facet in _filter_by_type(facets, dict) for feature in _filter_by_type(facet.get("features"), dict)
    )
    return _filter_by_type([feature.get("tag") for feature in features], str)


def _filter_by_type(values: Any, item_type: type) -> list[Any]:
    return [value for value in values if isinstance(value, item_type)] if isinstance(values, list) else []
