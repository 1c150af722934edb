"""Recognises a table's row of units and its row of totals, which are not posts."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from tweetcat.io.files.tables import NUMBER, Cells, get_column_cells, get_nonblank_texts
from tweetcat.io.sources.cells import as_text, is_missing

_TOTAL_TITLES = frozenset(
    spelling + suffix
    for title in ("Total", "Totals", "Grand total", "Subtotal", "Sum")
    for spelling in (title, title.title(), title.lower(), title.upper())
    for suffix in ("", ":")
)
_FORMATTED_NUMBER = re.compile(r"\W*\d[\d\W]*")
#: The number of cells that are retained to verify a total.
_MAX_RETAINED_CELLS = 2**17
#: With fewer, the id 3 would be the sum of the ids before it.
_MIN_SUMMANDS = 3


def is_units_row(rows: list[list[str]], text_index: int) -> bool:
    """Return whether the first of these rows has no text, and has words or symbols only above columns of numbers."""
    if len(rows) < 3 or get_column_cells(rows[:1], text_index):
        return False
    units = {index: cell for index, cell in enumerate(rows[0]) if cell}
    return all(
        not (any(map(str.isdigit, unit)) or is_missing(unit))
        and (column := get_column_cells(rows[1:], index))
        and all(map(_FORMATTED_NUMBER.fullmatch, column))
        for index, unit in units.items()
    )


class TotalsDetector:
    def __init__(self, text_index: int) -> None:
        self._text_index = text_index
        #: The sum and the count of each column's non-zero numbers, without those in `_pending_rows`.
        self._sums: defaultdict[int, float] = defaultdict(float)
        self._counts: Counter[int] = Counter()
        #: Few tables have a totals row, so rows are summed only when one is suspected.
        self._pending_rows: list[Cells] = []
        self._retained_cell_count = 0

    def is_totals_row(self, cells: Cells) -> bool:
        """Takes each row in order. A totals row begins with a title such as "Total", and otherwise has only numbers.

        If the first column is that of the texts, the title could be an answer, so each number must be its column's sum.
        """
        if (
            cells[0] in _TOTAL_TITLES
            and all(map(_FORMATTED_NUMBER.fullmatch, get_nonblank_texts(cells[1:])))
            and (not get_nonblank_texts([cells[self._text_index]]) or self._has_column_sums(cells))
        ):
            return True
        if self._text_index == 0 and self._retained_cell_count < _MAX_RETAINED_CELLS:
            self._pending_rows.append(cells)
            self._retained_cell_count += len(cells)
        return False

    def _has_column_sums(self, cells: Cells) -> bool:
        while self._pending_rows:
            for index, number in _iter_numbers(self._pending_rows.pop()):
                self._sums[index] += number
                self._counts[index] += 1
        numbers = dict(_iter_numbers(cells))
        return bool(numbers) and all(
            self._counts[index] >= _MIN_SUMMANDS and math.isclose(number, self._sums[index])
            for index, number in numbers.items()
        )


def _iter_numbers(cells: Cells) -> Iterator[tuple[int, float]]:
    """Yield the index and the value of each non-zero number."""
    for index, text in enumerate(map(as_text, cells)):
        if NUMBER.fullmatch(text) and (number := float(text.replace(",", "."))):
            yield index, number
