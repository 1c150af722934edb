"""Chart geometry. Every coordinate is a percentage of the plot, so that the plot stretches and its text does not."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from tweetcat.trends.shares import Share

#: The stylesheet has this many colours.
_MAX_LINES = 8
_MAX_BARS, _MAX_TIME_TICKS = 40, 4


class Tick(NamedTuple):
    position: float
    label: str


class Line(NamedTuple):
    name: str
    #: SVG path data. A period with no post breaks the line, and one with no interval breaks the band.
    path: str
    band_path: str


class LineChart(NamedTuple):
    title: str
    lines: list[Line]
    time_ticks: list[Tick]
    share_ticks: list[Tick]
    #: The number of smaller series that are only in the table.
    omitted_count: int


class ShareBar(NamedTuple):
    name: str
    share: Share
    length: float
    interval: tuple[float, float] | None


class ShareBarChart(NamedTuple):
    title: str
    bars: list[ShareBar]
    omitted_count: int


def build_bar_chart(title: str, shares: Mapping[str, Share], max_value: float) -> ShareBarChart:
    """Bars have no axis, so all charts on a page need the same `max_value`."""
    scale = 100 / (max_value or 1)
    bars = [
        ShareBar(
            name,
            share,
            round(share.share * scale, 2),
            None
            if share.low is None or share.high is None
            else (round(share.low * scale, 2), round(share.high * scale, 2)),
        )
        for name, share in list(shares.items())[:_MAX_BARS]
    ]
    return ShareBarChart(title, bars, len(shares) - len(bars))


def build_line_chart(title: str, series: Mapping[str, Sequence[Share]], period: str) -> LineChart:
    """`series` holds each line's shares in order of time, largest line first. They span at least two periods."""
    drawn_series = dict(list(series.items())[:_MAX_LINES])
    start_dates = [date.fromisoformat(share.period) for shares in series.values() for share in shares]
    first_date, last_date = min(start_dates), max(start_dates)
    last_index = _count_periods(first_date, last_date, period)
    axis = _choose_axis([share for shares in drawn_series.values() for share in shares])

    def get_index(share: Share) -> int:
        return _count_periods(first_date, date.fromisoformat(share.period), period)

    def format_points(values: Sequence[tuple[int, float]]) -> str:
        return " ".join(f"{100 * index / last_index:.2f},{100 - 100 * value / axis[-1]:.2f}" for index, value in values)

    lines = []
    for name, shares in drawn_series.items():
        points = [(get_index(share), share.share) for share in shares]
        lows = [(get_index(share), share.low) for share in shares if share.low is not None]
        highs = [(get_index(share), share.high) for share in shares if share.high is not None]
        bands = zip(_split_at_gaps(lows), _split_at_gaps(highs), strict=True)
        lines.append(
            Line(
                name,
                # With round caps, a segment of no length draws an isolated point.
                "".join(f"M{format_points(run)}h0" for run in _split_at_gaps(points)),
                "".join(f"M{format_points(low + high[::-1])}z" for low, high in bands),
            )
        )
    tick_step = math.ceil(last_index / (_MAX_TIME_TICKS - 1))
    time_ticks = [
        Tick(round(100 * index / last_index, 2), _format_tick(_add_periods(first_date, index, period), period))
        for index in [*range(0, last_index - (tick_step - 1) * 2 // 3, tick_step), last_index]
    ]
    share_ticks = [Tick(round(100 - 100 * value / axis[-1], 2), f"{100 * value:g}%") for value in axis]
    return LineChart(title, lines, time_ticks, share_ticks, len(series) - len(drawn_series))


def _choose_axis(shares: Sequence[Share]) -> list[float]:
    """Return round ticks from 0 that cover every share and interval."""
    max_value = max(1e-4, *(max(share.share, share.high or 0) for share in shares))
    magnitude = 10 ** math.floor(math.log10(max_value / 5))
    step = next(factor * magnitude for factor in (1, 2, 5, 10, 20) if 5 * factor * magnitude >= max_value)
    return [index * step for index in range(math.ceil(max_value / step - 1e-9) + 1)]


def _split_at_gaps(points: Sequence[tuple[int, float]]) -> Iterator[list[tuple[int, float]]]:
    run: list[tuple[int, float]] = []
    for point in points:
        if run and point[0] != run[-1][0] + 1:
            yield run
            run = []
        run.append(point)
    if run:
        yield run


def _count_periods(start: date, end: date, period: str) -> int:
    if period == "month":
        return 12 * (end.year - start.year) + end.month - start.month
    return (end - start).days // (7 if period == "week" else 1)


def _add_periods(start: date, count: int, period: str) -> date:
    if period == "month":
        year, month_index = divmod(12 * start.year + start.month - 1 + count, 12)
        return date(year, month_index + 1, 1)
    return start + timedelta(count * (7 if period == "week" else 1))


def _format_tick(day: date, period: str) -> str:
    return f"{day:%b %Y}" if period == "month" else f"{day.day} {day:%b %y}"
