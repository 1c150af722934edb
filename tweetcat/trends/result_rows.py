"""A labelled post as a row of a table."""

from typing import Any

from tweetcat.control.feedback import Feedback
from tweetcat.io.sources.links import get_post_url
from tweetcat.records import LabeledPost

RESULT_COLUMNS = (
    *("id", "source", "created_at", "author_id", "text", "hashtags", "labels", "scores", "from", "model", "url"),
    *("content_labels", "named", "verdicts", "named_model", "language"),
)
_LIST_COLUMNS = "hashtags", "labels", "scores", "from", "content_labels", "named"
_RESERVED_NAMES = frozenset(RESULT_COLUMNS)
_FIELD_PREFIX = "fields."


def to_result_row(post: LabeledPost, feedback: Feedback, joins_lists: bool) -> dict[str, Any]:
    """Return `RESULT_COLUMNS`, and then the post's fields. With `joins_lists`, a list is text joined by "; "."""
    names, scores, origins, named = [], [], [], []
    for label in post.labels:
        names.append(label.label)
        scores.append(label.score)
        origins.append(label.origin)
        if label.named:
            named.append(label.label)
    verdicts = feedback.get_post_labels(post)
    row: dict[str, Any] = {
        "id": post.id,
        "source": post.source,
        "created_at": post.created_at,
        "author_id": post.author_id,
        "text": post.text,
        "hashtags": list(post.hashtags),
        "labels": names,
        "scores": scores,
        "from": origins,
        "model": post.model,
        "url": get_post_url(post),
        "content_labels": list(post.content_labels or ()),
        "named": named,
        "verdicts": _format_verdicts(verdicts) if verdicts else "",
        "named_model": post.named_model or None,
        "language": post.language or None,
    }
    if joins_lists:
        for column in _LIST_COLUMNS:
            row[column] = "; ".join(map(str, items)) if (items := row[column]) else ""
    if post.fields:
        row |= {get_field_column(name): value for name, value in post.fields.items()}
    return row


def _format_verdicts(verdicts: dict[str, bool]) -> str:
    return "; ".join(f"{name}: {'yes' if is_about else 'no'}" for name, is_about in verdicts.items())


def get_field_column(name: str) -> str:
    """Return the column of a kept field, which differs from every other column.

    >>> get_field_column("region"), get_field_column("source")
    ('region', 'fields.source')
    """
    return _FIELD_PREFIX + name if name in _RESERVED_NAMES or name.startswith(_FIELD_PREFIX) else name
