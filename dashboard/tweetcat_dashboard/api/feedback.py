"""Verdicts and the review queue."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, HTTPException, Path, Query
from msgspec import Meta

from tweetcat.control.feedback import Verdict, make_post_from_text
from tweetcat.control.feedback.editing import UnknownCategoryError, require_category
from tweetcat.control.feedback.limits import check_verdict
from tweetcat.control.feedback.verdicts import PERSON
from tweetcat.io.sources.links import get_post_url
from tweetcat.records import LabeledPost, Post
from tweetcat.settings.categories import MAX_CATEGORIES, fold_name, normalize_name
from tweetcat_dashboard.api.bodies import Json, JsonBody, JsonBodyRoute, RequestBody
from tweetcat_dashboard.api.dependencies import MAX_PARAMETER_LENGTH, RATE_LIMIT, BackendDependency, PipelineDependency
from tweetcat_dashboard.backend import Backend, Pipeline
from tweetcat_dashboard.history.posts import find_post
from tweetcat_dashboard.history.sensitive import is_sensitive
from tweetcat_dashboard.named.queue import Purpose

_MAX_POSTS = 200
_DELETED_POST_MESSAGE = "That post has been deleted, or is not remembered."

router = APIRouter(route_class=JsonBodyRoute)


class VerdictRequest(RequestBody):
    example = '{"id": "123", "labels": {"health care": true}}'

    labels: Annotated[dict[str, bool], Meta(min_length=1, max_length=MAX_CATEGORIES)]
    id: str | int | None = None
    text: str | None = None
    correction: bool = False
    create: bool = True


class VerdictResponse(msgspec.Struct):
    verdict: str
    id: str
    labels: dict[str, bool]
    sampled: bool
    created: list[str]


class PostVerdict(msgspec.Struct):
    id: str
    category: str
    value: bool
    annotator: str


class VerdictPage(msgspec.Struct):
    verdicts: list[PostVerdict]


class ReviewPage(msgspec.Struct):
    category: str
    posts: list[LabeledPost]
    links: list[str | None]
    sensitive: list[bool]
    sampled: list[bool]


@router.post("/feedback", summary="Give a verdict", dependencies=[RATE_LIMIT])
def add_verdict(
    body: JsonBody[VerdictRequest], backend: BackendDependency, pipeline: PipelineDependency
) -> Json[VerdictResponse]:
    """States, for each category in `labels`, whether a post is about it. Give a remembered post's `id`, or a `text`.
    The latest verdict on a post and category wins. An unknown name that gets a yes is `created` as a category, unless
    `create` is false. That, or a deleted category, gives 409.
    Set `correction` if the post was picked because its label is wrong, which keeps it out of the random sample.
    The response is sent once the verdict is stored, and its `verdict` is the id by which to undo it. A request that
    repeats the post's latest verdict stores nothing, and gets the same id."""
    store, post = pipeline.directory.store, _resolve_post(pipeline, body)
    categories = store.read().categories
    names = {name: _find_category(backend, name) for name in body.labels}
    labels = {names[name] or normalize_name(name).lstrip("#"): is_about for name, is_about in body.labels.items()}
    if len({*map(fold_name, labels)}) < len(body.labels):
        raise HTTPException(422, "`labels` names one category twice.")
    unknown_names = [name for name in labels if name not in names.values()]
    if unknown_names and not body.create:
        raise HTTPException(409, f"There is no category “{unknown_names[0]}”.")
    named = filter(None, map(categories.find, labels))
    verdict = Verdict(post, labels, None if body.correction else pipeline.directory.queue.get_draw(post.id, named))
    check_verdict(verdict)
    created = store.create_categories(name for name in unknown_names if labels[name])
    if (verdict_id := store.add_once(verdict)) is None:
        raise HTTPException(404, _DELETED_POST_MESSAGE)
    return VerdictResponse(verdict_id, post.id, labels, verdict.draw is not None, created)


def _resolve_post(pipeline: Pipeline, body: VerdictRequest) -> Post:
    if (body.id is None) == (body.text is None):
        raise HTTPException(422, f"Give either `id` or `text`, as in {body.example}.")
    if body.text is not None:
        return make_post_from_text(body.text)
    if (post := _find_post(pipeline, str(body.id))) is None:
        raise HTTPException(404, f"{_DELETED_POST_MESSAGE} Send its `text` in place of `id`.")
    return post


