"""Posts from the JSON messages of a user's own topic: exactly one result for each message."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from tweetcat.io.language.filter import choose_declared_language
from tweetcat.io.sources.builder import MAX_UNCHECKED_LENGTH, check_post_size, find_hashtags
from tweetcat.io.sources.cells import Row, as_id, as_text
from tweetcat.io.sources.columns import find_column, find_text_column, format_name_list, get_default_roles
from tweetcat.io.sources.errors import InvalidRecordError, MissingTextError, describe_json_error
from tweetcat.io.sources.feed_lines import decode_row
from tweetcat.io.sources.fields import FieldReader, UsedColumns
from tweetcat.io.sources.nested import get_at_path, list_text_paths
from tweetcat.io.sources.options import NO_COLUMN, ReadOptions
from tweetcat.io.sources.times import get_day_orders, read_time
from tweetcat.records import Post

_SOURCE = "kafka"
_DECODING_ERRORS = (msgspec.MsgspecError, UnicodeError, RecursionError)

#: The keys of a message, and of each object around its text.
_Shape = tuple[tuple[str, ...], ...]


class _Paths(NamedTuple):
    """The key or dotted path of each role, in messages of one shape."""

    text: str | None
    id: str | None
    time: str | None
    author: str | None
    language: str | None
    used_columns: UsedColumns


class MessageReader:
    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._field_reader = FieldReader(options.keep_columns)
        #: The paths of the objects around the text, outermost first.
        keys = (options.text_column or "").split(".")
        self._parent_paths = [".".join(keys[:length]) for length in range(1, len(keys))]
        self._get_paths = lru_cache(256)(self._find_paths)

    def read(self, values: Sequence[bytes], default_ids: Sequence[str]) -> list[Post | InvalidRecordError]:
        """Return each message's post, or the reason why it has none. A message with no id gets its default id."""
        results: list[Any] = _decode_rows(values)
        for shape, indices in self._group_by_shape(results).items():
            rows, ids = [results[index] for index in indices], [default_ids[index] for index in indices]
            for index, result in zip(indices, self._read_rows(rows, ids, self._get_paths(*shape)), strict=True):
                results[index] = result
        for index in [index for index, value in enumerate(values) if len(value) > MAX_UNCHECKED_LENGTH]:
            try:
                if isinstance(post := results[index], Post):
                    check_post_size(post, post.text)
            except InvalidRecordError as error:
                results[index] = error
        posts = [result for result in results if type(result) is Post and ("#" in result.text or "＃" in result.text)]
        for post, hashtags in zip(posts, find_hashtags([post.text for post in posts]), strict=True):
            post.hashtags = hashtags
        return results

    def _group_by_shape(self, rows: list[Row | InvalidRecordError]) -> dict[_Shape, list[int]]:
        """Return the indices of the rows that have the same keys, at the top level and around the text."""
        levels: list[list[Any]] = [rows]
        for path in self._parent_paths:
            levels.append([get_at_path(row, path) if type(row) is dict else None for row in rows])
        shapes = list(
            zip(*([tuple(item) if type(item) is dict else () for item in level] for level in levels), strict=True)
        )
        if shapes and shapes[0][0] and shapes.count(shapes[0]) == len(shapes):
            return {shapes[0]: list(range(len(rows)))}
        groups = defaultdict(list)
        for index, row in enumerate(rows):
            if type(row) is dict:
                groups[shapes[index]].append(index)
        return groups

    def _read_rows(self, rows: list[Row], default_ids: list[str], paths: _Paths) -> Sequence[Post | InvalidRecordError]:
        try:
            return self._convert_rows(rows, default_ids, paths)
        except (InvalidRecordError, *_DECODING_ERRORS) as error:
            if len(rows) == 1:
                return [
                    error if isinstance(error, InvalidRecordError) else InvalidRecordError(describe_json_error(error))
                ]
        return [self._read_rows([row], [row_id], paths)[0] for row, row_id in zip(rows, default_ids, strict=True)]

    def _convert_rows(self, rows: list[Row], default_ids: list[str], paths: _Paths) -> list[Post]:
        """Convert a column at a time, which is faster than a message at a time."""
        columns = zip(
            _get_column(rows, paths.text),
            _convert_ids(_get_column(rows, paths.id)),
            default_ids,
            self._convert_times(_get_column(rows, paths.time)),
            _convert_ids(_get_column(rows, paths.author)),
            [type(code) is str and choose_declared_language(code) for code in _get_column(rows, paths.language)],
            strict=True,
        )
        posts = [
            Post(
                id=post_id or default_id,
                source=_SOURCE,
                text=text,
                created_at=created_at,
                author_id=author_id,
                language=language or msgspec.UNSET,
            )
            for text, post_id, default_id, created_at, author_id, language in columns
        ]
        for post, row in zip(posts, rows, strict=True):
            if type(post.text) is not str:
                post.text = self._convert_text(row, post.text, paths.text)
            if self._options.keep_columns:
                post.fields = self._field_reader.read(row, paths.used_columns)
        return posts

    def _find_paths(self, names: tuple[str, ...], *parent_names: tuple[str, ...]) -> _Paths:
        """Return the paths for messages with these keys at the top level and in each object around the text."""
        text = find_text_column(names, self._options) or self._options.text_column
        paths: dict[str, str | None] = {}
        prefixes = ["", *(f"{path}." for path in self._parent_paths)]
        for prefix, keys in zip(prefixes, (names, *parent_names), strict=True):  # An inner object takes precedence.
            roles = reversed(get_default_roles(keys).items())
            paths |= {role: prefix + key for key, role in roles if prefix + key != text}
        for role in ("id", "time", "author", "language"):
            if requested := getattr(self._options, f"{role}_column"):
                paths[role] = find_column(names, [requested]) or (None if requested == NO_COLUMN else requested)
        record_paths = (text, paths.get("id"), paths.get("time"), paths.get("author"))
        return _Paths(*record_paths, paths.get("language"), frozenset(record_paths))

    def _convert_text(self, row: Row, value: Any, path: str | None) -> str:
        """Return the text for a `value` that is not a string. A key that is present with null is a blank text."""
        parent_path, _, key = (path or "").rpartition(".")
        parent = get_at_path(row, parent_path) if parent_path else row
        if not isinstance(value, list | dict) and (path in row or (isinstance(parent, dict) and key in parent)):
            return as_text(value)
        problem = f"the message has no text at {path!r}" if path else "the message has no usual name for its text"
        paths = list_text_paths(row)
        raise MissingTextError(f"{problem}; give --text-column one of: {format_name_list(paths)}" if paths else problem)

    def _convert_times(self, values: list[Any]) -> list[datetime | None]:
        with suppress(msgspec.ValidationError):
            times = msgspec.convert(values, list[datetime | None])
            if {timestamp.tzinfo for timestamp in times if timestamp} <= {UTC}:
                return times
        return list(map(self._read_time, values))

    def _read_time(self, value: Any) -> Any:
        """A date whose order of day and month is neither evident nor given is no time."""
        day_first = self._options.day_first
        if day_first is None and (orders := get_day_orders(value)):
            return read_time(value, orders.pop()) if len(orders) == 1 else None
        return read_time(value, bool(day_first))


def _decode_rows(values: Sequence[bytes]) -> list[Row | InvalidRecordError]:
    rows: list[Row | InvalidRecordError] = []
    for value in values:
        try:
            rows.append(decode_row(value))
        except _DECODING_ERRORS as error:
            rows.append(InvalidRecordError(describe_json_error(error)))
    return rows


def _get_column(rows: list[Row], path: str | None) -> list[Any]:
    """`rows` have the same keys."""
    if not path:
        return [None] * len(rows)
    return [row[path] for row in rows] if path in rows[0] else [get_at_path(row, path) for row in rows]


def _convert_ids(values: list[Any]) -> list[str | None]:
    return [value if value is None or (type(value) is str and value.isdigit()) else as_id(value) for value in values]
