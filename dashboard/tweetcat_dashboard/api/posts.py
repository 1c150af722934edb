"""Searching, counting, explaining and exporting retained posts."""

import asyncio
import heapq
import sqlite3
from collections.abc import AsyncIterator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import msgspec
from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import StreamingResponse

from tweetcat.io.sources.links import get_post_url
from tweetcat.records import Evidence, LabeledPost, Post
from tweetcat_dashboard.api.bodies import Json, encode_response
from tweetcat_dashboard.api.dependencies import (
    MAX_INTEGER,
    MAX_PARAMETER_LENGTH,
    BackendDependency,
    PipelineDependency,
    require_category_model,
)
from tweetcat_dashboard.api.filters import PostFilterDependency, require_field_name
from tweetcat_dashboard.export import iter_csv_chunks
from tweetcat_dashboard.history.posts import (
    PostFilter,
    count_field_values,
    count_posts,
    find_post,
    find_posts,
    get_last_seq,
    iter_record_pages,
)
from tweetcat_dashboard.history.segments import list_field_names
from tweetcat_dashboard.history.sensitive import is_sensitive

_MAX_PAGE_SIZE = 1000
_EXPORT_EXECUTOR = ThreadPoolExecutor(1, "exporter")
_decode = msgspec.json.Decoder(LabeledPost).decode

router = APIRouter()


class PostPage(msgspec.Struct):
    posts: list[LabeledPost]
    links: list[str | None]
    sensitive: list[bool]
    verdicts: list[dict[str, bool]]
    older: int | None
    newer: int | None
    current: int


class PostCount(msgspec.Struct):
    count: int


class FieldValue(msgspec.Struct):
    value: str
    posts: int


class FieldValues(msgspec.Struct):
    name: str
    count: int
    values: list[FieldValue]


class Explanation(msgspec.Struct):
    model: str
    evidence: list[Evidence]


@router.get("/posts", summary="Search posts", response_model=Json[PostPage])
def list_posts(
    pipeline: PipelineDependency,
    post_filter: PostFilterDependency,
    before: Annotated[int | None, Query(ge=0, le=MAX_INTEGER, description="Which page. The first has none.")] = None,
    limit: Annotated[int, Query(ge=1, le=_MAX_PAGE_SIZE, description="At most this many.")] = 50,
) -> Response:
    """Remembered posts, the latest to be labelled first. For each, `links` has the original's address, and
    `sensitive` says whether its `content_labels` mark it as adult or graphic. `verdicts` are people's.
    `older`, `newer` and `current` are values of `before`: for the next page, the previous page, and this page even
    after more posts arrive. `older` is null on the last page, and `newer` is null on the first two."""
    with pipeline.history.open_snapshot() as db:
        rows = find_posts(db, post_filter, limit + 1, before=before)
        newer = _find_newer_page(db, post_filter, before, limit) if before else None
        current = before or get_last_seq(db) + 1
    posts = _decode_records(record for _, record in rows[:limit])
    older = rows[limit - 1][0] if len(rows) > limit else None
    feedback = pipeline.directory.store.latest
    verdicts = [feedback.get_post_labels(post) for post in posts]
    links, sensitive = [*map(get_post_url, posts)], [*map(is_sensitive, posts)]
    return encode_response(PostPage(posts, links, sensitive, verdicts, older, newer, current))


def _find_newer_page(db: sqlite3.Connection, post_filter: PostFilter, before: int, limit: int) -> int | None:
    rows = find_posts(db, post_filter, limit + 1, after=before - 1)
    return rows[limit][0] if len(rows) > limit else None


@router.get("/count", summary="Count posts")
def get_post_count(pipeline: PipelineDependency, post_filter: PostFilterDependency) -> Json[PostCount]:
    """How many remembered posts match."""
    with pipeline.history.open_snapshot() as db:
        return PostCount(count_posts(db, post_filter))


@router.get("/fields", summary="Group posts by a kept column")
def list_field_values(
    pipeline: PipelineDependency,
    post_filter: PostFilterDependency,
    name: Annotated[str, Query(max_length=MAX_PARAMETER_LENGTH, description="One of `fields` in `/v1/status`.")],
    limit: Annotated[int, Query(ge=1, le=_MAX_PAGE_SIZE, description="At most this many.")] = 50,
) -> Json[FieldValues]:
    """How many of the matching posts have each value, commonest first. A post that lacks the column has the empty
    value. `count` is the number of distinct values."""
    with pipeline.history.open_snapshot() as db:
        value_counts = count_field_values(db, post_filter, require_field_name(db, name))
    commonest = heapq.nsmallest(limit, value_counts.items(), key=lambda item: (-item[1], item[0]))
    return FieldValues(name, len(value_counts), [FieldValue(*item) for item in commonest])


@router.get("/evidence", summary="Explain a post's label")
def explain_label(
    backend: BackendDependency,
    pipeline: PipelineDependency,
    post_id: Annotated[str, Query(alias="id", max_length=MAX_PARAMETER_LENGTH, description="A remembered post.")],
    label: Annotated[str, Query(max_length=MAX_PARAMETER_LENGTH, description="The label to explain.")],
) -> Json[Explanation]:
    """The evidence as the current model weighs it. That model may since have learned from the post."""
    with pipeline.history.open_snapshot() as db:
        record = find_post(db, post_id)
    if record is None:
        raise HTTPException(404, "That post has been deleted, or is no longer remembered.")
    stored, name = require_category_model(backend, label)
    return Explanation(stored.name, stored.model.explain(msgspec.json.decode(record, type=Post), name))


@router.get("/export.csv", summary="Export posts as CSV", response_class=StreamingResponse)
def export_posts(pipeline: PipelineDependency, post_filter: PostFilterDependency) -> Response:
    """Every remembered post that matches, in the order that they were labelled."""
    headers = {"Content-Disposition": 'attachment; filename="tweetcat.csv"'}
    with pipeline.history.open_snapshot() as db:
        field_names = list_field_names(db)
    pages = map(_decode_records, iter_record_pages(pipeline.history, post_filter, _MAX_PAGE_SIZE))
    chunks = iter_csv_chunks(pages, pipeline.directory.store.latest, field_names)
    return StreamingResponse(_iter_in_export_thread(chunks), media_type="text/csv", headers=headers)


async def _iter_in_export_thread(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    """All exports share one thread, so that concurrent exports cannot starve the recorder."""
    while chunk := await asyncio.get_running_loop().run_in_executor(_EXPORT_EXECUTOR, next, chunks, b""):
        yield chunk


def _decode_records(records: Iterable[bytes]) -> list[LabeledPost]:
    return list(map(_decode, records))
