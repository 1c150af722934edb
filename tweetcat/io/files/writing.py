"""Writes CSV and XLSX in which ids keep every digit and no text becomes a formula."""

import csv
import io
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime, time
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from tweetcat.errors import InputError
from tweetcat.io.files.discovery import is_compressed
from tweetcat.io.files.spool import Rows, RowSpool
from tweetcat.io.files.tables import FORMULA, MAX_SHEET_ROWS
from tweetcat.io.sources.cells import SPREADSHEET_DIGITS, as_text

#: The header to write for a column, where that is not its name. It is read after the last row.
Titles = Mapping[str, str] | None

#: A signed number, with optional digit grouping, decimal point or comma, exponent and percent sign.
_SIGNED_NUMBER = re.compile(
    r" *[+-](?=[.,]?\d)(\d*|\d{1,3}([,.'’]\d{2,3}|[ \xa0\u202f]\d{3})+)([.,]\d*)?([eE][+-]?\d+)?%? *", re.ASCII
)
_NOT_XML = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_MAX_CELL_LENGTH, _MAX_SHEET_COLUMNS = 32_767, 16_384


def escape_formula(text: str) -> str:
    """Return `text` as a CSV cell. A formula is escaped with an apostrophe, which tweetcat removes on reading.

    >>> escape_formula("=1+1"), escape_formula("-5")
    ("'=1+1", '-5')
    """
    return "'" + text if FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text


@contextmanager
def open_output(path: Path | None) -> Iterator[IO[bytes]]:
    """Yield standard output, or a temporary file that is renamed to `path` once it is complete."""
    if path is None:
        yield sys.stdout.buffer
        return
    if not path.parent.is_dir():
        raise InputError(f"There is no directory {path.parent} to write {path.name} in.")
    if path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
        with _create_file(path) as file:
            yield file
        return
    target = Path(os.path.realpath(path))  # A symlink is kept, and its target is replaced.
    temporary_path = target.with_name(f".{os.getpid()}.{path.name}")
    try:
        with _create_file(temporary_path) as file:
            if target.exists():
                shutil.copymode(target, temporary_path)
            yield file
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def _create_file(path: Path) -> Any:
    if not is_compressed(path):
        return path.open("wb")
    from xopen import xopen

    return xopen(path, "wb", threads=0)


def _make_header(names: Iterable[str], titles: Titles) -> list[str]:
    return [(titles or {}).get(name, name) for name in names]


def write_csv(
    rows: Rows, file: IO[bytes], delimiter: str = ",", titles: Titles = None, columns: Iterable[str] = ()
) -> None:
    """`columns` come first, and are written even if there is no row."""
    with closing(RowSpool(rows, columns)) as spool:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        try:
            writer = csv.writer(text, delimiter=delimiter)
            writer.writerow(map(escape_formula, _make_header(spool.columns, titles)))
            for batch in spool.iter_batches():
                writer.writerows(map(format_csv_cell, cells) for cells in batch)
        finally:
            text.detach()


def format_csv_cell(value: Any) -> str:
    if type(value) is str:
        return escape_formula(value)
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    return as_text(value) if isinstance(value, float) else escape_formula(as_text(value))


def write_xlsx(rows: Rows, file: IO[bytes], titles: Titles = None, columns: Iterable[str] = ()) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    def make_text_cell(text: str) -> Any:
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = "s"  # Otherwise "=" would start a formula, and "#" an error.
        return cell

    # Every limit is checked while the rows are spooled, before the slow part.
    xlsx_rows = ({name: _to_xlsx_value(cell) for name, cell in row.items()} for row in islice(rows, MAX_SHEET_ROWS))
    with closing(RowSpool(xlsx_rows, columns)) as spool:
        if spool.row_count >= MAX_SHEET_ROWS:
            raise InputError(f"A workbook holds {MAX_SHEET_ROWS:,} rows at most. Write CSV instead.")
        if len(spool.columns) > _MAX_SHEET_COLUMNS:
            raise InputError(f"A workbook holds {_MAX_SHEET_COLUMNS:,} columns at most. Write CSV instead.")
        header = [_to_xlsx_value(name) for name in _make_header(spool.columns, titles)]
        workbook = Workbook(write_only=True)
        sheet = workbook.create_sheet("tweetcat")
        sheet.freeze_panes = "A2"
        for cells in chain([header], chain.from_iterable(spool.iter_batches())):
            sheet.append([make_text_cell(cell) if type(cell) is str and cell[0] in "=#" else cell for cell in cells])
        workbook.save(file)


def _to_xlsx_value(value: Any) -> Any:
    """Return `value` if a workbook can store it exactly, and otherwise its text."""
    if isinstance(value, int | float) and abs(value) < 10**SPREADSHEET_DIGITS:
        return value
    if isinstance(value, datetime) and value.year >= 1900:
        return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
    if (isinstance(value, date) and value.year >= 1900) or (isinstance(value, time) and not value.tzinfo):
        return value
    text = _NOT_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", as_text(value))
    if len(text) > _MAX_CELL_LENGTH:
        raise InputError(f"A workbook's cell holds {_MAX_CELL_LENGTH:,} characters at most. Write CSV instead.")
    return text or None
