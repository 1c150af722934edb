"""One spelling for each label that people typed in several ways."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import chain

logger = logging.getLogger(__name__)

_MAX_LOGGED_SPELLINGS = 10
#: R, pandas, databases and spreadsheets write these for a missing value, but each may also be a code.
_MISSING_VALUE_MARKERS = frozenset(("NA", "<NA>", "NaN", "nan", "NULL", "#N/A"))


class LabelSpellings:
    """Merges labels that differ only in letter case, spacing, character width or a final period.

    A label takes its spelling from `known_labels`, or else the commonest one in the first chunk that has the label.
    """

    def __init__(self, known_labels: Iterable[str], *, quiet: bool) -> None:
        self._spellings = {label: label for label in known_labels}
        self._spellings_by_key = {_fold_label(label): label for label in reversed(self._spellings)}
        self._quiet = quiet
        self._remaining_message_count = 0 if quiet else _MAX_LOGGED_SPELLINGS

    def merge_spellings(self, label_lists: list[list[str] | None]) -> list[list[str] | None]:
        counts = Counter(chain.from_iterable(filter(None, label_lists)))
        new_labels = [label for label in counts if label not in self._spellings]
        for label in sorted(new_labels, key=lambda label: (label != label.strip(), -counts[label], _is_unusual(label))):
            spelling = self._spellings[label] = self._spellings_by_key.setdefault(_fold_label(label), label)
            if spelling != label and self._remaining_message_count:
                self._remaining_message_count -= 1
                logger.info(f"The label {label!r} is read as {spelling!r}.")
        for marker in () if self._quiet else sorted(_MISSING_VALUE_MARKERS.intersection(new_labels)):
            logger.warning(
                f"{marker!r} is read as a label. If it means that a row is not coded yet, blank those cells."
            )
        if all(self._spellings[label] == label for label in counts):
            return label_lists
        return [labels and list(dict.fromkeys(self._spellings[label] for label in labels)) for labels in label_lists]


def _fold_label(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")


def _is_unusual(label: str) -> bool:
    """Breaks a tie between spellings."""
    return label.isupper() or label.endswith(".") or not unicodedata.is_normalized("NFKC", label)
