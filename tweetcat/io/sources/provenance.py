"""The source and the unescaped text of a row, from its exporter or, failing that, from the row itself."""

import re
import time
from datetime import datetime
from typing import Any

from tweetcat.io.sources.cells import Row
from tweetcat.io.sources.escapes import undo_x_table
from tweetcat.io.sources.exporters import UNKNOWN, Exporter
from tweetcat.io.sources.x import LINK_PREFIX, get_id_timestamp

_SOURCE_NAME = re.compile(r"[a-z][a-z0-9_-]{0,39}")
#: X's own `source` field names the author's app, and this is its one common value that looks like a source's name.
_X_APP = "web"
_DATASET_KEYS = {"id", "text", "labels"}
_YEAR_SECONDS = 365 * 86400


def is_source_name(value: Any) -> bool:
    return isinstance(value, str) and value != _X_APP and bool(_SOURCE_NAME.fullmatch(value))


def infer_source_and_text(
    row: Row, exporter: Exporter, text: str, post_id: str | None, created_at: datetime | None
) -> tuple[str, str]:
    if exporter.is_generic and "source" in row and "id" in row and is_source_name(row["source"]):
        return row["source"], text  # A record's text is already unescaped.
    if exporter.source != UNKNOWN.source or exporter.unescape is not UNKNOWN.unescape:
        return exporter.source, exporter.unescape(text)
    if post_id and post_id.startswith("at://"):
        return "bluesky", text
    if row.keys() == _DATASET_KEYS:  # What `tweetcat dataset` writes, already unescaped.
        return "file", text
    return _infer_from_content(text, post_id, created_at)


def _infer_from_content(text: str, post_id: str | None, created_at: datetime | None) -> tuple[str, str]:
    """Mastodon's and Discord's ids are as long as X's, but decoding them as X's gives a time that is wrong by years."""
    id_time = get_id_timestamp(post_id) if post_id else None
    if id_time and created_at and abs(id_time - created_at.timestamp()) < _YEAR_SECONDS:
        return "x", undo_x_table(text)
    may_be_from_x = LINK_PREFIX in text or (id_time and not created_at and id_time < time.time())
    return "file", undo_x_table(text) if may_be_from_x else text
