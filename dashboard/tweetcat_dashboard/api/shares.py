"""Each category's share of the retained posts over time, as data or as a report."""

import io
import sqlite3
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Query, Response

from tweetcat.control.feedback import Feedback
from tweetcat.control.reports import is_keeping_untagged, sum_live_accuracy
from tweetcat.labeling import ActiveModels
from tweetcat.trends.active import ActiveScorer
from tweetcat.trends.breakdown import ALL_PERIOD, Breakdown
from tweetcat.trends.inference import MIN_CODED_POSTS
from tweetcat.trends.report import collect_active_findings, render_report
from tweetcat.trends.shares import Share, list_caveats
from tweetcat.trends.table import write_shares
from tweetcat_dashboard.api.bodies import Json
from tweetcat_dashboard.api.dependencies import BackendDependency, PipelineDependency, require_models
from tweetcat_dashboard.api.filters import TimeRangeDependency, require_field_name
from tweetcat_dashboard.history.periods import resolve_time_range
from tweetcat_dashboard.history.sensitive import find_sensitive_tags
from tweetcat_dashboard.history.tables import ALL_TIME, select_all

_MAX_CATEGORIES, _MAX_GROUP_COLUMNS, _MAX_LISTED_HASHTAGS, _DEFAULT_HASHTAG_COUNT = 100, 5, 100, 5
_ONLY_TAGGED = "These are shares of the posts that have a hashtag, since the others are not being collected."
_GROUP = "A kept column by which to divide the posts. It can be repeated."

router = APIRouter()


class SharePage(msgspec.Struct):
    by: str
    shares: list[Share]
    caveats: list[str]
    posts_to_check: int
    named: list[str]
    hashtags: list[str]


@dataclass(frozen=True)
class _ShareRequest:
    models: ActiveModels
    feedback: Feedback
    breakdown: Breakdown
    categories: list[str]
    #: The categories that can be requested: all named ones, and the largest others.
    named: list[str]
    hashtags: list[str]
    notes: list[str]


def _parse_share_request(
    backend: BackendDependency,
    pipeline: PipelineDependency,
    time_range: TimeRangeDependency,
    by: Annotated[Literal["day", "week", "month", "all"], Query(description="The periods, in UTC.")] = "week",
    category: Annotated[list[str] | None, Query(max_length=_MAX_CATEGORIES, description="It can be repeated.")] = None,
    group: Annotated[list[str] | None, Query(max_length=_MAX_GROUP_COLUMNS, description=_GROUP)] = None,
) -> _ShareRequest:
    models, feedback = require_models(backend), pipeline.directory.store.latest
    scorer = ActiveScorer(models, feedback.categories)
    requested = list(dict.fromkeys(backend.resolve_category(name) for name in category or () if name))
    if unknown_names := [name for name in requested if name not in scorer.categories]:
        raise HTTPException(404, f"The current model has no category “{unknown_names[0]}”.")
    with pipeline.history.open_snapshot() as db:
        hashtags = _find_largest_categories(db, set(scorer.categories) - set(scorer.named_categories))
        columns = tuple(dict.fromkeys(require_field_name(db, name) for name in group or () if name))
        since, until = (
            None if edge is None else datetime.fromtimestamp(edge, UTC) for edge in resolve_time_range(db, time_range)
        )
    breakdown = Breakdown(None if by == ALL_PERIOD else by, columns, since, until)
    categories = requested or scorer.named_categories or hashtags[:_DEFAULT_HASHTAG_COUNT]
    notes = [_ONLY_TAGGED] if is_keeping_untagged(pipeline.status.latest.reports) is False else []
    return _ShareRequest(models, feedback, breakdown, categories, scorer.named_categories, hashtags, notes)


def _find_largest_categories(db: sqlite3.Connection, categories: set[str]) -> list[str]:
    sizes = dict(select_all(db, "SELECT json_array(label, posts) FROM counts WHERE step = ?", [ALL_TIME]))
    names = sorted(categories - find_sensitive_tags(db), key=lambda name: (-sizes.get(name, 0), name))
    return names[:_MAX_LISTED_HASHTAGS]


_ShareRequestDependency = Annotated[_ShareRequest, Depends(_parse_share_request)]


@router.get("/shares", summary="Estimate shares over time", response_model=Json[SharePage])
def estimate_shares(
    pipeline: PipelineDependency,
    request: _ShareRequestDependency,
    output_format: Annotated[
        Literal["json", "csv"], Query(alias="format", description="`csv` is as `shares` prints.")
    ] = "json",
) -> SharePage | Response:
    """Fractions of each period's remembered posts. A period with no posts has no row. `low` and `high` are a 95%
    interval, and are null where `basis` is `model only`: checking `posts_to_check` posts at random gives one. With no
    `category` it gives the `named` ones or, if there are none, the first five of the largest `hashtags`."""
    shares = pipeline.shares.get(request.models, request.feedback, request.breakdown, request.categories)
    if output_format == "csv":
        write_shares(shares, file := io.BytesIO())
        return _make_download(file.getvalue(), "text/csv", "tweetcat-shares.csv")
    caveats, by = [*list_caveats(shares), *request.notes], request.breakdown.period or ALL_PERIOD
    posts_to_check = MIN_CODED_POSTS if any(share.low is None for share in shares) else 0
    return SharePage(by, shares, caveats, posts_to_check, request.named, request.hashtags)


@router.get("/report", summary="Download a report", response_class=Response)
def download_report(pipeline: PipelineDependency, request: _ShareRequestDependency) -> Response:
    """One self-contained HTML page with the shares, their basis, measured accuracy, example posts and the method."""
    hashtag_counts = sum_live_accuracy(pipeline.status.latest.reports)
    with pipeline.shares.read_posts(request.breakdown) as batches:
        findings = collect_active_findings(
            request.models,
            batches,
            request.breakdown,
            request.feedback,
            request.categories,
            request.notes,
            hashtag_counts,
        )
    return _make_download(render_report(findings).encode(), "text/html", "tweetcat-report.html")


def _make_download(content: bytes, media_type: str, file_name: str) -> Response:
    return Response(
        content, media_type=media_type, headers={"Content-Disposition": f'attachment; filename="{file_name}"'}
    )
