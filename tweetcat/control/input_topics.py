"""A user's own topic as posts: for the workers that label it, and for the trainer's sample of its backlog."""

from collections.abc import Sequence
from datetime import UTC, datetime
from zlib import crc32

import msgspec

from tweetcat.control.reports import Report
from tweetcat.io.sources.errors import InvalidRecordError
from tweetcat.io.sources.messages import MessageReader
from tweetcat.io.sources.options import ReadOptions
from tweetcat.log import Batch, Log, Position, Reader, Topic
from tweetcat.records import Post, encode

#: With its labels, a message must fit the 8 MiB of an output topic.
MAX_MESSAGE_BYTES = 7_000_000
_SAMPLED_MESSAGE_COUNT = 200_000
_MAX_TIMESTAMP_MS = datetime(9999, 1, 1, tzinfo=UTC).timestamp() * 1000


class MessageDecoder:
    def __init__(self, topic: str, options: ReadOptions) -> None:
        self._topic, self._reader = topic, MessageReader(options)

    def decode_batch(self, batch: Batch) -> Sequence[Post | InvalidRecordError | None]:
        """Return each message's post or error, or None for a tombstone. Its location and time are the defaults."""
        prefix = f"{self._topic}:"
        ids = [f"{prefix}{index}:{offset}" for index, offset in zip(batch.partitions, batch.offsets, strict=True)]
        values = [value if value and len(value) <= MAX_MESSAGE_BYTES else b"" for value in batch.values]
        results: list[Post | InvalidRecordError | None] = list(self._reader.read(values, ids))
        for index, (result, milliseconds) in enumerate(zip(results, batch.timestamps, strict=True)):
            if not isinstance(result, Post):
                results[index] = _explain_error(batch.values[index], result)
            elif result.created_at is None and 0 < milliseconds < _MAX_TIMESTAMP_MS:
                result.created_at = datetime.fromtimestamp(milliseconds / 1000, UTC)
        return results


class FramedMessageError(InvalidRecordError):
    """A message in a binary format that needs a schema."""


def _explain_error(value: bytes | None, error: InvalidRecordError | None) -> InvalidRecordError | None:
    if value is None:
        return None
    if len(value) > MAX_MESSAGE_BYTES:
        return InvalidRecordError(f"oversized message: {len(value):,} bytes, and the limit is {MAX_MESSAGE_BYTES:,}")
    if len(value) > 5 and value[0] == 0:
        schema_id = int.from_bytes(value[1:5])
        return FramedMessageError(
            f"the message has a schema registry's Avro or Protobuf framing, with schema id {schema_id}"
        )
    if value.startswith((b"\xc3\x01", b"Obj\x01")):
        return FramedMessageError("the message has Avro framing")
    return error


def get_sampled_marker(input_topic: str) -> Position:
    """Return the entry of the trainer's `sampled_until` that says that it has sampled `input_topic`.

    Its key is negative, so it is no partition of the posts topic.
    """
    return {-1 - crc32(input_topic.encode()): 1}


class BacklogReader(Reader):
    """Reads posts for the trainer's sample: a user's topic if a worker is waiting on one, or else the posts topic."""

    def __init__(self, log: Log, workers: Sequence[Report], sampled_until: Position) -> None:
        self._log, self._sampled_until = log, dict(sampled_until)
        self._decoder: MessageDecoder | None = None
        for worker in workers:
            if worker.input_topic and worker.held_until and worker.held_until.keys() - sampled_until.keys():
                self._decoder = MessageDecoder(worker.input_topic, msgspec.convert(worker.input_options, ReadOptions))
                self._reader = log.open_latest_reader(worker.input_topic, _SAMPLED_MESSAGE_COUNT)
                self._marker = worker.held_until
                return
        start = {partition: offset for partition, offset in sampled_until.items() if partition >= 0}
        self._reader = log.reader(Topic.POSTS, start or None)

    @property
    def position(self) -> Position:
        if self._decoder:
            return self._sampled_until | ({} if self.lag() else self._marker)
        return self._sampled_until | self._reader.position

    def get_end_position(self) -> Position:
        return self._marker if self._decoder else self._log.get_end_position(Topic.POSTS)

    def read(self, limit: int, timeout: float) -> Batch:
        batch = self._reader.read(limit, timeout)
        if not self._decoder:
            return batch
        results = self._decoder.decode_batch(batch)
        return Batch([encode(result) for result in results if isinstance(result, Post)], is_backlog=True)

    def lag(self) -> int:
        return self._reader.lag()

    def close(self) -> None:
        self._reader.close()
