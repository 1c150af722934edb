"""Queries over retained posts."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tweetcat_dashboard.history.database import History
from tweetcat_dashboard.history.search import SearchQuery, parse_search_query
from tweetcat_dashboard.history.segments import SCORE_SCALE, SEGMENT_SIZE, Segment, iter_segments
from tweetcat_dashboard.history.tables import ANY_BLOCK, hash_id, select_all, select_integers, to_json_array

MistakeKind = Literal["wrong", "missed"]
#: Pairs of a field's name and its accepted values.
FieldConditions = tuple[tuple[str, frozenset[str]], ...]

_MAX_SEQ = 2**62


@dataclass(frozen=True)
class PostFilter:
    #: A label, exactly as it is stored.
    category: str | None = None
    #: A query for `parse_search_query`.
    search: str = ""
    #: Only posts with a label that their author did not write. With a `category`, it must be that label.
    predicted: bool = False
    untagged: bool = False
    #: "wrong" selects the category's false positives against hashtags, and "missed" its false negatives.
    mistake: MistakeKind | None = None
    since: float | None = None
    until: float | None = None
    #: The minimum score of the `category` or, if there is none, of any label.
    min_score: float | None = None
    fields: FieldConditions = ()


class _PostMatcher:
    """Evaluates a filter segment by segment."""

    def __init__(self, db: sqlite3.Connection, post_filter: PostFilter) -> None:
        self._db, self._filter = db, post_filter
        self._query: SearchQuery = parse_search_query(post_filter.search)
        self._missed_seqs = None
        if post_filter.mistake == "missed":
            query = f"SELECT seq FROM posts WHERE {ANY_BLOCK} AND key IN (SELECT key FROM missed WHERE label = ?)"
            self._missed_seqs = select_integers(db, query, [post_filter.category])
        is_false_positive = post_filter.mistake == "wrong"
        is_inferred, min_score = post_filter.predicted or is_false_positive, post_filter.min_score
        self._label_conditions: dict[str, object] = {}
        #: Comparisons of a segment's columns with constants.
        self._comparisons: list[tuple[str, np.ufunc, float]] = []
        if post_filter.since is not None:
            self._comparisons.append(("time", np.greater_equal, post_filter.since * 1000))
        if post_filter.until is not None:
            self._comparisons.append(("time", np.less, post_filter.until * 1000))
        if post_filter.category is not None and self._missed_seqs is None:
            conditions = {
                "label = ?": post_filter.category,
                "inferred = ?": is_inferred or None,
                "score >= ?": min_score,
            }
            self._label_conditions = {condition: value for condition, value in conditions.items() if value is not None}
        elif is_inferred or min_score is not None:
            column = "inferred_score" if is_inferred else "score"
            self._comparisons.append((column, np.greater_equal, round((min_score or 0) * SCORE_SCALE)))
        if is_false_positive:
            self._comparisons.append(("tagged", np.equal, 1))
        if post_filter.untagged:
            self._comparisons.append(("tagged", np.equal, 0))

    def match_segment(self, segment: Segment) -> np.ndarray:
        mask = segment.is_present.copy()
        for column, compare, value in self._comparisons:
            if mask.any():
                mask &= compare(segment.read_column(column), value)
        if self._missed_seqs is not None:
            mask &= segment.mask_seqs(self._missed_seqs)
        if self._label_conditions and mask.any():
            seq_range = {"seq >= ?": segment.first_seq, "seq < ?": segment.first_seq + SEGMENT_SIZE}
            conditions = self._label_conditions | seq_range
            query = f"SELECT seq FROM labels WHERE {' AND '.join(conditions)}"
            mask &= segment.mask_seqs(select_integers(self._db, query, list(conditions.values())))
        for clause in self._query:
            unmatched = mask.copy()
            for term in clause:
                if unmatched.any():
                    unmatched &= segment.match_term(term, unmatched) == term.is_negated
            mask &= ~unmatched
        for name, accepted_values in self._filter.fields:
            if mask.any():
                texts, codes = segment.read_field(name, mask)
                mask &= np.array([text in accepted_values for text in texts])[codes]
        return mask


def _iter_matches(
    db: sqlite3.Connection,
    post_filter: PostFilter,
    after: int | None = None,
    before: int | None = None,
    descending: bool = False,
) -> Iterator[tuple[Segment, np.ndarray]]:
    matcher = _PostMatcher(db, post_filter)
    start_seq, stop_seq = min(after or 0, _MAX_SEQ) + 1, _MAX_SEQ if before is None else before
    for segment in iter_segments(db, start_seq, stop_seq, descending):
        if (mask := matcher.match_segment(segment)).any():
            yield segment, mask


def find_posts(
    db: sqlite3.Connection, post_filter: PostFilter, limit: int, *, after: int | None = None, before: int | None = None
) -> list[tuple[int, bytes]]:
    """Return `(seq, record)` pairs: ascending from `after` if it is not None, and otherwise descending."""
    seqs: list[int] = []
    for segment, mask in _iter_matches(db, post_filter, after, before, descending=after is None):
        seqs += segment.list_seqs(mask)[:: -1 if after is None else 1]
        if len(seqs) >= limit:
            break
    query = "SELECT seq, record FROM json_each(?) CROSS JOIN posts ON seq = value"
    return db.execute(query, [to_json_array(seqs[:limit])]).fetchall()


def iter_record_pages(history: History, post_filter: PostFilter, page_size: int) -> Iterator[list[bytes]]:
    """Yield the records that match now, in order. Each page has its own transaction, so a slow reader holds none."""
    with history.open_snapshot() as db:
        after, end = 0, get_last_seq(db) + 1
    while True:
        with history.open_snapshot() as db:
            rows = find_posts(db, post_filter, page_size, after=after, before=end)
        if not rows:
            return
        after = rows[-1][0]
        yield [record for _, record in rows]


def count_posts(db: sqlite3.Connection, post_filter: PostFilter) -> int:
    if post_filter == PostFilter():
        return db.execute("SELECT count(*) FROM posts").fetchone()[0]
    return sum(int(np.count_nonzero(mask)) for _, mask in _iter_matches(db, post_filter))


def count_field_values(db: sqlite3.Connection, post_filter: PostFilter, name: str) -> Counter[str]:
    """Return the number of matching posts with each value of the field `name`. "" stands for a missing value."""
    value_counts: Counter[str] = Counter()
    for segment, mask in _iter_matches(db, post_filter):
        texts, codes = segment.read_field(name, mask)
        code_counts = np.bincount(codes[mask], minlength=len(texts)).tolist()
        value_counts.update({text: count for text, count in zip(texts, code_counts, strict=True) if count})
    return value_counts


def find_post(db: sqlite3.Connection, post_id: str) -> bytes | None:
    row = db.execute(f"SELECT record FROM posts WHERE {ANY_BLOCK} AND key = ?", [hash_id(post_id)]).fetchone()
    return row and row[0]


def read_records(db: sqlite3.Connection, seqs: list[int]) -> dict[int, str]:
    """Return the records of the retained posts among `seqs`, in the order of `seqs`."""
    query = "SELECT json_array(seq, CAST(record AS TEXT)) FROM json_each(?) CROSS JOIN posts ON seq = value"
    records = dict(select_all(db, query, [to_json_array(seqs)]))
    return {seq: records[seq] for seq in seqs if seq in records}


def get_last_seq(db: sqlite3.Connection) -> int:
    """Return the highest `seq` ever assigned, which is the number of posts ever recorded."""
    return db.execute("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'posts'").fetchone()[0]


def count_pruned(db: sqlite3.Connection, after: int, until: int) -> int:
    """Return the number of posts with `after < seq <= until` that were pruned for age or size."""
    until = min(until, db.execute("SELECT last_seq FROM pruned").fetchone()[0])
    retained_count = db.execute("SELECT count(*) FROM posts WHERE seq > ? AND seq <= ?", (after, until)).fetchone()[0]
    return max(0, until - after - retained_count)
