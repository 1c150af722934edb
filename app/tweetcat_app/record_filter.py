"""Gives the records that `tail` prints their categories' current names, and filters them."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from tweetcat.control.feedback import read_categories
from tweetcat.log import Log, Topic
from tweetcat.records import LabeledPost, decode_records, encode
from tweetcat.settings import Settings
from tweetcat.trends.alerts import Alert, rename_alert

if TYPE_CHECKING:
    from tweetcat.trends.results import LabelFilter

#: How long a rename may take to reach a running `tail`.
_REFRESH_SECONDS = 2.0


def create_label_filter(
    log: Log, settings: Settings, typed_names: Sequence[str], min_score: float | None
) -> "LabelFilter":
    from tweetcat.trends.results import LabelFilter, Results, find_category  # Slow, and only a filter needs it.

    # A trainer that has not started yet has not stored the categories of the settings.
    categories = read_categories(log)
    names = {typed_name: find_category(typed_name, categories, settings.definitions) for typed_name in typed_names}
    known_names = frozenset(categories.get_current_name(name) for name in names.values() if name)
    if other_names := [typed_name for typed_name, name in names.items() if not name]:
        known_names |= Results.read(log).create_filter(other_names).categories
    return LabelFilter(known_names, min_score)


class RecordFilter:
    """For the labelled and alerts topics. A record that needs no change keeps its bytes."""

    def __init__(self, log: Log, topic: Topic, label_filter: "LabelFilter | None") -> None:
        self._log, self._filter = log, label_filter
        self._convert = self._convert_alert if topic == Topic.ALERTS else self._convert_post
        self._categories, self._refreshed_at = read_categories(log), time.monotonic()

    def apply(self, values: list[bytes | None]) -> list[bytes | None]:
        if values and time.monotonic() - self._refreshed_at >= _REFRESH_SECONDS:
            self.refresh_categories()
        if not self._filter and not self._categories.has_renames:
            return values
        return [converted for value in values for converted in self._convert(value)]

    def refresh_categories(self) -> None:
        """Read the names again. The filter follows its categories through a rename or a merge."""
        previous, self._categories = self._categories, read_categories(self._log)
        self._refreshed_at = time.monotonic()
        if self._filter:
            names = [
                self._categories.get_current_name_by_id(previous.get_id(name)) or name
                for name in self._filter.categories
            ]
            self._filter = replace(self._filter, categories=frozenset(names))

    def _convert_post(self, value: bytes | None) -> list[bytes | None]:
        for post in decode_records([value], LabeledPost):
            is_renamed = self._categories.has_renames and self._categories.rename_labels(post)
            return (
                [encode(post) if is_renamed else value] if not self._filter or self._filter.matches_post(post) else []
            )
        return [] if self._filter else [value]

    def _convert_alert(self, value: bytes | None) -> list[bytes | None]:
        for alert in decode_records([value], Alert):
            renamed = rename_alert(alert, self._categories)
            is_match = not self._filter or renamed.category in self._filter.categories
            return [value if renamed.category == alert.category else encode(renamed)] if is_match else []
        return [] if self._filter else [value]
