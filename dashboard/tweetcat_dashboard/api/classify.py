"""Labelling texts."""

import asyncio
from itertools import chain
from typing import Annotated

import msgspec
from fastapi import APIRouter, HTTPException, Response
from fastapi.concurrency import run_in_threadpool
from msgspec import Meta

from tweetcat.control.feedback import CategoryIndex
from tweetcat.labeling import ActiveModels, label_with_active_models
from tweetcat.records import Label, LabeledPost, Post
from tweetcat.storage import StoredModel
from tweetcat.text.hashtags import extract_hashtags
from tweetcat_dashboard.api.bodies import Json, JsonBody, JsonBodyRoute, RequestBody, encode_response
from tweetcat_dashboard.api.dependencies import BackendDependency, require_models
from tweetcat_dashboard.nearest import find_nearest_categories

MAX_BODY_BYTES = 8 * 2**20
MAX_TEXTS = 10_000
MAX_TEXTS_EXPLAINED = 100
MAX_TEXT_LENGTH = 100_000
MAX_NEAREST = 20
#: Labelling a request of this many characters takes less time than dispatching it to a thread.
_MAX_INLINE_SIZE = 4096
#: Limits concurrent large requests, which bounds their memory and leaves threads for the page.
_LARGE_REQUESTS = asyncio.Semaphore(2)

router = APIRouter(route_class=JsonBodyRoute)


class ClassifyRequest(RequestBody):
    example = '{"texts": ["..."]}'
    max_bytes = MAX_BODY_BYTES
    too_large_message = f"The body is over {MAX_BODY_BYTES >> 20} MiB. Send fewer texts at a time."

    texts: Annotated[list[Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)]], Meta(max_length=MAX_TEXTS)]
    explain: bool = False
    nearest: Annotated[int, Meta(ge=0, le=MAX_NEAREST)] = 0


class ClassifyResponse(msgspec.Struct, omit_defaults=True):
    model: str
    results: list[LabeledPost]
    cutoff: float | None = None
    named_cutoff: float | None = None
    nearest: list[list[Label]] | None = None
    has_hashtag_model: bool | None = None


@router.post(
    "/classify",
    summary="Label one text or a batch",
    response_model=Json[ClassifyResponse],
    responses={503: {"description": "There is no model yet."}},
)
async def classify_texts(body: JsonBody[ClassifyRequest], backend: BackendDependency) -> Response:
    """Gives a record for each of `texts`, in order, with ids from 1. `explain` adds each label's evidence.
    `nearest` adds, for each text, up to that many related categories that it was not given, and the model's `cutoff`.
    Named categories have a `named_cutoff` of their own, and a model that always labels has none.
    Nothing is stored or learned from. Until there is a model, the status is 503."""
    is_detailed = body.explain or body.nearest
    if is_detailed and len(body.texts) > MAX_TEXTS_EXPLAINED:
        raise HTTPException(422, f"With `explain` or `nearest`, send at most {MAX_TEXTS_EXPLAINED} texts at a time.")
    models = require_models(backend)
    categories = backend.pipeline.directory.categories if backend.pipeline else CategoryIndex()
    if not is_detailed and len(body.texts) + sum(map(len, body.texts)) <= _MAX_INLINE_SIZE:
        return _label_texts(models, categories, body)
    async with _LARGE_REQUESTS:
        return await run_in_threadpool(_label_texts, models, categories, body)


def _label_texts(models: ActiveModels, categories: CategoryIndex, body: ClassifyRequest) -> Response:
    tagged = enumerate(zip(body.texts, extract_hashtags(body.texts), strict=True), 1)
    posts = [Post(id=str(number), source="api", text=text, hashtags=tags) for number, (text, tags) in tagged]
    response = ClassifyResponse(models.name or "", label_with_active_models(models, posts, body.explain))
    if body.nearest:
        response.cutoff = _get_cutoff(models.main)
        response.named_cutoff = _get_cutoff(models.named.stored if models.named else None)
        response.has_hashtag_model = bool(models.main and models.main.categories)
        response.nearest = [find_nearest_categories(models, post, body.nearest) for post in response.results]
    if models.named and categories.has_renames:  # The model may not have been refitted since.
        for post in response.results:
            categories.rename_labels(post)
        for label in chain.from_iterable(response.nearest or ()):
            if label.named:
                label.label = categories.get_current_name(label.label, models.named.stored.name)
    return encode_response(response)


def _get_cutoff(stored: StoredModel | None) -> float | None:
    return float(stored.model.cutoff) if stored and not stored.model.always_label else None
