"""Collects a group of files oldest first, through a sort on disk."""

import math
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import msgspec

from tweetcat.errors import InputError
from tweetcat.records import Deletion, Post, encode
from tweetcat_collector.files.last_line import finish_file, retract_truncated_posts
from tweetcat_collector.files.order import SortedGroup
from tweetcat_collector.files.schedule import ReplaySchedule
from tweetcat_collector.files.stored import StoredFile
from tweetcat_collector.steps import STEP_POST_COUNT, Step

_MAX_STEP_BYTES = 8 * 2**20
#: Deletions sort last, so that each comes after the post that it deletes.
_DELETION_TIME = math.inf
_decode_post = msgspec.json.Decoder(Post).decode
_decode_deletion = msgspec.json.Decoder(Deletion).decode


class _SortedRecord(NamedTuple):
    file: StoredFile
    record: Post | Deletion
    language: str | None


def iter_sorted_steps(group: SortedGroup, schedule: ReplaySchedule | None) -> Iterator[Step]:
    """A file's records always sort in the same order, so its checkpoint only counts those that are collected."""
    try:
        # With no name, SQLite uses a temporary file that it deletes itself, even after a crash.
        with closing(sqlite3.connect("")) as database:
            yield from _Sorter(database, group, schedule).iter_steps()
    except sqlite3.OperationalError as error:
        raise InputError(
            f"Cannot sort the posts by time ({error}). Set TMPDIR to a directory with more free space."
        ) from error


class _Sorter:
    def __init__(self, database: sqlite3.Connection, group: SortedGroup, schedule: ReplaySchedule | None) -> None:
        self._database, self._group, self._schedule = database, group, schedule
        self._files = list(group)
        #: The read position up to which each file has been loaded.
        self._positions: dict[StoredFile, int] = {}
        database.execute("CREATE TABLE records (time REAL, tie INTEGER, file INTEGER, language TEXT, record BLOB)")

    def iter_steps(self) -> Iterator[Step]:
        try:
            for index, file in enumerate(self._files):
                yield from retract_truncated_posts(file)
                yield from self._load(index, file)
        except InputError:
            yield from self._drain()  # The posts before the error are still collected.
            raise
        yield from self._drain()
        for file in self._files:
            yield from finish_file(file)

    def _load(self, index: int, file: StoredFile) -> Iterator[Step]:
        """Put a file's posts and deletions in the database. Its dead letters are committed at once."""
        tie_breakers = count(step=-1 if self._group[file] else 1)
        timestamp = -math.inf
        for chunk in file.iter_chunks(skip_untagged=False):
            rows: list[tuple[float, int, int, str | None, bytes]]
            rows = [(_DELETION_TIME, next(tie_breakers), index, None, encode(deletion)) for deletion in chunk.deletions]
            for post, language in zip(chunk.posts, chunk.languages, strict=True):
                timestamp = (
                    post.created_at.timestamp() if post.created_at else timestamp
                )  # An undated post follows its predecessor.
                rows.append((timestamp, next(tie_breakers), index, language, encode(post)))
            self._database.executemany("INSERT INTO records VALUES (?, ?, ?, ?, ?)", rows)
            self._positions[file] = chunk.position
            remainder = replace(chunk, posts=[], languages=[], deletions=[])
            yield Step(remainder, file.save(reported_line=file.get_reported_line(chunk)) if chunk.dead_letters else {})

    def _drain(self) -> Iterator[Step]:
        for entries in self._iter_batches():
            posts = [entry.record for entry in entries if isinstance(entry.record, Post)]
            start = 0
            for pause_index in self._schedule.iter_pause_indices(posts) if self._schedule else ():
                yield _make_step(entries[start:pause_index])
                start = pause_index
            yield _make_step(entries[start:])
        for file, position in self._positions.items():
            yield Step(state=file.save(item_count=position, replayed_count=0, sorted_count=0))

    def _iter_batches(self) -> Iterator[list[_SortedRecord]]:
        """Yield the records in time order, without those that an earlier run collected."""
        skip_counts = [file.checkpoint.sorted_count for file in self._files]
        entries, size = [], 0
        query = "SELECT time, file, language, record FROM records ORDER BY time, tie, file"
        for timestamp, index, language, record in self._database.execute(query):
            if skip_counts[index]:
                skip_counts[index] -= 1
                continue
            decode = _decode_deletion if timestamp == _DELETION_TIME else _decode_post
            entries.append(_SortedRecord(self._files[index], decode(record), language))
            size += len(record)
            if len(entries) >= STEP_POST_COUNT or size >= _MAX_STEP_BYTES:
                yield entries
                entries, size = [], 0
        yield entries


def _make_step(entries: list[_SortedRecord]) -> Step:
    step = Step()
    for _, record, language in entries:
        if isinstance(record, Post):
            step.chunk.posts.append(record)
            step.chunk.languages.append(language)
        else:
            step.chunk.deletions.append(record)
    for file, record_count in Counter(entry.file for entry in entries).items():
        step.state |= file.save(sorted_count=file.checkpoint.sorted_count + record_count)
    return step
