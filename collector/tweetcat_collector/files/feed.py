"""The feed that reads files and pipes."""

import dataclasses
import logging
import secrets
import threading
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from tweetcat.errors import InputError
from tweetcat.formatting import format_count
from tweetcat.io.files import ReadOptions, get_display_name, read_chunks
from tweetcat.io.files.reading import is_stored
from tweetcat.io.sources.chunks import Chunk
from tweetcat.io.sources.columns import format_name_list
from tweetcat.log import Log
from tweetcat.records import Post
from tweetcat.runtime.clock import Clock
from tweetcat.runtime.terminal import show_progress_bar
from tweetcat.settings import Settings
from tweetcat_collector.files.cancellation import iter_until_stopped
from tweetcat_collector.files.checkpoints import FileCheckpoints
from tweetcat_collector.files.last_line import finish_file, retract_truncated_posts
from tweetcat_collector.files.order import SortedGroup, sort_inputs
from tweetcat_collector.files.rows import CollectedRows, IdAssigner
from tweetcat_collector.files.schedule import ReplaySchedule
from tweetcat_collector.files.sorting import iter_sorted_steps
from tweetcat_collector.files.stored import StoredFile, has_content
from tweetcat_collector.steps import STEP_POST_COUNT, Step

logger = logging.getLogger(__name__)

#: The maximum number of chunks in one transaction, which bounds its size.
_MAX_STEP_CHUNKS = 8
#: Frequent small transactions load a Kafka broker so much that latency rises.
_KAFKA_GATHER_SECONDS = 0.06
_MAX_CLOCK_SKEW_SECONDS = 2.0
_MAX_LISTED_COLUMNS = 20


