"""The whole pipeline under a steady feed: its latency, and the soak."""

import time
import tomllib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import chain, islice
from pathlib import Path
from threading import Event
from typing import Any

import msgspec
import numpy as np

from benchmarks.common import Row, log_progress, print_table
from benchmarks.named.keywords import read_keyword_patterns
from benchmarks.speed.probes import (
    DISK_PARTS,
    get_cpu_seconds,
    get_disk_megabytes,
    get_resident_megabytes,
    read_metric,
    read_series,
)
from benchmarks.speed.workload import BACK_ENDS, Workload
from tests.dashboard.running import Process
from tests.llm.server import FakeLlm, Request, Response, make_completion
from tests.support import wait_until
from tweetcat.control.reports import TRAINER_GROUP, WORKERS_GROUP, read_reports
from tweetcat.log import Log, Topic, open_log

_TICK_SECONDS = 0.01
_REFITS = 'tweetcat_refits_total{outcome="published"}'
_SOAK_SAMPLES = 10
#: Retention lasts this share of the soak, so that the disk has time to level off.
_RETAINED_SHARE = 0.15
#: The soak has these named categories, and a verdict this often.
_CATEGORIES = tomllib.loads((Path(__file__).parents[1] / "named" / "policy.toml").read_text())["categories"]
_VERDICT_SECONDS = 5


class _Timestamp(msgspec.Struct, gc=False):
    created_at: datetime


@dataclass
class Pipeline:
    log: Log
    home: Path
    rate: int
    services: dict[str, Process]
    feeding: Future[None] = field(init=False)
    stopping: Event = field(default_factory=Event)

    def write_posts(self, rows: Iterator[Row]) -> None:
        """Each post's `created_at` is its scheduled time, so a collector that blocks the pipe cannot hide the delay."""
        pipe = self.services["collector"].child.stdin
        encoder = msgspec.json.Encoder()
        start = time.time()
        sent_count = 0
        while not self.stopping.wait(_TICK_SECONDS):
            due = list(islice(rows, min(int((time.time() - start) * self.rate) - sent_count, self.rate)))
            stamps = (
                datetime.fromtimestamp(start + n / self.rate, UTC) for n in range(sent_count, sent_count + len(due))
            )
            pipe.write(
                encoder.encode_lines(
                    row | {"created_at": created_at} for row, created_at in zip(due, stamps, strict=True)
                )
            )
            pipe.flush()
            sent_count += len(due)

    def get_lag_seconds(self) -> float:
        """Return the trainer's lag behind the feed."""
        if self.feeding.done():
            self.feeding.result()
        return (self.log.lag(Topic.POSTS, WORKERS_GROUP) + self.log.lag(Topic.LABELED, TRAINER_GROUP)) / self.rate

    def is_warm(self) -> bool:
        time.sleep(0.5)
        has_model = any(report.model for report in read_reports(self.log, "worker"))
        return has_model and self.log.lag(Topic.POSTS, WORKERS_GROUP) < self.rate


@contextmanager
def _start_pipeline(
    workload: Workload, back_end: str, rate: int, service_names: list[str], **overrides: Any
) -> Iterator[Pipeline]:
    """From a cold start, with `collect` reading a pipe. It is ready once the worker has its first model."""
    settings, flags = workload.configure_log(back_end, **overrides)
    rows = workload.iter_posts(tagged=True)
    # Otherwise the feed pauses while it prepares its second pass.
    prefetched = list(islice(rows, len(workload.unseen_rows)))
    with open_log(settings) as log, ExitStack() as exit_stack:
        services = {name: exit_stack.enter_context(Process("serve", name, *flags)) for name in service_names}
        services["collector"] = exit_stack.enter_context(Process("collect", "-", *flags))
        pipeline = Pipeline(log, settings.home, rate, services)
        pipeline.feeding = exit_stack.enter_context(ThreadPoolExecutor(1)).submit(
            pipeline.write_posts, chain(prefetched, rows)
        )
        exit_stack.callback(pipeline.stopping.set)
        wait_until(pipeline.is_warm, "the first model", timeout=300)
        yield pipeline


def measure_latency(workload: Workload, rate: int, seconds: float) -> None:
    columns = []
    for back_end in BACK_ENDS:
        log_progress(f"Feeding {back_end} for {seconds:.0f} s")
        with _start_pipeline(workload, back_end, rate, ["trainer", "worker"]) as pipeline:
            columns.append(_measure_pipeline(pipeline, seconds))
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    print_table(
        f"From collector to labelled topic, {rate:,} posts a second for {seconds:.0f} s", ["", *BACK_ENDS], rows
    )


