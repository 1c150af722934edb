"""Copies the log's topics into the history file."""

import sqlite3
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from tweetcat.control.erasure import DeletionFollower
from tweetcat.control.service import Service
from tweetcat.log import Batch, Log, Reader, Topic
from tweetcat.settings import Settings
from tweetcat.trends.results import Relabeler
from tweetcat_dashboard.history.database import History, read_position, truncate_wal, write_position
from tweetcat_dashboard.history.dead_letters import remove_settled_dead_letters
from tweetcat_dashboard.history.erasure import HistoryEraser, vacuum_file_if_due
from tweetcat_dashboard.history.posts import get_last_seq
from tweetcat_dashboard.history.pruning import prune, prune_counts
from tweetcat_dashboard.history.recording import record_dead_letters, record_posts, record_tallies
from tweetcat_dashboard.history.renaming import apply_renames
from tweetcat_dashboard.history.rescoring import Rescorer
from tweetcat_dashboard.history.segments import index_segments
from tweetcat_dashboard.history.tables import SEGMENT_BITS
from tweetcat_dashboard.status import StatusPoller

_BATCH_SIZE = 10_000
#: A larger batch means that more records are probably waiting.
_BACKLOG_BATCH_SIZE = 2500
_SEGMENTS_PER_POLL = 4
_PULSE_SECONDS = 2
_PRUNE_SECONDS = 10
_PRUNE_COUNTS_SECONDS = 60
#: A live feed deletes continuously, so a rewrite of the file is followed by a cooldown of this many times its duration.
_VACUUM_COOLDOWN_FACTOR = 1000
#: The cooldown after a rewrite that failed, as on a full disk.
_VACUUM_RETRY_SECONDS = 3600


class Recorder:
    """Rows and positions are committed together, so a crash neither loses a post nor counts it twice.

    It joins no consumer group, so no other service waits for it, however slow it is.
    """

    def __init__(
        self,
        log: Log,
        history: History,
        status: StatusPoller,
        service: Service,
        settings: Settings,
        get_relabeler: Callable[[], Relabeler],
    ) -> None:
        self._get_relabeler, self._rescorer = get_relabeler, Rescorer(service.clock)
        self._log, self._history, self._status, self._service, self._settings = log, history, status, service, settings
        self._exit_stack = ExitStack()
        self._db: sqlite3.Connection | None = None
        self._readers: dict[Topic, Reader] = {}
        self._pulse_at = self._prune_at = self._prune_counts_at = self._vacuum_at = 0.0
        #: The number of complete segments when indexing last caught up, or None if it is due regardless.
        self._indexed_segment_count: int | None = None

    def poll(self) -> bool:
        """Record new batches, and return whether more work is pending. After a failure, resume from the last commit."""
        try:
            db = self._db or self._open()
            if db is None:
                return False
            self._deletions.apply()
            relabeler = self._get_relabeler()
            with db:
                apply_renames(db, relabeler.categories)
            sizes = [
                self._record(db, Topic.LABELED, partial(record_posts, log=self._log, relabeler=relabeler)),
                self._record(db, Topic.TALLIES, record_tallies),
                self._record(db, Topic.DEAD_LETTERS, record_dead_letters),
            ]
            self._service.count_posts(sizes[0])
            lag = self._readers[Topic.LABELED].lag()
            self._service.watch_lag(lag, progressed=any(sizes))
            has_backlog = max(sizes) > _BACKLOG_BATCH_SIZE
            if not has_backlog and self._service.clock.get_time() >= self._pulse_at:
                self._eraser.apply_erased_hashtags()
            self._run_maintenance(db)
            # A search is only slower without the index, so indexing waits until recording has nearly caught up.
            is_indexing = lag < _BATCH_SIZE and self._index_segments(db)
            is_rescoring = not relabeler.is_suspended and self._rescorer.rescore_batch(db, relabeler)
            return is_indexing or is_rescoring or has_backlog
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._db = None
        self._exit_stack.close()

    def _open(self) -> sqlite3.Connection | None:
        """Returns None while another dashboard in this home is recording, since both read the same file."""
        db = self._exit_stack.enter_context(self._history.open_writer())
        if db is None:
            self._exit_stack.close()
            return None
        self._eraser = HistoryEraser(db, self._log)
        self._deletions = self._exit_stack.enter_context(DeletionFollower(self._log, self._eraser))
        for topic in Topic.LABELED, Topic.TALLIES, Topic.DEAD_LETTERS:
            reader = self._log.reader(topic, read_position(db, self._log, topic))
            self._readers[topic] = self._exit_stack.enter_context(reader)
        self._db = db
        return db

    def _record(
        self, db: sqlite3.Connection, topic: Topic, record_batch: Callable[[sqlite3.Connection, Batch, float], None]
    ) -> int:
        reader = self._readers[topic]
        if batch := reader.read(_BATCH_SIZE, timeout=0.01):
            # Kafka does not distinguish file posts from live posts, so the size limit applies to all of them.
            batch.is_live |= bool(self._settings.kafka)
            with db:
                write_position(db, topic, reader.position)
                record_batch(db, batch, self._service.clock.get_time())
        return len(batch)

    def _index_segments(self, db: sqlite3.Connection) -> bool:
        """Index a new segment at once. One that a deletion dropped waits for pruning, so that rebuilds coalesce."""
        if (segment_count := (get_last_seq(db) + 1) >> SEGMENT_BITS) == self._indexed_segment_count:
            return False
        with db:
            has_more = index_segments(db, segment_count, _SEGMENTS_PER_POLL)
        self._indexed_segment_count = None if has_more else segment_count
        return has_more

    def _run_maintenance(self, db: sqlite3.Connection) -> None:
        now = self._service.clock.get_time()
        if now >= self._pulse_at:
            self._pulse_at, status = now + _PULSE_SECONDS, self._status.latest
            with db:
                db.execute("INSERT INTO pulse VALUES (?, ?, ?)", (now, status.posts_per_second, status.lag))
                remove_settled_dead_letters(db, self._log)
        if now >= self._prune_at:
            self._prune_at, self._indexed_segment_count = now + _PRUNE_SECONDS, None
            hours = self._log.get_retention_policy().hours
            with db:
                prune(db, self._settings.history_mb * 10**6, now - hours * 3600 if hours else None)
                if now >= self._prune_counts_at:
                    self._prune_counts_at = now + _PRUNE_COUNTS_SECONDS
                    prune_counts(db)
            if now >= self._vacuum_at:
                self._vacuum_file(db, now)
            truncate_wal(db)

    def _vacuum_file(self, db: sqlite3.Connection, now: float) -> None:
        self._vacuum_at = now + _VACUUM_RETRY_SECONDS
        started = self._service.clock.get_monotonic_time()
        seconds = self._service.clock.get_monotonic_time() - started if vacuum_file_if_due(db) else 0
        self._vacuum_at = now + _VACUUM_COOLDOWN_FACTOR * seconds