def _find_post(pipeline: Pipeline, post_id: str) -> Post | None:
    """Look in the history, and then among the judged posts. A verdict does not need the kept columns."""
    with pipeline.history.open_snapshot() as db:
        if record := find_post(db, post_id):
            return msgspec.structs.replace(msgspec.json.decode(record, type=Post), fields=msgspec.UNSET)
    return judged.post if (judged := pipeline.directory.store.latest.judged.get(post_id)) else None


def _find_category(backend: Backend, typed_name: str) -> str | None:
    """Return the current name of a named category or a hashtag category, or None if there is neither."""
    category = backend.get_category_index().find(typed_name)
    try:
        label = backend.resolve_category(typed_name)
    except UnknownCategoryError:
        if category:
            raise HTTPException(409, f"The category “{category.name}” has been deleted. Restore it first.") from None
        return None
    return category.name if category else label


@router.get("/feedback", summary="List the verdicts on posts")
def list_verdicts(
    pipeline: PipelineDependency,
    post_ids: Annotated[list[str], Query(alias="id", description=f"A post's id. Give up to {_MAX_POSTS}.")],
) -> Json[VerdictPage]:
    """The verdict that applies for each post and category. Its `annotator` is "person" or "llm:MODEL", and a person's
    overrides an LLM's."""
    if len(post_ids) > _MAX_POSTS:
        raise HTTPException(422, f"Give `id` at most {_MAX_POSTS} times.")
    answers, verdicts = pipeline.directory.get_llm_answers(), []
    for post in filter(None, (_find_post(pipeline, post_id) for post_id in dict.fromkeys(post_ids))):
        for name, is_about in answers.feedback.get_post_labels(post).items():
            verdicts.append(PostVerdict(post.id, name, is_about, PERSON))
        for name, answer in answers.get_post_verdicts(post).items():
            verdicts.append(PostVerdict(post.id, name, answer.labels[name], answer.annotator))
    return VerdictPage(verdicts)


@router.delete("/feedback", summary="Withdraw the verdicts on a post", status_code=204, dependencies=[RATE_LIMIT])
def withdraw_verdicts(
    pipeline: PipelineDependency,
    post_id: Annotated[str, Query(alias="id", max_length=MAX_PARAMETER_LENGTH, description="The post's id.")],
    category: Annotated[str, Query(max_length=MAX_PARAMETER_LENGTH, description="The category's name.")],
) -> None:
    """Deletes every verdict that people have given on this post for this category. There need not be any."""
    if post := _find_post(pipeline, post_id):
        pipeline.directory.store.withdraw(post, category)


@router.delete("/feedback/{verdict}", summary="Undo a verdict", status_code=204, dependencies=[RATE_LIMIT])
def undo_verdict(
    pipeline: PipelineDependency, verdict: Annotated[str, Path(max_length=MAX_PARAMETER_LENGTH, description="Its id.")]
) -> None:
    """Any verdict that it had overruled applies again."""
    if not pipeline.directory.store.undo(verdict):
        raise HTTPException(404, "There is no such verdict. It has been undone, or its post has been deleted.")


@router.get("/review", summary="The posts to judge next")
def get_review_queue(
    backend: BackendDependency,
    pipeline: PipelineDependency,
    category: Annotated[str, Query(max_length=MAX_PARAMETER_LENGTH, description="A named category.")],
    limit: Annotated[int, Query(ge=1, le=200, description="At most this many.")] = 20,
    purpose: Annotated[Purpose, Query(description="Posts for training, a random sample, or both.")] = "both",
) -> Json[ReviewPage]:
    """The posts on which the model contradicts the LLM, and then those that are most informative for the model.
    One in four is instead `sampled` at random, to measure accuracy, and no model is trained on it. That is one in two
    until there are precision and recall. Judge them in order, with `POST /v1/feedback`. Each request draws anew."""
    directory, answers = pipeline.directory, pipeline.directory.get_llm_answers()
    reviewed = require_category(answers.feedback.categories, category)
    with pipeline.history.open_snapshot() as db:
        queue = directory.queue.select_posts(db, backend.models.named, answers, reviewed, limit, purpose)
    posts, sampled = [queued.post for queued in queue], [queued.draw is not None for queued in queue]
    return ReviewPage(reviewed.name, posts, [*map(get_post_url, posts)], [*map(is_sensitive, posts)], sampled)
