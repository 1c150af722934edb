"""The summary that `run` prints."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from tweetcat.control.accuracy import AccuracySummary, format_accuracy_summary
from tweetcat.control.llm.status import LLM_STATUS
from tweetcat.control.registry import NAMED_MODELS, Registry
from tweetcat.control.reports import WORKERS_GROUP, Report
from tweetcat.formatting import format_count
from tweetcat.log import Log, Topic
from tweetcat.runtime.terminal import format_table, make_printable
from tweetcat.settings.flags import format_tail_command
from tweetcat_app.monitor import RunMonitor
from tweetcat_collector.intake import CollectionSummary


def format_named_shares(names: Iterable[str], post_counts: Counter[str], total_count: int) -> str:
    rows = [(name, f"{post_counts[name]:,}", f"{post_counts[name] / total_count:.1%}") for name in names]
    return format_table(("named category", "posts", "share"), rows, numeric=range(1, 3))


def format_summary(
    log: Log, collected: CollectionSummary, monitor: RunMonitor, flags: Mapping[str, Any], is_interrupted: bool
) -> str:
    reports, tail, lines = monitor.read_final_reports(), format_tail_command(flags), []
    workers = [report for report in reports if report.service == "worker"]
    labeled_count = sum(worker.posts for worker in workers)
    version = Registry(log, NAMED_MODELS).read_catalog().current
    if version and labeled_count and any(worker.named_model for worker in workers):
        post_counts = sum((Counter(worker.named_counts) for worker in workers), Counter[str]())
        names = sorted(version.definitions, key=lambda name: -post_counts[name])
        lines += [format_named_shares(names, post_counts, labeled_count), ""]
    lines.append(collected.format_text(tail))
    lines.append(f"Labelled {format_count(labeled_count, 'post')} in {time.time() - monitor.started_at:.0f} s.")
    if count := sum(worker.posts_without_model for worker in workers):
        lines.append(f"{count:,} of them came before the first model, so they have no model and no labels.")
    if count := sum(worker.dead_letters for worker in workers):
        lines.append(
            f"The workers set aside {format_count(count, 'record')}; see `{tail} --topic {Topic.DEAD_LETTERS}`."
        )
    if count := monitor.count_alerts():
        lines.append(f"Raised {format_count(count, 'spike alert')}; see `{tail} --topic {Topic.ALERTS}`.")
    lines += monitor.delivery_problems
    for trainer in (report for report in reports if report.service == "trainer"):
        lines += _describe_models(trainer)
    if (llm_status := LLM_STATUS.read(log)) and llm_status.enabled:
        lines += map(make_printable, llm_status.format_text().splitlines())
    if accuracy := AccuracySummary.from_reports(reports):
        lines.append(format_accuracy_summary("Recent hashtagged posts, with their tags hidden", accuracy))
    if is_interrupted:
        lag = log.lag(Topic.POSTS, WORKERS_GROUP)
        suffix = f", with {format_count(lag, 'collected post')} not yet labelled" if lag else ""
        lines.append(f"Stopped{suffix}. The same command carries on.")
    return "\n".join(lines)


def _describe_models(trainer: Report) -> list[str]:
    lines = [f"The newest model is {trainer.model}."] if trainer.model else []
    if trainer.named_model:
        lines.append(f"The newest model of named categories is {trainer.named_model}.")
    elif trainer.model and trainer.named_message:
        lines.append(f"No model of named categories yet: {trainer.named_message.rstrip('.')}.")
    return lines or [f"No model yet: {trainer.message.rstrip('.')}."]
