"""Reads several files for a command that has no log, and reports the lines that could not be read."""

import logging
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from tweetcat.errors import InputError
from tweetcat.io.files.discovery import STDIN, find_files, get_display_name
from tweetcat.io.files.reading import read_chunks
from tweetcat.io.overlap.distinct import DuplicateFilter
from tweetcat.io.overlap.index import RowIndex
from tweetcat.io.sources.builder import ParsedChunk
from tweetcat.io.sources.options import ReadOptions
from tweetcat.io.sources.spellings import LabelSpellings
from tweetcat.records import DeadLetter

logger = logging.getLogger(__name__)

_MAX_LOGGED_LINES = 100


def read_files(
    paths: Iterable[str | Path], options: ReadOptions, *, progress: bool = True, distinct: bool = False
) -> Iterator[ParsedChunk]:
    """Yield the chunks of these files and directories, with a progress bar. Raises `InputError` if none has a post.

    With `distinct`, the posts that repeat an earlier one are removed, and counted in `skipped["repeated"]`.
    """
    files = find_files(paths)
    index = RowIndex() if distinct else None
    options = replace(options, digest_rows=distinct and len(files) > 1)
    report, spellings = _ReadReport(), LabelSpellings(options.known_labels, quiet=options.quiet)
    progress_bar = _make_progress_bar(files) if progress and sys.stderr.isatty() else None
    try:
        for number, path in enumerate(files):
            previous_post_count = report.post_count
            duplicate_filter = index and DuplicateFilter(index, number, is_only_file=len(files) == 1)
            for chunk in read_chunks(path, options):
                report.add_chunk(chunk)
                chunk.labels = spellings.merge_spellings(chunk.labels)
                if duplicate_filter:
                    duplicate_filter.filter_chunk(chunk)
                if progress_bar is not None:
                    progress_bar.update(chunk.stored_bytes)
                yield chunk
            if report.post_count == previous_post_count and len(files) > 1:
                logger.warning(f"There are no posts in {get_display_name(path)}.")
    finally:
        if index:
            index.close()
        if progress_bar is not None:
            progress_bar.close()
    report.finish(get_display_name(files[0]) if len(files) == 1 else f"these {len(files)} files")


def _make_progress_bar(files: list[Path]) -> Any:
    from tqdm import tqdm

    total_bytes = None if STDIN in files else sum(path.stat().st_size for path in files)
    return tqdm(desc="Reading", total=total_bytes, unit="B", unit_scale=True, leave=False, delay=0.5)


class _ReadReport:
    """Logs invalid lines, but only after the first post, so that a file of the wrong type gets a single error."""

    def __init__(self) -> None:
        self.post_count = 0
        self._invalid_count = 0
        self._pending_dead_letters: list[DeadLetter] = []

    def add_chunk(self, chunk: ParsedChunk) -> None:
        self.post_count += len(chunk.posts)
        self._pending_dead_letters += chunk.dead_letters[: max(_MAX_LOGGED_LINES - self._invalid_count, 0)]
        self._invalid_count += len(chunk.dead_letters)
        while self.post_count and self._pending_dead_letters:
            dead_letter = self._pending_dead_letters.pop(0)
            logger.warning(f"Skipped {dead_letter.file}, line {dead_letter.line}: {dead_letter.reason}.")

    def finish(self, name: str) -> None:
        if not self.post_count:
            cause = "".join(
                f" Line {dead_letter.line}: {dead_letter.reason}." for dead_letter in self._pending_dead_letters[:1]
            )
            raise InputError(f"There are no posts in {name}.{cause}")
        if self._invalid_count > _MAX_LOGGED_LINES:
            logger.warning(f"Skipped {self._invalid_count:,} invalid lines, and listed the first {_MAX_LOGGED_LINES}.")
