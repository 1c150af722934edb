"""Recognises the lines of JSON that X, Bluesky and tweetcat write, and passes each to its parser."""

from typing import Any

import msgspec

from tweetcat.io.sources import bluesky, x
from tweetcat.io.sources.builder import ChunkBuilder
from tweetcat.io.sources.cells import Row
from tweetcat.io.sources.errors import InvalidRecordError
from tweetcat.io.sources.times import read_time
from tweetcat.records import SCHEMA, Deletion, Post

#: In `Chunk.languages`: this is one of tweetcat's own records and has no `language`, so no filter drops it.
ANY_LANGUAGE = "*"
#: A line that has none of these keys is not a feed's message.
FEED_KEYS = frozenset(
    ("schema", "text", "full_text", "uri", "did", "commit", "payload", "tweet", "data", "delete", "action")
)


class FeedLine(x.Tweet, gc=False):
    """The fields that distinguish the known formats."""

    data: list[x.Tweet] | x.Tweet | None = None
    includes: x.Includes | None = None
    tweet: x.Tweet | None = None
    delete: x.DeleteNotice | None = None
    action: Any = None
    did: str | None = None
    time_us: Any = None
    commit: bluesky.Commit | None = None
    account: bluesky.Account | None = None
    payload: bluesky.Payload | None = None
    schema: Any = None
    uri: Any = None
    source: Any = None
    content: msgspec.Raw = msgspec.Raw()
    labels: msgspec.Raw = msgspec.Raw()


_decode_line = msgspec.json.Decoder(FeedLine).decode
decode_row = msgspec.json.Decoder(dict[str, Any]).decode
_decode_post = msgspec.json.Decoder(Post).decode
_decode_deletion = msgspec.json.Decoder(Deletion).decode


def decode_feed_line(raw: bytes) -> FeedLine | None:
    try:
        return _decode_line(raw)
    except msgspec.ValidationError as error:
        row = decode_row(raw)
        _check_schema(row.get("schema"))
        if is_envelope(row):
            raise InvalidRecordError(f"the post is malformed: {error}") from error
        return None


def is_false_envelope(line: FeedLine) -> bool:
    """Return whether a line has a field named like a feed's, such as `data`, that holds something else."""
    if line.did:
        return not line.time_us
    if line.payload:
        return not line.payload.did
    return line.data == [] or (isinstance(line.data, x.Tweet) and not line.data.body_text)


def add_feed_line(builder: ChunkBuilder, line: FeedLine, raw: bytes) -> bool:
    """Add a line if it has one of X's, Bluesky's or tweetcat's shapes."""
    if isinstance(line.schema, int):
        _add_tweetcat_record(builder, raw, line)
    elif line.body_text is not None:
        has_x_id = isinstance(line.id, str) and line.id.isdigit() and not line.labels
        if not line.key or not (line.has_x_fields or has_x_id):
            return False
        x.add_tweet(builder, line, {})
    elif line.uri and bluesky.is_post_view(view := decode_row(raw)):
        bluesky.add_post_view(builder, view)
    elif line.did:
        bluesky.add_event(builder, line.did, line.time_us, line.commit, line.account)
    elif line.payload:
        bluesky.add_payload(builder, line.payload)
    elif (tweets := line.tweet or line.data) is not None:
        x.add_page(builder, tweets if isinstance(tweets, list) else [tweets], line.includes)
    elif line.delete:
        x.add_deletion(builder, line.delete)
    elif line.key and line.action == "delete":
        builder.chunk.deletions.append(Deletion(id=line.key, source="x"))
    elif line.key and line.action in ("scrub_geo", "rehydrate"):
        builder.skip("notice")
    else:
        return False
    return True


def _check_schema(schema: Any) -> None:
    if isinstance(schema, int) and schema > SCHEMA:
        raise InvalidRecordError(f"the record has schema {schema}, from a later release; upgrade tweetcat")


def _add_tweetcat_record(builder: ChunkBuilder, raw: bytes, line: FeedLine) -> None:
    _check_schema(line.schema)
    if line.text is None:
        builder.chunk.deletions.append(_decode_deletion(raw))
        return
    post = _decode_post(raw)
    post.created_at = read_time(post.created_at)
    builder.add(post, post.language or ANY_LANGUAGE, None if post.hashtags else x.strip_truncated_word(post.text))


def is_envelope(row: Row) -> bool:
    """Return whether any posts are nested inside, rather than being the object itself."""
    return "text" not in row and any(
        isinstance(row.get(key), dict | list) for key in ("data", "commit", "payload", "tweet")
    )
