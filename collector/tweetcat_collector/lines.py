"""The lines of a file that holds ids or dead letters, which are not posts."""

import codecs
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

from tweetcat.io.files import STDIN, find_files, get_display_name
from tweetcat.io.files.streams import CountingReader, iter_decompressed_blocks, iter_line_blocks


def read_numbered_lines(path: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the location (file name and line number) and the content of each non-blank line."""
    for file_path in find_files([path]):
        name = get_display_name(file_path)
        with nullcontext(sys.stdin.buffer) if file_path == STDIN else file_path.open("rb") as file:
            blocks = iter_line_blocks(iter_decompressed_blocks(CountingReader(file), name), name)
            for number, line in enumerate((line for block in blocks for line in block.splitlines()), 1):
                if line := line.removeprefix(codecs.BOM_UTF8).strip():
                    yield f"{name}, line {number}", line
