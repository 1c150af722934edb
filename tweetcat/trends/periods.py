"""Days, weeks and months, in UTC."""

from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

PERIODS = ("day", "week", "month")


def get_period_start(timestamp: datetime, by: str) -> str:
    """Return the first day of the period that contains `timestamp`. Weeks begin on Monday.

    >>> [get_period_start(datetime(2022, 2, 24, 5), by) for by in PERIODS]
    ['2022-02-24', '2022-02-21', '2022-02-01']
    """
    return _get_first_day((timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp).date(), by)


@lru_cache(maxsize=8192)
def _get_first_day(day: date, by: str) -> str:
    day_offset = {"day": 0, "week": day.weekday(), "month": day.day - 1}[by]
    return (day - timedelta(day_offset)).isoformat()
