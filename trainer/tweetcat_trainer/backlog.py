"""Fitting first: samples a backlog in the posts topic, and releases it to the workers once it has its named model."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from tweetcat.control.input_topics import BacklogReader
from tweetcat.control.pacing import has_reached
from tweetcat.control.reports import Report
from tweetcat.formatting import format_count
from tweetcat.log import Log, Position
from tweetcat.records import Post, decode_records
from tweetcat.runtime.clock import Clock
from tweetcat.training.sample import PostSample
from tweetcat_trainer.intake import MAX_BATCH_SIZE, WindowFeeder

logger = logging.getLogger(__name__)

#: A pipe may never end, so its backlog is cut after `PIPE_IDLE_SECONDS` without a post, or after `_PIPE_MAX_SECONDS`.
PIPE_IDLE_SECONDS, _PIPE_MAX_SECONDS = 2.0, 10.0


@dataclass
class _Scan:
    reader: BacklogReader
    sample: PostSample
    started_at: float
    last_post_at: float
    #: The end of the topic, once the backlog has stopped growing.
    end: Position | None = None


class BacklogSampler:
    def __init__(self, log: Log, feeder: WindowFeeder, clock: Clock, seed: int) -> None:
        self._log, self._feeder, self._clock, self._seed = log, feeder, clock, seed
        self._scan: _Scan | None = None

    @property
    def scanned_count(self) -> int | None:
        """The number of posts that the running scan has read, or None if there is no scan."""
        return self._scan.sample.seen_count if self._scan else None

    def start_scan(self, workers: Sequence[Report]) -> None:
        if not self._scan:
            reader = BacklogReader(self._log, workers, self._feeder.checkpoint.sampled_until)
            now = self._clock.get_monotonic_time()
            self._scan = _Scan(reader, PostSample(self._seed), now, now)

    def step(self, collectors: Sequence[Report], timeout_seconds: float) -> None:
        """Read one batch, and at the end of the backlog merge the sample into the pool."""
        if not (scan := self._scan):
            return
        if scan.end is None and not self._is_growing(scan, collectors):
            scan.end = scan.reader.get_end_position()
        batch = scan.reader.read(MAX_BATCH_SIZE, timeout_seconds)
        if batch and batch.is_backlog:
            scan.sample.extend(decode_records(batch.values, Post))
            scan.last_post_at = self._clock.get_monotonic_time()
        if scan.end is not None and (has_reached(scan.reader.position, scan.end) or not scan.reader.lag()):
            if scan.sample.seen_count >= self._feeder.named.count_posts_until_refit(on_backlog=True) > 0:
                logger.info(
                    "Fitting named categories on a backlog of %s.", format_count(scan.sample.seen_count, "post")
                )
            self._feeder.add_backlog_sample(scan.sample, dict(scan.reader.position))
            self.close()

    def close(self) -> None:
        if self._scan:
            self._scan.reader.close()
            self._scan = None

    def _is_growing(self, scan: _Scan, collectors: Sequence[Report]) -> bool:
        input_types, now = {collector.input_type for collector in collectors}, self._clock.get_monotonic_time()
        if "pipe" not in input_types or "file" in input_types:
            return "file" in input_types
        # Posts that trigger no refit need not wait for more.
        required_count = self._feeder.named.count_posts_until_refit(on_backlog=True)
        may_trigger_refit = scan.sample.seen_count + scan.reader.lag() >= required_count
        is_flowing = now - scan.last_post_at < PIPE_IDLE_SECONDS and now - scan.started_at < _PIPE_MAX_SECONDS
        return may_trigger_refit and is_flowing
