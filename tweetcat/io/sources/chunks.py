"""The batch that every reader, of a file or a live feed, returns."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from tweetcat.io.sources.columns import TableLayout
from tweetcat.records import DeadLetter, Deletion, Post

#: A batch of this size stays in the CPU cache between steps, which saves a fifth of the time.
LABELING_BATCH_SIZE = 1024


@dataclass
class Chunk:
    """A batch of input, unfiltered and in order.

    `languages` has one entry for each post, as do `labels` and `rows` when they are asked for.
    """

    posts: list[Post] = field(default_factory=list)
    #: The language that the feed declares, if any. Several are joined with commas.
    languages: list[str | None] = field(default_factory=list)
    #: None is "not coded yet", and an empty list is "none".
    labels: list[list[str] | None] = field(default_factory=list)
    #: A table's own cells, by column name.
    rows: list[dict[str, Any]] = field(default_factory=list)
    #: The layout of the table that `rows` come from.
    table: TableLayout = field(default_factory=TableLayout)
    #: The display name of the file or feed.
    origin: str = ""
    #: The columns of the file's first row that no post carries.
    omitted_columns: tuple[str, ...] = ()
    deletions: list[Deletion] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    #: Well-formed input that is not a post, such as a notice, counted by reason.
    skipped: Counter[str] = field(default_factory=Counter)
    #: The number of lines or rows that a later run can skip, once this chunk is processed.
    position: int = 0
    #: The file ends inside this chunk's last line, which may be partially written. `position` excludes that line.
    unterminated: bool = False
    #: Bytes of the stored file that were read for this chunk, for progress bars.
    stored_bytes: int = 0
