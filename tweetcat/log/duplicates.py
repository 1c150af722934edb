"""Deduplication of posts by key. Both back ends keep the keys in an SQLite table named `seen`."""

from collections.abc import Sequence
from sqlite3 import Connection

import msgspec

from tweetcat.log.base import Record


def encode_keys(keys: Sequence[str | None]) -> str:
    """Encode `keys` for `json_each`, which is faster than one statement per key but truncates at a NUL."""
    return msgspec.json.encode(keys).decode().replace("\\u0000", "\\u2400")


def filter_duplicates(
    connection: Connection, records: Sequence[Record], seen_at: float | None = None
) -> Sequence[Record]:
    """Return the first record for each unseen key, and insert those keys with the time `seen_at`."""
    keys = [key for key, _ in records]
    keys_json = encode_keys(keys)
    rows = connection.execute(
        "SELECT listed.key FROM json_each(?) listed CROSS JOIN seen ON seen.key = value", [keys_json]
    )
    seen_keys = {keys[index] for (index,) in rows}
    inserted_count = connection.execute(
        "INSERT OR IGNORE INTO seen SELECT value, ? FROM json_each(?)", [seen_at, keys_json]
    ).rowcount
    if inserted_count == len(records):
        return records
    new_records = []
    for record in records:
        if record[0] is None or record[0] not in seen_keys:
            seen_keys.add(record[0])
            new_records.append(record)
    return new_records


def record_seen_keys(connection: Connection, keys: Sequence[str | None], seen_at: float) -> None:
    """Insert `keys` with the time `seen_at`, so that `filter_duplicates` skips their records."""
    connection.execute(
        "INSERT OR REPLACE INTO seen SELECT value, ? FROM json_each(?) WHERE value IS NOT NULL",
        [seen_at, encode_keys(keys)],
    )
