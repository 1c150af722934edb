"""The search index. For each complete segment of posts it holds their numeric columns, words and fields' values.

A segment that is incomplete, or that a deletion has dropped, is answered from the posts themselves, so results never
depend on the index.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import numpy as np

from tweetcat.trends.breakdown import format_group_value
from tweetcat_dashboard.history.postings import MAX_WORD_BYTES, WORD_INDEX_BITS, Shard, build_shards, list_key_ranges
from tweetcat_dashboard.history.search import Term
from tweetcat_dashboard.history.tables import (
    SEGMENT_BITS,
    insert_all,
    parse_integers,
    select_all,
    select_integers,
    to_json_array,
)

SEGMENT_SIZE = 1 << SEGMENT_BITS
#: The words of a segment with more text than this are not indexed, which bounds the memory of a build.
_MAX_CONTENT_BYTES = 16 * 2**20
#: Nor are they if a post's search text is longer than this, since its words' indices might not fit in a position.
_MAX_POST_BYTES = 1 << WORD_INDEX_BITS
_NO_POST = -1
_NO_POSITIONS = np.empty(0, np.uint32)
#: Scores are stored as integer multiples of the reciprocal of this.
SCORE_SCALE = 10**9
#: The SQL expression and the dtype of each numeric column. `time` is in Unix milliseconds.
_COLUMNS = {
    "time": ("at * 1000", "<i8"),
    "tagged": ("tagged", "i1"),
    "score": (f"round(score * {SCORE_SCALE})", "<i4"),
    "inferred_score": (f"round(inferred_score * {SCORE_SCALE})", "<i4"),
}


class FieldColumn(NamedTuple):
    #: The distinct values. The first is "", which also stands for a missing value.
    texts: list[str]
    #: For each offset in the segment, an index into `texts`.
    codes: np.ndarray


class _FieldsOfPost(msgspec.Struct, gc=False):
    fields: dict[str, Any] = {}


class Segment:
    """Answers queries with boolean masks of shape `(SEGMENT_SIZE,)`, indexed by `seq - first_seq`."""

    def __init__(self, db: sqlite3.Connection, number: int, start_seq: int = 0, stop_seq: int = 2**62) -> None:
        """Only posts with `start_seq <= seq < stop_seq` are in `is_present`."""
        self._db, self.number, self.first_seq = db, number, number << SEGMENT_BITS
        self._start, self._stop = max(start_seq - self.first_seq, 0), min(stop_seq - self.first_seq, SEGMENT_SIZE)
        row = db.execute("SELECT has_words FROM segments WHERE segment = ?", [number]).fetchone()
        self._is_indexed, self._has_words = row is not None, bool(row and row[0])

    @cached_property
    def is_present(self) -> np.ndarray:
        mask = self.read_column("tagged") != _NO_POST
        mask[: self._start] = mask[self._stop :] = False
        return mask

    def read_column(self, name: str) -> np.ndarray:
        """Return one of `_COLUMNS`, whose values are valid at least for `is_present`."""
        if not self._is_indexed:
            return self._scan_columns([name])[0]
        query = "SELECT content FROM segment_columns WHERE segment = ? AND name = ?"
        return np.frombuffer(self._db.execute(query, (self.number, name)).fetchone()[0], _COLUMNS[name][1])

    def list_seqs(self, mask: np.ndarray) -> list[int]:
        return (np.flatnonzero(mask) + self.first_seq).tolist()

    def mask_seqs(self, seqs: np.ndarray) -> np.ndarray:
        """Return the mask of those of `seqs` that are in this segment."""
        offsets = seqs - self.first_seq
        return _mask_offsets(offsets[(offsets >= 0) & (offsets < SEGMENT_SIZE)])

    def match_term(self, term: Term, candidates: np.ndarray) -> np.ndarray:
        """Return the `candidates` that contain `term`, whether or not it is negated."""
        if self._has_words:
            candidates = candidates & self._match_words(term.words)
        if (self._has_words and max(map(len, term.words)) <= MAX_WORD_BYTES) or not candidates.any():
            return candidates
        content = self._read_search_texts(candidates)
        starts = [match.start() for match in term.compile_pattern().finditer(content)]
        return _mask_offsets(np.flatnonzero(candidates)[_find_post_ends(content).searchsorted(starts)])

    def read_field(self, name: str, candidates: np.ndarray) -> FieldColumn:
        """Return a column whose codes are valid at least for `candidates`."""
        if not self._is_indexed:
            return _encode_field(name, self._read_fields(candidates), candidates)
        query = "SELECT texts, codes FROM segment_fields WHERE segment = ? AND name = ?"
        if row := self._db.execute(query, [self.number, name]).fetchone():
            return FieldColumn(msgspec.json.decode(row[0]), np.frombuffer(row[1], "<u2"))
        return FieldColumn([""], np.zeros(SEGMENT_SIZE, np.uint16))

    def write_index(self) -> None:
        self.write_columns(list(_COLUMNS))
        content = self._read_search_texts(self.is_present)
        if has_words := _can_index(content):
            rows = [(self.number, *shard) for shard in build_shards(content, np.flatnonzero(self.is_present))]
            insert_all(self._db, "INSERT INTO segment_words VALUES {}", rows)
        if field_names := list_field_names(self._db):
            fields = self._read_fields(self.is_present)
            for name in set().union(*fields).intersection(field_names):
                texts, codes = _encode_field(name, fields, self.is_present)
                row = self.number, name, msgspec.json.encode(texts), codes.tobytes()
                self._db.execute("INSERT INTO segment_fields VALUES (?, ?, ?, ?)", row)
        self._db.execute("INSERT INTO segments VALUES (?, ?)", (self.number, has_words))

    def write_columns(self, names: Sequence[str]) -> None:
        for name, column in zip(names, self._scan_columns(names), strict=True):
            self._db.execute("REPLACE INTO segment_columns VALUES (?, ?, ?)", (self.number, name, column.tobytes()))

    def _scan_columns(self, names: Sequence[str]) -> list[np.ndarray]:
        aggregates = ", ".join(f"group_concat(CAST({_COLUMNS[name][0]} AS INTEGER))" for name in names)
        query = f"SELECT group_concat(seq - ?1), {aggregates} FROM posts WHERE seq >= ?1 + ?2 AND seq < ?1 + ?3"
        row = self._db.execute(query, (self.first_seq, self._start, self._stop)).fetchone()
        offsets, *value_arrays = map(parse_integers, row)
        columns = [np.full(SEGMENT_SIZE, _NO_POST, _COLUMNS[name][1]) for name in names]
        for column, values in zip(columns, value_arrays, strict=True):
            column[offsets] = values
        return columns

    def _match_words(self, words: tuple[bytes, ...]) -> np.ndarray:
        """Return the mask of the posts in which the indexed parts of `words` are consecutive."""
        starts = None
        for word_index, word in enumerate(words):
            for key_range in list_key_ranges(word):
                positions = self._read_positions(*key_range) - word_index
                starts = positions if starts is None else np.intersect1d(starts, positions, assume_unique=True)
                if not len(starts):
                    return _mask_offsets(starts)
        assert starts is not None
        return _mask_offsets(starts >> WORD_INDEX_BITS)

    def _read_positions(self, min_key: int, max_key: int) -> np.ndarray:
        query = f"""SELECT {", ".join(Shard._fields)} FROM segment_words
            WHERE segment = ? AND last_key >= ? AND first_key <= ?"""
        rows = self._db.execute(query, (self.number, min_key, max_key))
        return np.concatenate([_NO_POSITIONS, *(Shard(*row).find_positions(min_key, max_key) for row in rows)])

    def _read_search_texts(self, mask: np.ndarray) -> bytes:
        """Return the posts' search texts in order, each followed by a newline."""
        return self._concatenate_column("words", "\n", mask) + b"\n"

    def _read_fields(self, mask: np.ndarray) -> list[dict[str, Any]]:
        records = b"[%s]" % self._concatenate_column("record", ",", mask)
        return [post.fields for post in msgspec.json.decode(records, type=list[_FieldsOfPost])]

    def _concatenate_column(self, column: str, separator: str, mask: np.ndarray) -> bytes:
        query = f"SELECT CAST(group_concat({column}, ?) AS BLOB) FROM json_each(?) CROSS JOIN posts ON seq = value"
        return self._db.execute(query, [separator, to_json_array(self.list_seqs(mask))]).fetchone()[0] or b""