def _measure_pipeline(pipeline: Pipeline, seconds: float) -> dict[str, str]:
    services, log, decode = pipeline.services, pipeline.log, msgspec.json.Decoder(_Timestamp).decode
    latencies: list[float] = []
    lags: list[float] = []
    with log.reader(Topic.LABELED, log.get_end_position(Topic.LABELED)) as reader:
        cpu = {name: get_cpu_seconds(service) for name, service in services.items()}
        refits = read_metric(services["trainer"], _REFITS)
        start = time.time()
        while (elapsed := time.time() - start) < seconds:
            values, now = reader.read(pipeline.rate, 0.1).values, time.time()
            latencies += [now - decode(value).created_at.timestamp() for value in values]
            if elapsed > len(lags):
                lags.append(pipeline.get_lag_seconds())
    figures = {f"Latency, p{point}, ms": f"{1000 * np.percentile(latencies, point):,.0f}" for point in (50, 99)}
    figures["Latency, longest, ms"] = f"{1000 * max(latencies):,.0f}"
    figures["Posts labelled a second"] = f"{len(latencies) / elapsed:,.0f}"
    figures["Trainer's greatest lag, s"] = f"{max(lags):.1f}"
    figures["Models published meanwhile"] = f"{read_metric(services['trainer'], _REFITS) - refits:.0f}"
    for name, service in services.items():
        figures[f"The {name}'s CPU, share of a core"] = f"{(get_cpu_seconds(service) - cpu[name]) / elapsed:.0%}"
        figures[f"The {name}'s memory, MB"] = f"{get_resident_megabytes(service):,.0f}"
    return figures


def run_soak(workload: Workload, rate: int, minutes: float) -> None:
    service_names, retention = ["trainer", "worker", "dashboard"], minutes * _RETAINED_SHARE
    rows: list[list[str]] = []
    disk_rows: list[list[str]] = []
    overrides = {"retention_hours": retention / 60, "llm_model": "keywords"}
    with (
        closing(FakeLlm()) as llm,
        _start_pipeline(workload, "SQLite", rate, service_names, llm_url=llm.url, **overrides) as pipeline,
    ):
        services, llm.intercept = pipeline.services, _answer_by_keywords
        _define_categories(services["dashboard"])
        for sample in range(1, _SOAK_SAMPLES + 1):
            memory, lag, disk_peaks = _measure_interval(pipeline, 60 * minutes / _SOAK_SAMPLES)
            minute = f"{minutes * sample / _SOAK_SAMPLES:g}"
            posts = read_metric(services["worker"], "tweetcat_posts_total")
            refits = read_metric(services["trainer"], _REFITS)
            count = sum(len(read_series(service)) for service in services.values())
            rows.append([*_format_row(minute, posts, lag, count), *memory])
            verdicts = max(report.verdicts or 0 for report in read_reports(pipeline.log, "trainer"))
            disk_rows.append(_format_row(minute, refits, verdicts, len(llm.sent_texts), *disk_peaks))
            log_progress(" ".join([*rows[-1], "|", *disk_rows[-1][1:]]))
    header = ["Minute", "Posts", "Trainer's greatest lag, s", "Metric series", *map(str.title, services)]
    print_table(f"Soak at {rate:,} posts a second, kept {retention:g} minutes: median and peak MB", header, rows)
    disk_header = ["Minute", "Models published", "Verdicts", "Posts sent to the LLM", *DISK_PARTS]
    print_table("Disk in MB: each interval's peak", disk_header, disk_rows)


def _answer_by_keywords(request: Request) -> Response | None:
    if not request.texts:
        return None
    patterns = read_keyword_patterns("congress")
    answers = [
        {"id": post["id"], "categories": [name for name in request.names if patterns[name].search(post["text"])]}
        for post in request.task["posts"]
    ]
    return make_completion({"posts": answers})


def _define_categories(dashboard: Process) -> None:
    for name, definition in _CATEGORIES.items():
        dashboard.send_json("PUT", "named", {"name": name} | definition)


def _add_verdict(dashboard: Process) -> None:
    for post in dashboard.get_json("review", category="climate")["posts"][:1]:
        dashboard.send_json(
            "POST", "feedback", {"text": post["text"], "labels": {"climate": "climate" in post["text"]}}
        )


def _measure_interval(pipeline: Pipeline, seconds: float) -> tuple[list[str], float, np.ndarray]:
    """Return each service's median and peak memory, the trainer's greatest lag, and the peak of each part of the disk.

    Peaks alone would hide a trend, since they depend on whether a refit falls in the interval.
    """
    memory_samples, lags, disks, until = [], [], [], time.time() + seconds
    while time.time() < until:
        time.sleep(1)
        if len(memory_samples) % _VERDICT_SECONDS == 0:
            _add_verdict(pipeline.services["dashboard"])
        memory_samples.append(list(map(get_resident_megabytes, pipeline.services.values())))
        lags.append(pipeline.get_lag_seconds())
        disks.append(get_disk_megabytes(pipeline.home))
    memory = [f"{np.median(samples):,.0f} and {max(samples):,.0f}" for samples in np.transpose(memory_samples)]
    return memory, max(lags), np.max(disks, axis=0)


def _format_row(minute: str, *figures: float) -> list[str]:
    return [minute, *(f"{figure:,.0f}" for figure in figures)]
