"""A table's header: the names of its columns, and each row's cells under those names."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tweetcat.errors import InputError
from tweetcat.formatting import format_count
from tweetcat.io.files.summary_rows import TotalsDetector, is_units_row
from tweetcat.io.files.surveys import Survey, find_survey
from tweetcat.io.files.tables import (
    Cells,
    check_column_count,
    find_free_text_column,
    get_column_cells,
    get_nonblank_texts,
    has_header_row,
    is_position,
    to_stripped_texts,
)
from tweetcat.io.sources.cells import Row, as_text
from tweetcat.io.sources.columns import TableLayout, find_column, find_columns, find_label_columns, find_text_column
from tweetcat.io.sources.errors import InvalidRecordError
from tweetcat.io.sources.exporters import find_exporter
from tweetcat.io.sources.labels import PREFIX
from tweetcat.io.sources.options import ReadOptions
from tweetcat.io.sources.times import read_time

logger = logging.getLogger(__name__)

#: A few bytes can describe a row of thousands of empty cells, so their number is limited like a decompressed size.
_MAX_CELLS_PER_FILLED_CELL = 500
_SPARSITY_EXEMPT_CELLS = 500_000


class TableHeader:
    def __init__(self, first_rows: Sequence[Cells], options: ReadOptions, origin: str) -> None:
        """`first_rows` starts at the index that `find_header` returned."""
        check_column_count(len(first_rows[0]), origin)
        self._origin, self._quiet = origin, options.quiet
        self._cell_count = self._filled_cell_count = 0
        rows = [row for row in to_stripped_texts(first_rows) if any(row)]
        survey = None if options.header is False else find_survey(rows)
        #: False if the first row is data.
        self.is_present = bool(survey) or _is_header(rows, options, origin)
        self.names = _make_unique_names(rows[0] if self.is_present else [""] * len(rows[0]))
        self.layout = TableLayout(aliases={str(number): (name,) for number, name in enumerate(self.names, 1)})
        if survey:
            self.layout = _make_survey_layout(self.layout, survey, self.names, rows, options, origin)
        elif not self.is_present:
            self.layout = replace(self.layout, preferred={"text": (self.names[find_free_text_column(rows)],)})
        self._cells = list(first_rows[0]) if self.is_present else None
        self._extra_rows = [get_nonblank_texts(row) for row in rows[1 : 1 + len(self.layout.extra_rows)]]
        self._text_index = self.names.index(self._check_columns(rows[0], options, origin))
        self._is_before_units_row = self.is_present and not survey and is_units_row(rows[1:], self._text_index)
        self._totals_detector = TotalsDetector(self._text_index)

    def _check_columns(self, titles: list[str], options: ReadOptions, origin: str) -> str:
        """Return the text column's name. Raises `InputError` if the text or label columns are missing or ambiguous."""
        preferred = {**find_exporter(dict.fromkeys(self.names)).columns, **self.layout.preferred}
        columns = find_columns(self.names, options, origin, replace(self.layout, preferred=preferred), strict=True)
        assert columns
        for name, flag in [(columns.text, options.text_column), *((n, options.label_column) for n in columns.labels)]:
            if titles.count(name) > 1 and f"{name} (2)" not in columns.labels and not is_position(flag):
                raise InputError(f"{origin} has {titles.count(name)} columns named {name!r}. Rename all but one.")
        return columns.text

    def check_sparsity(self, cell_count: int, filled_cell_count: int) -> None:
        """Count a row that is padded to `cell_count` cells. Raises `InputError` if the table is nearly all padding."""
        self._cell_count += cell_count
        self._filled_cell_count += filled_cell_count
        if self._cell_count > max(_SPARSITY_EXEMPT_CELLS, _MAX_CELLS_PER_FILLED_CELL * self._filled_cell_count):
            raise InputError(
                f"{self._origin} has rows of {cell_count:,} columns in which fewer than 1 cell in "
                f"{_MAX_CELLS_PER_FILLED_CELL} is filled, which is the limit. Delete the empty columns."
            )

    def to_row(self, cells: list[Any]) -> Row | InvalidRecordError | None:
        """Return the cells by column name, or None for a blank row or a header repeated by concatenation.

        A survey's extra header rows, units and totals give an empty row and not None, since saved positions count them.
        """
        width = len(self.names)
        has_text = len(cells) > self._text_index and cells[self._text_index]
        if cells == self._cells or (not (has_text and str(has_text).strip()) and not get_nonblank_texts(cells)):
            return None
        if self._extra_rows and get_nonblank_texts(cells) in self._extra_rows:
            return {}
        if self._is_before_units_row:
            self._is_before_units_row = False
            return self._skip_row("units", cells)
        if len(cells) != width:
            if len(cells) <= self._text_index or get_nonblank_texts(cells[width:]):
                reason = f"the row has {format_count(len(cells), 'cell')} and the header has {width}; check its quotes"
                return InvalidRecordError(reason, "\t".join(map(as_text, cells)).encode())
            self.check_sparsity(width, len(cells))
            cells = cells[:width] + [None] * (width - len(cells))
        if self._totals_detector.is_totals_row(cells):
            return self._skip_row("totals", cells)
        return dict(zip(self.names, cells, strict=True))

    def _skip_row(self, kind: str, cells: Cells) -> Row:
        if not self._quiet:
            logger.info(f"{self._origin}: skipped a row of {kind}: {', '.join(get_nonblank_texts(cells))[:80]!r}.")
        return {}


