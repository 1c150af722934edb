"""Turns a JSON object that holds its posts further in into one flat row for each post."""

from collections.abc import Iterator, Sequence
from typing import Any

from tweetcat.io.sources.cells import Row
from tweetcat.io.sources.columns import ROOT_PREFIX, get_default_roles
from tweetcat.io.sources.nested import collect_at_path


def flatten_posts(root: Row, text_path: str, requested_names: Sequence[str]) -> list[Row] | None:
    """Return a row for each object that `text_path` leads to, or None if it leads to neither an object nor a list.

    A row has the keys of the objects around its text, the inner ones taking precedence, up to the nearest list. What is
    outside that list describes all its posts, so only `requested_names` are taken from there.

    >>> flatten_posts({"id": 9, "topic": "bus", "posts": [{"id": 1, "body": "a"}]}, "posts.body", ["topic"])
    [{'id': 1, 'body': 'a', 'topic': 'bus', 'posts.body': 'a'}]
    """
    *parent_keys, text_key = text_path.split(".")
    rows = []
    for narrowed_root, cells in _iter_parents(root, parent_keys):
        row = cells | {
            ROOT_PREFIX + name if name in cells and cells[name] is not value else name: value
            for name in requested_names
            if (value := narrowed_root.get(name, collect_at_path(narrowed_root, name))) is not None
        }
        parent = collect_at_path(narrowed_root, ".".join(parent_keys))
        rows.append(row | {text_path: parent[text_key]} if text_key in parent else row)
    return rows if rows or collect_at_path(root, ".".join(parent_keys)) == [] else None


def _iter_parents(value: Any, keys: Sequence[str], outer_cells: Row | None = None) -> Iterator[tuple[Any, Row]]:
    """For each object at `keys`, yield `value` with each list on the way replaced by one item, and the merged cells."""
    if isinstance(value, list):
        if keys and keys[0].isdecimal():
            yield from _iter_parents({str(index): item for index, item in enumerate(value)}, keys)
        else:
            for item in value:
                yield from _iter_parents(item, keys) if isinstance(item, dict) else ()
    elif isinstance(value, dict):
        cells = _merge_cells(outer_cells or {}, value)
        if not keys:
            yield value, cells
        elif keys[0] in value:
            cells = {} if keys[0].isdecimal() else {name: cell for name, cell in cells.items() if name != keys[0]}
            for child, child_cells in _iter_parents(value[keys[0]], keys[1:], cells):
                yield value | {keys[0]: child}, child_cells


def _merge_cells(outer_cells: Row, inner_cells: Row) -> Row:
    """An inner `date` replaces an outer `timestamp`, since they have the same role."""
    inner_roles = set(get_default_roles(tuple(inner_cells)).values())
    outer_roles = get_default_roles(tuple(outer_cells))
    return {name: cell for name, cell in outer_cells.items() if outer_roles.get(name) not in inner_roles} | inner_cells
