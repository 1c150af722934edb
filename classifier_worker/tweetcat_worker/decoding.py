"""Records of the posts topic, which any program may have written, as posts or dead letters."""

from contextlib import suppress
from datetime import UTC
from typing import Annotated

import msgspec

from tweetcat.log import Batch, Topic
from tweetcat.records import MAX_RECORD_BYTES, SCHEMA, DeadLetter, Post, fold_tag, make_dead_letter
from tweetcat.text.hashtags import extract_hashtags


class _ValidatedPost(Post, kw_only=True, gc=False):
    """A post whose limits the decoder itself checks."""

    schema: Annotated[int, msgspec.Meta(ge=1, le=SCHEMA)] = SCHEMA
    id: Annotated[str, msgspec.Meta(min_length=1, max_length=1024)]


_decode = msgspec.json.Decoder(_ValidatedPost).decode


def decode_posts(batch: Batch) -> tuple[list[Post], list[DeadLetter]]:
    values: list = batch.values
    with suppress(TypeError, ValueError, RecursionError):
        if max(map(len, values), default=0) <= MAX_RECORD_BYTES:
            return _normalize_posts(list(map(_decode, values))), []
    posts, dead_letters = [], []
    for value, partition, offset in zip(batch.values, batch.partitions, batch.offsets, strict=True):
        if isinstance(outcome := _decode_post_or_get_error(value), Post):
            posts.append(outcome)
        else:
            location = {"topic": Topic.POSTS.value, "partition": partition, "offset": offset}
            dead_letters.append(make_dead_letter(value, outcome, service="worker", **location))  # type: ignore[arg-type]
    return _normalize_posts(posts), dead_letters


def _decode_post_or_get_error(value: bytes | None) -> Post | str:
    if value is None:
        return "null value"
    if len(value) > MAX_RECORD_BYTES:
        return f"oversized record: {len(value):,} bytes, and the limit is {MAX_RECORD_BYTES:,}"
    try:
        value.decode()
        return _decode(value)
    except UnicodeDecodeError:
        return "invalid UTF-8"
    except RecursionError:
        return "invalid JSON: nested too deeply"
    except msgspec.ValidationError as error:
        return f"not a post: {error}"
    except ValueError as error:
        return f"invalid JSON: {error}"


def _normalize_posts(posts: list[Post]) -> list[Post]:
    """Add what another producer may omit: a time zone, and case-folded hashtags."""
    for post in [post for post in posts if post.created_at and post.created_at.tzinfo is None]:
        post.created_at = post.created_at and post.created_at.replace(tzinfo=UTC)
    if untagged_posts := [post for post in posts if not post.hashtags and "#" in post.text]:
        for post, tags in zip(untagged_posts, extract_hashtags([post.text for post in untagged_posts]), strict=True):
            post.hashtags = tags
    tag_characters = "".join(set().union(*[post.hashtags for post in posts]))
    if "#" in tag_characters or tag_characters != tag_characters.casefold():
        for post in posts:
            post.hashtags = tuple(dict.fromkeys(map(fold_tag, post.hashtags)))
    return posts
