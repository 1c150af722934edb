"""The record on the alerts topic, and the posts that it may quote."""

from collections.abc import Callable, Sequence
from datetime import datetime

import msgspec

from tweetcat.control.feedback import CategoryIndex
from tweetcat.records import SCHEMA, Post

#: Returns the posts that have not been deleted.
PostFilter = Callable[[Sequence[Post]], list[Post]]

_MAX_EXAMPLES, _MAX_QUOTED_CHARACTERS = 3, 500


class Alert(msgspec.Struct, kw_only=True):
    """From `since` until `at`, `matches` of the feed's `posts` had this category. Times are the posts' own."""

    schema: int = SCHEMA
    id: str
    category: str
    since: datetime
    at: datetime
    matches: int
    posts: int
    share: float
    #: Its share of the `usual_posts` that came before `since`.
    usual_share: float
    usual_posts: int
    examples: list[Post]
    #: The named category's stable id, or None for a hashtag. The alert service sets it, and did not in release 0.2.0.
    category_id: str | msgspec.UnsetType | None = msgspec.UNSET


def rename_alert(alert: Alert, categories: CategoryIndex) -> Alert:
    """Return `alert` under its category's current name."""
    category_id = categories.get_id_of_key(alert.category) if alert.category_id is msgspec.UNSET else alert.category_id
    name = category_id and categories.get_current_name_by_id(category_id)
    return msgspec.structs.replace(alert, category=name, category_id=category_id) if name else alert


def choose_examples(ranked_posts: Sequence[Post]) -> list[Post]:
    """Return the first three of `ranked_posts` with distinct authors and texts, and no content warning."""
    examples: list[Post] = []
    for post in ranked_posts:
        quoted = Post(
            id=post.id,
            source=post.source,
            text=post.text if len(post.text) <= _MAX_QUOTED_CHARACTERS else post.text[:_MAX_QUOTED_CHARACTERS] + "…",
            created_at=post.created_at,
            author_id=post.author_id,
            hashtags=post.hashtags[:20],
            original_id=post.original_id,
            original_author_id=post.original_author_id,
        )
        is_duplicate = any(
            example.text == quoted.text or (post.author_id and example.author_id == post.author_id)
            for example in examples
        )
        if not post.content_labels and not is_duplicate:
            examples.append(quoted)
    return examples[:_MAX_EXAMPLES]


def describe_alert(alert: Alert) -> str:
    """Return the alert's figures as a sentence."""
    return (
        f"{alert.category} is at {alert.share:.1%} of posts, up from {alert.usual_share:.1%}: {alert.matches:,} of "
        f"{alert.posts:,} from {alert.since:%Y-%m-%d %H:%M} to {alert.at:%Y-%m-%d %H:%M} UTC."
    )
