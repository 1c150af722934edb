"""Volume and accuracy over time."""

import sqlite3
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query

from tweetcat_dashboard.api.bodies import Json
from tweetcat_dashboard.api.dependencies import MAX_PARAMETER_LENGTH, BackendDependency, PipelineDependency
from tweetcat_dashboard.api.filters import TimeRangeDependency
from tweetcat_dashboard.history import trends as history
from tweetcat_dashboard.history.periods import Period, find_period
from tweetcat_dashboard.history.rises import Rise
from tweetcat_dashboard.history.sensitive import find_sensitive_tags
from tweetcat_dashboard.history.tables import ALL
from tweetcat_dashboard.history.trends import CategoryTotals, Totals

_MAX_LARGEST, _MAX_RISING = 5, 6

router = APIRouter()


class CategorySeries(msgspec.Struct):
    """A category's posts at each point of the period."""

    name: str
    rise: Rise | None
    posts: list[int]


class Trends(msgspec.Struct):
    category: str | None = None
    is_named: bool = False
    period: Period | None = None
    totals: Totals = msgspec.field(default_factory=Totals)
    points: list[Totals] = []
    search_tags: list[str] = []
    headline: Totals = msgspec.field(default_factory=Totals)
    headline_points: list[Totals] = []
    model_changes: list[tuple[str, float]] = []
    categories: int = 0
    largest: list[CategorySeries] = []
    named: list[CategorySeries] = []
    rising: list[CategorySeries] = []


@router.get("/trends", summary="Volume and accuracy over time")
def get_trends(
    backend: BackendDependency,
    pipeline: PipelineDependency,
    time_range: TimeRangeDependency,
    category: Annotated[str, Query(max_length=MAX_PARAMETER_LENGTH, description="One category, instead of all.")] = ALL,
) -> Json[Trends]:
    """Counts at points `period.width` seconds apart, in the posts' own time. `period` is null until there is a post.
    For all time, `totals` also counts the few posts with no date, or an outlying one, that no point holds.
    `headline` and `headline_points` leave `search_tags` out of accuracy: on a keyword feed, naming those is too easy.
    With no `category`, it also gives the largest categories, and those that are rising or new, but for the
    hashtags of adult or graphic posts, and the largest `named` ones. A named category has no accuracy here.
    `category` in the response is its current name."""
    named, label = backend.get_named_categories(), category and backend.resolve_category(category)
    with pipeline.history.open_snapshot() as db:
        period = find_period(db, time_range)
        trends = _compute_trends(db, period, label, named) if period else Trends()
    return msgspec.structs.replace(trends, category=label or None, is_named=label in named)


def _compute_trends(db: sqlite3.Connection, period: Period, category: str, named: set[str]) -> Trends:
    def get_category_series(summary: CategoryTotals) -> CategorySeries:
        points = history.get_series(db, period, summary.name)
        return CategorySeries(summary.name, summary.rise, [point.posts for point in points])

    summaries = history.list_categories(db, period, named) if category == ALL else []
    hidden_tags = find_sensitive_tags(db) - named
    visible = [summary for summary in summaries if summary.name not in hidden_tags]
    surges = {summary.name: summary.rise.surge for summary in summaries if summary.rise}
    rising = sorted((summary for summary in visible if summary.rise), key=lambda summary: -surges[summary.name])
    totals, points = history.get_totals(db, period, category), history.get_series(db, period, category)
    if category in named:
        totals, points = totals.get_post_counts(), [point.get_post_counts() for point in points]
    tags = history.find_search_tags(db) if category == ALL else []
    tag_points = [history.get_series(db, period, tag) for tag in tags]
    return Trends(
        period=period,
        totals=totals,
        points=points,
        search_tags=tags,
        headline=totals.subtract_accuracy(history.get_totals(db, period, tag) for tag in tags),
        headline_points=[point.subtract_accuracy(others) for point, *others in zip(points, *tag_points, strict=True)],
        model_changes=history.list_model_changes(db, period),
        categories=len(summaries),
        largest=[*map(get_category_series, visible[:_MAX_LARGEST])],
        named=[*map(get_category_series, [summary for summary in summaries if summary.named][:_MAX_LARGEST])],
        rising=[*map(get_category_series, rising[:_MAX_RISING])],
    )
