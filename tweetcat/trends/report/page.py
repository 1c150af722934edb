"""Renders findings as HTML with no script and no external resource."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import NamedTuple

import jinja2

from tweetcat.formatting import format_count
from tweetcat.storage import StoredModel
from tweetcat.trends.breakdown import Cell
from tweetcat.trends.inference import MIN_CODED_POSTS
from tweetcat.trends.report.charts import LineChart, ShareBarChart, build_bar_chart, build_line_chart
from tweetcat.trends.report.findings import Findings
from tweetcat.trends.shares import Share, list_caveats

#: These keep a page to a few megabytes.
_MAX_TABLE_SHARES, _MAX_CHARTS = 20_000, 24
#: A figure against hashtags is given once this many posts are in its denominator.
_MIN_HASHTAG_POSTS = 10
_MISSING_GROUP = "(blank)"
_METHOD_DESCRIPTIONS = {
    "text": "a linear model of words and parts of words",
    "semantic": "a model of words and pretrained embeddings",
    "stream": "a model that learns continually from the posts' own hashtags",
    "paper": "a linear model of weighted word stems, whose scores are not calibrated",
}


class TableRow(NamedTuple):
    cell: Cell
    posts: int
    #: One for each category.
    shares: list[Share]


def render_report(findings: Findings, include_examples: bool = True) -> str:
    names = [category.name for category in findings.categories]
    rows = _build_rows(findings.shares, names)
    charts = _build_charts(findings, rows)
    bases = {name: {row.shares[column].basis for row in rows} for column, name in enumerate(names)}
    models = {category.model.name: category.model for category in findings.categories}
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters |= {"percent": _format_percent, "count": format_count, "day": _format_day}
    return templates.get_template("report.html").render(
        findings=findings,
        title=_format_title(findings),
        post_count=sum(row.posts for row in rows),
        caveats=[*list_caveats(findings.shares), *findings.notes],
        charts=charts[:_MAX_CHARTS],
        omitted_chart_count=len(charts[_MAX_CHARTS:]),
        rows=rows[: _MAX_TABLE_SHARES // len(names)],
        row_count=len(rows),
        bases=bases,
        used_bases=set().union(*bases.values()),
        model_descriptions=list(map(_describe_model, models.values())),
        include_examples=include_examples,
        missing_group=_MISSING_GROUP,
        min_coded_posts=MIN_CODED_POSTS,
        min_hashtag_posts=_MIN_HASHTAG_POSTS,
        version=version("tweetcat"),
    )


def _build_rows(shares: Sequence[Share], names: Sequence[str]) -> list[TableRow]:
    by_cell: defaultdict[Cell, dict[str, Share]] = defaultdict(dict)
    for share in shares:
        by_cell[Cell(share.period, share.group)][share.category] = share
    return [TableRow(cell, row[names[0]].posts, [row[name] for name in names]) for cell, row in by_cell.items()]


def _build_charts(findings: Findings, rows: Sequence[TableRow]) -> list[LineChart] | list[ShareBarChart]:
    series_by_title = _group_series(findings, rows)
    if (period := findings.breakdown.period) and rows[0].cell.period != rows[-1].cell.period:
        return [build_line_chart(title, series, period) for title, series in series_by_title.items()]
    max_value = max(share.high or share.share for share in findings.shares)
    return [
        build_bar_chart(title, {name: share for name, (share, *_) in series.items()}, max_value)
        for title, series in series_by_title.items()
    ]


def _group_series(findings: Findings, rows: Sequence[TableRow]) -> dict[str, dict[str, list[Share]]]:
    """Return each chart's series: the categories or, if there are groups, the groups of one category."""
    names = [category.name for category in findings.categories]
    if not findings.breakdown.columns:
        return {"": {name: [row.shares[column] for row in rows] for column, name in enumerate(names)}}
    rows_by_group = defaultdict(list)
    for row in rows:
        rows_by_group[row.cell.group or _MISSING_GROUP].append(row)
    groups = sorted(rows_by_group.items(), key=lambda item: -sum(row.posts for row in item[1]))
    return {
        name: {group: [row.shares[column] for row in group_rows] for group, group_rows in groups}
        for column, name in enumerate(names)
    }


def _format_title(findings: Findings) -> str:
    divisions = [name for name in (findings.breakdown.period, *findings.breakdown.columns) if name]
    return f"Shares of posts by {' and '.join(divisions)}" if divisions else "Shares of posts"


def _format_percent(fraction: float) -> str:
    """
    >>> [_format_percent(fraction) for fraction in (0, 0.00042, 0.1234)]
    ['0.0%', '0.04%', '12.3%']
    """
    return f"{fraction:.2%}" if 0.00005 <= fraction < 0.001 else f"{fraction:.1%}"


def _format_day(timestamp: datetime) -> str:
    timestamp = timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp
    return f"{timestamp.day} {timestamp:%B %Y}"


def _describe_model(stored: StoredModel) -> str:
    facts = stored.facts
    is_distilled = facts.get("distill") or "taught_by" in facts
    method = "semantic" if is_distilled else stored.model.method
    sources = [
        format_count(facts[key], noun)
        for key, noun in (("posts", "post"), ("verdicts", "verdict"))
        if isinstance(facts.get(key), int) and facts[key]
    ]
    training = f", fitted on {' and '.join(sources)}" if sources else ""
    rule = (
        "Each post gets its best label."
        if stored.model.always_label
        else f"A score of {stored.model.cutoff:.2f} or more gives a label."
    )
    return f"Model {stored.name} is {_METHOD_DESCRIPTIONS[method]} (tweetcat's “{method}” method){training}. {rule}"
