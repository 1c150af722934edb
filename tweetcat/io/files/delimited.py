"""CSV, TSV and other delimited text."""

import csv
import io
import statistics
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from tweetcat.io.files.header import TableHeader
from tweetcat.io.files.streams import ENDS_INSIDE_CHARACTER, decode_utf8, is_unterminated
from tweetcat.io.files.tables import (
    FORMULA,
    MAX_BATCH_CELLS,
    MAX_HEADER_ROWS,
    check_column_count,
    find_header,
    get_nonblank_texts,
    make_no_header_error,
)
from tweetcat.io.files.texts import ItemBatch
from tweetcat.io.sources.cells import Row
from tweetcat.io.sources.errors import InvalidRecordError
from tweetcat.io.sources.options import ReadOptions

_REPLACEMENT_CHARACTER = "\ufffd"
_DELIMITERS = ",\t;|"
_MAX_CELL_LENGTH = 2**20
_BATCH_ROWS = 20_000
#: A quote that is still open after this many lines is unbalanced, and not a partially written cell.
_MAX_CELL_LINES = 50


def _has_space_after_delimiter(header: str, delimiter: str) -> bool:
    """Return whether the file was typed with a space after each delimiter."""
    return 0 < header.count(delimiter) == header.count(delimiter + " ")


def _parse_first_rows(text: str, delimiter: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(
            islice(
                csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True), MAX_HEADER_ROWS
            )
        )
    return rows


def find_layout(text: str, options: ReadOptions) -> tuple[str, int, int] | None:
    """Return the delimiter that gives the widest header, that header's index among the rows, and its width."""
    layouts = []
    for delimiter in _DELIMITERS:
        rows = _parse_first_rows(text, delimiter)
        if (index := find_header(rows, options)) is None:
            continue
        # In a single-column file, a value such as "Content; price" could be mistaken for a header below titles.
        has_several_cells = [len(row) > 1 for row in rows[index + 1 :] if row]
        if (
            options.text_column
            or options.header is False
            or index == 0
            or len(rows[index]) == 1
            or 2 * sum(has_several_cells) > len(has_several_cells)
        ):
            layouts.append((delimiter, index, len(get_nonblank_texts(rows[index]))))
    return max(layouts, key=lambda layout: layout[2], default=None)


def _find_checked_layout(text: str, options: ReadOptions, origin: str) -> tuple[str, int, int] | None:
    """`find_layout`, after refusing a table that is too wide. One long text with many commas is not a wide table."""
    for delimiter in _DELIMITERS:
        if widths := [len(row) for row in _parse_first_rows(text, delimiter) if row]:
            check_column_count(max(widths[0], statistics.median_low(widths)), origin)
    return find_layout(text, options)


class _LineBuffer:
    """An iterator of lines for `csv.reader`, which can be rewound when an unbalanced quote has consumed too many."""

    def __init__(self, blocks: Iterator[bytes], origin: str) -> None:
        self._blocks = blocks
        self._origin = origin
        self.pending: deque[str] = deque()
        self.consumed: list[str] = []
        #: The line number at which the current row begins.
        self.line = 1
        #: Whether the file ends without a line break, and whether it ends inside quotes.
        self.unterminated = self.ends_in_quotes = False
        #: The first bytes of a character, if the file ends inside one.
        self.partial_character = b""

    def is_truncated(self) -> bool:
        """Return whether the file ends inside the row being read."""
        is_last_line = self.unterminated and not self.pending
        return self.ends_in_quotes or (is_last_line and not "".join(self.consumed).endswith(("\n", "\r")))

    def fill(self) -> bool:
        block = next(self._blocks, b"")
        self.unterminated |= is_unterminated(block)
        text, partial_character = decode_utf8(block, self._origin, self.line + len(self.consumed) + len(self.pending))
        if partial_character:
            self.partial_character = partial_character
            text += _REPLACEMENT_CHARACTER  # The last line exists even if it has nothing else.
        # Each part of a concatenated file may begin with a byte-order mark.
        self.pending.extend(line.removeprefix("\ufeff") for line in io.StringIO(text, newline=""))
        return bool(text)

    def __iter__(self) -> "_LineBuffer":
        return self

    def __next__(self) -> str:
        if not self.pending and not self.fill():
            raise StopIteration
        self.consumed.append(self.pending.popleft())
        return self.consumed[-1]

    def start_row(self) -> None:
        self.line += len(self.consumed)
        self.consumed.clear()

    def rewind_to_first_line(self) -> str:
        self.pending.extendleft(reversed(self.consumed[1:]))
        del self.consumed[1:]
        return self.consumed[0].rstrip("\r\n")


