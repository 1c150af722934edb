import re
from datetime import date, timedelta
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tweetcat.trends.report.charts import build_line_chart
from tweetcat.trends.shares import Share


def make_share(period, share):
    return Share(period, "a", 10, share, share / 2, (1 + share) / 2, "period sample", 5)


@pytest.mark.parametrize(
    ("period", "starts"),
    [("day", ["2024-02-28", "2024-02-29", "2024-03-02"]), ("month", ["2023-12-01", "2024-01-01", "2024-03-01"])],
)
def test_a_period_with_no_posts_breaks_the_line_and_the_band(period, starts):
    (line,) = build_line_chart("", {"a": [make_share(start, 0.5) for start in starts]}, period).lines
    assert line.path == "M0.00,37.50 33.33,37.50h0M100.00,37.50h0"
    assert line.band_path.count("M") == 2


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.dictionaries(st.integers(0, 400), st.floats(0, 1), min_size=2))
def test_every_point_is_inside_the_plot_and_time_labels_do_not_overlap(shares_by_day):
    shares = [make_share(str(date(2024, 1, 1) + timedelta(day)), shares_by_day[day]) for day in sorted(shares_by_day)]
    chart = build_line_chart("", {"a": shares}, "day")
    coordinates = list(map(float, re.findall(r"-?\d+\.\d+", chart.lines[0].path + chart.lines[0].band_path)))
    assert len(coordinates) == 6 * len(shares) and all(0 <= value <= 100 for value in coordinates)
    positions = [tick.position for tick in chart.time_ticks]
    assert (positions[0], positions[-1]) == (0, 100)
    assert all(right - left >= 20 for left, right in pairwise(positions))


@pytest.mark.parametrize(("highs", "top_label"), [([0.2, 0.2, 0.19], "20%"), ([0.02, 0.02, 1.0], "100%")])
def test_the_axis_covers_the_widest_interval(highs, top_label):
    shares = [Share(f"2024-03-0{day}", "a", 9, 0.01, 0, high, "period sample", 5) for day, high in enumerate(highs, 1)]
    assert build_line_chart("", {"a": shares}, "day").share_ticks[-1].label == top_label
