"""Posts from rows of named cells: a table's rows, or JSON objects of no known shape."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import Any

from msgspec import UNSET

from tweetcat.errors import InputError
from tweetcat.io.sources.builder import ChunkBuilder, ParsedChunk
from tweetcat.io.sources.cells import Row, are_ids_rounded, as_hashtags, as_id, as_text, is_rounded
from tweetcat.io.sources.columns import Columns, TableLayout, find_columns, find_label_columns, format_name_list
from tweetcat.io.sources.errors import InvalidRecordError
from tweetcat.io.sources.exporters import UNKNOWN, Exporter, find_exporter
from tweetcat.io.sources.fields import FieldReader
from tweetcat.io.sources.ids import RowIds, compute_digest
from tweetcat.io.sources.labels import LabelReader
from tweetcat.io.sources.nested import list_text_paths
from tweetcat.io.sources.options import ReadOptions
from tweetcat.io.sources.provenance import infer_source_and_text
from tweetcat.io.sources.time_column import find_date_columns, is_unrelated_date_column
from tweetcat.io.sources.times import get_day_orders, read_time
from tweetcat.io.sources.x import strip_truncated_word
from tweetcat.records import Post, encode

logger = logging.getLogger(__name__)


class RowReader:
    """Reads the rows of one file, and retains that file's date order and label layout."""

    def __init__(
        self, origin: str, options: ReadOptions, ids: RowIds | None = None, table: TableLayout | None = None
    ) -> None:
        self.origin = origin
        self.options = options
        self._ids = ids or RowIds()
        self._table = table or TableLayout()
        self._label_reader = LabelReader(options.label_separator, origin, quiet=options.quiet)
        self.field_reader = FieldReader(options.keep_columns, self._table.aliases)
        self._day_first = options.day_first
        #: A column whose cells are dates, though its name is not a default one.
        self._detected_time_column: str | None = None
        self.omitted_columns: tuple[str, ...] = ()
        self._has_warned_about_time = options.quiet
        self._columns_by_names = lru_cache(256)(self._find_columns)
        self._label_columns = lru_cache(256)(lambda names: find_label_columns(names, options.label_column or ""))

    def get_columns(self, row: Row) -> Columns | None:
        """Return the role of each of a row's columns, or None if it has no text column."""
        return self._columns_by_names(tuple(row), self._get_exporter(row))

    def _get_exporter(self, row: Row) -> Exporter:
        return UNKNOWN if self._table.extra_rows else find_exporter(row)

    def _find_columns(self, names: tuple[str, ...], exporter: Exporter) -> Columns | None:
        table = replace(self._table, preferred={**self._table.preferred, **exporter.columns})
        columns = find_columns(names, self.options, self.origin, table, strict=False)
        if columns and columns.time is None and self._detected_time_column in names:
            return replace(columns, time=self._detected_time_column)
        return columns

    def infer_layout(self, rows: Sequence[Row | InvalidRecordError], lines: Sequence[int]) -> None:
        """Infer what a single row cannot determine, from a batch of rows, before any is parsed."""
        valid_rows = [row for row in rows if isinstance(row, dict) and row]
        columns = self.get_columns(valid_rows[0]) if valid_rows else None
        if columns and columns.id and are_ids_rounded([row.get(columns.id) for row in valid_rows]):
            raise self._make_rounded_id_error("id", valid_rows[0][columns.id], lines[0])
        self.find_time_column(valid_rows)
        self.infer_conventions(valid_rows)
        self.find_omitted_columns(valid_rows)

    def find_omitted_columns(self, rows: Sequence[Row]) -> None:
        """Set `omitted_columns` from the first row that has a text column."""
        if rows and not self.omitted_columns and (columns := self.get_columns(rows[0])):
            used_columns = columns.record_columns | {columns.language, columns.hashtags, columns.sensitive}
            self.omitted_columns = self.field_reader.list_omitted_columns(rows[0], used_columns)

    def find_time_column(self, rows: Sequence[Row]) -> None:
        """If no column has a default name for the time, select one whose cells are dates."""
        columns = self.get_columns(rows[0]) if rows else None
        if columns is None or columns.time or self.options.time_column:
            return
        used_columns = {columns.text, columns.id, columns.author, *columns.labels}
        candidates = find_date_columns(rows, [name for name in rows[0] if name not in used_columns])
        if candidates and is_unrelated_date_column(candidates[0]):
            self._warn_about_time(
                f"{self.origin}: the posts have no time. To use {candidates[0]!r}, give --time-column."
            )
        elif candidates:
            self._detected_time_column = candidates[0]
            self._columns_by_names.cache_clear()
            if not self.options.quiet:
                logger.info(f"{self.origin}: times are read from {candidates[0]!r}; --time-column changes that.")

    def infer_conventions(self, rows: Sequence[Row]) -> None:
        """Infer the order of day and month, and the label layout."""
        columns = self.get_columns({name: None for row in rows for name in row} | rows[0]) if rows else None
        if columns is None:
            return
        if columns.time and self._day_first is None:
            orders = (get_day_orders(row.get(columns.time)) for row in rows)
            votes = [order.pop() for order in orders if order and len(order) == 1]
            default_order = self._table.day_first if self._table.extra_rows else self._get_exporter(rows[0]).day_first
            self._day_first = votes[0] if votes else default_order
        self._label_reader.infer_layout(rows, columns.labels)

    def parse(
        self, rows: Sequence[Row | InvalidRecordError], lines: Sequence[int], previous_item_count: int
    ) -> ParsedChunk:
        """Parse rows that follow `previous_item_count` others.

        An invalid row is an `InvalidRecordError` of its reason and its bytes. An extra header row is an empty row.
        """
        builder = ChunkBuilder(self.origin)
        builder.chunk.table = self._table
        for number, (row, line) in enumerate(zip(rows, lines, strict=True), previous_item_count + 1):
            if isinstance(row, InvalidRecordError):
                builder.reject(row.args[1], row.args[0], line)
            elif row:
                try:
                    self.add(builder, row, line, number)
                except InvalidRecordError as error:
                    builder.reject(encode({name: as_text(cell) for name, cell in row.items()}), str(error), line)
        return builder.finish()

    def read_labels(self, row: Row) -> list[str] | None:
        if not self.options.label_column:
            return None
        columns = self.get_columns(row)
        labels = self._label_reader.read(row, columns.labels if columns else self._label_columns(tuple(row)))
        correct_labels = self._get_exporter(row).correct_labels
        return correct_labels(row, labels) if correct_labels else labels

    def add_extras(self, builder: ChunkBuilder, row: Row, labels: list[str] | None) -> None:
        """Record the labels and the cells of the post that was added last, if the options ask for them."""
        if self.options.label_column:
            builder.chunk.labels.append(labels)
        if self.options.keep_rows:
            builder.chunk.rows.append(row)

    def add(self, builder: ChunkBuilder, row: Row, line: int | None, number: int) -> None:
        exporter = self._get_exporter(row)
        if exporter.is_notice:
            builder.skip("notice")
            return
        columns = self._columns_by_names(tuple(row), exporter)
        cells = exporter.prepare(row) if exporter.prepare else row
        if columns is None or (text := self._read_text(cells, exporter, columns.text)) is None:
            problem = f"the field {columns.text!r} is not text" if columns else "no text was found"
            paths = list_text_paths(row)
            raise InvalidRecordError(
                f"{problem}; give --text-column one of: {format_name_list(paths)}" if paths else problem
            )
        labels = self.read_labels(row)
        post = self._make_post(cells, text, exporter, columns, line)
        if not post.id:
            post.id = self._ids.make_id(number, row)
            if self.options.digest_rows:
                builder.chunk.cell_digests[post.id] = compute_digest("\0".join(map(as_text, row.values())))
        builder.chunk.has_rows = True
        if self.options.keep_columns:
            post.fields = self.field_reader.read(cells, columns.record_columns)
        language = as_text(cells[columns.language]) if columns.language else None
        builder.add(post, language or None, None if post.hashtags else strip_truncated_word(post.text))
        self.add_extras(builder, row, labels)

    def _read_text(self, row: Row, exporter: Exporter, column: str) -> str | None:
        """Return None if the cell is an object, or a list of anything but tokens."""
        value = row[column]
        # A flag that names a flat column selects that column alone.
        if exporter.read_text and (self.options.text_column is None or "." in column or type(value) is not str):
            value = exporter.read_text(row, column)
        if type(value) is str:
            return value
        if isinstance(value, list) and all(isinstance(token, str) for token in value):
            return " ".join(value)
        return None if isinstance(value, list | dict) else as_text(value)

    def _make_post(self, row: Row, text: str, exporter: Exporter, columns: Columns, line: int | None) -> Post:
        post_id, created_at = self._read_id(row, "id", columns.id, line), self._read_time(row, columns, line)
        source, text = infer_source_and_text(row, exporter, text, post_id, created_at)
        post = Post(
            id=post_id or "",
            source=source,
            text=text,
            created_at=created_at,
            author_id=self._read_id(row, "author", columns.author, line),
            hashtags=as_hashtags(row[columns.hashtags]) if columns.hashtags else (),
        )
        if columns.sensitive and as_text(row[columns.sensitive]).lower() == "true":
            post.content_labels = ("sensitive",)
        if columns.original_id:
            post.original_id = as_id(row[columns.original_id]) or UNSET
        if columns.original_author and post.original_id:
            original_author = row[columns.original_author]
            # A boost holds its original as one object, with the author inside.
            author = original_author.get("account") if isinstance(original_author, dict) else original_author
            post.original_author_id = as_id(author) or UNSET
        return post

    def _read_id(self, row: Row, role: str, column: str | None, line: int | None) -> str | None:
        if column is None:
            return None
        if type(value := row[column]) is str and value.isdigit():
            return value
        if is_rounded(value):
            raise self._make_rounded_id_error(role, value, line)
        return as_id(value)

    def _make_rounded_id_error(self, role: str, value: Any, line: int | None) -> InputError:
        return InputError(
            f"{self.origin}, line {line}: the {role} {value} has been rounded by a spreadsheet or a data frame, and "
            f"its last digits are lost. Export the column again as text, or do without it: --{role}-column none."
        )

    def _read_time(self, row: Row, columns: Columns, line: int | None) -> datetime | None:
        value = row[columns.time] if columns.time else None
        if value is None or value == "":
            return None
        orders = get_day_orders(value)
        if orders and self._day_first is None and len(orders) == 1:
            (self._day_first,) = orders
        if orders and self._day_first not in orders:
            problem = f"{self.origin}, line {line}: cannot tell the day from the month in {value!r}."
            hint = "Give --day-first or --month-first if all dates have that order"
            if columns.time != self._detected_time_column:
                raise InputError(f"{problem} {hint}, or do without them: --time-column none.")
            # This column was detected and not requested, so an ambiguous date is not fatal.
            self._warn_about_time(f"{problem} Such posts have no time. {hint}.")
            return None
        timestamp = read_time(value, bool(self._day_first))
        if timestamp and columns.time_of_day and timestamp.time() == datetime.min.time():
            timestamp = read_time(f"{timestamp.date()} {as_text(row[columns.time_of_day])}") or timestamp
        if timestamp is None:
            self._warn_about_time(
                f"{self.origin}, line {line}: {as_text(value)[:64]!r} is not a date, so the post has none."
            )
        return timestamp

    def _warn_about_time(self, message: str) -> None:
        if not self._has_warned_about_time:
            self._has_warned_about_time = True
            logger.warning(message)
