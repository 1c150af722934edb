"""Labels from a list, a separated string, or one 0/1 column for each code."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from tweetcat.io.sources.cells import as_list, as_text
from tweetcat.io.sources.errors import InvalidRecordError

logger = logging.getLogger(__name__)

#: The columns that `classify` adds have this prefix, so that none can overwrite one of the user's.
PREFIX = "tweetcat_"
LABEL_DELIMITER = "; "

#: The label separators that are detected, in order of precedence.
_SEPARATORS = ";|,\n"
#: These are detected too, but are so common inside labels that they need more evidence.
_WEAK_SEPARATORS = "# "
#: Where an annotation tool's object keeps its labels, at any depth.
_LABEL_KEYS = ("label", "labels", "choices", "taxonomy", "value", "result")
#: A data frame writes a column of whole numbers with a blank cell as floats, in some locales with a decimal comma.
_WHOLE_NUMBER = re.compile(r"(-?\d+)(\.0+|,00?)")
_TRUE_VALUES = {"1", "1.0", "1,0", "1.00", "true", "yes", "y", "x", "✓"}
_FALSE_VALUES = {"0", "0.0", "0,0", "0.00", "false", "no", "n"}
_BLANK_VALUES = {"", "na", "nan", "n/a", "#n/a", "null"}


class LabelReader:
    """Reads one file's labels. None is "not coded yet", and an empty list is "none"."""

    def __init__(self, separator: str | None, origin: str, *, quiet: bool = False) -> None:
        self.separator = separator
        self._origin, self._quiet = origin, quiet
        #: With several label columns: True if each is a 0/1 indicator named for its code, False if cells hold codes.
        self.indicators: bool | None = None

    def infer_layout(self, rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> None:
        """Infer the separator, and whether the columns are indicators, from the first rows that determine them."""
        cells = [row.get(column) for row in rows for column in columns]
        if len(columns) > 1 and self.indicators is None:
            values = [token for token in map(_normalize_indicator, cells) if token not in _BLANK_VALUES]
            if values:
                self.indicators = sum(token in _TRUE_VALUES or token in _FALSE_VALUES for token in values) > 0.6 * len(
                    values
                )
        if self.separator is None and not self.indicators:
            texts = {cell for cell in cells if isinstance(cell, str) and not cell.startswith(("[", "{"))}
            self.separator = _find_separator(texts)
            if self.separator not in (None, ";") and not self._quiet:
                logger.info(f"{self._origin}: labels are split at {self.separator!r}; --label-separator changes that.")

    def read(self, row: Mapping[str, Any], columns: Sequence[str]) -> list[str] | None:
        """Return the manual labels. A prediction that `classify` wrote and that is unchanged counts as unlabelled."""
        labels = self._read_cells(row, columns)
        if labels and row.get(PREFIX + "coded_by") == "model":
            prediction = as_text(row.get(PREFIX + "labels"))
            if self._matches_prediction(labels, prediction, columns):
                return None
        return labels

    def _matches_prediction(self, labels: list[str], prediction: str, columns: Sequence[str]) -> bool:
        """Return whether `prediction` is `labels`, joined. A label may itself contain a separator."""
        if self.indicators:
            return set(labels) == _find_joined_labels(prediction, columns)
        separator = re.compile(f"{re.escape(self.separator or ';')}|[{_SEPARATORS}]")
        written, predicted = (
            {_normalize_label(part.strip()) for part in separator.split(text)}
            for text in (LABEL_DELIMITER.join(labels), prediction)
        )
        return written - {""} == predicted - {""}

    def _read_cells(self, row: Mapping[str, Any], columns: Sequence[str]) -> list[str] | None:
        if self.indicators:
            labels = _parse_indicators({column: _normalize_indicator(row.get(column)) for column in columns})
            return labels and [_get_indicator_name(row, column) for column in labels]
        cells = [labels for column in columns if (labels := self._parse_cell(row.get(column))) is not None]
        return list(dict.fromkeys(label for labels in cells for label in labels if label)) if cells else None

    def _parse_cell(self, cell: Any) -> list[str] | None:
        if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
            cell = parsed if isinstance(parsed := as_list(cell), list | tuple | dict) else cell
        if isinstance(cell, list | tuple | dict):
            return _parse_structure(cell)
        text = as_text(cell).strip()
        return [_normalize_label(label.strip()) for label in text.split(self.separator or ";")] if text else None


def _parse_structure(value: Any) -> list[str]:
    """Return the labels in a list, in spaCy's scores by label, or in an annotation tool's object.

    >>> _parse_structure({"price": 1.0, "delay": 0.0}), _parse_structure([{"value": {"choices": ["a", "b"]}}])
    (['price'], ['a', 'b'])
    """
    if isinstance(value, list | tuple):
        return [label for item in value for label in _parse_structure(item)]
    if not isinstance(value, dict):
        return [_normalize_label(as_text(value))]
    if "label" not in value and all(score is None or isinstance(score, int | float) for score in value.values()):
        return [as_text(label) for label, score in value.items() if score and score >= 0.5]
    if (key := next((key for key in _LABEL_KEYS if key in value), None)) is None:
        raise InvalidRecordError(f"cannot find the labels in {as_text(value)[:80]}; give --label-column their path")
    if value.get("was_cancelled") or value.get("type") in ("textarea", "rating", "number", "relation"):
        return []
    return _parse_structure(value[key])


def _normalize_label(label: str) -> str:
    label = unicodedata.normalize("NFC", label)
    return match[1] if (match := _WHOLE_NUMBER.fullmatch(label)) else label


def _get_indicator_name(row: Mapping[str, Any], column: str) -> str:
    """A path such as `cats.price` is named for its last key."""
    return column.rpartition(".")[2] if isinstance(row.get(column.partition(".")[0]), dict) else column


def _find_joined_labels(text: str, candidates: Sequence[str]) -> set[str]:
    """Return the candidates that `text` joins. Longer ones are matched first, since one may contain another."""
    remainder, labels = f"{LABEL_DELIMITER}{text}{LABEL_DELIMITER}", set()
    for label in sorted(candidates, key=len, reverse=True):
        if (delimited_label := f"{LABEL_DELIMITER}{label}{LABEL_DELIMITER}") in remainder:
            remainder = remainder.replace(delimited_label, LABEL_DELIMITER, 1)
            labels.add(label)
    return labels


def _normalize_indicator(cell: Any) -> str:
    return as_text(cell).strip().casefold()


def _parse_indicators(values: Mapping[str, str]) -> list[str] | None:
    for column, value in values.items():
        if value not in _TRUE_VALUES and value not in _FALSE_VALUES and value not in _BLANK_VALUES:
            raise InvalidRecordError(f"column {column!r} should hold 0 or 1, not {value[:40]!r}")
    if _BLANK_VALUES.issuperset(values.values()):
        return None
    return [column for column, value in values.items() if value in _TRUE_VALUES]


def _find_separator(cells: set[str]) -> str | None:
    if "0" not in cells:  # Otherwise `1,0` may be two labels.
        cells = {_normalize_label(cell) for cell in cells}
    separators = (token for token in _SEPARATORS if _is_separator(token, cells))
    weak_separators = (token for token in _WEAK_SEPARATORS if _is_weak_separator(token, cells))
    return next(separators, None) or next(weak_separators, None)


def _is_weak_separator(separator: str, cells: set[str]) -> bool:
    """Return whether nearly all the parts are also whole cells, which leaves "very good" and "C#" whole.

    With many labels few occur alone, so it is enough that the combinations far outnumber their parts.
    """
    groups = [cell.strip().split(separator) for cell in cells if separator in cell.strip()]
    parts = [part.strip() for group in groups for part in group if part or separator != " "]
    if not parts or not all(parts):
        return False
    has_combinations = len(groups) > 3 * len(set(parts)) and len(set(map(len, groups))) > 1
    return has_combinations or sum(part in cells for part in parts) > 0.9 * len(parts)


def _is_separator(separator: str, cells: set[str]) -> bool:
    """Return whether `separator` joins labels, as in "tax, health", or is part of one, as in "Energy | Oil".

    It joins them if most of the parts also occur in other cells. A semicolon always joins.
    """
    counts = Counter(part for cell in cells for part in {part.strip() for part in cell.split(separator)})
    parts = [part.strip() for cell in cells if separator in cell for part in cell.split(separator)]
    return bool(parts) and (separator == ";" or sum(counts[part] > 1 for part in parts) > 0.7 * len(parts))
