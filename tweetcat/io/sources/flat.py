"""The fast path: a whole block of X posts, or labelled rows, that have the common fields and no others."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated

import msgspec

from tweetcat.io.sources.builder import MAX_UNCHECKED_LENGTH, NO_HASHTAG, ParsedChunk, find_hashtags
from tweetcat.io.sources.escapes import undo_entities
from tweetcat.io.sources.times import read_time
from tweetcat.io.sources.x import LINK_PREFIX, strip_truncated_word
from tweetcat.records import Post


class _Flat(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    id: Annotated[str, msgspec.Meta(min_length=1)]
    text: str
    author_id: str | None = None
    lang: str | None = None
    created_at: datetime | None = None
    labels: msgspec.Raw = msgspec.Raw()
    edit_history_tweet_ids: tuple[str] | None = None


_decode = msgspec.json.Decoder(_Flat).decode


def decode_flat(lines: Sequence[bytes]) -> list[_Flat] | None:
    """Return None if any line is invalid, is long or has another field."""
    try:
        return list(map(_decode, lines)) if max(map(len, lines), default=0) <= MAX_UNCHECKED_LENGTH else None
    except (ValueError, RecursionError):
        return None


def parse_flat(lines: list[bytes], skip_untagged: bool = False) -> ParsedChunk | None:
    """Return the same chunk as the general parser would, or None if any line needs that parser."""
    if not (rows := decode_flat(lines)):
        return None
    if skip_untagged:
        rows = [row for row in rows if "#" in row.text or "＃" in row.text]
    languages = [row.lang for row in rows]
    if all(languages) or all(map(_is_from_x, rows)):
        source, texts = "x", [undo_entities(text) if "&" in (text := row.text) else text for row in rows]
    elif not any(map(_is_from_x, rows)) and all(map(_is_plain, rows)):
        source, texts = "file", [row.text for row in rows]
    else:
        return None
    hashtags = find_hashtags([strip_truncated_word(text) if "…" in text else text for text in texts])
    posts = [
        Post(
            id=row.id,
            source=source,
            text=text,
            created_at=time if (time := row.created_at) is None or time.tzinfo is UTC else read_time(time),
            author_id=row.author_id,
            hashtags=tags,
        )
        for row, text, tags in zip(rows, texts, hashtags, strict=True)
    ]
    skipped = +Counter({NO_HASHTAG: len(lines) - len(rows)})
    return ParsedChunk(posts=posts, languages=languages, skipped=skipped)


def _is_from_x(row: _Flat) -> bool:
    return bool(row.lang or row.author_id or row.edit_history_tweet_ids or (not row.labels and row.id.isdigit()))


def _is_plain(row: _Flat) -> bool:
    """Return whether the row has no field from which the general parser would infer a source or escapes."""
    return not (row.created_at or row.id.startswith("at://") or (not row.labels and LINK_PREFIX in row.text))
