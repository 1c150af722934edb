"""Reads lines of JSON, each of which is a feed's message, a page of results or a plain row."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress

import msgspec

from tweetcat.io.sources import x
from tweetcat.io.sources.builder import ChunkBuilder, ParsedChunk, check_post_size
from tweetcat.io.sources.cells import Row
from tweetcat.io.sources.containers import flatten_posts
from tweetcat.io.sources.errors import InvalidRecordError, describe_json_error
from tweetcat.io.sources.exporters import find_exporter
from tweetcat.io.sources.feed_lines import (
    FEED_KEYS,
    FeedLine,
    add_feed_line,
    decode_feed_line,
    decode_row,
    is_envelope,
    is_false_envelope,
)
from tweetcat.io.sources.flat import decode_flat, parse_flat
from tweetcat.io.sources.nested import add_path_columns, get_page_items
from tweetcat.io.sources.options import ReadOptions
from tweetcat.io.sources.provenance import is_source_name
from tweetcat.io.sources.rows import RowReader
from tweetcat.io.sources.times import get_day_orders
from tweetcat.records import Post, encode

MAX_LINE_BYTES = 16 * 2**20

_SAMPLE_LINES = 20
_NOTICES = {"limit", "disconnect", "warning", "scrub_geo", "status_withheld", "user_withheld"}
_NOTICES |= {"errors", "error", "title", "meta"}
_NOTICE_DETAILS = {"detail", "type", "status", "connection_issue", "disconnect_type", "data", "reason", "__twarc"}


def parse_lines(lines: list[bytes], origin: str, keep_columns: tuple[str, ...] = ()) -> ParsedChunk:
    """Return the posts, deletions and dead letters in a feed's lines or frames. Invalid input never raises."""
    options = ReadOptions(keep_columns=keep_columns)
    return LineReader(RowReader(origin, options), live=True).parse(lines, [None] * len(lines), 0)


