"""Read files as rows with a cell and, where annotators assigned them, codes."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tweetcat.errors import InputError
from tweetcat.formatting import format_count
from tweetcat.io.files import ReadOptions, read_files
from tweetcat.io.sources.chunks import LABELING_BATCH_SIZE
from tweetcat.io.sources.review_marks import get_review_mark, is_review_biased
from tweetcat.trends.breakdown import Breakdown, CellAssigner
from tweetcat.trends.rows import GroupedPost

logger = logging.getLogger(__name__)


def read_coded_sample(
    files: Sequence[Path], options: ReadOptions, breakdown: Breakdown
) -> tuple[list[GroupedPost], bool]:
    """Return the coded rows that can be a random sample, and the `ignore_reviews` for `read_grouped_posts`.

    People mostly check the rows that `classify` marked. Those are the hardest, and would bias the correction.
    """
    coded_rows: list[GroupedPost] = []
    mark_counts: Counter[bool | None] = Counter()
    for rows in read_grouped_posts(files, replace(options, quiet=True), breakdown):
        coded_rows += [row for row in rows if row.codes is not None]
        mark_counts.update(row.is_marked for row in rows if row.cell)
    marks = [row.is_marked for row in coded_rows if row.cell and row.is_marked is not None]
    if not is_review_biased(marks, mark_counts):
        return coded_rows, False
    logger.warning(
        f"The {format_count(len(marks), 'row')} coded after `classify` favour those that it marked, "
        "so they are no random sample and do not correct the model."
    )
    return [row for row in coded_rows if row.is_marked is None], True


def read_grouped_posts(
    files: Sequence[Path], options: ReadOptions, breakdown: Breakdown, ignore_reviews: bool = False
) -> Iterator[list[GroupedPost]]:
    """Yield batches of the rows that are coded or in the time range. Duplicates from overlapping files are skipped.

    With `ignore_reviews`, a row that a person coded after `classify` counts as not coded.
    """
    keep_rows = bool(options.label_column)
    options = replace(options, keep_columns=breakdown.columns, keep_rows=keep_rows, chunk_size=LABELING_BATCH_SIZE)
    assigner = CellAssigner(breakdown)
    dated_count = undated_count = duplicate_count = 0
    for chunk in read_files(files, options, distinct=True):
        rows = []
        codes = chunk.labels or [None] * len(chunk.posts)
        cells = assigner.assign(chunk.posts, chunk.table.aliases)
        marks = list(map(get_review_mark, chunk.rows)) or [None] * len(chunk.posts)
        for post, cell, post_codes, is_marked in zip(chunk.posts, cells, codes, marks, strict=True):
            if post.created_at is None and breakdown.requires_time:
                undated_count += 1
                continue
            dated_count += 1
            if ignore_reviews and is_marked is not None:
                post_codes = None
            if cell or post_codes is not None:
                rows.append(GroupedPost(post, cell, post_codes, is_marked))
        duplicate_count += chunk.skipped["repeated"]
        if rows:
            yield rows
    if undated_count and not dated_count:
        raise InputError("The posts have no times. Name their --time-column, or give --by COLUMN or --by all.")
    if dated_count:
        assigner.check_columns("Give --by day, week, month, all or a column.")
    for count, reason in ((undated_count, "with no time"), (duplicate_count, "that came before")):
        if count and not options.quiet:
            logger.warning("Left out %s %s.", format_count(count, "post"), reason)
