"""X's posts and notices: API v1.1, API v2, twarc2's files and the personal archive."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from tweetcat.io.sources.builder import ChunkBuilder
from tweetcat.io.sources.cells import as_hashtags
from tweetcat.io.sources.errors import InvalidRecordError
from tweetcat.io.sources.escapes import undo_entities
from tweetcat.io.sources.times import read_time
from tweetcat.records import Deletion, Post

Id = str | int | None
#: X rewrites every link to its own shortener.
LINK_PREFIX = "://t.co/"
_SNOWFLAKE_ID = re.compile("[0-9]{15,19}")
_ID_EPOCH = 1_288_834_974.657


class _Tag(msgspec.Struct, gc=False):
    tag: str = ""
    text: str = ""


class _Entities(msgspec.Struct, gc=False):
    hashtags: list[_Tag] | None = None


class _Identified(msgspec.Struct, gc=False):
    id: Id | float = None
    id_str: str | None = None

    @property
    def key(self) -> str | None:
        """The id as a string. A float has lost digits, so it gives None."""
        return self.id_str or (None if self.id is None or isinstance(self.id, float) else str(self.id))


class _Edits(msgspec.Struct, gc=False):
    """The three spellings of an edit history that v1.1 and the archive use, at any depth."""

    edit_tweet_ids: list[Id] = []
    archived_ids: list[Id] = msgspec.field(name="editTweetIds", default_factory=list)
    initial: "_Edits | None" = None
    edit: "_Edits | None" = None

    @property
    def ids(self) -> list[Id]:
        inner = self.initial or self.edit
        return self.edit_tweet_ids or self.archived_ids or (inner.ids if inner else [])


class Tweet(_Identified, gc=False):
    """A post in any of X's versions, or a reference to one."""

    text: str | None = None
    full_text: str | None = None
    lang: str | None = None
    created_at: Any = None
    author_id: Id = None
    user: _Identified | None = None
    entities: _Entities | None = None
    #: Not one of X's fields, but scripts often copy the tags here.
    hashtags: Any = None
    type: Any = None
    note_tweet: "Tweet | None" = None
    note_post: "Tweet | None" = None
    extended_tweet: "Tweet | None" = None
    retweeted_status: "Tweet | None" = None
    referenced_tweets: "list[Tweet] | None" = None
    referenced_posts: "list[Tweet] | None" = None
    edit_history_tweet_ids: list[Id] | None = None
    edit_history_post_ids: list[Id] | None = None
    edit_history: _Edits | None = None
    edit_info: _Edits | None = None

    @property
    def body_text(self) -> str | None:
        return self.full_text or self.text

    @property
    def author_key(self) -> str | None:
        return str(self.author_id) if self.author_id else self.user.key if self.user else None

    @property
    def versions(self) -> list[Id]:
        edits = self.edit_history or self.edit_info
        return self.edit_history_tweet_ids or self.edit_history_post_ids or (edits.ids if edits else [])

    @property
    def has_x_fields(self) -> bool:
        """Whether it has a field that X sends and a plain row of text lacks."""
        return bool(
            self.lang
            or self.author_id
            or self.id_str
            or self.entities
            or self.versions
            or self.note_tweet
            or self.note_post
            or self.referenced_tweets
            or self.referenced_posts
        )


class Includes(msgspec.Struct, gc=False):
    tweets: list[Tweet] = []
    posts: list[Tweet] = []


class _Deleted(_Identified, gc=False):
    user_id_str: str | None = None
    author_id: str | None = None


class DeleteNotice(msgspec.Struct, gc=False):
    status: _Deleted | None = None
    tweet: _Deleted | None = None


def get_id_timestamp(post_id: str) -> float | None:
    """Return the Unix time encoded in an X id from 2010 or later, or None if the id is not of that form."""
    return _ID_EPOCH + (int(post_id) >> 22) / 1000 if _SNOWFLAKE_ID.fullmatch(post_id) else None


def add_page(builder: ChunkBuilder, tweets: list[Tweet], includes: Includes | None) -> None:
    """Add a response's posts. If one is unusable, the others are added before the error is raised."""
    originals = {tweet.key: tweet for tweet in includes.tweets + includes.posts} if includes else {}
    last_error = None
    if not tweets:
        builder.skip("notice")
    for tweet in tweets:
        try:
            if tweet.key is None and tweet.body_text is None:
                builder.skip("not a post")
            else:
                add_tweet(builder, tweet, originals)
        except InvalidRecordError as error:
            last_error = error
    if last_error:
        raise last_error


def add_tweet(builder: ChunkBuilder, tweet: Tweet, originals: Mapping[str | None, Tweet]) -> None:
    original = _find_original(tweet, originals)
    body = _get_full_text_tweet(original if original and original.body_text else tweet)
    post_id, raw_text = tweet.key, body.body_text
    if not post_id or raw_text is None:
        raise InvalidRecordError("the post has no text" if post_id else "the post has no id")
    text = undo_entities(raw_text)
    author = tweet.author_key
    tags = tuple(tag.tag or tag.text for tag in body.entities.hashtags or ()) if body.entities else ()
    if not tags and body.hashtags:
        tags = as_hashtags(body.hashtags)
    post = Post(
        id=post_id, source="x", text=text, created_at=read_time(tweet.created_at), author_id=author, hashtags=tags
    )
    if original:
        post.original_id, post.original_author_id = original.key or msgspec.UNSET, original.author_key or msgspec.UNSET
    builder.add(post, tweet.lang, None if tags else strip_truncated_word(text))
    versions = [str(version) for version in tweet.versions]
    if post_id in versions[1:]:
        earlier_ids = builder.chunk.earlier_ids[post_id] = versions[: versions.index(post_id)]
        builder.chunk.deletions += [
            Deletion(id=earlier_id, source="x", author_id=author, reason="edited") for earlier_id in earlier_ids
        ]


def strip_truncated_word(text: str) -> str:
    """Return `text` without its last word if a retweet truncated it: `#elect…` is not a hashtag."""
    return text.rsplit(maxsplit=1)[0] if text.endswith("…") and text.startswith("RT @") and text[-2] != " " else text


def add_deletion(builder: ChunkBuilder, notice: DeleteNotice) -> None:
    deleted = notice.status or notice.tweet
    if deleted and deleted.key:
        author = deleted.user_id_str or deleted.author_id
        builder.chunk.deletions.append(Deletion(id=deleted.key, source="x", author_id=author))
    else:
        builder.skip("notice")


def _find_original(tweet: Tweet, originals: Mapping[str | None, Tweet]) -> Tweet | None:
    """Return the post that `tweet` retweets, which may be a bare reference, or None if it is not a retweet."""
    original = tweet.retweeted_status
    for reference in tweet.referenced_tweets or tweet.referenced_posts or ():
        if reference.type == "retweeted":
            original = originals.get(reference.key, reference)
    return original


def _get_full_text_tweet(tweet: Tweet) -> Tweet:
    """Return the object that has the full text: a long post's note, or else the post."""
    extended = tweet.note_tweet or tweet.note_post or tweet.extended_tweet
    return extended if extended and extended.body_text else tweet
