"""Heartbeats: the reports that services write for `status`, the dashboard and each other."""

from collections.abc import Iterable
from functools import cache
from typing import Any, Literal

import msgspec

from tweetcat.control.store import StoredMap, make_json_codec
from tweetcat.log import Log, Position, Topic
from tweetcat.models.counts import Counts, add_counts, sum_counts
from tweetcat.runtime.clock import SYSTEM_CLOCK, Clock

WORKERS_GROUP = "workers"
TRAINER_GROUP = "trainer"
#: Services report every second. After this long without a report, one is silent: killed, hung or disconnected.
SILENT_SECONDS = 5.0
#: A failed or silent instance stays listed this long, even after it has been replaced.
FAILED_INSTANCE_TTL_SECONDS = 3600.0
_MAX_FAILED_INSTANCES = 5
_GROUPS = {"worker": (Topic.POSTS, WORKERS_GROUP), "trainer": (Topic.LABELED, TRAINER_GROUP)}

ReportState = Literal["healthy", "unhealthy", "silent", "stopped", "failed"]


class Tally(msgspec.Struct, kw_only=True):
    """One batch's hashtagged posts, labelled with their tags hidden. Committed with the batch itself."""

    schema: int = 1
    model: str
    #: Unix seconds: approximately when the batch's posts were created, and when they were labelled.
    posted_at: float
    labeled_at: float
    posts: int
    categories: dict[str, Counts]
    #: A sample of the false negatives, as (post id, category).
    missed: list[tuple[str, str]] = []


class Report(msgspec.Struct, kw_only=True):
    """A service's heartbeat. `state` is as of the time at which `read_reports` returned it."""

    schema: int = 1
    service: str
    instance: str
    started_at: float
    updated_at: float
    running: bool = True
    healthy: bool = True
    #: The error that terminated the service.
    error: str | None = None
    #: Whether it holds a presence lock under its instance's name, and whether a reader found that it no longer does.
    shows_presence: bool = False
    killed: bool = False
    #: Seconds since `updated_at`, set by `read_reports`.
    age_seconds: float = 0.0
    #: Human-readable, such as "warming up, 120 of 300 posts".
    message: str = ""
    #: Posts since it started, and their rate over the last ten seconds.
    posts: int = 0
    posts_per_second: float = 0.0
    #: How many of a worker's posts were labelled before it had a model.
    posts_without_model: int = 0
    lag: int = 0
    model: str | None = None
    #: A version that a worker should be using and could not load.
    unusable_model: str | None = None
    #: Before the first model, the posts that the trainer has and needs.
    warming: tuple[int, int] | None = None
    dropped: dict[str, int] = {}
    dead_letters: int = 0
    #: A worker's rolling counts by category, and the number of posts behind them, decayed in the same way.
    accuracy: dict[str, Counts] = {}
    accuracy_posts: float = 0.0
    #: From a collector. "file" input is finite, and a timed replay counts as "live".
    input_type: Literal["file", "pipe", "live"] | None = None
    #: From a collector: whether it keeps the posts that have no hashtag.
    keeps_untagged: bool | None = None
    #: The version of the named categories' model that a worker uses, or that the trainer published last.
    named_model: str | None = None
    #: From the trainer: a human-readable status of named categories, and the number of verdicts that it trains on.
    named_message: str = ""
    verdicts: int = 0
    #: From a worker: whether it is working through a backlog at the trainer's pace.
    paced: bool = False
    #: From a worker: the end of the backlog batch that it holds until the trainer's `released_until` covers it.
    held_until: Position | None = None
    #: From a worker: the number of posts that got each named category.
    named_counts: dict[str, int] = {}
    #: From the trainer: the position in the posts topic up to which workers may label a backlog. None is no limit.
    released_until: Position | None = None
    #: From the trainer: whether it is sampling a backlog, and whether it fits hashtag models.
    is_sampling: bool = False
    learns_hashtags: bool = True
    #: From a collector: why live accuracy is overestimated on this feed, if it is.
    accuracy_caveat: str | None = None
    #: From a worker: the user's own topic that it labels, and the fields of `ReadOptions` with which it reads them.
    input_topic: str | None = None
    input_options: dict[str, Any] = {}

    @property
    def name(self) -> str:
        return f"{self.service}/{self.instance}"

    @property
    def state(self) -> ReportState:
        if not self.running:
            return "failed" if self.error else "stopped"
        if self.killed or self.age_seconds >= SILENT_SECONDS:
            return "silent"
        return "healthy" if self.healthy else "unhealthy"

    @property
    def alive(self) -> bool:
        return self.state in ("healthy", "unhealthy")

    @property
    def scored_posts(self) -> float:
        """Release 0.1.0 did not report the number of posts, so the number of tags is the fallback."""
        return self.accuracy_posts or sum_counts(self.accuracy.values()).support


