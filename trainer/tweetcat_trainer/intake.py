"""Reads labelled posts into the window and the pool, and sends each to the workers once, as a lesson.

The trainer reads the labelled topic, so it cannot learn a post's hashtags before a worker has committed its labels.
A step writes to the log first and to the trainer's file second. After a crash between the two, or the loss of the
file, the records before the log's checkpoint are replayed into the buffers alone.
"""

import logging
import math
import secrets
from collections.abc import Iterable
from contextlib import ExitStack, closing
from functools import partial

import msgspec

from tweetcat.control.checkpoints import TRAINER_CHECKPOINT, TrainerCheckpoint
from tweetcat.control.erasure import DeletionBatch, DeletionFollower, exclude_deleted_examples, exclude_deleted_posts
from tweetcat.control.pacing import has_reached
from tweetcat.control.redaction import DeferredRedactor
from tweetcat.control.reports import TRAINER_GROUP
from tweetcat.log import Batch, Log, Position, Topic
from tweetcat.records import Post
from tweetcat.runtime.clock import SYSTEM_CLOCK, Clock
from tweetcat.settings import Settings
from tweetcat.storage.lesson_records import encode_lessons
from tweetcat.training.buffer import PostBuffer
from tweetcat.training.hashtag_strategy import HashtagStrategy
from tweetcat.training.named_strategy import NamedStrategy
from tweetcat.training.sample import PostSample
from tweetcat_trainer.sampling import TagSampler, Throttle
from tweetcat_trainer.store import TrainerStore, get_store_path

logger = logging.getLogger(__name__)

MAX_BATCH_SIZE = 5_000
_VACUUM_INTERVAL_SECONDS = 600


