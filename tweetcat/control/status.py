"""A snapshot of the pipeline's status, as text or JSON."""

import shlex
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any, Self

import msgspec

from tweetcat.control.accuracy import AccuracySummary, format_accuracy_summary, format_category_table
from tweetcat.control.erasure import find_settled_letters
from tweetcat.control.llm.status import LLM_STATUS, LlmStatus
from tweetcat.control.named_status import NamedStatus, format_age, get_age_seconds
from tweetcat.control.registry import Catalog, Registry
from tweetcat.control.reports import (
    TRAINER_GROUP,
    Report,
    get_worker_lag,
    read_display_reports,
    select_latest_reports,
    sum_live_accuracy,
)
from tweetcat.formatting import format_count
from tweetcat.log import Log, RetentionPolicy, Topic
from tweetcat.log.dead_letters import get_letter_id
from tweetcat.log.reading import read_values
from tweetcat.models.counts import OTHER, Counts
from tweetcat.records import DeadLetter, decode_records
from tweetcat.runtime.terminal import format_table, make_printable
from tweetcat.settings import Settings

_MAX_LISTED_CATEGORIES = 10
_INTERNAL_FIELDS = {
    "schema",
    "accuracy",
    "accuracy_posts",
    "running",
    "healthy",
    "shows_presence",
    "killed",
    "age_seconds",
    "input_options",
}


class DeadLetterCommands(msgspec.Struct):
    """Shell commands that print a log's dead letters, and that collect corrected ones. They work in any directory."""

    read: str
    replay: str

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        flags = ["--kafka", settings.kafka] if settings.kafka else ["--home", str(settings.home.absolute())]
        has_prefix = settings.kafka and settings.topic_prefix != Settings().topic_prefix
        program = [f"TWEETCAT_TOPIC_PREFIX={settings.topic_prefix}"] * bool(has_prefix) + ["tweetcat"]
        read = shlex.join([*program, "tail", "--topic", Topic.DEAD_LETTERS, "--from-start", "--no-follow", *flags])
        return cls(f"{read} > letters.jsonl", shlex.join([*program, "replay", "letters.jsonl", *flags]))


def count_unsettled_letters(log: Log) -> int:
    """Return the number of distinct dead letters that `replay` has not settled."""
    letter_ids = {
        get_letter_id(letter)
        for values in read_values(log, Topic.DEAD_LETTERS)
        for letter in decode_records(values, DeadLetter)
    }
    return len(letter_ids - find_settled_letters(log, letter_ids))