def iter_delimited_batches(blocks: Iterator[bytes], options: ReadOptions, origin: str) -> Iterator[ItemBatch]:
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_LENGTH))
    lines = _LineBuffer(blocks, origin)
    if (table_start := _read_header(lines, options, origin)) is None:
        return
    header, delimiter, skip_initial_space = table_start
    max_batch_rows = min(_BATCH_ROWS, MAX_BATCH_CELLS // len(header.names))
    line_numbers: list[int] = []
    batch = ItemBatch([], line_numbers, header.layout)
    for cells in _iter_records(lines, delimiter, len(header.names), skip_initial_space):
        if lines.is_truncated() and not batch.unterminated:
            yield batch
            batch = ItemBatch([], line_numbers := [], header.layout, unterminated=True)
        if (row := _to_row(header, cells, delimiter, lines)) is not None:
            batch.items.append(row)
            line_numbers.append(lines.line)
        if not batch.unterminated and (not lines.pending or len(line_numbers) >= max_batch_rows):
            yield batch
            batch = ItemBatch([], line_numbers := [], header.layout)
    yield batch


def _read_header(lines: _LineBuffer, options: ReadOptions, origin: str) -> tuple[TableHeader, str, bool] | None:
    """Read past the header. Returns it, the delimiter, and whether spaces follow delimiters; None for an empty file."""
    while not (layout := _find_checked_layout(first_text := "".join(lines.pending), options, origin)):
        if len(lines.pending) >= MAX_HEADER_ROWS or not lines.fill():
            if not first_text.strip():
                return None
            raise make_no_header_error(
                _parse_first_rows(first_text, max(_DELIMITERS, key=first_text[:2000].count)), options, origin
            )
    delimiter, index, _ = layout
    rows = [list(map(_unescape_formula, row)) for row in _parse_first_rows(first_text, delimiter)[index:]]
    header = TableHeader(rows, options, origin)
    list(islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), index + header.is_present))
    return (
        header,
        delimiter,
        _has_space_after_delimiter(lines.consumed[-1] if header.is_present else lines.pending[0], delimiter),
    )


def _to_row(
    header: TableHeader, cells: list[str] | InvalidRecordError, delimiter: str, lines: _LineBuffer
) -> Row | InvalidRecordError | None:
    if isinstance(cells, InvalidRecordError):
        return cells
    if lines.partial_character and lines.is_truncated() and not lines.pending:
        text = "".join(lines.consumed).removesuffix(_REPLACEMENT_CHARACTER)
        return InvalidRecordError(ENDS_INSIDE_CHARACTER, text.encode() + lines.partial_character)
    if len(header.names) == 1 and cells and cells != header.names and not header.layout.extra_rows:
        return {
            header.names[0]: _unescape_formula(delimiter.join(cells))
        }  # Commas need no quotes, and "" is a blank answer.
    return header.to_row([_unescape_formula(cell) for cell in cells] if "'" in "".join(lines.consumed) else cells)


def _iter_records(
    lines: _LineBuffer, delimiter: str, width: int, skip_initial_space: bool
) -> Iterator[list[str] | InvalidRecordError]:
    """Yield each row's cells. Quotes that are not valid CSV are treated as part of the text."""
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=skip_initial_space)
    while True:
        lines.start_row()
        try:
            cells = next(reader)
            # Tabs and bars are rare in text, so lines that each have a full set of them are separate rows.
            if (
                len(lines.consumed) > 1
                and delimiter in "\t|"
                and all(_match_row_width(lines.consumed, delimiter, width))
            ):
                raise csv.Error("a quote is not closed")
        except StopIteration:
            return
        except csv.Error as error:
            yield _recover_misquoted_row(lines, delimiter, width, str(error))
        else:
            yield cells


def _match_row_width(lines: list[str], delimiter: str, width: int) -> list[bool]:
    return [line.count(delimiter) == width - 1 for line in lines]


def _recover_misquoted_row(
    lines: _LineBuffer, delimiter: str, width: int, error_message: str
) -> list[str] | InvalidRecordError:
    """Split the first line that `csv.reader` rejected at every delimiter, and rewind the other lines."""
    if error_message == "unexpected end of data" and len(lines.consumed) <= _MAX_CELL_LINES:
        lines.ends_in_quotes = True
        width_matches = _match_row_width(lines.consumed[1:], delimiter, width)
        if delimiter in ",;" and width > 1 and 2 * sum(width_matches) <= len(width_matches):
            return InvalidRecordError("the file ends inside a quoted cell", "".join(lines.consumed).encode())
    line = lines.rewind_to_first_line()
    cells = line.split(delimiter, width)
    if len(cells) != width and width > 1:
        return InvalidRecordError(f"the row is not valid CSV: {error_message}", line.encode())
    return cells


def _unescape_formula(cell: str) -> str:
    """Remove the apostrophe that escapes a formula character."""
    return cell[1:] if cell[:1] == "'" and FORMULA.match(cell, 1) else cell
