"""A file on disk, read from its checkpoint."""

import dataclasses
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tweetcat.control.store import Changes
from tweetcat.io.files import ReadOptions, get_display_name, read_chunks
from tweetcat.io.overlap.matching import NewRow
from tweetcat.io.sources.builder import NO_HASHTAG, ParsedChunk
from tweetcat.io.sources.chunks import Chunk
from tweetcat.io.sources.ids import RowIds
from tweetcat.runtime.clock import Clock
from tweetcat_collector.files.cancellation import iter_until_stopped
from tweetcat_collector.files.checkpoints import FileCheckpoints
from tweetcat_collector.files.rows import CollectedRows, IdAssigner


class StoredFile:
    def __init__(
        self,
        path: Path,
        checkpoints: FileCheckpoints,
        rows: CollectedRows,
        options: ReadOptions,
        stopping: threading.Event,
        clock: Clock,
    ) -> None:
        self.path, self.stopping, self.clock = path, stopping, clock
        self.checkpoint = checkpoints.open(path)
        self._checkpoints, self._options = checkpoints, options
        self.id_assigner = IdAssigner(
            rows,
            self.checkpoint.id_seed,
            get_display_name(path),
            is_reread=self.checkpoint.is_reread,
            is_file_start=not self.checkpoint.item_count,
        )
        #: The chunks that `iter_chunks` deferred: the last line, if it is unterminated.
        self.last_line: list[ParsedChunk] = []

    def save(self, **changes: Any) -> Changes:
        """Update the checkpoint, and return the changes to commit with the corresponding step."""
        self.checkpoint = replace(self.checkpoint, **changes)
        return self._checkpoints.encode_changes(self.checkpoint)

    def read(self, position: int, **options: Any) -> Iterator[ParsedChunk]:
        """Return the unmodified chunks after `position`. `options` override the user's."""
        seed = self.checkpoint.id_seed
        ids = RowIds(lambda: seed, self.checkpoint.numbered_rows)
        chunks = read_chunks(self.path, dataclasses.replace(self._options, **options), position, ids)
        return iter_until_stopped(chunks, self.stopping)

    def iter_chunks(self, *, skip_untagged: bool) -> Iterator[ParsedChunk]:
        """Yield the complete lines after the checkpoint, without dead letters that an earlier run reported."""
        reported_line = self.checkpoint.reported_line
        for chunk in self.read(self.checkpoint.item_count, skip_untagged=skip_untagged, digest_rows=True):
            chunk.dead_letters = [letter for letter in chunk.dead_letters if (letter.line or 0) > reported_line]
            self.checkpoint = replace(self.checkpoint, has_posts=self.checkpoint.has_posts or has_content(chunk))
            if chunk.unterminated:
                self.last_line.append(chunk)
                continue
            self.id_assigner.add_rows(self.assign_ids(chunk))
            yield chunk

    def assign_ids(self, chunk: ParsedChunk) -> list[NewRow]:
        """Give each post the id under which it is stored, and return the rows that the index lacks."""
        for post in chunk.posts if self.checkpoint.replacement_ids else ():
            post.id = self.resolve_id(post.id)
        return self.id_assigner.assign_ids(chunk)

    def resolve_id(self, post_id: str) -> str:
        """Return a row's id in its file, with `+` added if it replaced a truncated post."""
        return self.checkpoint.replacement_ids.get(post_id, post_id)

    def get_reported_line(self, chunk: Chunk) -> int:
        """Return the checkpoint's `reported_line` once this chunk is committed."""
        return max([self.checkpoint.reported_line, *(letter.line or 0 for letter in chunk.dead_letters)])


def has_content(chunk: Chunk) -> bool:
    """Return whether the input held posts, kept or not, or deletions."""
    return bool(chunk.posts or chunk.deletions or chunk.skipped[NO_HASHTAG])
