"""Buffers rows in a temporary file, since a table's columns are known only after its last row."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

Rows = Iterable[Mapping[str, Any]]

_BATCH_SIZE = 2048


class RowSpool:
    """Reads all of `rows`. `columns` then holds their keys in order of first appearance, after any initial ones."""

    def __init__(self, rows: Rows, columns: Iterable[str] = ()) -> None:
        self.columns = dict.fromkeys(columns)
        self.row_count = self._batch_count = 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        aligned_rows = map(self._align_row, rows)
        try:
            while batch := list(islice(aligned_rows, _BATCH_SIZE)):
                pickle.dump(batch, self._file, pickle.HIGHEST_PROTOCOL)
                self.row_count += len(batch)
                self._batch_count += 1
        except BaseException:
            self.close()
            raise

    def _align_row(self, row: Mapping[str, Any]) -> list[Any]:
        if not row.keys() <= self.columns.keys():
            self.columns |= dict.fromkeys(row)
        return list(map(row.get, self.columns))

    def iter_batches(self) -> Iterator[list[list[Any]]]:
        """Yield batches of rows, each with one cell for each column. A missing cell is None."""
        self._file.seek(0)
        width = len(self.columns)
        for _ in range(self._batch_count):
            batch = pickle.load(self._file)
            yield batch if len(batch[0]) == width else [row + [None] * (width - len(row)) for row in batch]

    def close(self) -> None:
        self._file.close()