def _can_index(content: bytes) -> bool:
    if len(content) > _MAX_CONTENT_BYTES:
        return False
    return int(np.diff(_find_post_ends(content), prepend=0).max()) <= _MAX_POST_BYTES


def _find_post_ends(content: bytes) -> np.ndarray:
    return np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n"))


def _mask_offsets(offsets: np.ndarray) -> np.ndarray:
    mask = np.zeros(SEGMENT_SIZE, bool)
    mask[offsets] = True
    return mask


def _encode_field(name: str, fields: list[dict[str, Any]], mask: np.ndarray) -> FieldColumn:
    """`fields` has an element for each post in `mask`."""
    codes, codes_by_text = np.zeros(SEGMENT_SIZE, "<u2"), {"": 0}
    texts = (format_group_value(post_fields.get(name)) for post_fields in fields)
    codes[mask] = [codes_by_text.setdefault(text, len(codes_by_text)) for text in texts]
    return FieldColumn(list(codes_by_text), codes)


def list_field_names(db: sqlite3.Connection) -> list[str]:
    """Return the names of the users' kept columns, in the order of their first appearance."""
    return [name for (name,) in select_all(db, "SELECT json_array(name) FROM field_names ORDER BY rowid", [])]


def iter_segments(db: sqlite3.Connection, start_seq: int, stop_seq: int, descending: bool) -> Iterator[Segment]:
    """Yield the segments that have a post with `start_seq <= seq < stop_seq`."""
    query = f"SELECT {'max' if descending else 'min'}(seq) FROM posts WHERE seq >= ? AND seq < ?"
    while (seq := db.execute(query, (start_seq, stop_seq)).fetchone()[0]) is not None:
        yield (segment := Segment(db, seq >> SEGMENT_BITS, start_seq, stop_seq))
        if descending:
            stop_seq = segment.first_seq
        else:
            start_seq = segment.first_seq + SEGMENT_SIZE


def update_indexed_scores(db: sqlite3.Connection, seqs: Iterable[int]) -> None:
    """Call it after the scores of the posts with `seqs` have changed."""
    query = "SELECT segment FROM segments WHERE segment IN (SELECT value FROM json_each(?))"
    for number in select_integers(db, query, [to_json_array({seq >> SEGMENT_BITS for seq in seqs})]).tolist():
        Segment(db, number).write_columns(["score", "inferred_score"])


def index_segments(db: sqlite3.Connection, segment_count: int, limit: int) -> bool:
    """Index up to `limit` of the first `segment_count` segments, and return whether more of them lack an index."""
    query = "SELECT number FROM occupied_segments WHERE number < ? AND number NOT IN (SELECT segment FROM segments)"
    numbers = select_integers(db, query, [segment_count]).tolist()
    for number in numbers[-limit:]:
        Segment(db, number).write_index()
    return len(numbers) > limit