class WindowFeeder:
    """The `TextStore` of a running trainer."""

    def __init__(self, log: Log, settings: Settings, exit_stack: ExitStack, clock: Clock = SYSTEM_CLOCK) -> None:
        self._log, self._clock = log, clock
        self._store = store = exit_stack.enter_context(closing(TrainerStore(get_store_path(settings))))
        self.writer = exit_stack.enter_context(log.open_writer(TRAINER_GROUP))
        stored_checkpoint = TRAINER_CHECKPOINT.read(log)
        self.checkpoint = stored_checkpoint or TrainerCheckpoint(secrets.token_hex(8))
        self._positions = store.load_positions(self.checkpoint.log_id)
        self.hashtags = HashtagStrategy(settings, store.load_posts("posts"))
        self.named = NamedStrategy(settings, clock, store.load_posts("pool"), store.load_vectors())
        self.hashtags.posts_seen, self.named.posts_seen = self.checkpoint.posts_seen, self.checkpoint.posts_pooled
        self.deleted_count = 0
        self.redactor = DeferredRedactor(log, self._get_buffered_posts, settings.home / "trainer", clock)
        exit_stack.enter_context(self.redactor)
        #: The categories of the settings, without examples that are deleted posts.
        self.configured = exclude_deleted_examples(log, settings.definitions)
        self._has_unsaved_deletions, self._vacuum_at = False, -math.inf
        self._labeled_reader = log.reader(Topic.LABELED, self._positions.labeled)
        exit_stack.callback(lambda: self._labeled_reader.close())
        self.throttle, self._sampler = Throttle(clock.get_monotonic_time(), self.get_lag()), TagSampler()
        self._deletions = exit_stack.enter_context(DeletionFollower(log, self))
        self._committed_positions: dict[Topic, Position] = {}
        if stored_checkpoint and self._positions.labeled is None:
            logger.info("The window's file is new, so it is being rebuilt from the labelled topic.")
        self._deletions.apply()

    def get_deletions_position(self) -> Position | None:
        return self._positions.deletions

    def erase(self, deletions: DeletionBatch) -> list[Post]:
        """Remove the posts from the buffers. The step that follows saves the file."""
        window_posts, pool_posts = (
            _remove_covered(strategy.buffer, deletions) for strategy in (self.hashtags, self.named)
        )
        self.deleted_count += len(window_posts)
        self._store.must_truncate_wal |= bool(window_posts or pool_posts)
        self._positions.deletions, self._has_unsaved_deletions = deletions.position, True
        self._positions.is_vacuum_due = True
        self.redactor.add(window_posts + pool_posts)
        return window_posts + pool_posts

    def _get_buffered_posts(self) -> list[Post]:
        return self.hashtags.buffer.get_posts() + self.named.buffer.get_posts()

    def get_lag(self) -> int:
        return self._labeled_reader.lag()

    @property
    def is_rebuilding(self) -> bool:
        """Whether the buffers still lack records from before the checkpoint."""
        return not has_reached(self._labeled_reader.position, self.checkpoint.position) and self.get_lag() > 0

    def step(self, timeout_seconds: float, on_backlog: bool = False, is_sampled: bool = False) -> int:
        """Process one batch and return its size. `is_sampled` records skip the pool, which has their sample."""
        batch = self._labeled_reader.read(MAX_BATCH_SIZE, timeout_seconds)
        self._deletions.apply()
        if self._has_unsaved_deletions:
            self.configured = exclude_deleted_examples(self._log, self.configured)
        replayed_values, new_values = self._split_at_checkpoint(batch)
        if replayed_values:
            window_posts, pool_posts = self._decode_and_sample(replayed_values)
            self.hashtags.add(window_posts)
            self.named.add(pool_posts)
            self.hashtags.posts_seen, self.named.posts_seen = self.checkpoint.posts_seen, self.checkpoint.posts_pooled
        if new_values:
            window_posts, pool_posts = self._decode_and_sample(new_values)
            if not is_sampled:
                self.named.add(pool_posts)
            self._write_checkpoint(self.hashtags.add(window_posts))
        now = self._clock.get_monotonic_time()
        if self.throttle.is_due(now, len(batch)) and self.throttle.adjust(now, self.get_lag(), on_backlog):
            self._skip_to_end()
        self.named.update_vectors()
        position = self._labeled_reader.position
        if position != self._positions.labeled or self._has_unsaved_deletions or self.named.vectors.unsaved_changes:
            self._positions.labeled, self._has_unsaved_deletions = dict(position), False
            self._save()
        if self._positions.is_vacuum_due and now >= self._vacuum_at:
            self._store.vacuum_file()
            self._positions.is_vacuum_due, self._vacuum_at = False, now + _VACUUM_INTERVAL_SECONDS
            self._save()
        return len(batch)

    def add_backlog_sample(self, sample: PostSample, end: Position) -> None:
        """Merge a sample of the posts topic up to `end` into the pool. Repeating this after a crash changes nothing."""
        if sample.seen_count:
            self.named.posts_seen += sample.seen_count
            sample.extend(self.named.buffer.get_posts())
            self.named.buffer.replace_all(exclude_deleted_posts(self._log, sample.get_posts()))
            self._save()
        self.checkpoint.sampled_until, self.checkpoint.posts_pooled = end, self.named.posts_seen
        self.writer.append({}, TRAINER_CHECKPOINT.encode(self.checkpoint))

    def commit_offsets(self) -> None:
        """Record the read positions in the log, for its lag and its retention."""
        for topic, position in ((Topic.LABELED, self._positions.labeled), (Topic.DELETIONS, self._positions.deletions)):
            if position is not None and position != self._committed_positions.get(topic):
                self._log.commit_offsets(topic, TRAINER_GROUP, position)
                self._committed_positions[topic] = position

    def _save(self) -> None:
        self._store.save(self.hashtags.buffer, self.named.buffer, self.named.vectors, self._positions)

    def _split_at_checkpoint(self, batch: Batch) -> tuple[list[bytes | None], list[bytes | None]]:
        halves: tuple[list[bytes | None], list[bytes | None]] = [], []
        for value, partition, offset in zip(batch.values, batch.partitions, batch.offsets, strict=True):
            halves[offset >= self.checkpoint.position.get(partition, 0)].append(value)
        return halves

    def _decode_and_sample(self, values: list[bytes | None]) -> tuple[list[Post], list[Post]]:
        """Return the posts to offer to the window, and to the pool, whose sample must be uniform."""
        posts, share = _decode_posts(values), self.throttle.share
        filter_deleted = partial(exclude_deleted_posts, self._log)
        if share == 1:
            return (posts := filter_deleted(posts)), posts
        sample = self._sampler.sample_posts(posts, share)
        self.hashtags.buffer.drop_counts["sampled out"] += len(posts) - len(sample)
        return filter_deleted(sample), filter_deleted(posts[:: round(1 / share)])

    def _skip_to_end(self) -> None:
        self.hashtags.buffer.drop_counts["sampled out"] += self.get_lag()
        self._labeled_reader.close()
        self._labeled_reader = self._log.reader(Topic.LABELED, self._log.get_end_position(Topic.LABELED))

    def _write_checkpoint(self, admitted_posts: list[Post]) -> None:
        """Write the lessons of `admitted_posts` and the checkpoint in one transaction."""
        checkpoint, lessons = self.checkpoint, []
        if self.hashtags.learns_online:
            lessons = encode_lessons(admitted_posts, self.hashtags.get_labels(admitted_posts), checkpoint.last_lesson)
        for partition, offset in self._labeled_reader.position.items():
            checkpoint.position[partition] = max(offset, checkpoint.position.get(partition, 0))
        checkpoint.posts_seen, checkpoint.posts_pooled = self.hashtags.posts_seen, self.named.posts_seen
        checkpoint.last_lesson += len(lessons)
        outputs = {Topic.LESSONS: [(None, lesson) for lesson in lessons]}
        self.writer.append(outputs, TRAINER_CHECKPOINT.encode(checkpoint))


def _remove_covered(buffer: PostBuffer, deletions: DeletionBatch) -> list[Post]:
    """A live feed deletes single posts continuously, so those must not cost a pass over the buffer."""
    if deletions.authors or deletions.needs_full_check:
        return buffer.remove([post.id for post in buffer.get_posts() if deletions.covers(post)])
    return buffer.remove(deletions.ids)


def _decode_posts(values: Iterable[bytes | None]) -> list[Post]:
    decode = msgspec.json.Decoder(Post).decode
    posts = []
    for value in values:
        try:
            posts.append(decode(value or b""))
        except (ValueError, RecursionError) as error:
            logger.warning("Skipped a record that is not a post: %s", error)
    return posts
