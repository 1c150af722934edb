"""A report as sections of tables and charts, rendered as text or HTML."""

import textwrap
from dataclasses import dataclass, field
from typing import NamedTuple

import jinja2

from tweetcat.runtime.terminal import format_table, make_printable

_TERMINAL_WIDTH = 110
_MAX_CELL_LENGTH = 60


class Bar(NamedTuple):
    """`value`, from 0 to 1, is the mean of `samples`."""

    label: str
    value: float
    samples: list[float]
    highlighted: bool = False


class BarChart(NamedTuple):
    title: str
    bars: list[Bar]


class CurveChart(NamedTuple):
    """A precision-recall curve. `operating_point` is the (recall, precision) at the cut-off."""

    title: str
    points: list[tuple[float, float]]
    operating_point: tuple[float, float]


@dataclass
class Section:
    title: str
    note: str = ""
    header: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    #: The number of leading columns that hold text. The others are numeric.
    text_column_count: int = 1
    bar_charts: list[BarChart] = field(default_factory=list)
    curves: list[CurveChart] = field(default_factory=list)


@dataclass
class StudyReport:
    title: str
    summary: list[str]
    sections: list[Section]


def render_html(report: StudyReport) -> str:
    """Render a self-contained page with no external resources or scripts."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    return templates.get_template("report.html").render(report=report)


def render_text(report: StudyReport) -> str:
    blocks = [_wrap_paragraphs(report.title, *report.summary)]
    blocks += [
        f"{_wrap_paragraphs(section.title, section.note)}\n\n{_format_table(section)}"
        for section in report.sections
        if section.rows
    ]
    return "\n\n\n".join(blocks)


def _wrap_paragraphs(*texts: str) -> str:
    return "\n".join(
        textwrap.fill(make_printable(text), _TERMINAL_WIDTH, break_on_hyphens=False) for text in texts if text
    )


def _format_table(section: Section) -> str:
    rows = [list(map(_truncate_cell, row)) for row in section.rows]
    return format_table(section.header, rows, numeric=range(section.text_column_count, len(section.header)))


def _truncate_cell(text: str) -> str:
    return text if len(text) <= _MAX_CELL_LENGTH else text[: _MAX_CELL_LENGTH - 1] + "…"
