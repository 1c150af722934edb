"""The Python call that reads files into posts."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tweetcat.io.files.batches import read_files
from tweetcat.io.files.discovery import find_files
from tweetcat.io.language.filter import set_declared_languages
from tweetcat.io.sources.builder import ParsedChunk
from tweetcat.io.sources.options import ReadOptions
from tweetcat.records import Post

PathName = str | os.PathLike[str]


def read_posts(
    paths: PathName | Iterable[PathName], *, keep_columns: str | Iterable[str] = (), **options: Any
) -> Iterator[Post]:
    """Return an iterator over every post in files or directories of any supported format, in order and unfiltered.

    `keep_columns` names the columns to carry in `Post.fields`: a list, `"a,b"` or `"*"`. `options` are the commands'
    other flags for input, such as `text_column`, `id_column`, `day_first`, `sheet` and `encoding`. A broken line is
    logged and skipped. Raises `InputError` if a file is missing or unreadable, or if there is no post.
    """
    files = find_files(map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths))
    names = map(str.strip, keep_columns.split(",")) if isinstance(keep_columns, str) else keep_columns
    return _iter_posts(
        read_files(files, ReadOptions(keep_columns=tuple(filter(None, names)), **options), progress=False)
    )


def _iter_posts(chunks: Iterator[ParsedChunk]) -> Iterator[Post]:
    for chunk in chunks:
        set_declared_languages(chunk.posts, chunk.languages)
        yield from chunk.posts
