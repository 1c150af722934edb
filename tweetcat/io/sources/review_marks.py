"""The columns by which a table that `classify` wrote records which rows it marked to be checked."""

from collections import Counter
from collections.abc import Sequence

from tweetcat.io.sources.cells import Row, as_text
from tweetcat.io.sources.labels import PREFIX

#: Reviewed rows count as selected if a random sample would hold as many marked ones with less than this probability.
_MAX_SELECTION_P_VALUE = 0.01


def get_review_mark(row: Row) -> bool | None:
    """Return whether `classify` marked a row of its output to be checked, or None if it never coded that row."""
    if review := as_text(row.get(PREFIX + "reviewed")):
        return review == "marked"
    return row.get(PREFIX + "check") == "yes" if as_text(row.get(PREFIX + "confidence")) else None


def is_review_biased(reviewed_marks: Sequence[bool], mark_counts: Counter[bool | None]) -> bool:
    """Return whether the rows that people coded after `classify` favour those that it marked, which are the hardest.

    `reviewed_marks` has the marks of those rows, and `mark_counts` counts the marks of all rows.
    """
    if not any(reviewed_marks):
        return False
    from scipy.special import bdtrc  # It is slow to import, and `classify` does not need it.

    marked_fraction = mark_counts[True] / (mark_counts[True] + mark_counts[False])
    return bool(bdtrc(sum(reviewed_marks) - 1, len(reviewed_marks), marked_fraction) < _MAX_SELECTION_P_VALUE)
