"""The table writers that `classify` and `export` share."""

import io
from datetime import UTC, date, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tweetcat.errors import SettingsError
from tweetcat.io.files.arrow import iter_record_batches
from tweetcat.io.files.output import choose_output_format, write_table

NOON = datetime(2024, 3, 4, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("values", "arrow_type", "expected"),
    [
        ([1, None, 1_500_000_000_000_000_001], pa.int64(), None),
        ([1, 0.5], pa.float64(), None),
        ([True, None], pa.bool_(), None),
        ([NOON, None], pa.timestamp("us", "UTC"), None),
        ([date(2024, 3, 4)], pa.date32(), None),
        ([[], ["a"], None], pa.list_(pa.string()), None),
        ([(0.5,), []], pa.list_(pa.float64()), [[0.5], []]),
        ([None], pa.string(), None),
        (["=1+1", ""], pa.string(), None),
        ([0.5, 2**53 + 1], pa.string(), ["0.5", "9007199254740993"]),
        ([2**64], pa.string(), ["18446744073709551616"]),
        ([1, "a", [2], {"b": 3}], pa.string(), ["1", "a", "[2]", '{"b":3}']),
        ([NOON, NOON.replace(tzinfo=None)], pa.string(), ["2024-03-04 12:00:00+00:00", "2024-03-04 12:00:00"]),
    ],
)
def test_a_column_gets_a_type_that_holds_every_value_exactly(values, arrow_type, expected):
    table = iter_record_batches({"x": value} for value in values).read_all()
    assert table.schema.types == [arrow_type]
    assert table["x"].to_pylist() == (expected or values)


def test_parquet_has_the_columns_and_types_of_its_last_rows_too():
    file = io.BytesIO()
    write_table([*({"id": number} for number in range(5000)), {"id": "x", "late": 1.5}], file, "parquet")
    rows = pq.read_table(file).to_pylist()
    assert (len(rows), rows[0], rows[-1]) == (5001, {"id": "0", "late": None}, {"id": "x", "late": 1.5})


def test_the_suffix_chooses_the_format():
    names = ("a.CSV.gz", "a.parquet", "a.txt", "a.xlsx")
    assert [choose_output_format(Path(name)) for name in names] == ["csv", "parquet", "jsonl", "xlsx"]
    for name, message in (("a.ods", "cannot write .ods"), ("a.parquet.gz", "compressed already")):
        with pytest.raises(SettingsError, match=message):
            choose_output_format(Path(name))
