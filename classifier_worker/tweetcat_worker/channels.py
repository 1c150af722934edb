"""Where a worker's posts come from and its labels go: the log's own topics, or the user's too."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Protocol

import msgspec

from tweetcat.control.input_topics import FramedMessageError, MessageDecoder
from tweetcat.control.reports import WORKERS_GROUP, Report
from tweetcat.errors import InputError
from tweetcat.io.sources.errors import InvalidRecordError, MissingTextError
from tweetcat.io.sources.options import ReadOptions
from tweetcat.log import Batch, Consumer, Log, Outputs, Relay, Topic
from tweetcat.records import DeadLetter, LabeledPost, Post, encode, make_dead_letter
from tweetcat.settings import Settings
from tweetcat_worker.decoding import decode_posts

#: A topic is unusable if this many of its newest messages are all unreadable.
_CHECKED_MESSAGE_COUNT = 1_000
#: With fewer messages than this, invalid JSON alone says nothing about the topic.
_MIN_INVALID_COUNT = 100

_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Channel(Protocol):
    @property
    def consumer(self) -> Consumer: ...

    def decode_posts(self, batch: Batch) -> tuple[list[Post], list[DeadLetter]]: ...

    def encode_forwarded(
        self, batch: Batch, records: Sequence[LabeledPost], dead_letters: Sequence[DeadLetter]
    ) -> list[bytes | None]:
        """Return the values for `Relay.commit`, given the `records` and `dead_letters` that `batch` gave."""

    def commit(self, outputs: Outputs, forwarded: Sequence[bytes | None]) -> bool: ...


class PostsChannel:
    def __init__(self, consumer: Consumer) -> None:
        self.consumer = consumer

    def decode_posts(self, batch: Batch) -> tuple[list[Post], list[DeadLetter]]:
        return decode_posts(batch)

    def encode_forwarded(
        self, batch: Batch, records: Sequence[LabeledPost], dead_letters: Sequence[DeadLetter]
    ) -> list[bytes | None]:
        return []

    def commit(self, outputs: Outputs, forwarded: Sequence[bytes | None]) -> bool:
        return self.consumer.commit(outputs)


class UserTopicChannel:
    def __init__(self, log: Log, relay: Relay, input_topic: str, options: ReadOptions) -> None:
        self.consumer, self._log, self._topic = relay, log, input_topic
        self._decoder = MessageDecoder(input_topic, options)
        #: How many more unreadable messages in a row lead to a check of the topic. At the start, the first does.
        self._errors_until_check = 1

    def decode_posts(self, batch: Batch) -> tuple[list[Post], list[DeadLetter]]:
        """Raises `InputError` if the topic as a whole is unreadable, so that it does not all become dead letters."""
        results = self._decoder.decode_batch(batch)
        posts = [result for result in results if isinstance(result, Post)]
        dead_letters = list(self._iter_dead_letters(batch, results)) if len(posts) < len(results) else []
        self._errors_until_check = _CHECKED_MESSAGE_COUNT if posts else self._errors_until_check - len(dead_letters)
        if self._errors_until_check <= 0:
            self._check_topic()
        return posts, dead_letters

    def encode_forwarded(
        self, batch: Batch, records: Sequence[LabeledPost], dead_letters: Sequence[DeadLetter]
    ) -> list[bytes | None]:
        values = batch.values
        if dead_letters:
            dropped = {(letter.partition, letter.offset) for letter in dead_letters}
            located = zip(batch.partitions, batch.offsets, values, strict=True)
            values = [None if (partition, offset) in dropped else value for partition, offset, value in located]
        results = iter(add_results(list(filter(None, values)), records))
        return [value and next(results) for value in values]

    def commit(self, outputs: Outputs, forwarded: Sequence[bytes | None]) -> bool:
        return self.consumer.commit(outputs, forwarded)

    def _iter_dead_letters(self, batch: Batch, results: Sequence[object]) -> Iterator[DeadLetter]:
        for value, partition, offset, result in zip(
            batch.values, batch.partitions, batch.offsets, results, strict=True
        ):
            if isinstance(result, InvalidRecordError):
                yield make_dead_letter(
                    value, str(result), service="worker", topic=self._topic, partition=partition, offset=offset
                )

    def _check_topic(self) -> None:
        errors: list[InvalidRecordError] = []
        with self._log.open_latest_reader(self._topic, _CHECKED_MESSAGE_COUNT) as reader:
            while reader.lag():
                results = self._decoder.decode_batch(reader.read(_CHECKED_MESSAGE_COUNT, 0.1))
                if any(isinstance(result, Post) for result in results):
                    self._errors_until_check = _CHECKED_MESSAGE_COUNT
                    return
                errors += [result for result in results if isinstance(result, InvalidRecordError)]
        mismatches = [error for error in errors if isinstance(error, FramedMessageError | MissingTextError)]
        if mismatches or len(errors) >= _MIN_INVALID_COUNT:
            ((reason, _),) = Counter(map(str, mismatches or errors)).most_common(1)
            raise InputError(
                f"Cannot read the topic {self._topic}: {reason}. Each message must be a JSON object with a text, and "
                "none of the latest is."
            )


@contextmanager
def open_channel(log: Log, settings: Settings, report: Report, options: ReadOptions) -> Iterator[Channel]:
    """Join the workers' group. A user's topic is recorded in `report`, so that the trainer can sample it."""
    if settings.input_topic and settings.output_topic:
        report.input_topic, report.input_options = settings.input_topic, asdict(options)
        # Each output topic has a group of its own, so that each gets every message.
        group = f"{WORKERS_GROUP}.{settings.output_topic}"
        with log.open_relay(settings.input_topic, settings.output_topic, group) as relay:
            yield UserTopicChannel(log, relay, settings.input_topic, options)
    else:
        with log.consumer(Topic.POSTS, WORKERS_GROUP) as consumer:
            yield PostsChannel(consumer)


def add_results(values: Sequence[bytes], records: Sequence[LabeledPost]) -> list[bytes]:
    """Return each JSON object with a `tweetcat` member. Its other members keep their bytes.

    `records` are of one batch, so they have the same models.
    """
    if not records:
        return []
    models = b',"model":%b,"named_model":%b}}' % (encode(records[0].model), encode(records[0].named_model or None))
    stripped_values = [_remove_result(value) if b'"tweetcat"' in value else value for value in values]
    return [
        b"".join((value.rstrip()[:-1], b',"tweetcat":{"labels":', encode(record.labels), models))
        for value, record in zip(stripped_values, records, strict=True)
    ]


def _remove_result(value: bytes) -> bytes:
    """A `tweetcat` member that is the only one holds the text, so it stays."""
    members = _decode_members(value)
    return encode(members) if members.pop("tweetcat", None) is not None and members else value
