"""The user's own columns, which a post carries in `fields`."""

from collections.abc import Set
from datetime import UTC, date, datetime, time
from functools import lru_cache
from math import isfinite
from typing import Any

import msgspec

from tweetcat.io.sources.cells import Row, as_text
from tweetcat.io.sources.columns import Aliases, resolve_columns
from tweetcat.io.sources.errors import InvalidRecordError
from tweetcat.io.sources.nested import add_path_columns
from tweetcat.io.sources.options import ALL_COLUMNS
from tweetcat.records import Post

MAX_FIELDS = 1000
MAX_FIELD_DEPTH = 16

Fields = dict[str, Any] | msgspec.UnsetType
UsedColumns = frozenset[str | None]

#: The keys of a feed's message that the record already holds, or that hold the text of this post or of another one.
_FEED_KEYS: UsedColumns = frozenset(
    "id id_str uri did author_id created_at text full_text extended_tweet note_tweet note_post retweeted_status "  # noqa: SIM905
    "quoted_status referenced_tweets referenced_posts includes commit payload record value embed".split()
)


class FieldReader:
    def __init__(self, names: tuple[str, ...], aliases: Aliases | None = None) -> None:
        """`names` are those of `keep_columns`, and `aliases` the table's other names for its columns."""
        self._names = [name for name in names if name != ALL_COLUMNS]
        self._keeps_all = ALL_COLUMNS in names
        self._paths = [name for name in names if "." in name]
        self._aliases = aliases or {}
        self._get_columns_by_key = lru_cache(256)(self._find_columns_by_key)

    def read(self, row: Row, used_columns: UsedColumns) -> Fields:
        """Return a row's kept cells. `ALL_COLUMNS` does not include `used_columns`."""
        if self._paths:
            row = add_path_columns(row, self._paths)
        columns_by_key = self._get_columns_by_key(tuple(row), used_columns)
        if len(columns_by_key) > MAX_FIELDS:
            raise InvalidRecordError(
                f"the row has {len(columns_by_key):,} columns to keep; the limit is {MAX_FIELDS:,}"
            )
        return {
            key: cell if type(cell := row[column]) is str else _to_json_value(cell, key)
            for key, column in columns_by_key.items()
        } or msgspec.UNSET

    def read_feed_line(self, line: Row, post: Post) -> Fields:
        """Return the fields of a post in a line from X, Bluesky or tweetcat.

        A name is looked up in the post's own object, and a path may also start at the line.
        """
        if "schema" in line:
            stored_fields = post.fields or {}
            names = [name for name in self._names if name not in stored_fields]
            cells = add_path_columns(line, names)
            return stored_fields | {name: _to_json_value(cells[name], name) for name in names if name in cells} or (
                msgspec.UNSET
            )
        content = line.get("tweet") or line.get("data")
        if isinstance(content, list):
            content = next((item for item in content if str(item.get("id_str") or item.get("id")) == post.id), {})
            line = line | {"data": content}
        if not isinstance(content, dict) or "text" in line:
            return self.read(line, _FEED_KEYS)
        cells = add_path_columns(line, self._paths)
        return self.read(content | {path: cells[path] for path in self._paths if path in cells}, _FEED_KEYS)

    def list_omitted_columns(self, row: Row, used_columns: UsedColumns) -> tuple[str, ...]:
        """Return the columns of `row` that are neither kept nor in `used_columns`."""
        kept_columns = self._get_columns_by_key(tuple(row), used_columns).values()
        carried_columns = _add_parent_paths(used_columns | set(kept_columns))
        return tuple(name for name in row if name not in carried_columns)

    def _find_columns_by_key(self, names: tuple[str, ...], used_columns: UsedColumns) -> dict[str, str]:
        columns_by_key: dict[str, str] = {}
        for name in self._names:
            columns = resolve_columns(names, name, self._aliases)
            is_key = len(columns) == 1 and not name.isdecimal()
            columns_by_key |= {name if is_key else column: column for column in columns}
        if self._keeps_all:
            excluded_columns = _add_parent_paths(used_columns) | set(columns_by_key.values())
            columns_by_key |= {name: name for name in names if name not in excluded_columns}
        return columns_by_key


def _add_parent_paths(columns: Set[str | None]) -> set[str]:
    """Return the columns and the objects that contain them: `a.b.c` gives `a`, `a.b` and itself."""
    paths = [column.split(".") for column in columns if column]
    return {".".join(keys[:length]) for keys in paths for length in range(1, len(keys) + 1)}


def _to_json_value(value: Any, key: str, depth: int = 0) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if isfinite(value) else None
    if isinstance(value, datetime):
        return (value.astimezone(UTC) if value.tzinfo else value).isoformat().replace("+00:00", "Z")
    if isinstance(value, date | time):
        return value.isoformat()
    if not isinstance(value, dict | list | tuple):
        return as_text(value)
    if depth == MAX_FIELD_DEPTH:
        raise InvalidRecordError(f"the column {key!r} is nested more than {MAX_FIELD_DEPTH} deep")
    if isinstance(value, dict):
        return {name: _to_json_value(item, key, depth + 1) for name, item in value.items()}
    return [_to_json_value(item, key, depth + 1) for item in value]
