"""The three formats of `y`: one label per text, label lists, and an indicator matrix."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse

from tweetcat.errors import InputError
from tweetcat.models.weighting.terms import build_indicator_matrix

_COLLECTION_TYPES = list, tuple, set, frozenset, np.ndarray
#: The cell values of an indicator matrix. `csv.reader` returns them as strings.
_TRUE_CELLS, _FALSE_CELLS = {1, "1", "1.0"}, {0, "0", "0.0"}


@dataclass(frozen=True)
class Targets:
    """The format of `y`, and its classes. Models identify a class by its name, `str(label)`."""

    shape: Literal["single", "lists", "indicator"]
    classes: list[Any]

    @classmethod
    def read(cls, y: Any, row_count: int) -> tuple[Self, list[list[str]]]:
        """Return the targets of `y`, and each row's label names."""
        values = _list_rows(y, row_count)
        return (
            cls._read_matrix(values, getattr(y, "columns", None)) if _is_indicator(values) else cls._read_labels(values)
        )

    def read_label_names(self, y: Any, row_count: int) -> list[list[str]]:
        """Return each row's label names in a `y` passed after the fit. Unnamed matrix columns are the fitted ones."""
        other, labels = self.read(y, row_count)
        if self.shape == other.shape == "indicator" and other.classes == list(range(len(self.classes))):
            return [[self.names[int(column)] for column in row] for row in labels]
        return labels

    @classmethod
    def _read_matrix(cls, rows: list[Any], columns: Any) -> tuple[Self, list[list[str]]]:
        targets = cls("indicator", list(map(normalize_label, range(len(rows[0])) if columns is None else columns)))
        if len(set(targets.names)) < len(targets.names):
            raise InputError("Two columns of y have the same name.")
        return targets, [
            [name for name, cell in zip(targets.names, row, strict=True) if cell in _TRUE_CELLS] for row in rows
        ]

    @classmethod
    def _read_labels(cls, values: list[Any]) -> tuple[Self, list[list[str]]]:
        is_single_label = bool(values) and not any(isinstance(row, _COLLECTION_TYPES) for row in values)
        lists = [
            [normalize_label(label) for label in (row if isinstance(row, _COLLECTION_TYPES) else [row])]
            for row in values
        ]
        classes = set(chain.from_iterable(lists))
        if len({isinstance(label, str) for label in classes}) > 1:
            raise InputError("The labels mix strings and numbers. Make them all one or the other.")
        return cls("single" if is_single_label else "lists", sorted(classes)), [
            sorted(set(map(str, row))) for row in lists
        ]

    def add_classes(self, labels: Iterable[str | int]) -> Self:
        """Return the targets with `labels` added as classes. An indicator matrix's columns are fixed."""
        new_classes = [label for label in labels if str(label) not in self.names]
        if new_classes and self.shape == "indicator":
            raise InputError(f"{new_classes[0]!r} is described or defined, but y has no column for it.")
        return (
            replace(
                self, classes=sorted([*self.classes, *new_classes], key=lambda label: (isinstance(label, str), label))
            )
            if new_classes
            else self
        )

    @property
    def names(self) -> list[str]:
        return list(map(str, self.classes))

    def format_predictions(self, labels: Sequence[Sequence[str]]) -> Any:
        """Convert label names to the format and label type of the fitted `y`."""
        if self.shape == "indicator":
            return build_indicator_matrix(labels, self.names).toarray().astype(int)
        classes = dict(zip(self.names, self.classes, strict=True))
        lists = [[classes.get(name, name) for name in names] for names in labels]
        return np.array([row[0] for row in lists]) if self.shape == "single" else lists


def split_unlabeled(y: Any, row_count: int) -> tuple[list[int], Any]:
    """Return the indices of the labelled rows, and `y` restricted to them."""
    if sparse.issparse(y):
        return list(range(row_count)), y
    values = _list_rows(y, row_count)
    labeled = [index for index, row in enumerate(values) if not _is_missing(row)]
    return labeled, y.iloc[labeled] if hasattr(y, "iloc") else [values[index] for index in labeled]


def _is_missing(row: Any) -> bool:
    if isinstance(row, _COLLECTION_TYPES):
        return len(row) > 0 and all(map(_is_missing, row))
    # pandas.NA is recognised by its type name, since pandas may not be installed.
    return row is None or (isinstance(row, float | np.floating) and np.isnan(row)) or type(row).__name__ == "NAType"


def _list_rows(y: Any, row_count: int) -> list[Any]:
    if y is None:
        raise InputError("y is required: pass the texts' labels.")
    if getattr(y, "ndim", 1) == 2:
        table = y.toarray() if sparse.issparse(y) else np.asarray(y)
        y = (table[:, 0] if table.shape[1] == 1 else table).tolist()
    if len(rows := list(y)) != row_count:
        raise InputError(f"There are {row_count:,} texts but labels for {len(rows):,}.")
    return rows


def _is_indicator(rows: list[Any]) -> bool:
    """Return whether `rows` have one length, of at least 2, and contain only zeros and ones."""
    if not all(isinstance(row, list | tuple | np.ndarray) and len(row) == len(rows[0]) > 1 for row in rows):
        return False
    return bool(rows) and set(chain.from_iterable(rows)) <= _TRUE_CELLS | _FALSE_CELLS


def normalize_label(label: Any) -> str | int:
    """Return `label` as a JSON string or integer. pandas converts an integer column with missing values to floats."""
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, float) and label.is_integer():
        return int(label)
    if not isinstance(label, str | int):
        raise InputError(
            f"A label must be a string or an integer, not {label!r}. A row that is not coded must be wholly blank."
        )
    return label
