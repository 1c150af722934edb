"""Ids for rows that have none, and for rows whose own id is only unique within their table."""

import hashlib
import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import count
from pathlib import PurePath

from tweetcat.io.sources.builder import ParsedChunk
from tweetcat.io.sources.cells import Row, as_text
from tweetcat.records import Post

_PLATFORMS = frozenset(("bluesky", "mastodon", "reddit", "tiktok", "youtube"))
_GENERATED_ID = re.compile(r"[0-9a-f]{16}-\d+\+*")
_UUID = "[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){4}[0-9a-fA-F]{8}"
#: A snowflake id, a URI, a UUID, or an id from `RowIds`.
_GLOBAL_ID = re.compile(rf"\d{{15,}}\+*|\w+://.*|{_UUID}|{_GENERATED_ID.pattern}")
#: X's ids have had at least this many digits since 2008.
_MIN_X_ID_LENGTH = 10
_MAX_LOCAL_ID_LENGTH = 128
_MAX_FILE_NAME_LENGTH = 64


def is_generated_id(post_id: str) -> bool:
    """Return whether `RowIds` made this id, for a row that had none."""
    return bool(_GENERATED_ID.fullmatch(post_id))


def is_local_id(post: Post) -> bool:
    """Return whether another table could use this post's id for a different row.

    >>> is_local_id(Post(id="17", text="")), is_local_id(Post(id="1512000000000000001", text=""))
    (True, False)
    """
    if post.source in _PLATFORMS or (post.source == "x" and len(post.id) >= _MIN_X_ID_LENGTH and post.id.isdigit()):
        return False
    return len(post.id) <= _MAX_LOCAL_ID_LENGTH and not _GLOBAL_ID.fullmatch(post.id)


def has_table_id(post: Post, chunk: ParsedChunk) -> bool:
    """Return whether a post's id is local. A message from X, which names its author, has X's id however short."""
    return not (post.source == "x" and post.author_id and not chunk.has_rows) and is_local_id(post)


def iter_candidate_ids(row_id: str, file_name: str) -> Iterator[str]:
    """Yield the ids under which a row may be stored, in order of preference and without end.

    >>> from itertools import islice
    >>> list(islice(iter_candidate_ids("1", "exports/feb 2024.csv"), 3))
    ['1', 'feb_2024.csv:1', 'feb_2024.csv~2:1']
    """
    yield row_id
    for number in count(1):
        yield make_scoped_id(row_id, file_name, number)


def make_scoped_id(row_id: str, file_name: str, number: int) -> str:
    """Return the id of a row whose own id is taken. `number` counts the files of this name from 1."""
    name = re.sub(r"[^\w.-]", "_", PurePath(file_name).name)[-_MAX_FILE_NAME_LENGTH:]
    return f"{name}:{row_id}" if number == 1 else f"{name}~{number}:{row_id}"


def compute_digest(text: str) -> int:
    """Return a signed 64-bit digest, which is the same in every run."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "big", signed=True)


class RowIds:
    """Makes each id from a seed, the row's number and the row's cells.

    The seed distinguishes equal rows of different files. With the same seed, a row keeps its id when its file grows or
    another row is edited. A pipe has no seed, so its ids depend on all the preceding rows.
    """

    def __init__(self, seed: Callable[[], str] | None = None, numbered_rows: int = 0) -> None:
        """`seed` is called only if a row needs an id. The first `numbered_rows` get the ids of release 0.1.0."""
        self._seed = cache(seed) if seed else None
        self._numbered_rows = numbered_rows
        self._digest = ""
        self._number = self._index = 0

    def make_id(self, number: int, row: Row) -> str:
        if self._seed and number <= self._numbered_rows:
            return f"{self._seed()}-{number}"
        # One line of JSON can be a page of many rows.
        self._index = self._index + 1 if number == self._number else 0
        self._number = number
        seed = self._seed() if self._seed else self._digest
        content = "\0".join([seed, str(self._index), *map(as_text, row.values())])
        self._digest = hashlib.blake2b(content.encode(), digest_size=8).hexdigest()
        return f"{self._digest}-{number}"
