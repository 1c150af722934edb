"""The labelled stream as server-sent events. Each client reads the history independently."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Header, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from tweetcat_dashboard.api.dependencies import MAX_INTEGER, BackendDependency, PipelineDependency
from tweetcat_dashboard.api.filters import StreamFilterDependency
from tweetcat_dashboard.history.database import History
from tweetcat_dashboard.history.posts import PostFilter, count_pruned, find_posts, get_last_seq

_BATCH_SIZE = 1000
_KEEP_ALIVE_SECONDS = 15

router = APIRouter()


@router.get("/stream", summary="Follow the labelled stream", response_class=StreamingResponse)
def stream_posts(
    backend: BackendDependency,
    pipeline: PipelineDependency,
    post_filter: StreamFilterDependency,
    last_event_id: Annotated[int | None, Header(ge=0, le=MAX_INTEGER, description="Resume after this event.")] = None,
) -> Response:
    """Server-sent events, each with one labelled record, from now on or after `Last-Event-ID`.
    A client that falls behind what is remembered gets a `gap` event with the number of posts that it missed."""
    history = pipeline.history
    with history.open_snapshot() as db:
        newest = get_last_seq(db)
    after = newest if last_event_id is None else min(last_event_id, newest)
    events = _iter_events(history, post_filter, after, backend.service.stopping)
    return StreamingResponse(events, media_type="text/event-stream")


async def _iter_events(
    history: History, post_filter: PostFilter, after: int, stopping: threading.Event
) -> AsyncIterator[bytes]:
    sent_at = 0.0
    while not stopping.is_set():
        events, after, has_more = await run_in_threadpool(_read_events, history, post_filter, after)
        if events or time.time() > sent_at + _KEEP_ALIVE_SECONDS:
            sent_at = time.time()
            yield events or b": waiting\n\n"
        await asyncio.sleep(0 if has_more else 0.2)


def _read_events(history: History, post_filter: PostFilter, after: int) -> tuple[bytes, int, bool]:
    """Return the encoded events, the last `seq` that they cover, and whether more posts follow."""
    with history.open_snapshot() as db:
        rows = find_posts(db, post_filter, _BATCH_SIZE, after=after)
        has_more = len(rows) == _BATCH_SIZE
        last_seq = rows[-1][0] if has_more else get_last_seq(db)
        missed = count_pruned(db, after, last_seq)
    gap = b'event: gap\ndata: {"missed": %d}\n\n' % missed if missed else b""
    return gap + b"".join(b"id: %d\ndata: %s\n\n" % row for row in rows), last_seq, has_more
