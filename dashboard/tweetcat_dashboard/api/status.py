"""The pipeline's state, its models and its recent activity."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Query

from tweetcat.control.llm.status import LlmStatus
from tweetcat.control.registry import Catalog, Version
from tweetcat.control.reports import Report, ReportState, select_latest_reports
from tweetcat.control.status import DeadLetterCommands
from tweetcat_dashboard.api.bodies import Json
from tweetcat_dashboard.api.dependencies import BackendDependency, Offset, PipelineDependency, require_model
from tweetcat_dashboard.history.dead_letters import DeadLetterSummary, count_dead_letters, list_dead_letters
from tweetcat_dashboard.history.posts import PostFilter, count_posts, get_last_seq
from tweetcat_dashboard.history.segments import list_field_names
from tweetcat_dashboard.history.trends import find_model_start_times

_SERVICES = ["collector", "worker", "trainer", "alerts", "dashboard"]
#: Only one instance of these runs on a log, so a live one has replaced every other.
_SINGLETON_SERVICES = "trainer", "alerts"
_DEFAULT_DEAD_LETTER_COUNT = 50

#: The endpoints that also work with one model and no pipeline.
model_router = APIRouter()
router = APIRouter()


class ModelSummary(msgspec.Struct):
    version: str
    kind: Literal["hashtag", "named", "own"]
    method: str
    current: bool
    published_at: float | None
    from_post_at: float | None
    facts: dict[str, Any]


class Models(msgspec.Struct):
    models: list[ModelSummary]


class ServiceState(msgspec.Struct):
    service: str
    instance: str
    state: ReportState
    #: True if it has exited, and another instance has taken over.
    replaced: bool
    message: str
    posts: int
    posts_per_second: float
    lag: int
    model: str | None


class PrunedPosts(msgspec.Struct):
    for_size: int
    for_age: int


class StatusResponse(msgspec.Struct, kw_only=True):
    pipeline: bool
    model: str | None
    named_model: str | None = None
    own_model: bool = False
    has_hashtag_model: bool = False
    needs_trainer: bool = False
    named: list[str] = []
    fields: list[str] = []
    problem: str | None = None
    warming: tuple[int, int] | None = None
    posts: int = 0
    retained: int = msgspec.field(name="remembered", default=0)
    pruned: PrunedPosts | None = None
    posts_per_second: float = 0
    lag: int = 0
    lag_is_exact: bool = True
    workers: int = 0
    dropped: dict[str, int] = {}
    not_learned: dict[str, int] = {}
    dead_letters: int = 0
    dead_letter_commands: DeadLetterCommands | None = None
    llm: LlmStatus | None = None
    accuracy_caveat: str | None = None
    services: list[ServiceState] = []


class ThroughputSample(msgspec.Struct):
    at: float
    posts_per_second: float
    lag: int


class DeadLetterPage(msgspec.Struct):
    count: int
    dead_letters: list[DeadLetterSummary]


class Activity(msgspec.Struct):
    pulse: list[ThroughputSample]
    dead_letters: list[DeadLetterSummary]


@model_router.get("/models", summary="List models")
def list_models(backend: BackendDependency) -> Json[Models]:
    """The models that are kept: the user's own, the hashtag models and the named ones, each kind newest first.
    `facts` says how each was trained. `published_at` is by the clock, and `from_post_at` is the time of the first
    posts that it labelled, as in `/v1/trends`. The current named model labels every post, so it has no such time."""
    if backend.pipeline is None:
        stored = require_model(backend)
        return Models([ModelSummary(stored.name, "own", stored.model.method, True, None, None, stored.facts)])
    status = backend.pipeline.status.latest
    with backend.pipeline.history.open_snapshot() as db:
        start_times = find_model_start_times(db)

    def summarize_version(version: Version, catalog: Catalog) -> ModelSummary:
        is_named = catalog is status.named_catalog
        return ModelSummary(
            version=version.name,
            kind="named" if is_named else "own" if version.is_user_model else "hashtag",
            method=version.method,
            current=version is catalog.current and not (is_named and status.catalog.serves_user_model),
            published_at=version.published_at,
            from_post_at=None if is_named else start_times.get(version.name),
            facts=version.facts,
        )

    return Models(
        [
            summarize_version(version, catalog)
            for catalog in (status.catalog, status.named_catalog)
            for version in [*filter(None, [catalog.user_version]), *reversed(catalog.versions)]
        ]
    )


@model_router.get("/status", summary="The pipeline's state")
def get_status(backend: BackendDependency) -> Json[StatusResponse]:
    """Flow, lag and each service's health. `posts` counts all that were ever labelled, `remembered` those that can
    still be searched, and `pruned` those that have gone to stay within `history_mb` or `retention_hours`.
    `warming` is how many posts the trainer has for its first model, and how many it needs. `dropped` posts
    were never labelled. `not_learned` posts were labelled, but the trainer skipped them.
    `named` lists the named categories, and `fields` the kept columns. `lag` posts wait for the live `workers`.
    On Kafka `lag` also counts transaction markers, so it is an upper bound, and `lag_is_exact` is false.
    `llm` has the posts and tokens that the LLM teacher has used, and the student's agreement with it."""
    models, pipeline = backend.models, backend.pipeline
    has_hashtag_model = bool(models.main and models.main.categories)
    if pipeline is None:
        return StatusResponse(pipeline=False, model=models.name, own_model=True, has_hashtag_model=has_hashtag_model)
    status = pipeline.status.latest
    with pipeline.history.open_snapshot() as db:
        post_count, retained_count = get_last_seq(db), count_posts(db, PostFilter())
        dead_letters, field_names = sum(count_dead_letters(db)), list_field_names(db)
        pruned = PrunedPosts(*db.execute("SELECT for_size, for_age FROM pruned").fetchone())
    reports = [report for name in _SERVICES for report in status.reports if report.service == name]
    latest = select_latest_reports(reports)
    return StatusResponse(
        pipeline=True,
        model=models.name,
        named_model=models.named.stored.name if models.named else None,
        own_model=status.catalog.serves_user_model,
        has_hashtag_model=has_hashtag_model,
        needs_trainer=not status.catalog.serves_user_model,
        named=sorted(backend.get_category_index().definitions),
        fields=field_names,
        problem=backend.service.health_error,
        warming=next((report.warming for report in reports if report.warming and report.alive), None),
        posts=post_count,
        retained=retained_count,
        pruned=pruned,
        posts_per_second=status.posts_per_second,
        lag=status.lag,
        lag_is_exact=not pipeline.settings.kafka,
        workers=sum(report.service == "worker" and report.alive for report in reports),
        dropped=_sum_dropped(report for report in latest if report.service != "trainer"),
        not_learned=_sum_dropped(report for report in latest if report.service == "trainer"),
        accuracy_caveat=status.accuracy_caveat,
        dead_letters=dead_letters,
        dead_letter_commands=DeadLetterCommands.from_settings(pipeline.settings),
        llm=status.llm,
        services=[_get_service_state(report, reports) for report in reports],
    )


