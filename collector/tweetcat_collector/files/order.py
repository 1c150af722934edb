"""The order in which to collect files, so that a model learns from the oldest posts first."""

import statistics
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

from tweetcat.errors import InputError
from tweetcat_collector.files.stored import StoredFile

_SAMPLE_LINES, _SAMPLE_CHUNKS = 250, 2


@dataclass(frozen=True)
class TimeSample:
    """Statistics of `created_at` over a file's first unread posts."""

    median: float
    newest_first: bool


#: Files to merge in time order, and whether each is newest first.
SortedGroup = dict[StoredFile, bool]


def sort_inputs(inputs: Sequence[StoredFile | Path]) -> list[StoredFile | Path | SortedGroup]:
    """Sort the files that have timestamps by time. The other files, and pipes, keep their indices.

    If any file is newest first, all that have timestamps become one group, since such files often overlap: each may be
    one account's timeline.
    """
    samples = {file: sample for file in inputs if isinstance(file, StoredFile) and (sample := _sample_times(file))}
    sorted_files = sorted(samples, key=lambda file: samples[file].median)
    replacements: list[StoredFile | SortedGroup] = list(sorted_files)
    if any(sample.newest_first or file.checkpoint.sorted_count for file, sample in samples.items()):
        replacements = [{file: samples[file].newest_first for file in sorted_files}]
    replacement_iterator = iter(replacements)
    return [
        source
        for file in inputs
        if (source := next(replacement_iterator, None) if file in samples else file) is not None
    ]


def _sample_times(file: StoredFile) -> TimeSample | None:
    times: list[float] = []
    if not file.checkpoint.finished:
        with suppress(InputError):  # It is raised again when the file is collected.
            for chunk in islice(
                file.read(file.checkpoint.item_count, chunk_size=_SAMPLE_LINES, quiet=True), _SAMPLE_CHUNKS
            ):
                times += [post.created_at.timestamp() for post in chunk.posts if post.created_at]
    if not times:
        return None
    is_decrease = [later < earlier for earlier, later in pairwise(times) if later != earlier]
    # In a capture of a live feed, about half of the consecutive timestamps decrease slightly.
    return TimeSample(statistics.median(times), newest_first=3 * sum(is_decrease) > 2 * len(is_decrease))
