"""Finds the time column by its content, where no column has a default name for it."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Any

from tweetcat.io.sources.cells import Row, as_id
from tweetcat.io.sources.times import read_time

_SAMPLE_ROWS = 50
_MIN_DATE_FRACTION = 0.8
_DATE_DIGITS = re.compile(r"(?<!\d)(19|20)\d\d(?!\d)|\d/\d\d?/\d\d|\d-\w{3}-\d\d")
_NUMBER = re.compile(r"[\d.]+")
#: Many numbers could be Unix times, so a column of numbers also needs such a name.
_TIME_NAME = re.compile(r"time|date|epoch|utc|unix|created|posted|published|(\b|_)(ts|at)$", re.IGNORECASE)
_POSTING_NAME = re.compile(r"publi|creat|post|sent|submit|start|record", re.IGNORECASE)
#: Dates of something other than the post.
_UNRELATED_NAME = re.compile(
    r"birth|\bdob\b|user|author|account|join|harvest|retriev|scrap|crawl|collect|export|download", re.IGNORECASE
)


def find_date_columns(rows: Sequence[Row], names: Sequence[str]) -> list[str]:
    """Return those of `names` whose cells are dates, the most likely to be the post's time first."""
    candidates = [name for name in names if _contains_dates(name, [row.get(name) for row in rows[:_SAMPLE_ROWS]])]
    return sorted(candidates, key=lambda name: (is_unrelated_date_column(name), not _POSTING_NAME.search(name)))


def is_unrelated_date_column(name: str) -> bool:
    return bool(_UNRELATED_NAME.search(name))


def _contains_dates(name: str, cells: list[Any]) -> bool:
    nonblank_cells = [cell for cell in cells if not isinstance(cell, list | dict) and as_id(cell) is not None]
    return bool(nonblank_cells) and sum(_is_date(name, cell) for cell in nonblank_cells) >= _MIN_DATE_FRACTION * len(
        nonblank_cells
    )


def _is_date(name: str, cell: Any) -> bool:
    if isinstance(cell, date):
        return True
    text = str(cell).strip()
    is_number = _NUMBER.fullmatch(text) and text.count(".") < 2
    return bool(_TIME_NAME.search(name) if is_number else _DATE_DIGITS.search(text)) and read_time(text) is not None
