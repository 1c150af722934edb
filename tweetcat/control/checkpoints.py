"""The checkpoints from which services resume.

A service commits its checkpoint atomically with its records: `writer.append(outputs, store.encode(checkpoint))`.
Where the checkpoint's type belongs to a higher layer, a function here takes the type and returns the store.
"""

from typing import TypeVar

import msgspec

from tweetcat.control.store import (
    TEXT_CODEC,
    Codec,
    StoredMap,
    StoredValue,
    make_compressed_codec,
    make_json_codec,
    read_snapshot,
)
from tweetcat.errors import LogError
from tweetcat.log import Log, Position, Topic

T = TypeVar("T")


class TrainerCheckpoint(msgspec.Struct):
    """The position in the labelled topic up to which online updates have been written."""

    log_id: str
    position: Position = {}
    posts_seen: int = 0
    last_lesson: int = 0
    posts_pooled: int = 0
    #: The position in the posts topic up to which backlogs have been sampled for named categories.
    sampled_until: Position = {}


TRAINER_CHECKPOINT = StoredValue("trainer/taught", make_json_codec(TrainerCheckpoint))


class CollectorCheckpoint(msgspec.Struct, kw_only=True):
    """The base class of a source's position."""

    schema: int = 1


CheckpointT = TypeVar("CheckpointT", bound=CollectorCheckpoint)


def read_collector_snapshot(log: Log, source: str) -> dict[str, bytes]:
    """Return the entries of `source` ("files", or a live feed's name), for the `decode` method of its stores."""
    return read_snapshot(log, f"collector/{source}")


def get_file_checkpoint_store(checkpoint_type: type[CheckpointT]) -> StoredMap[CheckpointT]:
    """Return the store of each file's checkpoint, by its digest."""
    return StoredMap("collector/files/", _make_collector_codec(checkpoint_type))


def get_feed_checkpoint_store(source: str, checkpoint_type: type[CheckpointT]) -> StoredValue[CheckpointT]:
    return StoredValue(f"collector/{source}", _make_collector_codec(checkpoint_type))


def get_accuracy_caveat_store(source: str) -> StoredValue[str]:
    """Return the store of the reason why live accuracy is overestimated on a feed. It persists across restarts."""
    return StoredValue(f"collector/{source}/caveat", TEXT_CODEC)


def _make_collector_codec(checkpoint_type: type[CheckpointT]) -> Codec[CheckpointT]:
    def decode(data: bytes) -> CheckpointT:
        try:
            if msgspec.json.decode(data, type=CollectorCheckpoint).schema > CollectorCheckpoint().schema:
                raise LogError("The collector's position was saved by a later release; upgrade tweetcat.")
            return msgspec.json.decode(data, type=checkpoint_type)
        except msgspec.DecodeError as error:
            raise LogError(f"The collector's saved position is damaged ({error}); use another log.") from error

    return Codec(msgspec.json.encode, decode)


#: The position in the alerts topic up to which alerts have been sent to the webhook.
ALERT_DELIVERY_POSITION = StoredValue("alerts/delivered", make_json_codec(Position))
#: The end of the labelled topic when the alert service last had no post left to check and no alert left to write.
ALERT_CHECKED_POSITION = StoredValue("alerts/checked", make_json_codec(Position))


def is_alert_service_caught_up(log: Log) -> bool:
    """Return whether every labelled post has been checked for spikes, and the resulting alerts are in the log."""
    position = ALERT_CHECKED_POSITION.read(log)
    return position is not None and all(
        position.get(partition, 0) >= offset for partition, offset in log.get_end_position(Topic.LABELED).items()
    )


def get_detector_checkpoint_store(checkpoint_type: type[T]) -> StoredValue[T]:
    """Return the store of the spike detector's state, without its hourly counts, and its position."""
    return StoredValue("alerts/detector/progress", make_json_codec(checkpoint_type))


def get_detector_hour_store(counts_type: type[T]) -> StoredMap[T]:
    """Return the store of the spike detector's counts, by hours since the Unix epoch."""
    return StoredMap("alerts/detector/hours/", make_compressed_codec(counts_type))