class LineReader:
    def __init__(self, rows: RowReader, *, live: bool = False) -> None:
        self._row_reader = rows
        self._live = live
        options = rows.options
        column_flags = (options.id_column, options.time_column, options.author_column, options.language_column)
        self._as_rows = any(column_flags) or options.text_column not in (None, "text")
        self._paths, self._text_column = options.paths, options.text_column
        self._requested_names = [name for name in options.column_names if name != options.text_column]
        #: The keys and the text column of the file's first object, if such an object can only be a plain row.
        self._plain_keys: Collection[str] = ()
        self._plain_text_column = ""
        self._needs_cells = bool(options.label_column or options.keep_rows or options.keep_columns)
        #: Whether `parse_flat` parsed the last chunk.
        self._is_flat = False

    def infer_layout(self, lines: Sequence[bytes], line_numbers: Sequence[int]) -> None:
        """Infer the layout from a batch before it is parsed.

        All lines are decoded only for labels or ambiguous dates.
        """
        if self._is_flat and decode_flat(lines[:_SAMPLE_LINES]):
            return  # An earlier batch had this layout.
        objects = _decode_objects(lines[:_SAMPLE_LINES])
        # A container may have keys, such as `data`, that would pass for those of a feed's message.
        self._as_rows = self._as_rows or any(find_exporter(row).text_paths for row in objects)
        sample = self._expand_objects(objects)
        self._row_reader.find_time_column(sample)
        if objects and not self._paths and (self._as_rows or FEED_KEYS.isdisjoint(objects[0])):
            columns = self._row_reader.get_columns(objects[0])
            if columns and not find_exporter(objects[0]).text_paths:
                self._plain_keys, self._plain_text_column = set(objects[0]), columns.text
        self._row_reader.find_omitted_columns([row for row in sample[:1] if "schema" not in row])
        has_ambiguous_dates = any(get_day_orders(cell) for row in sample for cell in row.values())
        if self._row_reader.options.label_column or has_ambiguous_dates:
            self._row_reader.infer_conventions(self._expand_objects(_decode_objects(lines)))

    def _expand_objects(self, objects: list[Row]) -> list[Row]:
        """Return the rows that these objects, and any pages among them, hold."""
        rows: list[Row] = []
        for root in objects:
            with suppress(RecursionError):
                items = [root] if (flat_rows := self._flatten(root)) else self._get_page_items(root) or [root]
                rows += flat_rows or [row for item in items for row in self._flatten(item) or [self._add_paths(item)]]
        return rows

    def _add_paths(self, row: Row) -> Row:
        return add_path_columns(row, self._paths, self._text_column) if self._paths else row

    def _flatten(self, root: Row) -> list[Row] | None:
        """Return the rows of an object whose texts are nested, going by --text-column or its exporter, or else None."""
        if (path := self._text_column) and path in root:
            return None
        if path and "." in path:
            rows = flatten_posts(root, path, self._requested_names)
        else:
            rows = [
                row
                for path in find_exporter(root).text_paths
                for row in flatten_posts(root, path, self._requested_names) or ()
                if path in row or not row.keys().isdisjoint(find_exporter(row).columns.get("text", ()))
            ] or None
        return rows and [add_path_columns(row, find_exporter(row).column_paths) for row in rows]

    def _get_page_items(self, root: Row) -> list[Row] | None:
        return None if self._has_text(self._add_paths(root)) else get_page_items(root, self._text_column)

    def parse(self, lines: list[bytes], line_numbers: Sequence[int | None], previous_item_count: int) -> ParsedChunk:
        """Parse lines that follow `previous_item_count` others."""
        may_be_flat = not self._as_rows and not self._needs_cells
        chunk = parse_flat(lines, self._row_reader.options.skip_untagged) if may_be_flat else None
        self._is_flat = chunk is not None
        if chunk is not None:
            return chunk
        builder = ChunkBuilder(self._row_reader.origin)
        for item_number, (line, line_number) in enumerate(
            zip(lines, line_numbers, strict=True), previous_item_count + 1
        ):
            line = line.removesuffix(b"\n")
            try:
                if len(line) > MAX_LINE_BYTES:
                    raise InvalidRecordError(f"the line is longer than {MAX_LINE_BYTES >> 20} MB")
                if line and not line.isspace():
                    self._add_leniently(builder, line, line_number, item_number)
            except (InvalidRecordError, msgspec.MsgspecError, UnicodeError, RecursionError) as error:
                builder.reject(line, describe_json_error(error), line_number)
        return builder.finish()

    def _add_leniently(self, builder: ChunkBuilder, line: bytes, line_number: int | None, item_number: int) -> None:
        try:
            self._add(builder, line, line_number, item_number)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError as error:
            # Python writes NaN and JavaScript writes lone surrogates. msgspec rejects both, but the post is still
            # usable.
            try:
                value = json.loads(line.decode("utf-8-sig"), parse_constant=lambda _: None)
            except ValueError:
                raise error from None
            self._add(builder, json.dumps(value, ensure_ascii=False).encode(errors="replace"), line_number, item_number)

    def _add(self, builder: ChunkBuilder, raw: bytes, line_number: int | None, item_number: int) -> None:
        if self._plain_keys and self._add_plain_row(builder, decode_row(raw), line_number, item_number):
            return
        if not self._as_rows and self._add_feed_line(builder, raw):
            return
        root = decode_row(raw)
        if (rows := self._flatten(root)) is not None:
            self._add_flattened_rows(builder, rows, line_number, item_number)
        elif (items := self._get_page_items(root)) is not None:
            self._add_page(builder, items, line_number, item_number)
        else:
            self._add_row(builder, self._add_paths(root), line_number, item_number)

    def _add_plain_row(self, builder: ChunkBuilder, row: Row, line_number: int | None, item_number: int) -> bool:
        """Add a row of the first object's shape, without the tests for other shapes. Return False for any other."""
        is_plain = row.keys() == self._plain_keys and type(row[self._plain_text_column]) is str
        if is_plain:
            self._row_reader.add(builder, row, line_number, item_number)
        return is_plain

    def _add_flattened_rows(
        self, builder: ChunkBuilder, rows: list[Row], line_number: int | None, item_number: int
    ) -> None:
        if not rows:
            builder.skip("not a post")
        for row in rows:
            try:
                self._row_reader.add(builder, row, line_number, item_number)
            except InvalidRecordError as error:
                builder.reject(encode(row), str(error), line_number)

    def _add_feed_line(self, builder: ChunkBuilder, raw: bytes) -> bool:
        """Add a line that X, Bluesky or tweetcat wrote, with its labels and cells. Return False for any other line."""
        row = self._add_paths(decode_row(raw)) if self._needs_cells else None
        labels = None if row is None else self._row_reader.read_labels(row)
        first_index = len(builder.chunk.posts)
        try:
            line = decode_feed_line(raw)
            return line is not None and not self._is_table_row(line, raw) and add_feed_line(builder, line, raw)
        finally:  # A page can fail after some of its posts have been added.
            if row is not None:
                is_nested = is_envelope(row) or any(isinstance(cell, dict) for cell in row.values())
                for post in builder.chunk.posts[first_index:]:
                    self._row_reader.add_extras(builder, _to_row(post) if is_nested else row, labels)
                if self._row_reader.options.keep_columns:
                    self._add_fields(builder, row, first_index)

    def _add_fields(self, builder: ChunkBuilder, row: Row, first_index: int) -> None:
        """Set the fields of the line's posts, which start at `first_index`. If any is invalid, remove them all."""
        try:
            for post in builder.chunk.posts[first_index:]:
                post.fields = self._row_reader.field_reader.read_feed_line(row, post)
                check_post_size(post, post.text)
        except InvalidRecordError:
            builder.truncate(first_index)
            raise

    def _add_page(self, builder: ChunkBuilder, items: list[Row], line_number: int | None, item_number: int) -> None:
        if not items:
            builder.skip("not a post")
        for raw in map(encode, items):
            try:
                self._add(builder, raw, line_number, item_number)
            except InvalidRecordError as error:
                builder.reject(raw, str(error), line_number)

    def _is_table_row(self, line: FeedLine, raw: bytes) -> bool:
        """Return whether a line that has some of a feed's fields is a plain row, by its other fields."""
        if self._live or line.schema or line.id_str:
            return False
        if line.body_text is None:
            return is_false_envelope(line) and self._has_text(decode_row(raw))
        if line.source and is_source_name(line.source) and not (line.entities or line.referenced_tweets):
            return True
        if get_day_orders(line.created_at) or (line.content and not line.body_text):
            return True
        if line.created_at and line.author_id:
            return False
        columns = self._row_reader.get_columns(decode_row(raw))
        return bool(columns and {columns.time, columns.author} - {None, "created_at", "author_id", "user"})

    def _has_text(self, row: Row) -> bool:
        columns = self._row_reader.get_columns(row)
        return columns is not None and isinstance(row[columns.text], str)

    def _add_row(self, builder: ChunkBuilder, row: Row, line_number: int | None, item_number: int) -> None:
        only_notice_fields = row.keys() & _NOTICES and row.keys() <= _NOTICES | _NOTICE_DETAILS
        if row.get("$type") == "error" or (only_notice_fields and not self._has_text(row)):
            builder.skip("notice")
        elif not self._live:
            self._row_reader.add(builder, row, line_number, item_number)
        elif isinstance(row.get("id"), str) and isinstance(row.get("text"), str):
            x.add_tweet(builder, x.Tweet(id=row["id"], text=row["text"]), {})
        else:
            raise InvalidRecordError("neither a post nor a known notice")


def _decode_objects(lines: Sequence[bytes]) -> list[Row]:
    objects = []
    for line in lines:
        with suppress(ValueError, RecursionError):
            if len(line) <= MAX_LINE_BYTES:
                objects.append(decode_row(line))
    return objects


def _to_row(post: Post) -> Row:
    return {name: getattr(post, name) for name in ("id", "source", "text", "created_at", "author_id")}
