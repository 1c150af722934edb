"""Volume and accuracy over a period."""

import sqlite3
from collections.abc import Collection, Iterable

import msgspec

from tweetcat.control.accuracy import AccuracySummary
from tweetcat.models.counts import Counts
from tweetcat.models.f_score import compute_f_beta
from tweetcat_dashboard.history.periods import Period
from tweetcat_dashboard.history.rises import Rise, find_rises
from tweetcat_dashboard.history.tables import ALL, ALL_TIME, select_all

#: Enough tags to distinguish a feed with a few search tags from one with only a few categories.
_MAX_CANDIDATE_TAGS = 200
_SUMS = "sum(posts), sum(inferred), sum(true_positives), sum(predicted), sum(support)"


class Totals(msgspec.Struct, rename={"true_positives": "hits", "predicted": "said", "support": "true"}):
    """`inferred` posts have a label that their author did not write. The other fields are live accuracy."""

    posts: int = 0
    inferred: int = 0
    true_positives: float = 0
    predicted: float = 0
    support: float = 0
    precision: float | None = None
    recall: float | None = None
    f05: float | None = None

    def __post_init__(self) -> None:
        if self.predicted:
            self.precision = self.true_positives / self.predicted
        if self.support:
            self.recall = self.true_positives / self.support
        if self.predicted or self.support:
            self.f05 = compute_f_beta(self.true_positives, self.predicted, self.support)

    def get_post_counts(self) -> "Totals":
        """Return the post counts only. A named category is measured against verdicts, not against hashtags."""
        return Totals(self.posts, self.inferred)

    def subtract_accuracy(self, others: Iterable["Totals"]) -> "Totals":
        """Return the same post counts, with the accuracy counts of `others` subtracted."""
        counts = Counts(self.true_positives, self.predicted, self.support)
        for other in others:
            counts.add(Counts(other.true_positives, other.predicted, other.support), -1)
        return Totals(self.posts, self.inferred, counts.true_positives, counts.predicted, counts.support)


class CategoryTotals(Totals, kw_only=True):
    name: str
    rise: Rise | None = None
    named: bool = False


def get_series(db: sqlite3.Connection, period: Period, category: str = ALL) -> list[Totals]:
    """Return the totals at each point of `period`."""
    points = [Totals() for _ in range(period.start, period.end, period.width)]
    buckets = msgspec.json.encode(list(range(period.start, period.end, period.step))).decode()
    rows = db.execute(
        f"""SELECT (bucket - ?) / ? AS point, {_SUMS} FROM counts
            WHERE step = ? AND bucket IN (SELECT value FROM json_each(?)) AND label = ? GROUP BY point""",
        (period.start, period.width, period.step, buckets, category),
    )
    for point, *sums in rows:
        points[point] = Totals(*sums)
    return points


def get_totals(db: sqlite3.Connection, period: Period, category: str = ALL) -> Totals:
    if period.all_time:
        period = Period(0, ALL_TIME, ALL_TIME, ALL_TIME)
    return get_series(db, Period(period.start, period.end, period.step, period.end - period.start), category)[0]


def list_categories(db: sqlite3.Connection, period: Period, named: Collection[str] = ()) -> list[CategoryTotals]:
    """Return every category that labels a post in `period`, largest first."""
    rows = select_all(
        db,
        f"""SELECT json_array(label, {_SUMS}) FROM counts WHERE step = ? AND bucket >= ? AND bucket < ? AND label != ?
            GROUP BY label HAVING sum(posts) > 0""",
        (ALL_TIME, 0, ALL_TIME, ALL) if period.all_time else (period.step, period.start, period.end, ALL),
    )
    rises = find_rises(db, period, named)
    category_totals = [
        CategoryTotals(*(sums[:2] if name in named else sums), name=name, rise=rises.get(name), named=name in named)
        for name, *sums in rows
    ]
    return sorted(category_totals, key=lambda category: (-category.posts, category.name))


def find_search_tags(db: sqlite3.Connection) -> list[str]:
    """Return the feed's search tags. All-time counts are used, so that one day's trending tag is not included."""
    rows = select_all(
        db,
        """SELECT json_array(label, true_positives, predicted, support) FROM counts WHERE step = ? AND label != ?
           ORDER BY support DESC LIMIT ?""",
        (ALL_TIME, ALL, _MAX_CANDIDATE_TAGS),
    )
    (posts,) = db.execute("SELECT posts FROM scored").fetchone()
    return AccuracySummary.from_counts({name: Counts(*counts) for name, *counts in rows}, posts).search_tags


def list_model_changes(db: sqlite3.Connection, period: Period) -> list[tuple[str, float]]:
    query = "SELECT model, at FROM model_changes WHERE at >= ? AND at < ? ORDER BY rowid"
    return db.execute(query, (period.start, period.end)).fetchall()


def find_model_start_times(db: sqlite3.Connection) -> dict[str, float]:
    """Return, by version, the time of the first posts that it labelled."""
    return dict(db.execute("SELECT model, at FROM model_changes ORDER BY rowid DESC"))
