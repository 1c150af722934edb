"""Adds a model's labels to a table as new columns, and fills the label cells of its unlabelled rows."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from tweetcat.errors import InputError
from tweetcat.io.sources.cells import Row
from tweetcat.io.sources.chunks import Chunk
from tweetcat.io.sources.columns import Aliases, find_column, find_label_columns, make_missing_column_error
from tweetcat.io.sources.errors import InvalidRecordError
from tweetcat.io.sources.labels import LABEL_DELIMITER, PREFIX, LabelReader
from tweetcat.io.sources.options import ReadOptions
from tweetcat.io.sources.review_marks import get_review_mark
from tweetcat.models.confidence import compute_row_confidence
from tweetcat.records import Label, LabeledPost
from tweetcat.storage import StoredModel

_NUMBER = re.compile("0|-?[1-9][0-9]{0,14}")


class TableAnnotator:
    def __init__(
        self, stored: StoredModel, options: ReadOptions, check_below: float, explain: bool, keep_extra_headers: bool
    ) -> None:
        self._stored = stored
        self._requested_column = options.label_column
        self._check_below = check_below
        self._explain = explain
        self._keep_extra_headers = keep_extra_headers
        self._reader = LabelReader(options.label_separator, "The input")
        self._categories = set(self._stored.model.categories)
        self._numbers_as_text = False
        self._choices: Mapping[str, str] = {}
        #: The header to write for each column of a survey, where some are blank or repeated.
        self.titles: dict[str, str] = {}
        #: The number of rows labelled by a "person", labelled by the "model", and marked to "check".
        self.counts: Counter[str] = Counter()

    def annotate_chunk(self, chunk: Chunk, records: Sequence[LabeledPost]) -> Iterator[Row]:
        """Yield the chunk's rows with the `tweetcat_` columns added. A survey's extra header rows are yielded first."""
        self._choices = chunk.table.choices
        if self._keep_extra_headers and chunk.table.extra_rows and not self.titles:
            self.titles.update(chunk.table.titles)
            yield from chunk.table.extra_rows
        columns = self._find_label_columns(chunk.rows, chunk.table.aliases)
        needs_review = bool(columns) or self._stored.categories is None
        confidences = self._compute_confidences(chunk) if needs_review else [0.0] * len(records)
        for row, record, confidence in zip(chunk.rows, records, confidences, strict=True):
            output_columns: dict[str, Any] = {
                "labels": LABEL_DELIMITER.join(label.label for label in record.labels),
                "scores": LABEL_DELIMITER.join(f"{label.score:.2f}" for label in record.labels),
            }
            if self._explain:
                output_columns["evidence"] = LABEL_DELIMITER.join(
                    _format_evidence(label) for label in record.labels if label.evidence
                )
            if needs_review:
                output_columns |= self._annotate_row(row, columns, record, confidence)
            yield row | {PREFIX + name: value for name, value in output_columns.items()}

    def _find_label_columns(self, rows: Sequence[Row], aliases: Aliases) -> tuple[str, ...]:
        names = list({name: None for row in rows for name in row if not name.startswith(PREFIX)})
        requested = self._requested_column or self._stored.facts.get("label_column")
        if not self._requested_column:  # A position in the training file may be an unrelated column in this one.
            aliases = {alias: columns for alias, columns in aliases.items() if not alias.isdecimal()}
        columns = find_label_columns(names, requested, aliases) if requested else ()
        if self._requested_column and not columns:
            raise make_missing_column_error("The input", "label", requested, names)
        if len(columns) > 1:
            self._check_spelling(columns)
        self._reader.indicators = len(columns) > 1 and not self._categories.isdisjoint(columns)
        self._reader.infer_layout(rows, columns)
        cells = (row.get(column) for row in rows for column in columns)
        self._numbers_as_text |= any(isinstance(cell, str) and _NUMBER.fullmatch(cell) for cell in cells)
        return columns

    def _check_spelling(self, columns: Sequence[str]) -> None:
        """A 0/1 column is matched by name, so one with a different spelling would be filled incorrectly."""
        for column in columns:
            if column not in self._categories and (category := find_column(self._categories, [column])):
                raise InputError(f"Rename the column {column!r} to {category!r}, as the model spells that code.")

    def _compute_confidences(self, chunk: Chunk) -> list[float]:
        model = self._stored.model
        return compute_row_confidence(model.predict_probabilities(chunk.posts), model.cutoff).tolist()

    def _annotate_row(self, row: Row, columns: Sequence[str], record: LabeledPost, confidence: float) -> dict[str, Any]:
        if columns and self._is_manually_labeled(row, columns):
            review_columns: dict[str, Any] = {"coded_by": "person", "confidence": None, "check": None}
            if (is_marked := get_review_mark(row)) is not None:  # `shares` must know that the row was not drawn first.
                review_columns["reviewed"] = "marked" if is_marked else "unmarked"
        else:
            row |= self._format_cells([label.label for label in record.labels], columns)
            is_uncertain = confidence < self._check_below or not record.labels
            review_columns = {
                "coded_by": "model",
                "confidence": round(confidence, 4),
                "check": "yes" if is_uncertain else None,
            }
        self.counts[review_columns["coded_by"]] += 1
        self.counts["check"] += bool(review_columns["check"])
        return review_columns

    def _is_manually_labeled(self, row: Row, columns: Sequence[str]) -> bool:
        try:
            return self._reader.read(row, columns) is not None
        except InvalidRecordError:
            return True  # An invalid manual value is kept.

    def _format_cells(self, labels: list[str], columns: Sequence[str]) -> Row:
        """Return `labels` in the table's layout. A row with none stays blank, which means unlabelled."""
        if not labels or not columns:
            return dict.fromkeys(columns)
        if self._reader.indicators:
            return {column: int(column in labels) for column in columns}
        if {self._choices.get(column) for column in columns} >= set(labels):  # A column for each choice.
            return {column: choice if (choice := self._choices.get(column)) in labels else None for column in columns}
        last_index = len(columns) - 1
        remaining_labels = (self._reader.separator or ";").join(labels[last_index:])
        return dict(zip_longest(columns, map(self._format_cell, [*labels[:last_index], remaining_labels])))

    def _format_cell(self, label: str) -> str | int | None:
        """Write a numeric label in the type of the manual labels, since a spreadsheet distinguishes 2 from "2"."""
        return int(label) if _NUMBER.fullmatch(label) and not self._numbers_as_text else label or None


def _format_evidence(label: Label) -> str:
    reasons = (item.value if item.kind == "word" else f"{item.kind} ({item.value})" for item in label.evidence or ())
    return f"{label.label}: {', '.join(reasons)}"
