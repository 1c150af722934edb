"""Reads one file as chunks, from its start or from a saved position."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from tweetcat.errors import InputError
from tweetcat.io.files.discovery import STDIN, get_display_name
from tweetcat.io.files.formats import open_items
from tweetcat.io.files.streams import CountingReader, PipeReader, compute_fingerprint
from tweetcat.io.files.texts import ItemBatch
from tweetcat.io.sources.builder import ParsedChunk
from tweetcat.io.sources.ids import RowIds
from tweetcat.io.sources.lines import LineReader
from tweetcat.io.sources.options import ReadOptions
from tweetcat.io.sources.rows import RowReader


def read_chunks(
    path: Path | str,
    options: ReadOptions | None = None,
    position: int = 0,
    ids: RowIds | None = None,
    gather_seconds: float = 0,
) -> Iterator[ParsedChunk]:
    """Yield every post of a file, in order. Raises `InputError` if the file as a whole cannot be read.

    `position` is that of the last chunk that an earlier run processed, in this file or before it grew. `ids` generates
    ids for rows that have none, and by default is seeded with the file's content. `gather_seconds` is the minimum
    interval between reads of a pipe that is not kept full.
    """
    path, options = Path(path), options or ReadOptions()
    origin, is_regular_file = get_display_name(path), is_stored(path)
    with ExitStack() as stack:
        stream = sys.stdin.buffer if path == STDIN else stack.enter_context(_open_file(path))
        source = CountingReader(stream) if is_regular_file else PipeReader(stream, gather_seconds)
        ids = ids or RowIds(partial(compute_fingerprint, path, path.stat().st_size) if is_regular_file else None)
        item_count = reported_bytes = 0
        for is_json, batches in open_items(source, path, options, origin, stack):
            reader: LineReader | RowReader | None = None
            for batch in batches:
                if reader is None:
                    rows = RowReader(origin, options, ids, batch.table)
                    reader = LineReader(rows) if is_json else rows
                for chunk in _parse_batch(reader, batch, item_count, max(position - item_count, 0), options.chunk_size):
                    chunk.origin, chunk.omitted_columns = origin, rows.omitted_columns
                    chunk.stored_bytes = max(source.get_bytes_read() - reported_bytes, 0)
                    reported_bytes += chunk.stored_bytes
                    yield chunk
                item_count += len(batch.items)


def is_stored(path: Path) -> bool:
    """Return whether this is a regular file, which unlike a pipe can be read again."""
    return path != STDIN and path.is_file()


def _parse_batch(
    reader: LineReader | RowReader, batch: ItemBatch, previous_item_count: int, skip_count: int, chunk_size: int
) -> Iterator[ParsedChunk]:
    """Yield the chunks of `batch`, without its first `skip_count` items."""
    reader.infer_layout(batch.items, batch.lines)
    for start in range(skip_count, len(batch.items), chunk_size):
        stop = min(start + chunk_size, len(batch.items))
        chunk = reader.parse(batch.items[start:stop], batch.lines[start:stop], previous_item_count + start)
        # A line that parses as JSON is complete, even with no line break.
        chunk.unterminated = batch.unterminated and (isinstance(reader, RowReader) or bool(chunk.dead_letters))
        chunk.position = previous_item_count + (skip_count if chunk.unterminated else stop)
        yield chunk


def _open_file(path: Path) -> Any:
    try:
        return path.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
