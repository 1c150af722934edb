"""How posts are divided before their shares are estimated: by period, by the values of columns, or by both."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple, Self

from tweetcat.errors import InputError, SettingsError
from tweetcat.io.sources.cells import as_text
from tweetcat.io.sources.columns import Aliases, format_name_list, resolve_columns
from tweetcat.records import Post
from tweetcat.trends.periods import PERIODS, get_period_start

#: The single period of `--by all`.
ALL_PERIOD = "all"


class Cell(NamedTuple):
    """The posts of one period and one group. `group` is None if there is no grouping by column."""

    period: str
    group: str | None = None


#: A look-up is several times faster than creating a named tuple.
_get_cell = lru_cache(maxsize=8192)(Cell)


def format_group_value(value: Any) -> str:
    """Return the text by which a column's value is grouped. It is empty for a missing value."""
    return as_text(value).strip()


@dataclass(frozen=True)
class Breakdown:
    #: One of `PERIODS`, or None for no division by time.
    period: str | None = "week"
    #: The columns whose values make a group.
    columns: tuple[str, ...] = ()
    #: The time range, which includes `since` and excludes `until`.
    since: datetime | None = None
    until: datetime | None = None

    @classmethod
    def parse(cls, names: Sequence[str], since: datetime | None = None, until: datetime | None = None) -> Self:
        """Parse the values of `--by`: at most one period or `all`, and any number of columns.

        >>> breakdown = Breakdown.parse(["region", "day"])
        >>> breakdown.period, breakdown.columns
        ('day', ('region',))
        """
        unique_names = list(dict.fromkeys(names or ["week"]))
        periods = [name for name in unique_names if name in (*PERIODS, ALL_PERIOD)]
        if len(periods) > 1:
            raise SettingsError(f"--by takes one period, but got both {periods[0]!r} and {periods[1]!r}.")
        if since and until and since >= until:
            raise SettingsError("--from must come before --until.")
        period = periods[0] if periods and periods[0] in PERIODS else None
        return cls(period, tuple(name for name in unique_names if name not in periods), since, until)

    @property
    def requires_time(self) -> bool:
        """Whether a post with no time is left out."""
        return bool(self.period or self.since or self.until)

    def includes_time(self, timestamp: datetime | None) -> bool:
        """A time with no offset is in UTC."""
        if timestamp is None:
            return not self.requires_time
        timestamp = timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)
        return (not self.since or self.since <= timestamp) and (not self.until or timestamp < self.until)


class CellAssigner:
    """Assigns posts to cells, by their times and their `fields`."""

    def __init__(self, breakdown: Breakdown) -> None:
        self._breakdown = breakdown
        self._field_names: dict[str, None] = {}
        self._matched_columns: set[str] = set()

    def assign(self, posts: Sequence[Post], aliases: Aliases | None = None) -> list[Cell | None]:
        """Return each post's cell, or None if it is outside the time range. `aliases` are those of the posts' table.

        With no `period`, a cell's period repeats its group, so that `period` still identifies a row of shares.
        """
        breakdown = self._breakdown
        groups = self._get_groups(posts, aliases or {}) if breakdown.columns else [None] * len(posts)
        timestamps = [post.created_at for post in posts]
        if period := breakdown.period:
            cells = [
                _get_cell(get_period_start(timestamp, period), group) if timestamp else None
                for timestamp, group in zip(timestamps, groups, strict=True)
            ]
        else:
            cells = [_get_cell(ALL_PERIOD if group is None else group, group) for group in groups]
        if breakdown.since or breakdown.until:
            return [
                cell if breakdown.includes_time(time) else None for cell, time in zip(cells, timestamps, strict=True)
            ]
        return cells

    def _get_groups(self, posts: Sequence[Post], aliases: Aliases) -> Sequence[str | None]:
        keys_by_names: dict[tuple[str, ...], list[str]] = {}
        groups = []
        for post in posts:
            fields = post.fields or {}
            if (names := tuple(fields)) not in keys_by_names:
                keys_by_names[names] = self._find_keys(names, aliases)
            groups.append(" / ".join([format_group_value(fields.get(key)) for key in keys_by_names[names]]))
        return groups

    def _find_keys(self, names: Sequence[str], aliases: Aliases) -> list[str]:
        self._field_names |= dict.fromkeys(names)
        keys: list[str] = []
        for column in self._breakdown.columns:
            if matches := resolve_columns(names, column, aliases):
                self._matched_columns.add(column)
            keys += matches or [column]
        return keys

    def check_columns(self, advice: str) -> None:
        """Raise `InputError` for a column that no post had."""
        for column in self._breakdown.columns:
            if column not in self._matched_columns:
                others = f" They have {format_name_list(list(self._field_names))}." if self._field_names else ""
                raise InputError(f"No post has the column {column!r}.{others} {advice}")
