"""Keeps the index of tables' rows in the log, so that a later run can tell a new row from a repeated one."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import msgspec

from tweetcat.control.store import Changes, StoredMap, make_compressed_codec, make_json_codec
from tweetcat.io.overlap.alignment import HEAD_ROW_COUNT
from tweetcat.io.overlap.index import UNINDEXED_TABLE, RowIndex
from tweetcat.io.overlap.matching import NewRow, RowMatcher, make_unindexed_row
from tweetcat.io.sources.builder import ParsedChunk
from tweetcat.io.sources.ids import has_table_id, is_generated_id, is_local_id
from tweetcat.log import Log, Topic
from tweetcat.records import Post, decode_records

_BLOCK_ROWS = 1024
_READ_BATCH_SIZE = 10_000
_READ_TIMEOUT_SECONDS = 0.1


class _RowBlock(msgspec.Struct):
    table: str
    rows: list[NewRow]


#: Blocks by their zero-padded number.
_STORE = StoredMap("collector/files-rows/", make_compressed_codec(_RowBlock))
#: The digests of the first rows of each table's latest version, if its rows have no ids.
_HEADS = StoredMap("collector/files-heads/", make_json_codec(list[int]))


class CollectedRows:
    def __init__(self, state: Mapping[str, bytes], log: Log) -> None:
        self._state, self._log = state, log
        self._block_count = 0
        self._open_block: _RowBlock | None = None
        self._unsaved_blocks: dict[str, _RowBlock | None] = {}
        self._unsaved_heads: dict[str, list[int] | None] = {}

    @cached_property
    def index(self) -> RowIndex:
        """It is loaded on first use, since posts with a platform's ids do not need it."""
        index = RowIndex()
        for key in sorted(key for key in self._state if key.startswith(_STORE.prefix)):
            block = _STORE.codec.decode(self._state[key])
            index.add_rows(block.table, block.rows)
            self._block_count += 1
        if self._state and not self._block_count:  # An earlier release may have collected tables.
            for posts in _iter_stored_posts(self._log):
                rows = [make_unindexed_row(post) for post in posts if is_generated_id(post.id) or is_local_id(post)]
                index.add_rows(UNINDEXED_TABLE, rows)
                self.store_rows(UNINDEXED_TABLE, rows)
        return index

    def close(self) -> None:
        if "index" in vars(self):
            self.index.close()

    def pop_changes(self) -> Changes:
        """Return the rows added since the last call. They must be committed no later than their file's position."""
        changes = _STORE.encode(self._unsaved_blocks) | _HEADS.encode(self._unsaved_heads)
        self._unsaved_blocks, self._unsaved_heads = {}, {}
        return changes

    def get_previous_head(self, table: str) -> list[int]:
        return _HEADS[table].decode(self._state) or []

    def store_head(self, table: str, digests: list[int]) -> None:
        self._unsaved_heads[table] = digests

    def store_rows(self, table: str, rows: Sequence[NewRow]) -> None:
        while rows:
            block = self._open_block
            if block is None or block.table != table or len(block.rows) == _BLOCK_ROWS:
                block = self._open_block = _RowBlock(table, [])
                self._block_count += 1
            free_count = _BLOCK_ROWS - len(block.rows)
            block.rows += rows[:free_count]
            rows = rows[free_count:]
            self._unsaved_blocks[f"{self._block_count:09}"] = block


class IdAssigner:
    """Sets the stored ids in the successive chunks of one reading of one file."""

    def __init__(
        self, rows: CollectedRows, table: str, file_name: str, *, is_reread: bool = False, is_file_start: bool = False
    ) -> None:
        """`is_file_start` says that the first chunk will be the start of a file that can be read again."""
        self._rows, self._table, self._file_name, self._is_reread = rows, table, file_name, is_reread
        self._head: list[int] | None = [] if is_file_start else None

    @cached_property
    def _matcher(self) -> RowMatcher:
        head = self._rows.get_previous_head(self._table) if self._is_reread and self._head is not None else []
        return RowMatcher(self._rows.index, self._table, self._file_name, is_reread=self._is_reread, previous_head=head)

    def assign_ids(self, chunk: ParsedChunk) -> list[NewRow]:
        """Change the posts' ids in place, and return the rows to pass to `add_rows` before the next chunk."""
        posts = [post for post in chunk.posts if post.id in chunk.cell_digests or has_table_id(post, chunk)]
        if not posts:
            return []
        if self._head is not None and len(self._head) < HEAD_ROW_COUNT and chunk.cell_digests:
            self._head = [*self._head, *chunk.cell_digests.values()][:HEAD_ROW_COUNT]
            self._rows.store_head(self._table, self._head)
        match = self._matcher.match_rows(posts, chunk.cell_digests)
        for post, post_id in zip(posts, match.post_ids, strict=True):
            if post.id not in chunk.cell_digests:
                post.file = post.file or self._file_name
            post.id = post_id
        return match.new_rows

    def add_rows(self, new_rows: Sequence[NewRow]) -> None:
        if new_rows:
            self._rows.index.add_rows(self._table, new_rows)
            self._rows.store_rows(self._table, new_rows)


def _iter_stored_posts(log: Log) -> Iterator[list[Post]]:
    with log.reader(Topic.POSTS) as reader:
        while (batch := reader.read(_READ_BATCH_SIZE, _READ_TIMEOUT_SECONDS)) or reader.lag():
            yield list(decode_records(batch.values, Post))
