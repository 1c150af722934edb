"""Unresolved dead letters.

Payloads are not stored, because a deletion could not locate a post's text inside one.
"""

import sqlite3
from collections.abc import Sequence

import msgspec

from tweetcat.control.erasure import find_settled_letters
from tweetcat.log import Log
from tweetcat.log.dead_letters import format_letter_origin, get_letter_id
from tweetcat.records import DeadLetter
from tweetcat_dashboard.history.tables import insert_all, select_all, to_json_array

_MAX_REASON_LENGTH = 500


class DeadLetterSummary(msgspec.Struct):
    at: float
    service: str
    reason: str
    origin: str
    #: The number of times that the same input was dead-lettered.
    times: int


def add_dead_letters(db: sqlite3.Connection, letters: Sequence[DeadLetter], received_at: float) -> None:
    """Insert `letters`, deduplicated by their ids."""
    rows = [
        (
            get_letter_id(letter),
            1,
            received_at,
            letter.service,
            letter.reason[:_MAX_REASON_LENGTH],
            format_letter_origin(letter),
        )
        for letter in letters
    ]
    insert_all(db, "INSERT INTO dead_letters VALUES {} ON CONFLICT DO UPDATE SET times = times + 1", rows)


def remove_settled_dead_letters(db: sqlite3.Connection, log: Log) -> None:
    """Delete the dead letters that `replay` has settled."""
    rows = select_all(db, "SELECT json_array(id) FROM dead_letters WHERE id NOT NULL", [])
    if settled_ids := find_settled_letters(log, [letter_id for (letter_id,) in rows]):
        query = "DELETE FROM dead_letters WHERE id IN (SELECT value FROM json_each(?))"
        db.execute(query, [to_json_array(settled_ids)])


def list_dead_letters(db: sqlite3.Connection, limit: int, offset: int = 0) -> list[DeadLetterSummary]:
    query = "SELECT seen, service, reason, origin, times FROM dead_letters ORDER BY rowid DESC LIMIT ? OFFSET ?"
    return [DeadLetterSummary(*row) for row in db.execute(query, (limit, offset))]


def count_dead_letters(db: sqlite3.Connection) -> tuple[int, int]:
    """Return the numbers of stored and of pruned dead letters."""
    return db.execute("SELECT (SELECT count(*) FROM dead_letters), dead_letters FROM pruned").fetchone()
