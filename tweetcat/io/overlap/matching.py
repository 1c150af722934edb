"""Gives each row of a file the id of the indexed row that it repeats, or else an id that no other row has."""

from collections.abc import Sequence
from datetime import time
from itertools import count
from typing import NamedTuple

from tweetcat.io.overlap.alignment import LONG_TEXT_LENGTH, Aligner, RowKey
from tweetcat.io.overlap.index import UNINDEXED_TABLE, IndexedRow, RowIndex
from tweetcat.io.sources.ids import compute_digest, is_generated_id, make_scoped_id
from tweetcat.records import Post

#: A new row's id, digest and detail.
NewRow = tuple[str, int, int]


class ChunkMatch(NamedTuple):
    #: For each post, the id under which to store it, and whether it repeats an earlier row.
    post_ids: list[str]
    is_repeated: list[bool]
    new_rows: list[NewRow]


def make_unindexed_row(post: Post) -> NewRow:
    """Return the index's entry for a stored post, whose cells are no longer known."""
    if is_generated_id(post.id):
        return post.id, _compute_post_digest(post), 0
    return post.id, *_make_key(post, None)[:2]


def _compute_post_digest(post: Post) -> int:
    return compute_digest(f"{post.text}\0{post.created_at}\0{post.author_id}")


def _make_key(post: Post, cell_digest: int | None) -> RowKey:
    created_at = post.created_at
    is_distinctive = created_at is not None and bool(
        post.author_id or created_at.time() != time.min or len(post.text) >= LONG_TEXT_LENGTH
    )
    if cell_digest is not None:
        return RowKey(cell_digest, 0, post.text, False, is_distinctive)
    detail = compute_digest(f"{created_at}\0{post.author_id}") if created_at or post.author_id else 0
    return RowKey(compute_digest(f"{post.id}\0{post.text}"), detail, post.text, True, created_at is not None)


class RowMatcher:
    """Matches the chunks of one reading of one file."""

    def __init__(
        self, index: RowIndex, table: str, file_name: str, *, is_reread: bool = False, previous_head: Sequence[int] = ()
    ) -> None:
        """`is_reread` says that the index may have these rows under `table`, from an earlier version of the file.

        `previous_head` has the digests of that version's first `HEAD_ROW_COUNT` rows.
        """
        self._index, self._table, self._file_name, self._is_reread = index, table, file_name, is_reread
        self._aligner = Aligner(index, table, is_reread, previous_head)
        #: The `make_scoped_id` number that was last free. Starting there keeps a reused file name from costing more.
        self._scope_number = 1

    def match_rows(self, posts: Sequence[Post], cell_digests: dict[str, int]) -> ChunkMatch:
        """Match a chunk's posts. The caller adds the new rows to the index before the next call.

        `cell_digests` has the posts whose id was generated. The others' ids are their table's own.
        """
        keys = self._make_keys(posts, cell_digests)
        holders = self._index.find_by_ids([post.id for post in posts])
        taken_ids = {post.id for post, key in zip(posts, keys, strict=True) if key.has_own_id and post.id in holders}
        matches = self._aligner.align(keys, sum(not self._is_in_this_file(holders[key]) for key in taken_ids))
        repeats = self._index.find_by_digests(
            {key.digest for post, key in zip(posts, keys, strict=True) if post.id in taken_ids}, self._index.row_count
        )
        ids_by_key = {
            (row.digest, row.detail): row.id for rows in repeats.values() for row in rows if self._is_in_this_file(row)
        }
        new_rows: dict[str, NewRow] = {}
        post_ids, is_repeated = [], []
        for post, key, match in zip(posts, keys, matches, strict=True):
            holder = holders.get(post.id)
            if match:
                post_id, is_known = match.id, True
            elif key[:2] in ids_by_key:
                post_id, is_known = ids_by_key[key[:2]], True
            elif holder is None and post.id not in new_rows:
                post_id, is_known = post.id, False
            elif previous := self._find_previous_version(post.id, key, holder):
                post_id, is_known = previous.id, True
            else:
                post_id, is_known = self._find_free_id(post.id, key, new_rows), False
            if key.has_own_id:
                ids_by_key[key[:2]] = post_id
            if not is_known:
                new_rows[post_id] = (post_id, cell_digests.get(post.id, key.digest), key.detail)
            post_ids.append(post_id)
            is_repeated.append(is_known)
        return ChunkMatch(post_ids, is_repeated, list(new_rows.values()))

    def _make_keys(self, posts: Sequence[Post], cell_digests: dict[str, int]) -> list[RowKey]:
        keys = [_make_key(post, cell_digests.get(post.id)) for post in posts]
        if not self._index.row_counts_by_table[UNINDEXED_TABLE]:
            return keys
        post_digests = list(map(_compute_post_digest, posts))
        unindexed = self._index.find_by_digests(post_digests, self._index.row_counts_by_table[UNINDEXED_TABLE])
        return [
            key._replace(digest=digest) if digest in unindexed and not key.has_own_id else key
            for key, digest in zip(keys, post_digests, strict=True)
        ]

    def _is_in_this_file(self, row: IndexedRow) -> bool:
        """Return whether `row` is, or was matched by, an earlier row of the file as it is now."""
        return self._aligner.is_claimed(row) or (row.table == self._table and not self._is_reread)

    def _find_previous_version(self, post_id: str, key: RowKey, holder: IndexedRow | None) -> IndexedRow | None:
        """Return the indexed row that an unmatched row is, going by its id."""
        aligner = self._aligner
        if key.has_own_id:  # The text was edited in a file that is otherwise the same.
            tables = aligner.own_tables & aligner.related_tables
            rows = (self._index.find_by_id(make_scoped_id(post_id, self._file_name, number)) for number in count(1))
            while tables and holder and holder.table not in tables:
                holder = next(rows)
            holder = holder if holder and holder.table in tables else None
        elif holder and self._is_reread and holder.table != UNINDEXED_TABLE:
            holder = None  # The alignment did not match it, so an earlier version only had this answer on this row.
        if holder is None or aligner.is_claimed(holder):
            return None
        aligner.claim(holder)
        return holder

    def _find_free_id(self, post_id: str, key: RowKey, new_rows: dict[str, NewRow]) -> str:
        for number in count(self._scope_number if key.has_own_id else 1):
            free_id = make_scoped_id(post_id, self._file_name, number) if key.has_own_id else post_id + "+" * number
            if free_id not in new_rows and not self._index.find_by_id(free_id):
                break
        if key.has_own_id:
            self._scope_number = number
        return free_id
