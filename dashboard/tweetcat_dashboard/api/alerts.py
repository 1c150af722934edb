"""Spike alerts."""

import sqlite3
from datetime import datetime, timedelta
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query
from msgspec.structs import asdict, replace

from tweetcat.control.feedback import CategoryIndex
from tweetcat.trends.alerts import rename_alert
from tweetcat_dashboard.alerts import CachedAlert
from tweetcat_dashboard.api.bodies import Json
from tweetcat_dashboard.api.dependencies import Offset, PipelineDependency
from tweetcat_dashboard.api.examples import ExamplePost, read_examples
from tweetcat_dashboard.api.filters import TimeRangeDependency
from tweetcat_dashboard.history.periods import resolve_time_range
from tweetcat_dashboard.history.sensitive import find_sensitive_tags

router = APIRouter()


class AlertSummary(msgspec.Struct):
    id: str
    category: str
    named: bool
    since: datetime
    at: datetime
    #: The window, as the period parameters of the other endpoints take it.
    start: datetime = msgspec.field(name="from")
    end: datetime = msgspec.field(name="to")
    matches: int
    posts: int
    share: float
    usual_share: float
    usual_posts: int
    examples: list[ExamplePost]


class AlertPage(msgspec.Struct):
    count: int
    alerts: list[AlertSummary]


@router.get("/alerts", summary="List spike alerts")
def list_alerts(
    pipeline: PipelineDependency,
    time_range: TimeRangeDependency,
    limit: Annotated[int, Query(ge=1, le=100, description="At most this many.")] = 20,
    offset: Offset = 0,
    hide_sensitive: Annotated[bool, Query(description="Leave out the alerts for adult hashtags.")] = False,
) -> Json[AlertPage]:
    """Those of the latest 1,000 whose window overlaps the period, newest first. From `since` until `at`, `matches` of
    the feed's `posts` had the category. To list them, give its `category`, `from` and `to` to `/v1/posts`.
    `examples` are only those that are still remembered."""
    with pipeline.history.open_snapshot() as db:
        hidden_tags = find_sensitive_tags(db) if hide_sensitive else set()
        since, until = resolve_time_range(db, time_range)
        alerts = [
            cached
            for cached in pipeline.alerts.newest_first
            if cached.alert.category not in hidden_tags
            and (since is None or cached.alert.at.timestamp() >= since)
            and (until is None or cached.alert.since.timestamp() < until)
        ]
        page, categories = alerts[offset : offset + limit], pipeline.directory.categories
        return AlertPage(len(alerts), [_summarize_alert(db, cached, categories) for cached in page])


def _summarize_alert(db: sqlite3.Connection, cached: CachedAlert, categories: CategoryIndex) -> AlertSummary:
    alert = rename_alert(cached.alert, categories)
    window = {"from": alert.since, "to": alert.at.replace(microsecond=0) + timedelta(seconds=1)}  # `to` is exclusive.
    summary = msgspec.convert(asdict(alert) | window | {"named": bool(alert.category_id)}, AlertSummary)
    return replace(summary, examples=read_examples(db, cached.example_ids))
