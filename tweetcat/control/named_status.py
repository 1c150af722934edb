"""The named categories' part of `tweetcat status`."""

import time
from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

from tweetcat.control.feedback import Feedback, FeedbackStore
from tweetcat.control.registry import NAMED_MODELS, Catalog, Registry, Version
from tweetcat.control.reports import Report, is_keeping_untagged, select_latest_reports
from tweetcat.formatting import format_count
from tweetcat.log import Log
from tweetcat.runtime.terminal import format_table
from tweetcat.settings.categories import Definition


def get_age_seconds(version: Version) -> float:
    return round(max(time.time() - version.published_at, 0), 1)


def format_age(version: Version) -> str:
    return f"published {get_age_seconds(version) / 60:,.0f} min ago"


@dataclass(frozen=True)
class NamedStatus:
    catalog: Catalog
    feedback: Feedback
    reports: list[Report]
    #: True while a user-published model is active, which excludes the named model.
    suspended: bool

    @classmethod
    def read(cls, log: Log, reports: list[Report], suspended: bool) -> Self:
        with FeedbackStore(log) as store:
            feedback = store.read()
        return cls(Registry(log, NAMED_MODELS).read_catalog(), feedback, reports, suspended)

    @property
    def definitions(self) -> dict[str, Definition]:
        return self.feedback.categories.definitions

    @property
    def is_up_to_date(self) -> bool:
        """Whether the active model was trained on every definition and verdict."""
        version = self.catalog.current
        expected = self.definitions, self.feedback.revision
        return bool(version and (version.definitions, version.feedback_revision) == expected)

    def to_json(self) -> dict[str, Any] | None:
        if not self.definitions:
            return None
        version = self.catalog.current
        return {
            "model": version.name if version else None,
            "model_age_seconds": get_age_seconds(version) if version else None,
            "pinned": self.catalog.pinned is not None,
            "up_to_date": self.is_up_to_date,
            "suspended": self.suspended,
            "keeps_untagged": is_keeping_untagged(self.reports),
            "verdicts": len(self.feedback.verdicts),
            "categories": self._describe_categories(),
        }

    def format_paragraphs(self) -> list[str]:
        """Return paragraphs, or an empty list if there is no named category."""
        if not self.definitions:
            return []
        lines = [self._format_model()]
        if self.suspended:
            lines.append("They are not given while your own model is published.")
        if is_keeping_untagged(self.reports) is False:
            lines.append("Posts with no hashtag are not being kept. Give --keep-untagged to label them too.")
        rows = [(name, *fields.values()) for name, fields in self._describe_categories().items()]
        return [
            "\n".join(lines),
            format_table(("named category", "defined in", "yes", "no", "sampled"), rows, range(2, 5)),
        ]

    def _format_model(self) -> str:
        if not (version := self.catalog.current):
            trainers = [
                report for report in select_latest_reports(self.reports) if report.alive and report.named_message
            ]
            reason = trainers[-1].named_message if trainers else "no trainer is running"
            return f"Named categories: no model yet ({reason})."
        facts = f"{format_count(version.facts['verdicts'], 'verdict')}, taught by {version.facts['taught_by']}"
        pinned = ", pinned" if self.catalog.pinned else ""
        stale_notice = "" if self.is_up_to_date else " It has not learned the latest changes."
        return f"Named categories: model {version.name}{pinned} ({facts}, {format_age(version)}).{stale_notice}"

    def _describe_categories(self) -> dict[str, dict[str, Any]]:
        label_counts = Counter(
            label for judged in self.feedback.get_training_posts() for label in judged.labels.items()
        )
        configured_names = {
            category.name for category in self.feedback.categories.by_id.values() if category.is_configured
        }
        return {
            name: {
                "defined_in": "settings" if name in configured_names else "feedback",
                "yes": label_counts[name, True],
                "no": label_counts[name, False],
                "sampled": len(self.feedback.get_sample(name)),
            }
            for name in sorted(self.definitions)
        }
