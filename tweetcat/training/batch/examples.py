"""Files as examples to learn from: the labelled rows, a sample of the others, and the named categories."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path

from tweetcat.errors import InsufficientDataError
from tweetcat.formatting import format_count
from tweetcat.io.files import ReadOptions, read_files
from tweetcat.io.files.selection import read_selected_posts
from tweetcat.io.sources.chunks import Chunk
from tweetcat.models import Examples
from tweetcat.settings import Settings
from tweetcat.training.batch.spool import PostSpool
from tweetcat.training.fitting import build_examples
from tweetcat.training.sample import PostSample

logger = logging.getLogger(__name__)


def read_examples(
    paths: Sequence[str | Path],
    options: ReadOptions,
    settings: Settings,
    on_chunk: Callable[[Chunk], None] = lambda _: None,
) -> Examples:
    """With a label column, every row is read and the blank ones are unlabelled. Without, all are unlabelled."""
    pool = PostSample(settings.seed)
    if not options.label_column:
        pool.extend(chain.from_iterable(read_selected_posts(paths, replace(settings, keep_untagged=True), options)))
        return build_examples(settings, pool.get_posts())

    @cache  # So rows with the same codes share one list.
    def select_labels(*codes: str) -> list[str]:
        return [code for code in codes if not settings.named_only or code in settings.categories]

    spool, labels = PostSpool(), []
    for chunk in read_files(paths, replace(options, known_labels=(*options.known_labels, *settings.categories))):
        on_chunk(chunk)
        rows = list(zip(chunk.posts, chunk.labels, strict=True))
        pool.extend(post for post, codes in rows if codes is None)
        spool.extend(post for post, codes in rows if codes is not None)
        labels += [select_labels(*codes) for _, codes in rows if codes is not None]
    if not spool and not settings.categories:
        raise InsufficientDataError(
            f"No row has a label in {options.label_column!r}. Check --label-column, or name [categories]."
        )
    if pool.seen_count:
        logger.info(f"Read {format_count(len(spool), 'coded row')}, and {pool.seen_count:,} not coded yet.")
    return build_examples(settings, pool.get_posts(), posts=spool.get_posts(), labels=labels)
