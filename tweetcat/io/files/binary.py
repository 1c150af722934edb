"""Workbooks and Parquet files."""

import json
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain, islice, repeat
from typing import IO, Any

from tweetcat.errors import InputError
from tweetcat.io.files.header import TableHeader
from tweetcat.io.files.streams import check_expansion
from tweetcat.io.files.tables import (
    MAX_BATCH_CELLS,
    MAX_HEADER_ROWS,
    MAX_SHEET_ROWS,
    check_column_count,
    find_header,
    get_nonblank_texts,
    make_no_header_error,
)
from tweetcat.io.files.texts import ItemBatch
from tweetcat.io.sources.cells import Row
from tweetcat.io.sources.columns import TableLayout, find_column, find_columns, format_name_list
from tweetcat.io.sources.errors import InvalidRecordError
from tweetcat.io.sources.exporters import find_exporter
from tweetcat.io.sources.nested import add_path_columns, get_at_path
from tweetcat.io.sources.options import ReadOptions

_BATCH_ROWS = 8192
_ESCAPE = re.compile("_x(00|D8)")
_UNCOMPUTED_FORMULA = re.compile(rb"</f>(<v ?/>|<v></v>)?</c>")
#: A workbook's shared strings are loaded into memory at once.
_MAX_MEMBER_BYTES = 256 * 2**20


