"""Polls the services' reports, the model catalog and the lag, so that no request waits for the log."""

from dataclasses import dataclass

from tweetcat.control.llm.status import LLM_STATUS, LlmStatus
from tweetcat.control.registry import NAMED_MODELS, Catalog, Registry
from tweetcat.control.reports import (
    Report,
    get_worker_lag,
    read_display_reports,
    select_latest_reports,
    update_report_ages,
)
from tweetcat.log import Log
from tweetcat.runtime.clock import Clock


@dataclass(frozen=True)
class StatusSnapshot:
    reports: list[Report]
    catalog: Catalog
    named_catalog: Catalog
    #: Posts that no worker has labelled yet.
    lag: int
    llm: LlmStatus | None

    @property
    def posts_per_second(self) -> float:
        return sum(report.posts_per_second for report in self.reports if report.service == "worker")

    @property
    def accuracy_caveat(self) -> str | None:
        return next(filter(None, (report.accuracy_caveat for report in select_latest_reports(self.reports))), None)


class StatusPoller:
    def __init__(self, log: Log, clock: Clock) -> None:
        self._log, self._clock = log, clock
        self.latest = self._read_snapshot()

    def poll(self) -> None:
        # The cached reports must age even if the log is unreachable.
        update_report_ages(self.latest.reports, self._clock)
        self.latest = self._read_snapshot()

    def _read_snapshot(self) -> StatusSnapshot:
        log = self._log
        reports = read_display_reports(log, self._clock)
        catalogs = Registry(log).read_catalog(), Registry(log, NAMED_MODELS).read_catalog()
        return StatusSnapshot(reports, *catalogs, get_worker_lag(log, reports), LLM_STATUS.read(log))
