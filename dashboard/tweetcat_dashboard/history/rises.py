"""Finds the categories that are rising or new.

A category's share in a recent window is compared with its share in the baseline that precedes the window. It is a
share of posts, as in the estimates of shares and in the alerts. For a hashtag it leaves out the posts that passed
before the first hashtag model, or every hashtag would appear to rise when that is published.
"""

import math
import sqlite3
from collections.abc import Collection, Iterable, Sequence

import msgspec

from tweetcat_dashboard.history.counts import read_horizons
from tweetcat_dashboard.history.periods import Period
from tweetcat_dashboard.history.tables import ALL, ALL_TIME, WEEK, select_all, to_json_array

_MIN_POSTS, _MIN_GROWTH, _MIN_DEVIATIONS = 5, 1.5, 3.0
_BASELINE_PERIODS = 3
#: The starts of a baseline and of its window, as indices into `edges` in `find_rises`: the whole period against the
#: preceding periods, then its last half and its last quarter against the rest of it.
_COMPARISONS = (0, 1), (1, 2), (1, 3)
#: A rise has ended if the category's share in the last quarter is below this fraction of its share in the window.
_MIN_SHARE_RATIO = 0.25


class Rise(msgspec.Struct):
    """A category whose share has grown since `since`, and that still occurs in the period's last quarter."""

    since: int
    posts: int
    #: Its share of the posts in the window, and in the baseline.
    share: float
    usual_share: float
    #: The ratio of those shares. None if no earlier post has the label.
    growth: float | None
    #: The excess count, in standard deviations.
    surge: float


def find_rises(db: sqlite3.Connection, period: Period, named: Collection[str] = ()) -> dict[str, Rise]:
    baseline = period.start - (0 if period.all_time else _BASELINE_PERIODS * (period.end - period.start))
    baseline = max(baseline, read_horizons(db)[period.step])
    edges = baseline, period.start, period.get_tail_start(1 / 2), period.get_tail_start(1 / 4)
    post_counts = _sum_from_edges(db, period, edges, "posts", "TRUE")
    totals = post_counts.pop(ALL, [0] * len(edges))
    modeled_totals = _sum_from_edges(db, period, edges, "posts - unmodeled", f"label = '{ALL}'").get(ALL, totals)
    post_counts = {name: counts for name, counts in post_counts.items() if counts[-1] >= _MIN_POSTS}
    earlier_labels = _find_labels_before(db, period, baseline, post_counts)
    rises = {
        name: _find_strongest_rise(edges, counts, totals if name in named else modeled_totals, name in earlier_labels)
        for name, counts in post_counts.items()
    }
    return {name: rise for name, rise in rises.items() if rise}


def _sum_from_edges(
    db: sqlite3.Connection, period: Period, edges: Sequence[int], expression: str, condition: str
) -> dict[str, list[int]]:
    """Return, by label, the sums of `expression` from each of `edges` to the period's end."""
    sums = ", ".join([f"sum(({expression}) * (bucket >= ?))"] * len(edges))
    query = f"""SELECT json_array(label, {sums}) FROM counts
        WHERE step = ? AND bucket >= ? AND bucket < ? AND {condition} GROUP BY label"""
    return {label: counts for label, *counts in select_all(db, query, (*edges, period.step, edges[0], period.end))}


def _find_labels_before(db: sqlite3.Connection, period: Period, timestamp: int, labels: Iterable[str]) -> set[str]:
    """Return those of `labels` that have more posts in all than they have from `timestamp` on."""
    next_week = math.ceil(timestamp / WEEK) * WEEK
    query = """SELECT json_array(label) FROM (
            SELECT label, posts FROM counts WHERE step = ?1 AND bucket = 0 UNION ALL
            SELECT label, -posts FROM counts WHERE step = ?2 AND bucket >= ?3 UNION ALL
            SELECT label, -posts FROM counts WHERE step = ?4 AND bucket >= ?5 AND bucket < ?3)
        WHERE label IN (SELECT value FROM json_each(?6)) GROUP BY label HAVING sum(posts) > 0"""
    parameters = ALL_TIME, WEEK, next_week, period.step, timestamp, to_json_array(labels)
    return {label for (label,) in select_all(db, query, parameters)}


def _find_strongest_rise(
    edges: Sequence[int], counts: list[int], totals: list[int], has_earlier_posts: bool
) -> Rise | None:
    """`counts` (the category's posts) and `totals` (all posts) are sums from each edge to the period's end."""
    if min(totals) <= 0:
        return None
    rises = [
        _detect_rise(
            edges[window],
            counts[window],
            counts[base] - counts[window],
            totals[window],
            totals[base] - totals[window],
            not has_earlier_posts and counts[0] == counts[window],
        )
        for base, window in _COMPARISONS
        if counts[-1] / totals[-1] >= _MIN_SHARE_RATIO * counts[window] / totals[window]
    ]
    return max(filter(None, rises), key=lambda rise: rise.surge, default=None)


def _detect_rise(
    since: int, window_count: int, baseline_count: int, window_total: int, baseline_total: int, is_new: bool
) -> Rise | None:
    if baseline_total <= 0:
        return None
    scale = window_total / baseline_total
    # A category that is absent from the baseline but not new gets a count of 1, so that its growth is finite.
    expected = 0 if is_new else max(baseline_count, 1) * scale
    # The variance includes both counts, since a small baseline is a noisy estimate of the usual rate.
    surge = (window_count - expected) / math.sqrt(max((baseline_count + window_count) * scale, 1))
    if window_count < _MIN_GROWTH * expected or surge < _MIN_DEVIATIONS:
        return None
    shares = window_count / window_total, baseline_count / baseline_total
    return Rise(since, window_count, *shares, None if is_new else window_count / expected, surge)