HEARTBEATS = StoredMap("reports/", make_json_codec(Report))


def write_report(log: Log, report: Report) -> None:
    HEARTBEATS[report.name].write(log, report)


def read_reports(log: Log, service: str = "", clock: Clock = SYSTEM_CLOCK) -> list[Report]:
    """Return the reports of one service or of all, oldest instance first."""
    reports = list(HEARTBEATS.read(log, service).values())
    if dead_instances := {
        report.instance
        for report in reports
        if report.running and report.shows_presence and log.is_process_dead(report.instance)
    }:
        # A service that has stopped cleanly since the first read wrote its last report before it exited.
        reports = list(HEARTBEATS.read(log, service).values())
        for report in reports:
            report.killed = report.running and report.instance in dead_instances
    update_report_ages(reports, clock)
    return sorted(reports, key=lambda report: report.started_at)


def update_report_ages(reports: Iterable[Report], clock: Clock = SYSTEM_CLOCK) -> None:
    """Set `age_seconds`, so that a cached report becomes silent if it is not replaced."""
    now = clock.get_time()
    for report in reports:
        report.age_seconds = now - report.updated_at


def select_latest_reports(reports: Iterable[Report]) -> list[Report]:
    """Return each service's live instances or, if there is none, those that ran last. Sum metrics over these."""
    selected = []
    for instances in _group_by_service(reports):
        last_start = max(report.started_at for report in instances)
        live = [report for report in instances if report.alive]
        selected += live or [report for report in instances if report.updated_at >= last_start]
    return selected


def select_current_reports(reports: Iterable[Report]) -> list[Report]:
    """Return the instances to list: the latest ones, and then the most recent that failed or are silent."""
    selected = []
    for instances in _group_by_service(reports):
        latest = select_latest_reports(instances)
        failed = [report for report in instances if report.state in ("silent", "failed") and report not in latest]
        selected += (
            latest
            + [report for report in failed if report.age_seconds < FAILED_INSTANCE_TTL_SECONDS][-_MAX_FAILED_INSTANCES:]
        )
    return selected


def _group_by_service(reports: Iterable[Report]) -> Iterable[list[Report]]:
    by_service: dict[str, list[Report]] = {}
    for report in reports:
        by_service.setdefault(report.service, []).append(report)
    return by_service.values()


def read_display_reports(log: Log, clock: Clock = SYSTEM_CLOCK) -> list[Report]:
    """Return the current reports for display.

    An instance that is not alive has no rate, and its message describes its termination. Its lag is its consumer
    group's current lag, and so is that of a starting instance, which has not measured its own.
    """
    reports = select_current_reports(read_reports(log, clock=clock))
    get_group_lag = cache(lambda service: log.lag(*_GROUPS[service]))
    for report in reports:
        is_starting = not (report.posts or report.lag)
        if report.service in _GROUPS and not report.input_topic and (is_starting or not report.alive):
            report.lag = get_group_lag(report.service)
        if not report.alive:
            report.posts_per_second, report.message = 0.0, _describe_termination(report)
    return reports


def get_worker_lag(log: Log, reports: Iterable[Report]) -> int:
    """Return the number of unlabelled posts, including those in the users' topics that running workers read."""
    input_topic_lag = sum(report.lag for report in reports if report.input_topic and report.alive)
    return log.lag(Topic.POSTS, WORKERS_GROUP) + input_topic_lag


def _describe_termination(report: Report) -> str:
    if report.state != "silent":
        return report.error or ""
    seconds = report.age_seconds
    age = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"
    return f"{'killed; its last report was' if report.killed else 'last heard from'} {age} ago"


def sum_live_accuracy(reports: Iterable[Report]) -> dict[str, Counts]:
    """Return the current workers' rolling counts, summed by category."""
    sums: dict[str, Counts] = {}
    for report in select_latest_reports(reports):
        add_counts(sums, report.accuracy)
    return sums


def is_keeping_untagged(reports: Iterable[Report]) -> bool | None:
    """Return whether the current collectors keep posts that have no hashtag, or None if none has reported."""
    values = [report.keeps_untagged for report in select_latest_reports(reports) if report.keeps_untagged is not None]
    return all(values) if values else None


def format_warm_up_message(warming: tuple[int, int] | None) -> str:
    return f"warming up, {warming[0]:,} of {warming[1]:,} posts" if warming else "warming up"
