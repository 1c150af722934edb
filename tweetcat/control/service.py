"""The base of every service: metrics, a health check, graceful shutdown and a heartbeat."""

import logging
import math
import os
import secrets
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from typing import Self

import msgspec
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from tweetcat.control.reports import HEARTBEATS, Report, read_reports, select_current_reports, write_report
from tweetcat.errors import TweetcatError, WriterConflictError
from tweetcat.log import Log
from tweetcat.runtime.clock import SYSTEM_CLOCK, Clock
from tweetcat.runtime.health import serve_monitoring
from tweetcat.runtime.signals import stop_on_signals
from tweetcat.settings import Settings

logger = logging.getLogger(__name__)

_REPORT_SECONDS = 1.0
_RATE_WINDOW_REPORTS = 10
_PRUNE_SECONDS = 300.0
_LINGER_SECONDS = 0.2


class Service:
    """Use as a context manager, and loop until `stopping` is set.

    With a `port`, it serves `/metrics` and `/healthz`; a service with its own HTTP server calls the methods behind
    them instead. Further metrics belong in `registry`. Whoever passes `stopping` also handles the signals.

    With `threaded=False` it starts no thread and handles no signal. It then writes its report on entry, on exit and
    synchronously in `report_now`.
    """

    def __init__(
        self,
        name: str,
        log: Log | None,
        settings: Settings,
        port: int | None = None,
        stopping: threading.Event | None = None,
        *,
        clock: Clock = SYSTEM_CLOCK,
        threaded: bool = True,
    ) -> None:
        self.clock = clock
        now = self.clock.get_time()
        instance = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
        self.report = Report(service=name, instance=instance, started_at=now, updated_at=now)
        self.stopping = stopping or threading.Event()
        #: Set this to fail the health check for a reason other than lag.
        self.health_error: str | None = None
        #: Called before each report, on the reporter thread, to fill in fields that are expensive to keep current.
        self.before_report: Callable[[], None] = lambda: None
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        self._log, self._settings, self._port = log, settings, port
        self._is_threaded, self._handles_signals = threaded, threaded and stopping is None
        self._prune_at = 0.0
        self._was_refused = False
        self._progress_at: float | None = None
        self._next_lag_sample_at = 0.0
        hours = settings.kafka_retention_hours if settings.kafka else log and log.get_retention_policy().hours
        self._retention_seconds = hours * 3600 if hours else math.inf
        self._last_post_at = now
        self._post_count_samples = deque([(self.clock.get_monotonic_time(), 0)], maxlen=_RATE_WINDOW_REPORTS)
        self._report_requested = threading.Event()
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as exit_stack:
            if self._handles_signals:
                exit_stack.enter_context(stop_on_signals(self.stopping))
            if self._port is not None:
                exit_stack.enter_context(
                    serve_monitoring(self._settings.host, self._port, self.render_metrics, self.check_health)
                )
            if self._log:
                exit_stack.enter_context(self._log.hold_presence_lock(self.report.instance))
                self.report.shows_presence = True
                # Written before any work is done, since other services read how the instance is configured.
                write_report(self._log, self.report)
            if self._is_threaded:
                reporter = threading.Thread(target=self._run_reporter, name="reporter", daemon=True)
                reporter.start()
                # The timeout keeps a frozen broker from blocking the exit.
                exit_stack.callback(reporter.join, timeout=5)
            exit_stack.callback(self._stop_reporting)
            self._exit_stack = exit_stack.pop_all()
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        self._was_refused = isinstance(error, WriterConflictError)
        if isinstance(error, Exception):
            self.report.error = str(error) or type(error).__name__
        self._exit_stack.close()

    def count_posts(self, posts: int = 0, dead_letters: int = 0, dropped: Mapping[str, int] | None = None) -> None:
        """Add work that has been committed. The reasons in `dropped` must come from a small, fixed set."""
        report = self.report
        report.posts += posts
        report.dead_letters += dead_letters
        if dropped:
            # The dict is replaced, not mutated, since other threads read it.
            report.dropped = report.dropped | {
                reason: report.dropped.get(reason, 0) + count for reason, count in dropped.items()
            }
        if posts or dropped:
            self._last_post_at = self.clock.get_time()

    def watch_lag(self, lag: int, progressed: bool) -> None:
        """Call on each iteration of a consumer loop. The health check fails after `stall_seconds` without progress."""
        self.report.lag = lag
        if progressed or not lag or self._progress_at is None:
            self._progress_at = self.clock.get_monotonic_time()

    def sample_lag(self, measure: Callable[[], int], progressed: bool) -> None:
        """Like `watch_lag`, but calls `measure` only once a second, since on Kafka that costs round trips."""
        lag = self.report.lag
        if self.clock.get_monotonic_time() >= self._next_lag_sample_at:
            lag, self._next_lag_sample_at = measure(), self.clock.get_monotonic_time() + _REPORT_SECONDS
        self.watch_lag(lag, progressed)

    def linger_after_small_batch(self, read: int, limit: int) -> None:
        """Pause if `read` is far below `limit`, since each batch has a fixed cost."""
        if 0 < read < limit // 5:
            self.clock.wait(self.stopping, _LINGER_SECONDS)

    def report_now(self) -> None:
        if self._is_threaded:
            self._report_requested.set()
        else:
            self._publish_report()

    def check_health(self) -> tuple[bool, str]:
        if self.health_error:
            return False, self.health_error
        stalled_seconds = 0.0 if self._progress_at is None else self.clock.get_monotonic_time() - self._progress_at
        if stalled_seconds > self._settings.stall_seconds:
            return False, f"no progress for {stalled_seconds:.0f} s, with a lag of {self.report.lag:,} when last known"
        return True, self.report.message or "ok"

    def render_metrics(self) -> bytes:
        return generate_latest(self.registry)

    def collect(self) -> Iterator[Metric]:
        """Yield the metrics that all services share. The Prometheus client calls this."""
        report = self.report
        for family_type, name, description, value in (
            (CounterMetricFamily, "posts", "Posts collected, labelled or learned.", report.posts),
            (CounterMetricFamily, "dead_letters", "Records set aside as unusable.", report.dead_letters),
            (GaugeMetricFamily, "lag_records", "Records waiting for this instance.", report.lag),
            (GaugeMetricFamily, "healthy", "1 if the health check passes.", self.check_health()[0]),
            (GaugeMetricFamily, "last_post_timestamp_seconds", "When a post last came.", self._last_post_at),
            (GaugeMetricFamily, "retention_seconds", "How long records last.", self._retention_seconds),
        ):
            family = family_type(f"tweetcat_{name}", description, labels=["service"])
            family.add_metric([report.service], value)
            yield family
        dropped = CounterMetricFamily("tweetcat_dropped_posts", "Posts left out.", labels=["service", "reason"])
        for reason, posts in report.dropped.items():
            dropped.add_metric([report.service, reason], posts)
        yield dropped

    def _run_reporter(self) -> None:
        while True:
            self._report_requested.clear()
            is_last = not self.report.running
            self._publish_report()
            if is_last:
                return
            if self.report.running:
                self._report_requested.wait(_REPORT_SECONDS)

    def _publish_report(self) -> None:
        try:
            self._write_report()
            if self.clock.get_monotonic_time() >= self._prune_at:
                self._prune_at = self.clock.get_monotonic_time() + _PRUNE_SECONDS
                self._prune_reports()
        except (TweetcatError, OSError) as error:
            # The service's main loop will encounter the same error and report it.
            logger.debug("Cannot report: %s", error)

    def _write_report(self) -> None:
        report, now = self.report, self.clock.get_monotonic_time()
        report.updated_at = self.clock.get_time()
        self.before_report()
        start_time, start_post_count = self._post_count_samples[0]
        self._post_count_samples.append((now, report.posts))
        report.posts_per_second = (
            (report.posts - start_post_count) / max(now - start_time, 1.0) if report.running else 0.0
        )
        report.healthy, message = self.check_health()
        if self._log:
            published = report if report.healthy else msgspec.structs.replace(report, message=message)
            # A duplicate that was refused never ran, so it leaves no report.
            HEARTBEATS[report.name].write(self._log, None if self._was_refused else published)

    def _prune_reports(self) -> None:
        if self._log:
            reports = read_reports(self._log, clock=self.clock)
            current_names = {report.name for report in select_current_reports(reports)}
            for report in reports:
                if report.name not in current_names and report.age_seconds > _PRUNE_SECONDS:
                    HEARTBEATS[report.name].write(self._log, None)

    def _stop_reporting(self) -> None:
        self.report.running = False
        self.report_now()
