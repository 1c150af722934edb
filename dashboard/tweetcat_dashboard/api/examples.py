"""The posts that an alert or a suggestion shows."""

import sqlite3
from collections.abc import Iterable

import msgspec

from tweetcat.io.sources.links import get_post_url
from tweetcat.records import Post
from tweetcat_dashboard.history.posts import find_post
from tweetcat_dashboard.history.sensitive import is_sensitive


class ExamplePost(msgspec.Struct):
    post: Post
    link: str | None
    sensitive: bool


def read_examples(db: sqlite3.Connection, ids: Iterable[str]) -> list[ExamplePost]:
    """Return the retained posts among `ids`, so that a deleted post is never shown."""
    records = filter(None, (find_post(db, post_id) for post_id in ids))
    posts = (msgspec.json.decode(record, type=Post) for record in records)
    return [ExamplePost(post, get_post_url(post), is_sensitive(post)) for post in posts]
