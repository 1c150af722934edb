"""The collector's loop."""

import os
import stat
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Literal

from tweetcat.control.checkpoints import get_accuracy_caveat_store, read_collector_snapshot
from tweetcat.control.service import Service
from tweetcat.errors import InputError
from tweetcat.io.files import STDIN, ReadOptions, find_files
from tweetcat.log import open_log
from tweetcat.runtime.clock import SYSTEM_CLOCK, Clock
from tweetcat.runtime.gc_tuning import raise_gc_threshold
from tweetcat.settings import Settings
from tweetcat.settings.sources import SOURCES
from tweetcat_collector.files.feed import FileFeed
from tweetcat_collector.filters import FILTERS, LATEST, Filter
from tweetcat_collector.intake import CollectionSummary, Intake
from tweetcat_collector.live import LiveFeed
from tweetcat_collector.metrics import CollectorMetrics
from tweetcat_collector.untagged import UntaggedPolicy

#: Takes the number of posts kept so far. Returns the maximum size of the next append, or 0 to be called again.
Pace = Callable[[int], int]
Paths = Sequence[str | Path]
_POLICY_POLL_SECONDS = 2.0
_FINAL_SCRUB_TIMEOUT_SECONDS = 2.0


def check_feed(settings: Settings, paths: Paths) -> list[Path]:
    """Validate the input before any service starts, and return the files to read."""
    if bool(paths) == bool(settings.source):
        raise InputError(
            "Name some files or give --source, but not both." if paths else "Name some files, or give --source."
        )
    feed = SOURCES[settings.source].load() if settings.source else None
    if feed is None or isinstance(feed, Path):
        return find_files([feed] if feed else paths)
    if settings.speed:
        raise InputError("--speed is for files; a live feed sets its own pace.")
    feed.check(settings)
    return []


def run_collector(
    settings: Settings,
    paths: Paths = (),
    options: ReadOptions | None = None,
    *,
    port: int | None = None,
    pace: Pace | None = None,
    stopping: threading.Event | None = None,
    clock: Clock = SYSTEM_CLOCK,
) -> CollectionSummary:
    """Collect until the input ends or `stopping` is set, which by default SIGINT and SIGTERM do.

    `pace` throttles a replay of files, and may block or raise. A live feed is never throttled.
    """
    files = check_feed(settings, paths)
    source = "files" if files else str(settings.source)
    with (
        raise_gc_threshold(),
        open_log(settings) as log,
        log.open_writer(f"collector-{source}", is_live_feed=not files) as writer,
        ExitStack() as exit_stack,
    ):
        service = Service("collector", log, settings, port, stopping, clock=clock)
        service.report.input_type = _get_input_type(settings, files)
        exit_stack.enter_context(service)  # Writes the first report, which must precede the first append.
        policy, next_policy_check = UntaggedPolicy(log, settings), clock.get_monotonic_time() + _POLICY_POLL_SECONDS
        settings = policy.resolve_settings()
        service.report.keeps_untagged = settings.keep_untagged
        FILTERS[LATEST].write(log, Filter.from_settings(settings))
        state = read_collector_snapshot(log, source)
        _report_caveat(service, state, source)
        feed = (
            FileFeed(settings, state, files, options or ReadOptions(), service.stopping, clock, log)
            if files
            else SOURCES[source].load()(settings, state, clock)
        )
        intake = Intake(log, writer, settings, service.count_posts, is_live=not files)
        service.registry.register(CollectorMetrics(intake.summary, feed))
        append_sizes = _iter_append_sizes(pace, intake.summary, service.stopping) if pace and files else None
        with closing(feed.iter_steps()) as steps:
            for step in steps:
                intake.commit(step, append_sizes)
                _report_caveat(service, step.state, source)
                service.health_error = feed.get_problem() if isinstance(feed, LiveFeed) else None
                # A file's checkpoint records one filter, so only a live feed changes it while running.
                if not files and clock.get_monotonic_time() >= next_policy_check:
                    next_policy_check = clock.get_monotonic_time() + _POLICY_POLL_SECONDS
                    _apply_policy(policy.resolve_settings(), intake, service)
                if service.stopping.is_set():
                    break
        if intake.summary.deletion_count:
            log.scrub(_FINAL_SCRUB_TIMEOUT_SECONDS)
        return replace(intake.summary, stopped=service.stopping.is_set())


def _get_input_type(settings: Settings, files: Sequence[Path]) -> Literal["file", "pipe", "live"]:
    if settings.speed or not files:
        return "live"
    # The shell may have opened standard input on a regular file.
    modes = (os.stat(0 if path == STDIN else path).st_mode for path in files)  # noqa: PTH116
    return "file" if all(map(stat.S_ISREG, modes)) else "pipe"


def _apply_policy(settings: Settings, intake: Intake, service: Service) -> None:
    if settings.keep_untagged != service.report.keeps_untagged:
        service.report.keeps_untagged = settings.keep_untagged
        intake.set_filter(settings)


def _report_caveat(service: Service, entries: Mapping[str, bytes | None], source: str) -> None:
    """Copy the feed's accuracy caveat to the collector's report, if `entries` sets or clears it."""
    if (store := get_accuracy_caveat_store(source)).key in entries:
        service.report.accuracy_caveat = store.decode(entries)


def _iter_append_sizes(pace: Pace, summary: CollectionSummary, stopping: threading.Event) -> Iterator[int]:
    while not stopping.is_set():
        if (size := pace(summary.kept_count)) > 0:
            yield size
