"""Verdicts from a file: rows as `feedback export` writes them, or objects as `POST /v1/feedback` takes them."""

import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from tweetcat.control.feedback.limits import check_verdict
from tweetcat.control.feedback.verdicts import PERSON, Draw, Verdict, compute_text_id
from tweetcat.errors import InputError
from tweetcat.io.files import ReadOptions, find_files, get_display_name, read_chunks
from tweetcat.io.sources.cells import Row, as_text
from tweetcat.io.sources.times import get_day_orders, read_time
from tweetcat.records import Post
from tweetcat.settings.categories import normalize_name

_VERDICT_VALUES = {"yes": True, "y": True, "true": True, "1": True, "no": False, "n": False, "false": False, "0": False}
#: Not 1,234, in which the comma could mark thousands.
_DECIMAL_COMMA = re.compile(r"(?!\d{1,3},\d{3}$)\d+,\d+")


def read_verdicts(paths: Iterable[str | Path], options: ReadOptions) -> Iterator[Verdict]:
    """Rows with a blank verdict are skipped. Any other row that cannot be read raises `InputError`."""
    for path in find_files(paths):
        for chunk in read_chunks(path, replace(options, keep_rows=True)):
            for dead_letter in chunk.dead_letters:
                raise InputError(
                    f"{dead_letter.file}, line {dead_letter.line}: {dead_letter.reason}. Nothing was imported."
                )
            if len(chunk.rows) != len(chunk.posts):
                raise InputError(
                    f"{get_display_name(path)} holds posts with no verdicts. See `tweetcat feedback import --help`."
                )
            for post, row in zip(chunk.posts, chunk.rows, strict=True):
                try:
                    cells = {_normalize_column_name(name): cell for name, cell in row.items()}
                    yield from _parse_verdict(post, cells, Path(get_display_name(path)).name, options)
                except InputError as error:
                    raise InputError(
                        f"{get_display_name(path)}, at “{post.text[:40]}”: {error} Nothing was imported."
                    ) from None


def _normalize_column_name(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().casefold())


def _parse_verdict(post: Post, row: Row, file_name: str, options: ReadOptions) -> Iterator[Verdict]:
    if not (labels := _parse_labels(row)):
        return
    # The reader numbers rows that have no id, so rows with the same text would count as different posts.
    has_id = post.id in (as_text(cell).strip(" '\"=") for cell in row.values()) or options.id_column not in (
        None,
        "none",
    )
    post = post if has_id else msgspec.structs.replace(post, id=compute_text_id(post.text))
    post.source = as_text(row.get("source")).strip() or post.source
    weight = _get_cell_text(row.get("sample_weight"))
    draw = Draw(next(iter(labels)), _parse_weight(weight)) if weight else None
    annotator = _get_cell_text(row.get("annotator"))
    verdict = Verdict(
        post,
        labels,
        draw,
        _parse_judged_at(row.get("judged_at"), options),
        file=_get_cell_text(row.get("file")) or file_name,
        annotator=annotator if annotator.startswith("llm:") else PERSON,
    )
    check_verdict(verdict)
    yield verdict


def _parse_labels(row: Row) -> dict[str, bool]:
    if isinstance(row.get("labels"), dict):
        cells = row["labels"]
    elif "category" in row and "verdict" in row:
        cells = {as_text(row["category"]): row["verdict"]}
    else:
        raise InputError("A row needs `category` and `verdict`, or in JSON an object of `labels`.")
    values = {normalize_name(name): _get_cell_text(cell).casefold() for name, cell in cells.items()}
    if invalid_values := [value for value in values.values() if value and value not in _VERDICT_VALUES]:
        raise InputError(f"A verdict must be yes or no, not {invalid_values[0][:40]!r}.")
    return {name: _VERDICT_VALUES[value] for name, value in values.items() if value}


def _get_cell_text(cell: Any) -> str:
    """Return the cell's text, or "" for the missing-value markers of R and data frames."""
    text = as_text(cell).strip()
    return "" if text.casefold() in ("na", "nan", "n/a", "null") else text


def _parse_weight(cell: str) -> float:
    try:
        return float(cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell)
    except ValueError:
        raise InputError(f"`sample_weight` must be a number such as 1234.5, not {cell[:40]!r}.") from None


def _parse_judged_at(cell: Any, options: ReadOptions) -> float:
    if not _get_cell_text(cell):
        return 0
    orders = get_day_orders(cell) or {False}
    timestamp = read_time(cell, orders.pop() if len(orders) == 1 else bool(options.day_first))
    if timestamp is None or (len(orders) > 1 and options.day_first is None):
        raise InputError(f"`judged_at` must be blank or a time such as 2024-02-24T09:30:00Z, not {as_text(cell)!r}.")
    return min(timestamp.timestamp(), time.time())
