"""Decides which rows of a chunk are rows of the index, and which only have the same content.

Equal content is not enough, because two respondents can give the same answer. A row is matched if it has a time that
makes it distinctive, if it is part of a run of equal rows too long to be chance, or if most of its file is matched.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from tweetcat.io.overlap.index import UNINDEXED_TABLE, IndexedRow, RowIndex

#: The weight that a run needs. A row whose text is unique in its chunk weighs 1, or 2 if the text is long.
_MIN_RUN_WEIGHT = 4
#: The same for a run that reaches an end of either file on both sides, as the overlap of two exports does.
_MIN_BOUNDED_RUN_WEIGHT = 2
LONG_TEXT_LENGTH = 30
#: The number of rows with unique texts that two files must share, in any order, to be versions of each other.
_MIN_SHARED_ROWS = 3
#: A chunk's search for runs stops starting at a digest after this many failures, which bounds its time.
_MAX_FAILED_STARTS = 4
#: The number of a file's first rows by which their index in its next version is found.
HEAD_ROW_COUNT = 32


class RowKey(NamedTuple):
    """A row to match. `digest` and `detail` are those of `IndexedRow`."""

    digest: int
    detail: int
    text: str
    has_own_id: bool
    #: Whether another row with this digest and detail must be the same row.
    is_distinctive: bool


class Aligner:
    """Aligns the chunks of one reading of one file with the rows that the index held before it."""

    def __init__(self, index: RowIndex, table: str, is_reread: bool, previous_head: Sequence[int]) -> None:
        """Without `is_reread`, the chunks follow any rows that the index has of `table`, and cannot match them.

        `previous_head` has the digests of the first rows of the file's previous version.
        """
        self._index, self._table, self._is_reread = index, table, is_reread
        self.own_tables = {table, UNINDEXED_TABLE} if is_reread else set()
        #: The tables of which this file has proved to be a version.
        self.related_tables: set[str] = set()
        self.last_position = index.row_count
        self._is_claimed = bytearray(index.row_count + 1)
        #: The position that the previous chunk's last row matched, or 0.
        self._previous_position = 0
        #: The lowest position in `own_tables` that a run has matched, or None before the first run.
        self._min_run_position: int | None = None
        #: The tables whose rows the current chunk holds in another order.
        self._reordered_tables: set[str] = set()
        self._previous_head = list(previous_head)
        #: Whether the file still has `previous_head`, so that no row has been dropped from the top.
        self._has_previous_head = False
        #: The number of the current chunk's rows that are above `previous_head`, as a newest-first export's new rows.
        self._prepended_count = 0
        self._keys: Sequence[RowKey] = ()
        self._matches: list[IndexedRow | None] = []
        self._text_counts: Counter[str] = Counter()

    def is_claimed(self, row: IndexedRow) -> bool:
        """Return whether a row of this reading has matched `row`, or added it."""
        return row.position > self.last_position or bool(self._is_claimed[row.position])

    def claim(self, row: IndexedRow) -> None:
        self._is_claimed[row.position] = True

    def align(self, keys: Sequence[RowKey], taken_id_count: int) -> list[IndexedRow | None]:
        """Return each key's row, or None. `taken_id_count` is the number of keys whose own id the index has."""
        self._keys, self._matches = keys, [None] * len(keys)
        self._prepended_count = 0
        candidates = self._index.find_by_digests({key.digest for key in keys}, self.last_position)
        if candidates:
            self._text_counts = Counter(key.text for key in keys)
            if self._previous_head and not self._has_previous_head:
                self._find_previous_head()
            if self._previous_position:
                self._accept(self._extend_run(-1, self._previous_position, 1)[0])
            self._match_runs(candidates)
            positions = [match.position for match in self._matches if match and match.table in self.own_tables]
            self._min_run_position = min(filter(None, [*positions, self._min_run_position]), default=None)
            self._find_related_tables(candidates, taken_id_count)
            self._match_related_rows(candidates)
        self._previous_position = self._matches[-1].position if self._matches[-1] else 0
        return self._matches

    def _find_previous_head(self) -> None:
        """Set `_prepended_count`. A rolling export that is shorter than `HEAD_ROW_COUNT` has lost the head's end."""
        head, digests = self._previous_head, [key.digest for key in self._keys]
        is_complete = len(head) >= min(HEAD_ROW_COUNT, self._index.row_counts_by_table[self._table])
        for start in (index for index, digest in enumerate(digests) if digest == head[0]):
            stop = min(start + len(head), len(digests))
            if digests[start:stop] == head[: stop - start] and (
                (is_complete and stop - start == len(head))
                or (stop == len(digests) and self._is_significant(range(start, stop), is_bounded=True))
            ):
                self._prepended_count, self._has_previous_head = start, True
                self.related_tables.add(self._table)
                return

    def _is_match(self, index: int, row: IndexedRow) -> bool:
        key = self._keys[index]
        if key.digest != row.digest or self.is_claimed(row) or (row.table == self._table and not self._is_reread):
            return False
        # A flag may have changed how this file's times and authors are read.
        return key.detail == row.detail or not (key.detail and row.detail) or row.table == self._table

    def _accept(self, run: dict[int, IndexedRow]) -> None:
        for index, row in run.items():
            self._matches[index] = row
            self.claim(row)

    def _match_runs(self, candidates: dict[int, list[IndexedRow]]) -> None:
        failure_counts: Counter[int] = Counter()
        for index, key in enumerate(self._keys):
            if self._matches[index] or key.digest not in candidates or failure_counts[key.digest] >= _MAX_FAILED_STARTS:
                continue
            runs = [self._find_run(index, row) for row in candidates[key.digest] if self._is_match(index, row)]
            run = max(runs, key=len, default={})
            self._accept(run)
            failure_counts[key.digest] += not run

    def _find_run(self, index: int, row: IndexedRow) -> dict[int, IndexedRow]:
        """Return the run of equal rows in which the key at `index` is `row`. It is empty if it may be chance."""
        (before, is_start_bounded), (after, is_end_bounded) = (
            self._extend_run(index, row.position, step, row.table) for step in (-1, 1)
        )
        run = before | {index: row} | after
        if row.table in self.own_tables and 2 * len(run) >= self._count_comparable_rows(row.table):
            self.related_tables.add(row.table)
            return run
        if self._keys[index].is_distinctive and self._keys[index].detail == row.detail:
            return run
        return run if self._is_significant(run, is_bounded=is_start_bounded and is_end_bounded) else {}

    def _is_significant(self, indices: Collection[int], *, is_bounded: bool) -> bool:
        min_weight = _MIN_BOUNDED_RUN_WEIGHT if is_bounded else _MIN_RUN_WEIGHT
        return len(indices) > 1 and sum(map(self._get_weight, indices)) >= min_weight

    def _extend_run(self, index: int, position: int, step: int, table: str = "") -> tuple[dict[int, IndexedRow], bool]:
        """Return the matches next to a matched row in one direction, and whether they reach the end of a file."""
        run: dict[int, IndexedRow] = {}
        for row in self._index.iter_neighbors(position, step):
            index += step
            if not 0 <= index < len(self._keys):
                break
            crosses_head = 0 < self._prepended_count == max(index, index - step)
            if crosses_head or self._matches[index] or not self._is_match(index, row):
                return run, row.table != table
            run[index], table = row, row.table
        return run, True

    def _get_weight(self, index: int) -> float:
        text, key_count = self._keys[index].text, len(self._keys)
        if (count := self._text_counts[text]) == 1:
            return 2 if len(text) >= LONG_TEXT_LENGTH else 1
        return math.log(key_count / count, key_count) / 2

    def _count_comparable_rows(self, table: str) -> int:
        return min(len(self._keys), self._index.row_counts_by_table[table])

    def _find_related_tables(self, candidates: dict[int, list[IndexedRow]], taken_id_count: int) -> None:
        """Add the tables that hold most of the chunk's rows, or whose rows the chunk holds, in any order."""
        indices_by_table: dict[str, list[int]] = defaultdict(list)
        for index, key in enumerate(self._keys):
            match = self._matches[index]
            rows = [match] if match else [row for row in candidates.get(key.digest, ()) if self._is_match(index, row)]
            for table in {row.table for row in rows}:
                indices_by_table[table].append(index)
        matched_indices = {index for index, match in enumerate(self._matches) if match}
        self._reordered_tables.clear()
        for table, indices in indices_by_table.items():
            unique_indices = {index for index in indices if self._text_counts[self._keys[index].text] == 1}
            unique_count, moved_count = len(unique_indices), len(unique_indices - matched_indices)
            comparable_count = min(self._count_comparable_rows(table), taken_id_count or len(self._keys))
            if table in self.own_tables:
                has_majority = 2 * max(unique_count, len(matched_indices.intersection(indices))) >= comparable_count
            else:
                has_majority = 2 * unique_count > comparable_count and unique_count >= _MIN_SHARED_ROWS
            agrees_on_every_id = 0 < taken_id_count <= len(matched_indices.union(indices))
            if has_majority or agrees_on_every_id:
                self.related_tables.add(table)
            if has_majority and moved_count >= _MIN_SHARED_ROWS and 2 * moved_count >= unique_count:
                self._reordered_tables.add(table)

    def _match_related_rows(self, candidates: dict[int, list[IndexedRow]]) -> None:
        """Match the rows outside any run. One without an id needs an edit of this file, or a reordering of another."""
        own_rows_by_key: dict[tuple[int, int], Iterator[IndexedRow]] = {}
        last_run_index = max((index for index, match in enumerate(self._matches) if match), default=-1)
        for index, key in enumerate(self._keys if self.related_tables else ()):
            if self._matches[index] or key.digest not in candidates:
                continue
            if index < self._prepended_count and not key.has_own_id:
                continue
            is_unique = self._text_counts[key.text] == 1
            tables = self.related_tables if key.has_own_id else self._reordered_tables if is_unique else set()
            # A rolling export has dropped the rows before its first run, so an equal row after its last run is new.
            min_position = (
                (self._min_run_position or 0) if index > last_run_index and not self._has_previous_head else 0
            )
            rows = chain(
                (row for row in candidates[key.digest] if row.table in tables),
                own_rows_by_key.setdefault((key.digest, min_position), self._iter_own_rows(key.digest, min_position)),
            )
            if row := next((row for row in rows if self._is_match(index, row)), None):
                self._accept({index: row})

    def _iter_own_rows(self, digest: int, min_position: int) -> Iterator[IndexedRow]:
        for table in sorted(self.own_tables & self.related_tables):
            rows = self._index.iter_table_rows(table, digest, self.last_position)
            yield from (row for row in rows if row.position >= min_position or table in self._reordered_tables)