def _is_header(rows: list[list[str]], options: ReadOptions, origin: str) -> bool:
    if options.header is not None or not is_position(options.text_column):
        return options.header is not False
    if (has_header := has_header_row(rows)) is None:
        raise InputError(f"Cannot tell whether the first row of {origin} is a header. Give --header or --no-header.")
    return has_header


def _make_unique_names(titles: list[str]) -> list[str]:
    counts: Counter[str] = Counter()
    names = []
    for number, title in enumerate(titles, 1):
        name = title or f"column {number}"
        counts[name] += 1
        names.append(name if counts[name] == 1 else f"{name} ({counts[name]})")
    return names


def _make_survey_layout(
    layout: TableLayout, survey: Survey, names: list[str], rows: list[list[str]], options: ReadOptions, origin: str
) -> TableLayout:
    by_question: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for name, question in zip(names, survey.questions, strict=True):
        by_question[question] += (name,)
    by_question.pop("", None)
    choices = {names[index]: choice for index, choice in survey.choices.items()}
    # A choice such as "Yes" may belong to several questions, and then identifies no column.
    counts = Counter(choices.values())
    by_choice = {choice: (name,) for name, choice in choices.items() if counts[choice] == 1}
    aliases: dict[str, tuple[str, ...]] = {**by_choice, **by_question, **layout.aliases}
    labels = find_label_columns(names, options.label_column, aliases) if options.label_column else ()
    text = _find_requested_text_column(names, aliases, options) or _find_open_question(
        survey, names, labels, rows, origin
    )
    return TableLayout(
        aliases=aliases,
        preferred={"text": (text,), "id": () if survey.id_column is None else (names[survey.id_column],)},
        label_column=find_column(names, [f"{text} - Topics"]),
        titles=dict(zip(names, rows[0], strict=True)),
        extra_rows=tuple(dict(zip(names, row, strict=False)) for row in rows[1 : 1 + survey.extra_rows]),
        choices=choices,
        day_first=survey.day_first,
    )


def _find_requested_text_column(
    names: list[str], aliases: dict[str, tuple[str, ...]], options: ReadOptions
) -> str | None:
    if not options.text_column:
        return find_text_column(names, options)
    return next(iter(find_label_columns(names, options.text_column, aliases)), options.text_column)


def _find_open_question(
    survey: Survey, names: list[str], labels: Sequence[str], rows: list[list[str]], origin: str
) -> str:
    """Return the survey's only free-text column. If the export marks none, it is inferred from the answers."""
    answers = rows[1 + survey.extra_rows :]
    unlabeled_indices = [index for index, name in enumerate(names) if name not in labels]
    candidates = [index for index in unlabeled_indices if index in survey.open_ended]
    candidates = candidates or [
        index for index in unlabeled_indices if _is_free_text(names[index], get_column_cells(answers, index))
    ]
    if len(candidates) == 1:
        return names[candidates[0]]
    choices = "; ".join(
        f"{index + 1} for {(survey.questions[index] or names[index])[:60]!r}"
        for index in candidates or unlabeled_indices
    )
    problem = "several open-ended questions" if candidates else "no question that is clearly open-ended"
    raise InputError(f"{origin} has {problem}. Give --text-column the position of one: {choices}.")


def _is_free_text(name: str, texts: list[str]) -> bool:
    """Return whether most answers are distinct, and have several words. Qualtrics adds the topics' column itself."""
    phrases = {text for text in texts if len(text.split()) > 1 and not read_time(text)}
    return 2 * len(phrases) > len(texts) and not name.endswith("Topics") and not name.startswith(PREFIX)