def _sum_dropped(reports: Iterable[Report]) -> dict[str, int]:
    return sum((Counter(report.dropped) for report in reports), Counter())


def _get_service_state(report: Report, reports: list[Report]) -> ServiceState:
    is_singleton = report.service in _SINGLETON_SERVICES
    replaced = not report.alive and any(
        other.service == report.service and (other.started_at > report.updated_at or (is_singleton and other.alive))
        for other in reports
    )
    metrics = report.posts, report.posts_per_second, report.lag, report.model
    return ServiceState(report.service, report.instance, report.state, replaced, report.message, *metrics)


@router.get("/activity", summary="Recent flow, lag and dead letters")
def get_activity(pipeline: PipelineDependency) -> Json[Activity]:
    """A reading every two seconds for the last half hour, and the latest dead letters without their payloads."""
    with pipeline.history.open_snapshot() as db:
        pulse = db.execute("SELECT * FROM pulse WHERE seen > (SELECT max(seen) FROM pulse) - 1800 ORDER BY rowid")
        return Activity([ThroughputSample(*row) for row in pulse], list_dead_letters(db, _DEFAULT_DEAD_LETTER_COUNT))


@router.get("/dead-letters", summary="List dead letters")
def get_dead_letters(
    pipeline: PipelineDependency,
    limit: Annotated[int, Query(ge=1, le=1000, description="At most this many.")] = _DEFAULT_DEAD_LETTER_COUNT,
    offset: Offset = 0,
) -> Json[DeadLetterPage]:
    """Inputs that could not be used, newest first and without their payloads. The same input is listed once.
    One leaves the list when `tweetcat replay` settles it."""
    with pipeline.history.open_snapshot() as db:
        return DeadLetterPage(count_dead_letters(db)[0], list_dead_letters(db, limit, offset))
