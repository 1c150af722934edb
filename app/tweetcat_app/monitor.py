"""How `run` waits for its services."""

import threading
import time
from collections.abc import Callable

from tqdm import tqdm

from tweetcat.control.checkpoints import is_alert_service_caught_up
from tweetcat.control.pacing import is_trainer_busy
from tweetcat.control.registry import NAMED_MODELS, Registry
from tweetcat.control.reports import WORKERS_GROUP, Report, read_reports
from tweetcat.log import Log, Topic
from tweetcat.runtime.terminal import show_progress_bar
from tweetcat_alerts.outcomes import wait_for_delivery

_POLL_SECONDS = 0.05
#: The timeout for each of the summary's figures.
_SUMMARY_TIMEOUT_SECONDS = 5


class RunMonitor:
    """Create it before the services start. Every wait ends once `stopping` is set."""

    def __init__(self, log: Log, worker_count: int, stopping: threading.Event, has_trainer: bool) -> None:
        self._log, self._worker_count, self._stopping, self._has_trainer = log, worker_count, stopping, has_trainer
        self.started_at, self._alerts_start = time.time(), log.get_end_position(Topic.ALERTS)
        #: A line for each alert that the webhook did not get.
        self.delivery_problems: list[str] = []

    def wait_for_named_model(self) -> None:
        """Wait until the workers have a model of the current named categories, or the trainer has failed to fit one."""
        registry = Registry(self._log, NAMED_MODELS)

        def is_fitted() -> bool:
            self._show_trainer_status(bar)
            version = registry.read_catalog().current
            return bool(version and version.published_at >= self.started_at) or not is_trainer_busy(self._log)

        def is_loaded() -> bool:
            version = registry.read_catalog().current
            workers = self._read_started_reports("worker")
            return not version or all(worker.named_model == version.name or worker.unusable_model for worker in workers)

        with show_progress_bar("Starting", bar_format="{desc}: {elapsed}{postfix}", delay=1) as bar:
            for condition in (self._have_services_started, is_fitted, is_loaded):
                self._wait_until(condition)

    def wait_for_end(self) -> None:
        """Wait until every post is labelled and learned from, and any refit that this triggered has ended."""
        initial_lag = self._log.lag(Topic.POSTS, WORKERS_GROUP)

        def is_finished() -> bool:
            lag = self._log.lag(Topic.POSTS, WORKERS_GROUP)
            bar.update(max(initial_lag - lag - bar.n, 0))
            self._show_trainer_status(bar)
            return not lag and not (self._has_trainer and is_trainer_busy(self._log))

        with show_progress_bar("Labelling", initial_lag, unit=" posts") as bar:
            self._wait_until(self._have_services_started)
            self._wait_until(is_finished)

    def wait_for_alerts(self, has_webhook: bool) -> None:
        """Wait until the alert service has checked every labelled post, and has sent its alerts or given up."""
        self._wait_until(lambda: is_alert_service_caught_up(self._log))
        if has_webhook:
            self.delivery_problems = wait_for_delivery(self._log, self._alerts_start, self._stopping)

    def read_final_reports(self) -> list[Report]:
        """Return this run's heartbeats, once each service has written one that covers all its work."""
        requested_at = time.time()
        while True:
            reports = [report for report in read_reports(self._log) if report.started_at >= self.started_at]
            awaited = [report for report in reports if report.alive and report.service in ("worker", "trainer")]
            is_timed_out = time.time() > requested_at + _SUMMARY_TIMEOUT_SECONDS
            if is_timed_out or all(report.updated_at > requested_at for report in awaited):
                return reports
            time.sleep(_POLL_SECONDS)

    def count_alerts(self) -> int:
        """The timeout keeps another program's open Kafka transaction from blocking the end of the run."""
        count, deadline = 0, time.monotonic() + _SUMMARY_TIMEOUT_SECONDS
        with self._log.reader(Topic.ALERTS, self._alerts_start) as reader:
            while reader.lag() and time.monotonic() < deadline:
                count += len(reader.read(1_000, 0.2))
        return count

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        while not condition() and not self._stopping.wait(_POLL_SECONDS):
            pass

    def _show_trainer_status(self, bar: tqdm) -> None:
        for trainer in () if bar.disable else self._read_started_reports("trainer"):
            bar.set_postfix_str(trainer.named_message)

    def _have_services_started(self) -> bool:
        trainers, workers = map(self._read_started_reports, ("trainer", "worker"))
        return len(trainers) >= self._has_trainer and len(workers) >= self._worker_count

    def _read_started_reports(self, service: str) -> list[Report]:
        """A heartbeat has a message once the service's loop has begun."""
        reports = read_reports(self._log, service)
        return [report for report in reports if report.started_at >= self.started_at and report.message]
