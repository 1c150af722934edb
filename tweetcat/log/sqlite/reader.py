"""Following a topic."""

import time
from abc import abstractmethod

from tweetcat.log.base import Batch, Position, Reader, Source, Topic, log_retention_loss
from tweetcat.log.sqlite import segments
from tweetcat.log.sqlite.database import Database


class Polling(Source):
    """Polls every millisecond while records are flowing, and backs off to 25 ms while idle."""

    _last_batch_at = 0.0

    @abstractmethod
    def _poll(self, limit: int) -> Batch | None:
        """None at the end of the topic. An empty batch means that the records in its range were erased or dropped."""

    def read(self, limit: int, timeout: float) -> Batch:
        deadline = time.monotonic() + timeout
        while not (batch := self._poll(limit)):
            if batch is None:
                now = time.monotonic()
                if now >= deadline:
                    return Batch()
                time.sleep(min(max((now - self._last_batch_at) / 50, 0.001), 0.025, deadline - now))
        self._last_batch_at = time.monotonic()
        return batch


class SqliteReader(Polling, Reader):
    def __init__(self, database: Database, topic: Topic, start: Position | None) -> None:
        self._database = database
        self._topic = topic
        with database.begin_read() as connection:
            self._next_offset = (start or {}).get(0, segments.get_bounds(connection, topic)[0])
            (dropped,) = connection.execute("SELECT total(dropped) FROM topics WHERE topic = ?", [topic]).fetchone()
        #: A reader from the oldest record has not missed what was dropped before it began.
        self._initially_dropped = 0 if start else int(dropped)

    @property
    def position(self) -> Position:
        return {0: self._next_offset}

    def _poll(self, limit: int) -> Batch | None:
        with self._database.begin_read() as connection:
            _, end = segments.get_bounds(connection, self._topic)
            if self._next_offset >= end:
                return None
            span = segments.read(connection, self._topic, self._next_offset, end, limit)
        if missed_count := min(span.skipped, max(self._next_offset + span.skipped - self._initially_dropped, 0)):
            log_retention_loss(self._topic, missed_count)
        self._next_offset = span.stop
        return span.batch

    def lag(self) -> int:
        with self._database.begin_read() as connection:
            first, end = segments.get_bounds(connection, self._topic)
        return max(end - max(first, self._next_offset), 0)

    def close(self) -> None:
        pass
