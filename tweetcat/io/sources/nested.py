"""Nested JSON: pages of results, and fields named by a dotted path such as `record.text`."""

from collections.abc import Iterable, Iterator
from typing import Any

from tweetcat.io.sources.cells import Row

#: The lists of posts in responses from Bluesky, Mastodon and X's v1.1 search, and in Mastodon's archive.
_PAGE_FIELDS = ("posts", "feed", "thread", "records", "statuses", "ancestors", "descendants", "orderedItems")
#: Where an entry of such a list keeps its post, in reading order.
_ENTRY_FIELDS = ("parent", "post", "value", "object", "replies")
_MAX_LISTED_DEPTH = 10


def get_page_items(row: Row, text_path: str | None) -> list[Row] | None:
    """Return the objects that a page holds, or None if `row` is not a page.

    >>> get_page_items({"feed": [{"post": {"uri": "a", "record": {}}}], "cursor": "1"}, None)
    [{'uri': 'a', 'record': {}}]
    """
    if pages := [row[name] for name in _PAGE_FIELDS if isinstance(row.get(name), list | dict)]:
        return list(_iter_posts(pages, text_path))
    return list(_iter_posts([row], text_path)) if isinstance(row.get("post"), dict) else None


def _iter_posts(value: Any, text_path: str | None) -> Iterator[Row]:
    if isinstance(value, list):
        for item in value:
            yield from _iter_posts(item, text_path)
    elif isinstance(value, dict):
        if _is_post(value) or (text_path and get_at_path(value, text_path) is not None):
            yield value
        else:
            yield from _iter_posts([value.get(name) for name in _ENTRY_FIELDS], text_path)


def _is_post(item: Row) -> bool:
    if "uri" in item and get_at_path(item, "value.text") is not None:
        return True
    return not item.keys().isdisjoint(("record", "content", "text", "full_text", "body", "message"))


def get_at_path(value: Any, path: str) -> Any:
    """Return the value at a dotted path, or None. A number picks an item of a list, counting from 0."""
    for key in path.split("."):
        if isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value


def collect_at_path(value: Any, path: str) -> Any:
    """Like `get_at_path`, but a path through a list of objects gives the values of them all, as one list.

    >>> collect_at_path({"a": [{"b": [1, 2]}, {"b": 3}, {}]}, "a.b")
    [1, 2, 3]
    """
    for key in path.split("."):
        if isinstance(value, list) and not key.isdecimal():
            children = [item[key] for item in value if isinstance(item, dict) and item.get(key) is not None]
            value = [item for child in children for item in (child if isinstance(child, list) else [child])]
            if value == [] and not children:
                return None
        else:
            value = get_at_path(value, key)
    return value


def add_path_columns(row: Row, paths: Iterable[str], text_path: str | None = None) -> Row:
    """Return the row, with a column for each of these paths that leads to a value. Texts in a list are not merged."""
    values = {
        path: (get_at_path if path == text_path else collect_at_path)(row, path) for path in paths if path not in row
    }
    return row | {path: value for path, value in values.items() if value is not None}


def list_text_paths(row: Row) -> list[str]:
    """Return the path of every string in a row, that with the most words first."""
    return [path for path, _ in sorted(_iter_strings(row, ()), key=lambda entry: -entry[1].count(" "))]


def _iter_strings(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield ".".join(path), value
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        yield from _iter_strings(value[0], path)
    elif isinstance(value, dict) and len(path) < _MAX_LISTED_DEPTH:
        for key, child in value.items():
            yield from _iter_strings(child, (*path, key))
