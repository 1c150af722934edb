"""Import verdicts into the log."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from tweetcat.control.feedback.deletions import find_deleted_verdicts
from tweetcat.control.feedback.exporting import select_latest_verdicts
from tweetcat.control.feedback.rows import assign_post_ids, remove_partial_negatives, resolve_names
from tweetcat.control.feedback.store import FeedbackStore
from tweetcat.control.feedback.verdicts import PERSON, Feedback, Verdict
from tweetcat.log import Log
from tweetcat.settings.categories import Definition

#: Exported times are rounded, so times that differ by less than this are equal.
_TIME_TOLERANCE_SECONDS = 0.001


class ImportSummary(NamedTuple):
    added: int
    skipped: Counter[str]
    created: list[str]


def import_verdicts(
    log: Log, verdicts: Sequence[Verdict], configured: Mapping[str, Definition] | None = None
) -> ImportSummary:
    """The import is idempotent, so an interrupted one can be repeated."""
    with FeedbackStore(log, configured=configured) as store:
        feedback = store.refresh()
        given_rows = [verdict for verdict in verdicts if verdict.annotator == PERSON]
        whole_rows = [remove_partial_negatives(row, feedback.categories) for row in given_rows]
        rows = assign_post_ids(resolve_names(whole_rows, feedback.categories), feedback.verdicts.values())
        rows_by_key = {str(index): row for index, row in enumerate(rows)}
        deleted_rows = [rows_by_key.pop(key) for key in find_deleted_verdicts(log, rows_by_key)]
        new_verdicts, skipped = _select_new(list(rows_by_key.values()), feedback)
        skipped["the post has been deleted"] = _count_labels(deleted_rows)
        skipped["a no for only part of a merged category"] = _count_labels(given_rows) - _count_labels(whole_rows)
        skipped["an LLM's answer"] = _count_labels(verdicts) - _count_labels(given_rows)
        created = store.create_categories(
            sorted({name for verdict in new_verdicts for name, is_about in verdict.labels.items() if is_about})
        )
        return ImportSummary(len(store.add(new_verdicts)), +skipped, created)


def _count_labels(verdicts: Sequence[Verdict]) -> int:
    return sum(len(verdict.labels) for verdict in verdicts)


def _select_new(verdicts: Sequence[Verdict], feedback: Feedback) -> tuple[list[Verdict], Counter[str]]:
    """Return the verdicts that change something, one per post and category, and the number skipped by reason."""
    sorted_verdicts = sorted(verdicts, key=lambda verdict: verdict.at or math.inf)
    imported = select_latest_verdicts(sorted_verdicts)
    stored = select_latest_verdicts(feedback.verdicts.values())
    new_verdicts, skipped = [], Counter({"repeated in the input": _count_labels(verdicts) - len(imported)})
    for key, verdict in imported.items():
        previous = stored.get(key)
        if previous is None:
            new_verdicts.append(verdict)
        elif previous.labels == verdict.labels and (previous.draw or not verdict.draw):
            skipped["already stored"] += 1
        elif 0 < verdict.at < previous.at - _TIME_TOLERANCE_SECONDS:
            skipped["overruled by a later verdict"] += 1
        else:  # It may be an exported row that was edited, so it gets a new timestamp.
            new_verdicts.append(msgspec.structs.replace(verdict, at=0))
    return new_verdicts, skipped
