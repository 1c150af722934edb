"""Finds the header among the first rows of a CSV file or workbook."""

import re
from collections.abc import Sequence
from typing import Any

from tweetcat.errors import InputError
from tweetcat.io.files.surveys import find_survey
from tweetcat.io.sources.cells import as_text
from tweetcat.io.sources.columns import find_column, find_text_column, make_missing_column_error
from tweetcat.io.sources.exporters import find_exporter
from tweetcat.io.sources.options import ReadOptions
from tweetcat.io.sources.times import read_time

#: The number of leading rows that are searched for the header.
MAX_HEADER_ROWS = 50
MAX_SHEET_ROWS = 2**20
MAX_COLUMNS = 5000
#: A batch of wide rows is cut to this many cells, which bounds its memory.
MAX_BATCH_CELLS = 2**20
#: The prefixes that a spreadsheet interprets as a formula.
FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@＝＋－＠])")
NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")

Cells = Sequence[Any]


def check_column_count(column_count: int, origin: str) -> None:
    if column_count > MAX_COLUMNS:
        raise InputError(
            f"{origin} has a row of {column_count:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Delete the columns that you do not need."
        )


def get_nonblank_texts(cells: Cells) -> list[str]:
    return [text for cell in cells if cell is not None and (text := as_text(cell).strip())]


def to_stripped_texts(rows: Sequence[Cells]) -> list[list[str]]:
    return [[as_text(cell).strip() for cell in row] for row in rows]


def get_column_cells(rows: list[list[str]], index: int) -> list[str]:
    """Return the cells of one column that are not blank."""
    return [row[index] for row in rows if index < len(row) and row[index]]


def is_position(column: str | None) -> bool:
    return column is not None and column.isdecimal()


def find_header(rows: Sequence[Cells], options: ReadOptions) -> int | None:
    """Return the index of the table's first row, under any titles. That is its header, unless the table has none."""
    texts = to_stripped_texts(rows)
    if options.header is False:
        return next((index for index, row in enumerate(texts) if any(row)), None)
    widths = [len(get_nonblank_texts(row)) for row in texts]
    for index, width in enumerate(widths):
        if width > max(widths[:index], default=0) and find_survey(list(filter(any, texts[index:]))):
            return index
    if is_position(options.text_column):
        return _find_first_wide_row(widths)
    indices_by_row = [[column_index for column_index, cell in enumerate(row) if cell] for row in texts]
    candidates = [index for index, row in enumerate(texts) if _has_text_column(get_nonblank_texts(row), options)]
    for index in sorted(candidates, key=lambda index: len(indices_by_row[index]) == 1):
        is_certain = (
            bool(options.text_column) or not indices_by_row[index - 1] or index == len(indices_by_row[index]) == 1
        )
        if all(
            _is_title(row_indices, indices_by_row[index], is_certain)
            for row_indices in indices_by_row[:index]
            if row_indices
        ):
            return index
    return None


def _find_first_wide_row(widths: list[int]) -> int | None:
    """Return the index of the first row that is not a title: a single cell above a table of three or more columns."""
    min_width = 2 if max(widths, default=0) > 2 else 1
    return next((index for index, width in enumerate(widths) if width >= min_width), None)


def _has_text_column(names: list[str], options: ReadOptions) -> bool:
    exporter_names = () if options.text_column else find_exporter(dict.fromkeys(names)).columns.get("text", ())
    return bool(find_text_column(names, options) or find_column(names, exporter_names))


def _is_title(row_indices: list[int], header_indices: list[int], is_certain: bool) -> bool:
    """Return whether a row above a candidate header is a title. Each row is the indices of its non-blank cells.

    A data row can also contain a default column name, such as the label "Feedback". So a row that is as wide as the
    candidate header, with or without its first cell, is treated as the real header and not as a title. The test is
    relaxed if `is_certain`: the user named the column, a blank row precedes the header, or it is the second row of a
    single column.
    """
    if is_certain:
        return len(row_indices) < len(header_indices) or len(row_indices) <= min(2, len(header_indices))
    return len(row_indices) < len(header_indices) and row_indices != header_indices[1:]


def has_header_row(rows: list[list[str]]) -> bool | None:
    """Return whether the first row holds names rather than data, or None if the rows do not show it."""
    first_row, *other_rows = rows
    if find_text_column(get_nonblank_texts(first_row), ReadOptions()) or get_nonblank_texts(first_row) == list(
        map(str, range(len(get_nonblank_texts(first_row))))
    ):
        return True  # A data frame with no names numbers its columns from 0.
    columns = [get_column_cells(other_rows, index) for index in range(len(first_row))]
    pairs = [(cell, column) for cell, column in zip(first_row, columns, strict=True) if cell and column]
    has_name = any(not _is_number_or_date(cell) and all(map(_is_number_or_date, column)) for cell, column in pairs)
    has_data = any(_is_number_or_date(cell) or cell in column for cell, column in pairs)
    return None if has_name == has_data else has_name


def _is_number_or_date(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or read_time(cell))


def find_free_text_column(rows: list[list[str]]) -> int:
    """Return the index of the column whose distinct cells have the most words. A repeated statement counts once."""
    word_counts = [
        sum(len(cell.split()) for cell in set(get_column_cells(rows, index)) if not _is_date(cell))
        for index in range(len(rows[0]))
    ]
    return word_counts.index(max(word_counts))


def _is_date(cell: str) -> bool:
    return any(map(str.isdigit, cell)) and read_time(cell) is not None


def make_no_header_error(rows: Sequence[Cells], options: ReadOptions, origin: str) -> InputError:
    """Return the error for a table in which no row names a text column."""
    texts = [row for row in to_stripped_texts(rows) if any(row)]
    # A data frame leaves its header's first cell blank, so that cell is not counted.
    widest_row = max(texts[:10], key=lambda row: len(get_nonblank_texts(row[1:])), default=[])
    names = get_nonblank_texts(widest_row)
    if not texts:
        return make_missing_column_error(origin, "text", options.text_column, names)
    text_index = find_free_text_column(texts[texts.index(widest_row) :])
    names.sort(key=lambda name: name != widest_row[text_index])
    missing_column_error = make_missing_column_error(origin, "text", options.text_column, names)
    hint = f"--no-header --text-column {text_index + 1}"
    if has_header_row(texts[texts.index(widest_row) :]) is False:
        return InputError(f"{origin} seems to have no header row. Name the column of texts by position: {hint}")
    return InputError(f"{missing_column_error} If the file has no header row, give {hint}")