@contextmanager
def translate_parser_errors(origin: str, format_name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # These libraries propagate the exceptions of many parsers.
        detail = str(error).partition("\n")[0] or type(error).__name__
        raise InputError(f"{origin} is not a readable {format_name}: {detail}") from error


def iter_workbook_batches(file: IO[bytes], options: ReadOptions, origin: str) -> Iterator[ItemBatch]:
    import openpyxl

    warnings.filterwarnings("ignore", module="openpyxl")  # They concern styles and extensions, which are not read.
    with translate_parser_errors(origin, "workbook"):
        archive = zipfile.ZipFile(file)
        for member in archive.infolist():
            check_expansion(origin, member.compress_size, member.file_size)
            if member.file_size > _MAX_MEMBER_BYTES and "worksheets/" not in member.filename:
                raise InputError(f"{origin} holds more than {_MAX_MEMBER_BYTES >> 20} MB of text. Save it as CSV.")
        workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
        if sheet := _choose_sheet(workbook.worksheets, options, origin):
            rows = _iter_rows(sheet, origin)
            if _has_uncomputed_formulas(archive):
                rows = _iter_rows_with_formulas(
                    sheet, openpyxl.load_workbook(file, read_only=True)[sheet.title], origin
                )
            yield from _iter_sheet_batches(rows, options, origin)


def _has_uncomputed_formulas(archive: zipfile.ZipFile) -> bool:
    for name in archive.namelist():
        if "worksheets/" in name:
            with archive.open(name) as member:
                if any(_UNCOMPUTED_FORMULA.search(block) for block in iter(partial(member.read, 2**24), b"")):
                    return True
    return False


def _iter_rows_with_formulas(value_sheet: Any, formula_sheet: Any, origin: str) -> Iterator[list[Any]]:
    """Programs store a text that begins with "=" as a formula with no result. The formula is then the text."""
    for cells, row, formula_row in zip(
        value_sheet.iter_rows(), _iter_rows(value_sheet, origin), _iter_rows(formula_sheet, origin), strict=False
    ):
        yield [
            formula if value is None and cell.data_type == "n" else value
            for cell, value, formula in zip(cells, chain(row, repeat(None)), formula_row, strict=False)
        ]


def _iter_rows(sheet: Any, origin: str) -> Iterator[list[Any]]:
    sheet.reset_dimensions()  # Some programs record the wrong size.
    for cells in islice(sheet.iter_rows(values_only=True), MAX_SHEET_ROWS):
        cells = _trim_cells(cells)
        check_column_count(len(cells), origin)
        yield [_unescape_cell(cell) if isinstance(cell, str) and _ESCAPE.search(cell) else cell for cell in cells]


def _trim_cells(cells: Sequence[Any]) -> Sequence[Any]:
    """Remove the empty cells at a row's end, which a format applied to whole rows creates by the thousand."""
    remaining_count = len(cells) - cells.count(None)
    for width, cell in enumerate(cells):
        if not remaining_count:
            return cells[:width]
        remaining_count -= cell is not None
    return cells


def _unescape_cell(cell: str) -> str:
    """Some programs escape an emoji as its two UTF-16 halves, which must be joined again."""
    from openpyxl.utils.escape import unescape

    return unescape(cell).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _choose_sheet(sheets: list[Any], options: ReadOptions, origin: str) -> Any:
    titles = [sheet.title for sheet in sheets]
    if options.sheet:
        if (title := find_column(titles, [options.sheet])) is None:
            raise InputError(
                f"{origin} has no sheet {options.sheet!r}. Give --sheet one of: {format_name_list(titles)}."
            )
        sheets = [sheets[titles.index(title)]]
    first_rows_by_sheet = {sheet: list(islice(_iter_rows(sheet, origin), MAX_HEADER_ROWS)) for sheet in sheets}
    candidates = [sheet for sheet in sheets if find_header(first_rows_by_sheet[sheet], options) is not None]
    candidates = [sheet for sheet in candidates if sheet.sheet_state == "visible"] or candidates
    if len(candidates) > 1:
        names = format_name_list([sheet.title for sheet in candidates])
        raise InputError(f"{origin} has texts on several sheets. Give --sheet one of: {names}.")
    if not candidates and (
        first_rows := next(
            (first_rows for first_rows in first_rows_by_sheet.values() if any(map(get_nonblank_texts, first_rows))),
            None,
        )
    ):
        raise make_no_header_error(first_rows, options, origin)
    return candidates[0] if candidates else None


def _iter_sheet_batches(rows: Iterator[list[Any]], options: ReadOptions, origin: str) -> Iterator[ItemBatch]:
    first_rows = list(islice(rows, MAX_HEADER_ROWS))
    header_index = find_header(first_rows, options) or 0
    width = max(map(len, first_rows[header_index:]))
    header = TableHeader([(row + [None] * width)[:width] for row in first_rows[header_index:]], options, origin)
    start = header_index + header.is_present
    rows_by_number: dict[int, Row | InvalidRecordError] = {}
    cell_count = 0
    for number, cells in enumerate(chain(first_rows[start:], rows), start + 1):
        if cells and (row := _to_row(header, cells)) is not None:
            rows_by_number[number] = row
            cell_count += max(width, len(cells))
        if len(rows_by_number) == _BATCH_ROWS or cell_count >= MAX_BATCH_CELLS:
            yield ItemBatch(list(rows_by_number.values()), list(rows_by_number), header.layout)
            rows_by_number, cell_count = {}, 0
    yield ItemBatch(list(rows_by_number.values()), list(rows_by_number), header.layout)


def _to_row(header: TableHeader, cells: list[Any]) -> Row | InvalidRecordError | None:
    """Return the cells by column name.

    An extra cell means a quoting error in CSV, but in a sheet it is a note, and is kept.
    """
    width = len(header.names)
    header.check_sparsity(max(width, len(cells)), len(cells) - cells.count(None))
    row = header.to_row(cells[:width] + [None] * (width - len(cells)))
    if isinstance(row, dict) and row and get_nonblank_texts(cells[width:]):
        row |= {f"column {number}": cell for number, cell in enumerate(cells[width:], width + 1)}
    return row


def iter_parquet_batches(file: IO[bytes], options: ReadOptions, origin: str) -> Iterator[ItemBatch]:
    from pyarrow import parquet

    with translate_parser_errors(origin, "Parquet file"):
        table = parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
        for group in map(table.metadata.row_group, range(table.num_row_groups)):
            column_chunks = list(map(group.column, range(group.num_columns)))
            check_expansion(
                origin, sum(column_chunk.total_compressed_size for column_chunk in column_chunks), group.total_byte_size
            )
        check_column_count(len(table.schema_arrow), origin)
        names = _list_column_names(table.schema_arrow, options)
        layout = TableLayout(aliases={str(number): (name,) for number, name in enumerate(names, 1)})
        selected_columns = _select_columns(table.schema_arrow, names, layout, options, origin)
        class_names = _read_class_names(table.schema_arrow)
        row_count = 0
        for batch in table.iter_batches(
            min(_BATCH_ROWS // 4, MAX_BATCH_CELLS // len(names)), columns=selected_columns, use_threads=False
        ):
            rows = _convert_to_microseconds(batch).to_pylist()
            for name in class_names.keys() & batch.schema.names:
                for row in rows:
                    row[name] = _get_class_name(row[name], class_names[name])
            if paths := names[len(table.schema_arrow) :]:
                rows = [dict.fromkeys(paths) | add_path_columns(row, paths, options.text_column) for row in rows]
            yield ItemBatch(rows, range(row_count + 1, row_count + 1 + len(batch)), layout)
            row_count += len(batch)


def _read_class_names(schema: Any) -> dict[str, list[str]]:
    """Return the names of the `ClassLabel` columns' values, which Hugging Face's datasets store as numbers."""
    features = get_at_path(json.loads((schema.metadata or {}).get(b"huggingface", "{}")), "info.features") or {}
    return {
        name: class_names
        for name, feature in features.items()
        for path in ("names", "feature.names", "0.names")  # One label, and the two spellings of a list of labels.
        if isinstance(class_names := get_at_path(feature, path), list)
    }


def _get_class_name(value: Any, class_names: list[str]) -> Any:
    """-1 marks an unlabelled row."""
    if isinstance(value, list):
        return [_get_class_name(item, class_names) for item in value]
    if not isinstance(value, int) or value >= len(class_names):
        return value
    return class_names[value] if value >= 0 else None


def _list_column_names(schema: Any, options: ReadOptions) -> list[str]:
    """Return the file's column names, followed by the requested paths into nested columns."""
    paths = [path for path in options.paths if path not in schema.names and path.split(".")[0] in schema.names]
    return schema.names + paths


def _select_columns(schema: Any, names: list[str], layout: TableLayout, options: ReadOptions, origin: str) -> list[str]:
    """Return every flat column, since they identify the exporter and the time.

    Nested and binary columns are included only if used.
    """
    from pyarrow import types

    layout = replace(layout, preferred=find_exporter(dict.fromkeys(names)).columns)
    columns = find_columns(names, options, origin, layout, strict=True)
    assert columns
    used_columns = {columns.text, columns.id, columns.author, columns.language, columns.hashtags, *columns.labels}
    used_columns |= {path.split(".")[0] for path in options.paths}
    large_type_predicates = (types.is_nested, types.is_binary, types.is_large_binary)
    return [
        field.name
        for field in schema
        if options.keep_rows
        or options.keep_columns
        or field.name in used_columns
        or not any(predicate(field.type) for predicate in large_type_predicates)
    ]


def _convert_to_microseconds(batch: Any) -> Any:
    """Cast timestamps to microseconds: data frames write nanoseconds, which `datetime` lacks."""
    import pyarrow as pa

    fields = [
        field.with_type(pa.timestamp("us", field.type.tz)) if pa.types.is_timestamp(field.type) else field
        for field in batch.schema
    ]
    return batch.cast(pa.schema(fields), safe=False)
