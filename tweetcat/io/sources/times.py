"""Parses the time formats of feeds, exports and manual entry."""

import re
from datetime import UTC, date, datetime, timedelta
from typing import Any

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_NUMBER = re.compile(r"\d+(\.\d+)?")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_YEAR_FIRST = re.compile(r"\d{4}\D")
_NUMERIC_DATE = re.compile(r"(?<![\d:./-])(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)")
_X_TIME = re.compile(r"\w{3} (\w{3}) (\d\d) (\d\d:\d\d:\d\d) ([+-]\d{4}) (\d{4})")
_MONTHS = {name: number for number, name in enumerate("Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(), 1)}  # noqa: SIM905
_ZONE_HOURS = {"UTC": 0, "GMT": 0, "Z": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "BST": 1, "JST": 9}
_ZONE_HOURS |= {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}


def read_time(value: Any, day_first: bool = False) -> datetime | None:
    """Return the time in UTC, or None if `value` is not one. A time with no zone is taken to be in UTC."""
    try:
        timestamp = _from_text(value.strip(), day_first) if isinstance(value, str) else _from_value(value)
        if timestamp is None:
            return None
        return timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)
    except (ValueError, ArithmeticError, KeyError):
        return None


def get_day_orders(value: Any) -> set[bool] | None:
    """Return the values of `day_first` under which this is a date, or None if the order makes no difference."""
    match = isinstance(value, str) and not _ISO_DATE.match(value) and _NUMERIC_DATE.search(value[:64])
    if not match or int(match[1]) == int(match[3]):
        return None
    if match[2] == "." and int(match[3]) <= 12:
        return {True}  # Dotted dates never have the month first.
    return {day_first for day_first, month in ((True, match[3]), (False, match[1])) if int(month) <= 12} or None


def _from_value(value: Any) -> datetime | None:
    if isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day)
    return _from_number(value) if isinstance(value, int | float) else None


def _from_number(number: float) -> datetime | None:
    """Parse a spreadsheet's serial date, 20240131, or Unix time in any unit. The magnitude determines which."""
    if 25_000 < number < 75_000:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    if 1900_00_00 < number < 2200_00_00:
        return datetime.strptime(str(int(number)), "%Y%m%d")
    if 1990e10 < number < 2200e10:
        return datetime.strptime(str(int(number)), "%Y%m%d%H%M%S")
    for per_second in (1, 10**3, 10**6, 10**9):
        if 1e8 < number / per_second < 1e10:
            return _EPOCH + timedelta(microseconds=number * 10**6 // per_second)
    return None


def _from_text(text: str, day_first: bool) -> datetime | None:
    if not 0 < len(text) <= 64:
        return None
    if text[4:5] != "-" and _NUMBER.fullmatch(text):
        return _from_number(float(text) if "." in text else int(text))
    if text[3:4] == " " and (match := _X_TIME.fullmatch(text)):
        month, day, time_of_day, utc_offset, year = match.groups()
        text = f"{year}-{_MONTHS[month]:02}-{day}T{time_of_day}{utc_offset}"
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return _from_free_text(text, day_first and not _YEAR_FIRST.match(text))


def _from_free_text(text: str, day_first: bool) -> datetime | None:
    from dateutil import parser

    def get_utc_offset(name: str | None, offset: int | None) -> int | None:
        return _ZONE_HOURS[name] * 3600 if name and offset is None else offset

    # dateutil reads GMT+2 the POSIX way, as two hours behind.
    text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)", "", text)
    # It also fills in missing parts from a default. Only a complete date is the same under two defaults.
    first_result, second_result = (
        parser.parse(text, default=datetime(year, month, month), dayfirst=day_first, tzinfos=get_utc_offset)
        for year, month in ((2000, 1), (2004, 3))
    )
    return first_result if first_result == second_result else None
