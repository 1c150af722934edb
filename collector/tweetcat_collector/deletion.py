"""Deletions that a user asks for, since X's stream sends none."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from tweetcat.errors import InputError
from tweetcat.io.sources import parse_lines
from tweetcat.records import Deletion
from tweetcat_collector.lines import read_numbered_lines

_FILE_NAME = re.compile(r"-|(?!at://).*\.(jsonl?|ndjson|txt|csv|gz|bz2|xz|zst)", re.IGNORECASE)
_NON_ID = re.compile(r""".*[\s,;"].*|'.*|\d+\.0+|\d\.\d+e\+?\d+|https?://.*|.{1000,}|""", re.IGNORECASE | re.DOTALL)


def read_requested_deletions(arguments: Sequence[str], authors: bool) -> list[Deletion]:
    """Return a deletion for each post, or with `authors` each author, that the ids and files in `arguments` name."""
    ids = dict.fromkeys(target_id for argument in arguments for target_id in _read_ids(argument))
    return [_make_deletion(target_id, authors) for target_id in ids]


def _read_ids(argument: str) -> Iterator[str]:
    if not _FILE_NAME.fullmatch(argument) and not os.path.isfile(argument):  # noqa: PTH113  Path's raises on long ids.
        yield _validate_id(argument, "")
        return
    for location, line in read_numbered_lines(Path(argument)):
        if not line.startswith(b"{"):
            yield _validate_id(line.decode(errors="replace"), f"{location}: ")
        elif (chunk := parse_lines([line], location)).posts or chunk.dead_letters:
            raise InputError(f"{location}: this is neither an id nor one of X's compliance results.")
        else:
            yield from (deletion.id for deletion in chunk.deletions if deletion.id)


def _validate_id(text: str, location: str) -> str:
    if _NON_ID.fullmatch(text) or not text.isprintable():
        raise InputError(
            f"{location}{text[:80]!r} is not an id. Give each id whole and by itself, as `tail` prints it."
        )
    return text


def _make_deletion(target_id: str, is_author: bool) -> Deletion:
    source = "bluesky" if target_id.startswith(("at://", "did:")) else "x" if target_id.isdecimal() else "file"
    if is_author:
        return Deletion(id=None, source=source, author_id=target_id, reason="requested")
    return Deletion(id=target_id, source=source, reason="requested")
