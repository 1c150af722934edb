"""Named categories: listing, defining, deleting and matching drafts."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, HTTPException, Query

from tweetcat.control.feedback.editing import require_category
from tweetcat.control.reports import is_keeping_untagged, select_latest_reports
from tweetcat.io.sources.links import get_post_url
from tweetcat.records import LabeledPost
from tweetcat.settings.categories import Definition, normalize_name
from tweetcat_dashboard.api.bodies import Json, JsonBody, JsonBodyRoute, RequestBody
from tweetcat_dashboard.api.dependencies import MAX_PARAMETER_LENGTH, RATE_LIMIT, BackendDependency, PipelineDependency
from tweetcat_dashboard.backend import Backend, Pipeline
from tweetcat_dashboard.history.posts import read_records
from tweetcat_dashboard.history.rescoring import count_pending_rescoring
from tweetcat_dashboard.history.sensitive import is_sensitive
from tweetcat_dashboard.named.directory import CategorySummary, NamedCategory
from tweetcat_dashboard.named.matcher import MatchMethod

_MAX_MATCHES = 12

router = APIRouter(route_class=JsonBodyRoute)


class Draft(RequestBody):
    example = '{"name": "health care", "description": "Insurance and drug prices", "hashtags": ["aca"]}'

    name: str
    description: str = ""
    hashtags: tuple[str, ...] = ()
    keywords: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    subject: str = ""

    def to_definition(self) -> Definition:
        """Strip whitespace, and drop blank items."""
        lists = self.hashtags, self.keywords, self.examples, self.exclude
        hashtags, keywords, examples, exclude = (tuple(filter(None, map(str.strip, items))) for items in lists)
        return Definition(self.description.strip(), hashtags, keywords, examples, exclude, normalize_name(self.subject))


class RenameRequest(RequestBody):
    example = '{"name": "health care", "new_name": "Health"}'

    name: str
    new_name: str


class MergeRequest(RequestBody):
    example = '{"name": "medicare", "into": "health care"}'

    name: str
    into: str


class RestoreRequest(RequestBody):
    example = '{"name": "health care"}'

    name: str


class NamedPage(msgspec.Struct, kw_only=True):
    categories: list[NamedCategory]
    deleted: list[CategorySummary]
    model: str | None
    trainer: str | None
    own_model: bool
    keeps_untagged: bool | None
    rescoring: int


class MatchPage(msgspec.Struct):
    by: MatchMethod
    improving: bool
    posts: list[LabeledPost]
    links: list[str | None]
    sensitive: list[bool]


@router.get("/named", summary="List named categories")
def list_named_categories(backend: BackendDependency, pipeline: PipelineDependency) -> Json[NamedPage]:
    """Each has its definition, its verdicts, and its precision and recall with 95% intervals from the random sample.
    Those are null until `reviews_needed` is 0. `deleted` lists those that can be restored, newest first.
    `trainer` is the trainer's status, and is null if none is running. `rescoring` is about how many remembered posts
    have yet to be scored for a changed category."""
    directory, named, status = pipeline.directory, backend.models.named, pipeline.status.latest
    trainers = [
        report for report in select_latest_reports(status.reports) if report.service == "trainer" and report.alive
    ]
    with pipeline.history.open_snapshot() as db:
        pending_count = count_pending_rescoring(db)
    categories = sorted(directory.categories.by_id.values(), key=lambda category: category.name)
    deleted = [category for category in categories if category.is_deleted and category.identity.deleted_at]
    deleted.sort(key=lambda category: -category.identity.deleted_at)
    return NamedPage(
        categories=[directory.describe(category, named) for category in categories if not category.is_deleted],
        deleted=list(map(directory.summarize, deleted)),
        model=named.stored.name if named else None,
        trainer=trainers[0].named_message if trainers else None,
        own_model=status.catalog.serves_user_model,
        keeps_untagged=is_keeping_untagged(status.reports),
        rescoring=pending_count,
    )


@router.put("/named", summary="Create or change a named category", dependencies=[RATE_LIMIT])
def define_category(
    body: JsonBody[Draft],
    backend: BackendDependency,
    pipeline: PipelineDependency,
    create: Annotated[bool, Query(description="Respond with 409 if a category has this name.")] = False,
) -> Json[NamedCategory]:
    """Only `name` is required. `exclude` lists phrases or posts that look alike but do not belong. A `subject` is
    learned from in place of the name. It replaces any definition of that name, unless that is in the settings."""
    store = pipeline.directory.store
    if (category := store.read().categories.find_by_current_name(body.name)) and category.is_configured:
        raise HTTPException(409, f"“{category.name}” is defined in the trainer's settings, which win. Change it there.")
    store.define_category(body.name, body.to_definition(), must_be_new=create)
    return _describe_category(backend, pipeline, body.name)


@router.delete("/named", summary="Delete a named category", status_code=204, dependencies=[RATE_LIMIT])
def delete_category(
    pipeline: PipelineDependency, name: Annotated[str, Query(max_length=MAX_PARAMETER_LENGTH, description="Its name.")]
) -> None:
    """Its definition and verdicts are kept, for `POST /v1/named/restore`. The verdicts also count again if a category
    of that name is created."""
    pipeline.directory.store.delete_category(name)


@router.post("/named/restore", summary="Restore a deleted category", dependencies=[RATE_LIMIT])
def restore_category(
    body: JsonBody[RestoreRequest], backend: BackendDependency, pipeline: PipelineDependency
) -> Json[NamedCategory]:
    """It regains its definition and verdicts. A category that is not deleted is returned unchanged."""
    pipeline.directory.store.restore_category(body.name)
    return _describe_category(backend, pipeline, body.name)


@router.post("/named/rename", summary="Rename a named category", dependencies=[RATE_LIMIT])
def rename_category(
    body: JsonBody[RenameRequest], backend: BackendDependency, pipeline: PipelineDependency
) -> Json[NamedCategory]:
    """Its verdicts, history and alerts follow, and the old name goes on working. The old name becomes the definition's
    `subject`, so the category matches the same posts. If another category has `new_name`, the status is 409."""
    pipeline.directory.store.rename_category(body.name, body.new_name)
    return _describe_category(backend, pipeline, body.new_name)


@router.post("/named/merge", summary="Merge one named category into another", dependencies=[RATE_LIMIT])
def merge_categories(
    body: JsonBody[MergeRequest], backend: BackendDependency, pipeline: PipelineDependency
) -> Json[NamedCategory]:
    """`into` gains the definition, verdicts, history and alerts of `name`. A yes for either is a yes, and the random
    sample starts again. It cannot be undone."""
    pipeline.directory.store.merge_categories(body.name, body.into)
    return _describe_category(backend, pipeline, body.into)


def _describe_category(backend: Backend, pipeline: Pipeline, name: str) -> NamedCategory:
    return pipeline.directory.describe(require_category(pipeline.directory.categories, name), backend.models.named)


@router.post("/matches", summary="Try out a definition", dependencies=[RATE_LIMIT])
def match_draft(
    body: JsonBody[Draft],
    pipeline: PipelineDependency,
    by: Annotated[MatchMethod, Query(description="`meaning` adds static embeddings to the words.")] = "words",
) -> Json[MatchPage]:
    """The best matches for a draft among the latest 50,000 remembered posts. Posts like those in `exclude` rank lower.
    Nothing is stored. Without embeddings, the match is `by` words. While it is `improving`, they are still being
    loaded or computed, so a later request may rank better."""
    definition = body.to_definition()
    with pipeline.history.open_snapshot() as db:
        matches = pipeline.matcher.find_matches(db, definition.get_subject(body.name), definition, by)
        records = read_records(db, matches.seqs[:_MAX_MATCHES])
    posts = [msgspec.json.decode(record, type=LabeledPost) for record in records.values()]
    return MatchPage(
        matches.method, matches.is_improving, posts, [*map(get_post_url, posts)], [*map(is_sensitive, posts)]
    )
