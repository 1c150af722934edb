"""Periods in event time (the posts' `created_at`), from five minutes to several years long."""

import math
import sqlite3
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

import msgspec

from tweetcat_dashboard.history.counts import read_horizons
from tweetcat_dashboard.history.tables import ALL, STEPS

Span = Literal["5m", "1h", "24h", "7d", "30d", "all"]

_SPAN_SECONDS = {"5m": 300, "1h": 3600, "24h": 86400, "7d": 7 * 86400, "30d": 30 * 86400}
_MIN_POINTS, _MAX_POINTS = 14, 100
#: The most buckets that a period may sum: so that its edges are exact, and so that they are nearly so.
_MAX_BUCKETS_IF_EXACT, _MAX_BUCKETS = 5000, 1000
#: The maximum fraction of posts that the all-time axis may omit as outliers.
_MAX_OUTLIER_FRACTION = 0.05

#: A skip scan over the buckets, which avoids reading each bucket's per-category rows.
_POSTS_BY_BUCKET = """
WITH RECURSIVE buckets(b) AS (
    SELECT min(bucket) FROM counts WHERE step = :step AND bucket >= :start UNION ALL
    SELECT (SELECT min(bucket) FROM counts WHERE step = :step AND bucket > b) FROM buckets WHERE b <= :now)
SELECT bucket, posts FROM buckets CROSS JOIN counts
WHERE step = :step AND bucket = b AND label = :all AND b <= :now AND posts > 0
"""


@dataclass(frozen=True)
class TimeRange:
    """A period as it was requested: by `since` and `until` in Unix seconds or, if both are None, by `span`."""

    span: Span = "all"
    since: float | None = None
    until: float | None = None


class Period(msgspec.Struct):
    """From `start` up to `end`, in Unix seconds, in points `width` apart that are summed from buckets of `step`."""

    start: int
    end: int
    step: int
    width: int
    #: For all time, totals also count the posts that fall outside `start` and `end`.
    all_time: bool = False

    def get_tail_start(self, fraction: float) -> int:
        """Return the start of the period's last `fraction`, rounded to whole points."""
        return self.end - max(1, int((self.end - self.start) // self.width * fraction)) * self.width


def get_newest_time(db: sqlite3.Connection) -> float | None:
    """Return the maximum post time, regardless of arrival order.

    An undated post takes its arrival time, which may be years after the rest of its archive. Undated posts are
    therefore considered only if they are the majority.
    """
    query = "SELECT max(at) FROM newest WHERE dated OR 2 * posts > (SELECT sum(posts) FROM newest)"
    return db.execute(query).fetchone()[0]


def resolve_time_range(db: sqlite3.Connection, time_range: TimeRange) -> tuple[float | None, float | None]:
    """Return the bounds on a post's time. For a `span` they are those of its `Period`, so that the counts agree."""
    period = find_period(db, time_range) if time_range.span != "all" else None
    return (period.start, period.end) if period else (time_range.since, time_range.until)


def find_period(db: sqlite3.Connection, time_range: TimeRange) -> Period | None:
    """Return the period that covers `time_range`, or None if there is no post."""
    if (now := get_newest_time(db)) is None:
        return None
    if time_range.since is None and time_range.until is None:
        return _find_latest_period(db, time_range.span, now)
    return _find_bounded_period(db, time_range, now)


def _list_complete_steps(db: sqlite3.Connection, start: float) -> list[int]:
    """Return the steps whose buckets are complete from `start` on, narrowest first."""
    horizons = read_horizons(db)
    return [step for step in STEPS if horizons[step] <= max(start, 0)]


def _find_bounded_period(db: sqlite3.Connection, time_range: TimeRange, now: float) -> Period:
    """The edges are rounded outwards to buckets, of a step that divides them if one is available."""
    since, until = time_range.since, time_range.until
    edges = [edge for edge in (since, until) if edge is not None]
    if since is None:
        first_query = "SELECT min(bucket) FROM counts WHERE step = ? AND label = ? AND posts > 0"
        since = db.execute(first_query, [STEPS[-1], ALL]).fetchone()[0] or 0
        since = max(min(since, edges[0] - 1), 0)
    if until is None:
        until = max(now, since) + 1
    seconds, steps = until - since, _list_complete_steps(db, since)
    fine_steps = [step for step in steps if seconds / step >= _MIN_POINTS] or steps[:1]
    exact_steps = [
        step
        for step in fine_steps
        if seconds / step <= _MAX_BUCKETS_IF_EXACT and not any(edge % step for edge in edges)
    ]
    nearest_step = next((step for step in fine_steps if seconds / step <= _MAX_BUCKETS), fine_steps[-1])
    step = max(exact_steps, default=nearest_step)
    start = int(since // step * step)
    end = max(math.ceil(until / step) * step, start + step)
    return Period(start, end, step, step * math.ceil((end - start) / step / _MAX_POINTS))


def _find_latest_period(db: sqlite3.Connection, span: Span, now: float) -> Period:
    """Return the period of length `span` that ends at the newest post."""
    first = _find_axis_start(db, now) if span == "all" else None
    seconds = _SPAN_SECONDS[span] if first is None else now - first
    steps = _list_complete_steps(db, now - seconds)
    step = max((step for step in steps if seconds / step >= _MIN_POINTS), default=steps[0])
    # Points are aligned to multiples of `width`, so they do not shift as the stream advances.
    width = step * (int(seconds / step / (_MAX_POINTS - 1)) + 1)
    end = int(now // width + 1) * width
    length = math.ceil((seconds if first is None else end - first) / width) * width
    return Period(end - max(_MIN_POINTS * width, length), end, step, width, span == "all")


def _find_axis_start(db: sqlite3.Connection, now: float) -> int:
    """Return the first post's bucket, ignoring backdated outliers that would more than double the axis."""
    start, horizons = 0, read_horizons(db)
    for step in reversed(STEPS):
        if start < horizons[step]:
            break
        rows = db.execute(_POSTS_BY_BUCKET, {"step": step, "start": start, "now": now, "all": ALL}).fetchall()
        if not rows:
            return start or int(now)
        cumulative_counts = list(accumulate(posts for _, posts in rows))
        bulk_start = next(
            row[0]
            for row, posts in zip(rows, cumulative_counts, strict=True)
            if posts > _MAX_OUTLIER_FRACTION * cumulative_counts[-1]
        )
        start = next(bucket for bucket, _ in rows if bucket + step >= bulk_start - (now - bulk_start))
        if (now - start) / step > _MIN_POINTS + 1:
            break
    return start