class FileFeed:
    def __init__(
        self,
        settings: Settings,
        state: Mapping[str, bytes],
        paths: Sequence[Path],
        options: ReadOptions,
        stopping: threading.Event,
        clock: Clock,
        log: Log,
    ) -> None:
        """`log` is read only to index the rows that an earlier release collected."""
        self._paths, self._options, self._stopping, self._clock = paths, options, stopping, clock
        self._checkpoints = FileCheckpoints(state, settings, options)
        self._rows = CollectedRows(state, log)
        self._schedule = ReplaySchedule(settings.speed, stopping, clock) if settings.speed else None
        # A timed replay needs the untagged posts too, for its pace and for its position.
        self._skip_untagged = not (settings.keep_untagged or self._schedule)
        self._gather_seconds = _KAFKA_GATHER_SECONDS if settings.kafka else 0
        self._pipes_with_content: set[Path] = set()
        self._first_error = ""
        self._has_reported_omitted_columns = False
        self._started_at = clock.get_time()

    def iter_steps(self) -> Generator[Step, None, None]:
        inputs = self._open_inputs()
        files = [file for file in inputs if isinstance(file, StoredFile)]
        total_bytes = sum(file.checkpoint.size for file in files if not file.checkpoint.finished)
        finished_count = len(self._paths) - len(inputs) + sum(file.checkpoint.finished for file in files)
        with closing(self._rows), show_progress_bar("Reading", total_bytes or None, unit="B", unit_scale=True) as bar:
            for step in (step for source in sort_inputs(inputs) for step in self._iter_input_steps(source)):
                if self._stopping.is_set():
                    return  # A stop interrupts reads and waits, so this step may be incomplete.
                self._record_first_error(step.chunk)
                self._report_omitted_columns(step.chunk)
                step.state |= self._rows.pop_changes()
                step.is_backlog = not self._is_recent(step.chunk.posts)
                yield step
                bar.update(step.chunk.stored_bytes)
        if not self._stopping.is_set():
            self._report_skipped_inputs(inputs, finished_count)

    def _open_inputs(self) -> list[StoredFile | Path]:
        """Return a `StoredFile` for each distinct file content, and the path of each pipe."""
        inputs: dict[str | Path, StoredFile | Path] = {}
        for path in iter_until_stopped(iter(self._paths), self._stopping):
            if is_stored(path):
                file = StoredFile(path, self._checkpoints, self._rows, self._options, self._stopping, self._clock)
                inputs.setdefault(file.checkpoint.digest, file)
            else:
                inputs[path] = path
        return list(inputs.values())

    def _iter_input_steps(self, source: StoredFile | Path | SortedGroup) -> Iterator[Step]:
        if isinstance(source, dict):
            return iter_sorted_steps(source, self._schedule)
        if isinstance(source, Path):
            return self._iter_pipe_steps(source)
        return self._iter_file_steps(source) if self._schedule else _merge_steps(self._iter_file_steps(source))

    def _is_recent(self, posts: Sequence[Post]) -> bool:
        """Return whether the middle post was written after the collector started, as in a live feed's pipe."""
        created_at = posts[len(posts) // 2].created_at if posts else None
        latest = self._clock.get_time() + _MAX_CLOCK_SKEW_SECONDS
        return created_at is not None and self._started_at <= created_at.timestamp() <= latest

    def _record_first_error(self, chunk: Chunk) -> None:
        if chunk.dead_letters and not self._first_error:
            self._first_error = f" Line {chunk.dead_letters[0].line}: {chunk.dead_letters[0].reason}."

    def _report_omitted_columns(self, chunk: Chunk) -> None:
        if chunk.omitted_columns and not self._has_reported_omitted_columns:
            self._has_reported_omitted_columns = True
            names = format_name_list(chunk.omitted_columns, _MAX_LISTED_COLUMNS)
            logger.info("Columns left out: %s. To carry them, give --keep-columns A,B or '*'.", names)

    def _report_skipped_inputs(self, inputs: list[StoredFile | Path], finished_count: int) -> None:
        if finished_count:
            logger.info("Already collected: %d of %s.", finished_count, format_count(len(self._paths), "file"))
        empty_paths = [file.path for file in inputs if isinstance(file, StoredFile) and not file.checkpoint.has_posts]
        empty_paths += [pipe for pipe in inputs if isinstance(pipe, Path) and pipe not in self._pipes_with_content]
        if empty_paths:
            names = ", ".join(map(get_display_name, empty_paths[:3]))
            message = f"There are no posts in {names}{' and others' * (len(empty_paths) > 3)}."
            if len(empty_paths) == len(inputs):
                raise InputError(message + self._first_error)
            logger.warning(message)

    def _iter_pipe_steps(self, path: Path) -> Iterator[Step]:
        """A pipe cannot be read again, so it has no checkpoint."""
        options = dataclasses.replace(self._options, skip_untagged=self._skip_untagged)
        chunks = read_chunks(path, options, gather_seconds=self._gather_seconds)
        id_assigner = IdAssigner(self._rows, secrets.token_hex(8), get_display_name(path))
        for chunk in iter_until_stopped(chunks, self._stopping):
            id_assigner.add_rows(id_assigner.assign_ids(chunk))
            if has_content(chunk):
                self._pipes_with_content.add(path)
            yield from map(Step, self._split_due_posts(chunk))
            yield Step(chunk)

    def _iter_file_steps(self, file: StoredFile) -> Iterator[Step]:
        if file.checkpoint.finished:
            yield Step(state=file.save() if self._checkpoints.is_unsaved(file.checkpoint) else {})
            return
        yield from retract_truncated_posts(file)
        for chunk in file.iter_chunks(skip_untagged=self._skip_untagged and not file.checkpoint.replayed_count):
            remaining_count = max(file.checkpoint.replayed_count - len(chunk.posts), 0)
            _pop_posts(chunk, file.checkpoint.replayed_count)
            for due_chunk in self._split_due_posts(chunk):
                yield Step(due_chunk, file.save(replayed_count=file.checkpoint.replayed_count + len(due_chunk.posts)))
            reported_line = file.get_reported_line(chunk)
            state = file.save(item_count=chunk.position, replayed_count=remaining_count, reported_line=reported_line)
            yield Step(chunk, state)
        yield from finish_file(file)

    def _split_due_posts(self, chunk: Chunk) -> Iterator[Chunk]:
        """In a timed replay, remove and yield the posts of `chunk` as they become due, until all the rest are due."""
        popped_count = 0
        for index in self._schedule.iter_pause_indices(list(chunk.posts)) if self._schedule else ():
            yield _pop_posts(chunk, index - popped_count)
            popped_count = index


def _merge_steps(steps: Iterator[Step]) -> Iterator[Step]:
    """Merge small steps, since a transaction costs as much as a thousand posts."""
    merged, chunk_count = Step(), 0
    try:
        for step in steps:
            if step.chunk.unterminated:  # Not merged, because its file reads `stored_count`.
                yield from (merged, step)
                merged, chunk_count = Step(), 0
                continue
            merged.extend(step)
            merged.chunk.omitted_columns = step.chunk.omitted_columns or merged.chunk.omitted_columns
            chunk_count += 1
            if len(merged.chunk.posts) >= STEP_POST_COUNT or chunk_count == _MAX_STEP_CHUNKS or merged.chunk.deletions:
                yield merged
                merged, chunk_count = Step(), 0
    except InputError:
        yield merged  # The posts before the error are still collected.
        raise
    yield merged


def _pop_posts(chunk: Chunk, count: int) -> Chunk:
    due_chunk = Chunk(posts=chunk.posts[:count], languages=chunk.languages[:count])
    del chunk.posts[:count], chunk.languages[:count]
    return due_chunk
