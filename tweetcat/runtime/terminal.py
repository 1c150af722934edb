"""Terminal output."""

import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from tweetcat.records import encode


def make_printable(text: str) -> str:
    """Replace non-printable characters with spaces, so that `text` is one line with no escape sequence."""
    return "".join(character if character.isprintable() else " " for character in text)


class PrintableFormatter(logging.Formatter):
    """Removes control characters from log messages, which may quote input. Tracebacks keep their lines."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return make_printable(super().formatMessage(record))

    def formatException(self, exc_info: Any) -> str:
        return "\n".join(map(make_printable, super().formatException(exc_info).split("\n")))


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]], numeric: range = range(0)) -> str:
    """Return aligned columns. Those whose index is in `numeric` are right-aligned."""
    lines = [list(header), *([make_printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    justifiers = [str.rjust if column in numeric else str.ljust for column in range(len(header))]
    return "\n".join(
        "  ".join(justify(cell, width) for justify, cell, width in zip(justifiers, line, widths, strict=True)).rstrip()
        for line in lines
    )


def print_records(records: Iterable[object]) -> None:
    """Write JSON Lines to standard output."""
    sys.stdout.buffer.writelines(encode(record) + b"\n" for record in records)
    sys.stdout.buffer.flush()


@contextmanager
def show_progress_bar(description: str, total: float | None = None, **options: object) -> Iterator[tqdm]:
    """Draw a bar on standard error, if that is a terminal. Log lines appear above it."""
    with logging_redirect_tqdm(), tqdm(desc=description, total=total, disable=None, leave=False, **options) as bar:
        yield bar