@dataclass(frozen=True)
class Status:
    reports: list[Report]
    lag: dict[str, int]
    catalog: Catalog
    accuracy: dict[str, Counts]
    retention: RetentionPolicy
    named: NamedStatus
    llm: LlmStatus | None
    dead_letter_count: int

    @classmethod
    def read(cls, log: Log) -> Self:
        reports = sorted(read_display_reports(log), key=lambda report: report.service)
        lag = {"workers": get_worker_lag(log, reports), "trainer": log.lag(Topic.LABELED, TRAINER_GROUP)}
        catalog = Registry(log).read_catalog()
        named = NamedStatus.read(log, reports, suspended=catalog.serves_user_model)
        accuracy, retention = sum_live_accuracy(reports), log.get_retention_policy()
        return cls(
            reports, lag, catalog, accuracy, retention, named, LLM_STATUS.read(log), count_unsettled_letters(log)
        )

    def to_json(self) -> dict[str, Any]:
        current = self.catalog.current or self.named.catalog.current
        return {
            "schema": 1,
            "model": current.name if current else None,
            "pinned": self.catalog.pinned is not None,
            "own_model": self.catalog.serves_user_model,
            "model_age_seconds": get_age_seconds(current) if current else None,
            "named": self.named.to_json(),
            "llm": msgspec.to_builtins(self.llm),
            "lag": self.lag,
            "dead_letters": self.dead_letter_count,
            "retention": asdict(self.retention),
            "accuracy": self._serialize_accuracy(),
            "services": [_serialize_report(report) for report in self.reports],
        }

    def to_text(self, settings: Settings | None = None) -> str:
        """`settings` select the log in the commands that it suggests."""
        worker_lag = format_count(self.lag["workers"], "post")
        lag = f"Lag: {worker_lag} for the workers, and {self.lag['trainer']:,} for the trainer."
        paragraphs = [
            self._format_services(),
            "\n".join([lag, self._format_model(), *self._format_retention(), *self._format_losses(settings)]),
        ]
        paragraphs += self.named.format_paragraphs()
        if self.llm:
            paragraphs.append("\n".join(map(make_printable, self.llm.format_text().splitlines())))
        if summary := AccuracySummary.from_reports(self.reports):
            paragraphs.append(
                format_accuracy_summary("Live accuracy on recent hashtagged posts, with their tags hidden", summary)
            )
            paragraphs.append(format_category_table(self.accuracy, _MAX_LISTED_CATEGORIES))
        return "\n\n".join(paragraphs)

    def _format_services(self) -> str:
        rows = [
            (report.service, report.state, f"{report.posts:,}", f"{report.posts_per_second:,.0f}", report.message)
            for report in self.reports
        ]
        header = "service", "state", "posts", "a second", ""
        return format_table(header, rows, numeric=range(2, 4)) if rows else "No service has run here yet."

    def _serialize_accuracy(self) -> dict[str, Any] | None:
        if not (summary := AccuracySummary.from_reports(self.reports)):
            return None
        return {
            "headline": _serialize_scores(summary.headline),
            "search_tags": summary.search_tags,
            "caveat": summary.caveat,
            **_serialize_scores(summary.overall),
            "categories": {name: _serialize_scores(counts) for name, counts in self.accuracy.items() if name != OTHER},
        }

    def _format_model(self) -> str:
        version = self.catalog.current
        if not version:
            return "Model of hashtags: none." if self.named.catalog.current else "Model: none yet."
        pinned = ", your own" if version.is_user_model else ", pinned" if self.catalog.pinned else ""
        categories = format_count(version.facts["categories"], "category", "categories")
        return f"Model: {version.name}{pinned} ({version.method}, {categories}, {format_age(version)})."

    def _format_retention(self) -> list[str]:
        policy, lines = self.retention, []
        if policy.hours:
            lines.append(f"Retention: records are dropped {policy.hours:,g} h after they were appended.")
        if policy.live_mb and policy.dropped_until:
            until = f"{datetime.fromtimestamp(policy.dropped_until, UTC):%Y-%m-%d %H:%M} UTC"
            lines.append(
                f"Live feeds' records up to {until} were dropped. The limit, retention_mb, is {policy.live_mb:,}."
            )
        return lines

    def _format_losses(self, settings: Settings | None) -> list[str]:
        lines = []
        for report in select_latest_reports(self.reports):
            if dropped := ", ".join(f"{posts:,} {reason}" for reason, posts in report.dropped.items() if posts):
                lines.append(f"Left out by the {report.service}: {dropped}.")
        if posts_without_model := sum(report.posts_without_model for report in self.reports):
            lines.append(f"Labelled before there was a model: {format_count(posts_without_model, 'post')}.")
        if self.dead_letter_count:
            commands = DeadLetterCommands.from_settings(settings or Settings())
            lines.append(
                f"Dead letters: {self.dead_letter_count:,}. Save them with `{commands.read}`, "
                f"correct each payload, and run `{commands.replay}`."
            )
        return lines


def _serialize_report(report: Report) -> dict[str, Any]:
    fields = msgspec.structs.asdict(report) | {
        "state": report.state,
        "posts_per_second": round(report.posts_per_second, 1),
    }
    return {name: value for name, value in fields.items() if name not in _INTERNAL_FIELDS}


class _Scores(msgspec.Struct):
    precision: float
    recall: float
    f05: float
    true_positives: float = msgspec.field(name="hits")
    predicted: float = msgspec.field(name="said")
    support: float = msgspec.field(name="true")


def _serialize_scores(counts: Counts) -> dict[str, Any]:
    return msgspec.to_builtins(_Scores(*(round(getattr(counts, name), 4) for name in _Scores.__struct_fields__)))
