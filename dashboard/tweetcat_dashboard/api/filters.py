"""The query parameters that select a period and filter posts, which several endpoints share."""

import re
import sqlite3
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated

from fastapi import Depends, HTTPException, Query

from tweetcat.io.sources.columns import format_name_list
from tweetcat_dashboard.api.dependencies import MAX_PARAMETER_LENGTH, BackendDependency, PipelineDependency
from tweetcat_dashboard.history.periods import Span, TimeRange, resolve_time_range
from tweetcat_dashboard.history.posts import FieldConditions, MistakeKind, PostFilter
from tweetcat_dashboard.history.search import parse_search_query
from tweetcat_dashboard.history.segments import list_field_names

_MAX_FIELD_CONDITIONS = 100
#: No post is later than this Unix time, which is in 2242.
_MAX_TIME = 2**33
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_CATEGORY = "Only posts with this label, in any letter case."
_SEARCH = 'Only posts with all these words, "quoted phrases", #hashtags and prefixes*. It also takes -word and OR.'
_PREDICTED = "Only posts with a label that their author did not write. With `category`, it must be that label."
_MIN_SCORE = "Only posts on which the `category`, or else any label, scores at least this."
_FIELD = "`NAME:VALUE`: only posts with that value in a kept column. Repeat it for other values or columns."


async def _parse_dates(
    start: Annotated[str, Query(alias="from", description="The first day, in UTC, or an ISO 8601 time.")] = "",
    end: Annotated[str, Query(alias="to", description="The last day, or an ISO 8601 time, which is excluded.")] = "",
) -> TimeRange:
    since = _parse_time("from", start) if start else None
    until = _parse_time("to", end) + (86400 if _DATE.fullmatch(end) else 0) if end else None
    if since is not None and until is not None and since >= until:
        raise HTTPException(422, f"The start of the period, {start}, is after the last time in it, {end}.")
    return TimeRange(since=_clamp_time(since), until=_clamp_time(until))


def _clamp_time(timestamp: float | None) -> float | None:
    return None if timestamp is None else min(max(timestamp, 0), _MAX_TIME)


def _parse_time(parameter: str, text: str) -> float:
    try:
        if _DATE.match(text):
            time = datetime.fromisoformat(text)
            return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    except ValueError:
        pass
    raise HTTPException(422, f"`{parameter}` must be a date, such as 2022-02-24, or a time, such as 2022-02-24T13:00Z.")


_DatesDependency = Annotated[TimeRange, Depends(_parse_dates)]


async def _parse_time_range(
    dates: _DatesDependency,
    span: Annotated[
        Span | None, Query(description="A period that ends at the newest post. The default is `all`.")
    ] = None,
) -> TimeRange:
    if span and dates != TimeRange():
        raise HTTPException(422, "Give either `span`, or `from` and `to`.")
    return TimeRange(span) if span else dates


TimeRangeDependency = Annotated[TimeRange, Depends(_parse_time_range)]


def _parse_conditions(
    backend: BackendDependency,
    pipeline: PipelineDependency,
    category: Annotated[str, Query(max_length=MAX_PARAMETER_LENGTH, description=_CATEGORY)] = "",
    search: Annotated[str, Query(max_length=MAX_PARAMETER_LENGTH, description=_SEARCH)] = "",
    min_score: Annotated[float | None, Query(ge=0, le=1, allow_inf_nan=False, description=_MIN_SCORE)] = None,
    field: Annotated[list[str] | None, Query(max_length=_MAX_FIELD_CONDITIONS, description=_FIELD)] = None,
    predicted: Annotated[bool, Query(description=_PREDICTED)] = False,
    untagged: Annotated[bool, Query(description="Only posts with no hashtag.")] = False,
    mistake: Annotated[MistakeKind | None, Query(description="Only the category's mistakes of this kind.")] = None,
) -> PostFilter:
    if mistake and not category:
        raise HTTPException(422, "`mistake` needs a `category`.")
    parse_search_query(search)  # A streamed response could not report an invalid query.
    label = backend.resolve_category(category) if category else None
    fields: FieldConditions = ()
    if field:
        with pipeline.history.open_snapshot() as db:
            fields = _parse_field_conditions(db, field)
    return PostFilter(label, search, predicted, untagged, mistake, min_score=min_score, fields=fields)


def _parse_field_conditions(db: sqlite3.Connection, conditions: list[str]) -> FieldConditions:
    """A name and a value may both contain colons, so a condition is split after the longest known name."""
    names, values = sorted(list_field_names(db), key=len, reverse=True), defaultdict(set)
    for condition in conditions:
        if (name := next((name for name in names if condition.startswith(f"{name}:")), None)) is None:
            if ":" not in condition:
                raise HTTPException(422, "`field` must be NAME:VALUE, such as region:north.")
            name = require_field_name(db, condition.partition(":")[0])
        values[name].add(condition.removeprefix(f"{name}:").strip())
    return tuple((name, frozenset(accepted_values)) for name, accepted_values in values.items())


def require_field_name(db: sqlite3.Connection, name: str) -> str:
    if name not in (names := list_field_names(db)):
        hint = f"They have {format_name_list(names)}." if names else "--keep-columns keeps a column."
        raise HTTPException(422, f"No post has the column “{name[:100]}”. {hint}")
    return name


_ConditionsDependency = Annotated[PostFilter, Depends(_parse_conditions)]


def _create_post_filter(
    pipeline: PipelineDependency, conditions: _ConditionsDependency, time_range: TimeRangeDependency
) -> PostFilter:
    with pipeline.history.open_snapshot() as db:
        since, until = resolve_time_range(db, time_range)
    return replace(conditions, since=since, until=until)


async def _create_stream_filter(conditions: _ConditionsDependency, dates: _DatesDependency) -> PostFilter:
    return replace(conditions, since=dates.since, until=dates.until)


PostFilterDependency = Annotated[PostFilter, Depends(_create_post_filter)]
#: It has no `span`, which would end at the newest post.
StreamFilterDependency = Annotated[PostFilter, Depends(_create_stream_filter)]
