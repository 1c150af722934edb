"""Converts rows to Arrow, with one type for each column that holds all of its values exactly."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from datetime import date, datetime, time, timedelta
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from tweetcat.io.files.spool import Rows, RowSpool
from tweetcat.io.sources.cells import as_text

_ARROW_TYPES = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    bytes: pa.binary(),
    date: pa.date32(),
    time: pa.time64("us"),
    timedelta: pa.duration("us"),
}
_MAX_EXACT_FLOAT_INTEGER = 2**53
_ROW_GROUP_BYTES = 16 << 20


class _TypeInference:
    """Accumulates one column's values. A column of mixed types, or of objects, is text."""

    def __init__(self) -> None:
        self._types: set[type] = set()
        self._max_magnitude = 0
        self._has_timezone: set[bool] = set()
        self._items: _TypeInference | None = None

    def add(self, values: Sequence[Any]) -> None:
        types = set(map(type, values)) - {type(None)}
        self._types |= types
        if int in types:
            self._max_magnitude = max(self._max_magnitude, *(abs(value) for value in values if type(value) is int))
        if datetime in types:
            self._has_timezone |= {value.tzinfo is not None for value in values if type(value) is datetime}
        if types and types <= {list, tuple}:
            self._items = self._items or _TypeInference()
            self._items.add([item for value in values for item in value or ()])

    def get_arrow_type(self) -> pa.DataType:
        if self._items and self._types <= {list, tuple}:
            return pa.list_(self._items.get_arrow_type())
        if self._types == {datetime} and len(self._has_timezone) == 1:
            return pa.timestamp("us", "UTC" if True in self._has_timezone else None)
        if self._types == {int, float} and self._max_magnitude <= _MAX_EXACT_FLOAT_INTEGER:
            return pa.float64()
        if len(self._types) == 1 and self._max_magnitude < 2**63:
            return _ARROW_TYPES.get(next(iter(self._types)), pa.string())
        return pa.string()


def iter_record_batches(rows: Rows, columns: Iterable[str] = ()) -> pa.RecordBatchReader:
    """Read all of `rows`, and return a reader of them. `columns` come first, and exist even if there is no row."""
    spool = RowSpool(rows, columns)
    inferences = [_TypeInference() for _ in spool.columns]
    for batch in spool.iter_batches():
        for inference, values in zip(inferences, zip(*batch, strict=True), strict=True):
            inference.add(values)
    schema = pa.schema(zip(spool.columns, [inference.get_arrow_type() for inference in inferences], strict=True))
    return pa.RecordBatchReader.from_batches(schema, _convert_batches(spool, schema))


def _convert_batches(spool: RowSpool, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    with closing(spool):
        for batch in spool.iter_batches():
            columns = zip(zip(*batch, strict=True), schema.types, strict=True)
            arrays = [pa.array(_convert_values(values, arrow_type), arrow_type) for values, arrow_type in columns]
            yield pa.RecordBatch.from_arrays(arrays, schema=schema)


def _convert_values(values: Sequence[Any], arrow_type: pa.DataType) -> Sequence[Any]:
    if pa.types.is_string(arrow_type):
        return [value if value is None or type(value) is str else as_text(value) for value in values]
    if pa.types.is_list(arrow_type):
        item_type = arrow_type.value_type
        return [value and _convert_values(value, item_type) for value in values]
    return values


def write_parquet(rows: Rows, file: IO[bytes], columns: Iterable[str] = ()) -> None:
    reader = iter_record_batches(rows, columns)
    with pq.ParquetWriter(file, reader.schema, compression="zstd") as writer:
        batches, byte_count = [], 0
        for batch in reader:
            batches.append(batch)
            byte_count += batch.nbytes
            if byte_count >= _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(batches))
                batches, byte_count = [], 0
        if batches:
            writer.write_table(pa.Table.from_batches(batches))
