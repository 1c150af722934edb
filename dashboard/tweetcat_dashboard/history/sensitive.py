"""Adult and graphic posts, and the hashtags that go with them."""

import sqlite3
from collections import Counter
from collections.abc import Iterable

from tweetcat.records import Post
from tweetcat_dashboard.history.tables import ALL_TIME, insert_all, select_all

#: The content labels that mean adult or graphic material.
_SENSITIVE = frozenset({"porn", "sexual", "sexual-figurative", "nudity", "graphic-media", "gore", "nsfl", "sensitive"})
#: Many authors omit content labels, so the threshold is well below half of a tag's posts.
_MIN_MARKED_POSTS, _MIN_MARKED_SHARE = 3, 0.3


def is_sensitive(post: Post) -> bool:
    return not _SENSITIVE.isdisjoint(post.content_labels or ())


def count_marked_tags(db: sqlite3.Connection, posts: Iterable[Post], sign: int = 1) -> None:
    tag_counts = Counter(tag for post in posts if post.content_labels and is_sensitive(post) for tag in post.hashtags)
    statement = "INSERT INTO marked_tags VALUES {} ON CONFLICT DO UPDATE SET posts = posts + excluded.posts"
    insert_all(db, statement, [(tag, sign * count) for tag, count in tag_counts.items()])
    if sign < 0 and tag_counts:
        db.execute("DELETE FROM marked_tags WHERE posts <= 0")


def find_sensitive_tags(db: sqlite3.Connection) -> set[str]:
    rows = select_all(
        db,
        """SELECT json_array(tag) FROM marked_tags LEFT JOIN counts ON step = ? AND bucket = 0 AND label = tag
           WHERE marked_tags.posts >= max(?, ? * coalesce(counts.posts - inferred, 0))""",
        (ALL_TIME, _MIN_MARKED_POSTS, _MIN_MARKED_SHARE),
    )
    return {tag for (tag,) in rows}
