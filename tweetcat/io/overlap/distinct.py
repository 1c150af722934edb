"""Removes the repeated rows and posts from chunks, for commands that count them."""

from itertools import compress

from tweetcat.io.overlap.index import RowIndex
from tweetcat.io.overlap.matching import RowMatcher
from tweetcat.io.sources.builder import ParsedChunk
from tweetcat.io.sources.ids import is_local_id

REPEATED = "repeated"


class DuplicateFilter:
    """Filters the chunks of one file against the earlier files that used the same index."""

    def __init__(self, index: RowIndex, file_number: int, *, is_only_file: bool) -> None:
        self._index, self._table, self._is_only_file = index, str(file_number), is_only_file
        self._matcher = RowMatcher(index, self._table, self._table)

    def filter_chunk(self, chunk: ParsedChunk) -> None:
        is_kept = [True] * len(chunk.posts)
        row_indices, keys_by_index = [], {}
        for index, post in enumerate(chunk.posts):
            if self._is_only_file:  # There is nothing to align with, so a repeat is an equal record.
                keys_by_index[index] = hash((post.id, post.text, post.created_at, post.author_id))
            elif post.id in chunk.cell_digests or is_local_id(post):
                row_indices.append(index)
            else:
                keys_by_index[index] = hash((post.id, post.text))
        known_keys = self._index.add_keys(list(keys_by_index.values()))
        for index, key in keys_by_index.items():
            is_kept[index] = key not in known_keys
            known_keys.add(key)
        if row_indices:
            match = self._matcher.match_rows([chunk.posts[index] for index in row_indices], chunk.cell_digests)
            self._index.add_rows(self._table, match.new_rows)
            for index, is_repeated in zip(row_indices, match.is_repeated, strict=True):
                is_kept[index] = not is_repeated
        if not all(is_kept):
            chunk.skipped[REPEATED] += is_kept.count(False)
            for entries in (chunk.posts, chunk.languages, chunk.labels, chunk.rows):
                entries[:] = compress(entries, is_kept)  # type: ignore[arg-type]
