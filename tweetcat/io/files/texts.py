"""Splits JSON Lines, plain text and fastText's files into their items."""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice, repeat
from typing import Any, NamedTuple

from tweetcat.io.files.streams import ENDS_INSIDE_CHARACTER, decode_utf8, is_unterminated
from tweetcat.io.sources.cells import Row
from tweetcat.io.sources.chunks import LABELING_BATCH_SIZE
from tweetcat.io.sources.columns import TableLayout
from tweetcat.io.sources.errors import InvalidRecordError
from tweetcat.io.sources.options import ReadOptions


class ItemBatch(NamedTuple):
    """Lines of JSON or rows that were read together."""

    items: list[Any]
    #: The line on which each item begins.
    lines: Sequence[int]
    table: TableLayout | None = None
    #: The file ends inside these items, so they may be partially written.
    unterminated: bool = False


FASTTEXT_PREFIX = "__label__"
_FASTTEXT_LABEL = re.compile(rf"(?<!\S){FASTTEXT_PREFIX}(\S+)\s*")

#: Lines are split from this many bytes at a time, so that they are parsed while in the CPU cache.
_BATCH_BYTES = 2**20


def iter_line_batches(blocks: Iterator[bytes]) -> Iterator[ItemBatch]:
    """A line may keep its line feed, since that is the quickest way to split a block."""
    line = 1
    for block in blocks:
        for lines in [block.splitlines()] if b"\r" in block else _split_block(block):
            yield ItemBatch(lines, range(line, line + len(lines)), unterminated=is_unterminated(block))
            line += len(lines)


def _split_block(block: bytes) -> Iterator[list[bytes]]:
    """Yield lines in multiples of `LABELING_BATCH_SIZE`, since labelling a remainder has the fixed cost of a batch."""
    stream = io.BytesIO(block)
    while lines := stream.readlines(_BATCH_BYTES):
        if len(lines) > LABELING_BATCH_SIZE:  # Long lines stay near `_BATCH_BYTES`.
            lines += islice(stream, -len(lines) % LABELING_BATCH_SIZE)
        yield lines


def iter_text_batches(blocks: Iterator[bytes], origin: str) -> Iterator[ItemBatch]:
    for batch in iter_line_batches(blocks):
        lines = map(decode_utf8, batch.items, repeat(origin), batch.lines)
        rows = [
            InvalidRecordError(ENDS_INSIDE_CHARACTER, text.encode() + partial_character)
            if partial_character
            else {"text": text.removesuffix("\n")}
            for text, partial_character in lines
        ]
        yield batch._replace(items=rows)


def iter_fasttext_batches(blocks: Iterator[bytes], options: ReadOptions, origin: str) -> Iterator[ItemBatch]:
    """The format has no column names, so its labels are stored under any name that `--label-column` gives."""
    column = options.label_column or "labels"
    for batch in iter_text_batches(blocks, origin):
        rows = [_parse_fasttext_row(row["text"], column) if isinstance(row, dict) else row for row in batch.items]
        yield batch._replace(items=rows, table=TableLayout(label_column=column))


def _parse_fasttext_row(line: str, column: str) -> Row:
    # fastText's own example scripts put a comma after the label.
    text = _FASTTEXT_LABEL.sub("", line).removeprefix(", ").strip()
    return {"text": text, column: _FASTTEXT_LABEL.findall(line) or None} if line.strip() else {}
