"""Typed values and maps in the log's tables. Every store in this package is built from these."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec

from tweetcat.log import Log, TableName

T = TypeVar("T")
#: Encoded entries of one table. None deletes a key. `Writer.append` commits those of the state table with its records.
Changes = dict[str, bytes | None]


@dataclass(frozen=True)
class Codec(Generic[T]):
    encode: Callable[[T], bytes]
    decode: Callable[[bytes], T]


def make_json_codec(value_type: type[T]) -> Codec[T]:
    return Codec(msgspec.json.encode, msgspec.json.Decoder(value_type).decode)


def make_compressed_codec(value_type: type[T]) -> Codec[T]:
    """Return a codec for large values: MessagePack, compressed with zlib."""
    return Codec(
        lambda value: zlib.compress(msgspec.msgpack.encode(value), level=1),
        lambda data: msgspec.msgpack.decode(zlib.decompress(data), type=value_type),
    )


TEXT_CODEC = Codec[str](str.encode, bytes.decode)
#: For keys whose presence is their only content.
PRESENCE_CODEC = Codec[bool](lambda _: b"1", lambda _: True)


def read_snapshot(log: Log, prefix: str, table: TableName = TableName.STATE) -> dict[str, bytes]:
    """Return the encoded entries under `prefix` as of one moment, for the `decode` methods of several stores."""
    return log.get_table(table).scan(prefix)


def write_changes(log: Log, changes: Changes, table: TableName = TableName.STATE) -> None:
    log.get_table(table).write(changes)


def get_table_version(log: Log, table: TableName = TableName.STATE) -> int:
    """Return a number that changes with every write. Call it before the read that it is to validate."""
    return log.get_table(table).get_version()


@dataclass(frozen=True)
class StoredValue(Generic[T]):
    """The value of one key. None stands for an absent key."""

    key: str
    codec: Codec[T]
    table: TableName = TableName.STATE

    def read(self, log: Log) -> T | None:
        return self.decode({self.key: log.get_table(self.table).get(self.key)})

    def write(self, log: Log, value: T | None) -> None:
        write_changes(log, self.encode(value), self.table)

    def encode(self, value: T | None) -> Changes:
        return {self.key: None if value is None else self.codec.encode(value)}

    def decode(self, entries: Mapping[str, bytes | None]) -> T | None:
        """Return the value from a snapshot of entries, or from `Changes`."""
        data = entries.get(self.key)
        return None if data is None else self.codec.decode(data)


@dataclass(frozen=True)
class StoredMap(Generic[T]):
    """The values of all keys that start with `prefix`, by the rest of the key."""

    prefix: str
    codec: Codec[T]
    table: TableName = TableName.STATE

    def __getitem__(self, name: str) -> StoredValue[T]:
        return StoredValue(self.prefix + name, self.codec, self.table)

    def read(self, log: Log, name_prefix: str = "") -> dict[str, T]:
        return self.decode(read_snapshot(log, self.prefix + name_prefix, self.table))

    def encode(self, values: Mapping[str, T | None]) -> Changes:
        return {
            self.prefix + name: None if value is None else self.codec.encode(value) for name, value in values.items()
        }

    def decode(self, entries: Mapping[str, bytes]) -> dict[str, T]:
        """Return the values from a snapshot of entries."""
        return {
            key.removeprefix(self.prefix): self.codec.decode(data)
            for key, data in entries.items()
            if key.startswith(self.prefix)
        }


class StoredFlag:
    """A boolean that is true while its key is present."""

    def __init__(self, key: str) -> None:
        self._value = StoredValue(key, PRESENCE_CODEC)

    def read(self, log: Log) -> bool:
        return bool(self._value.read(log))

    def write(self, log: Log, is_set: bool) -> None:
        self._value.write(log, is_set or None)

    def encode(self, is_set: bool) -> Changes:
        return self._value.encode(is_set or None)
