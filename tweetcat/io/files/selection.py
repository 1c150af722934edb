"""Selects the posts to learn from and to label: those in a requested language that have a hashtag."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import compress
from pathlib import Path

from tweetcat.errors import InsufficientDataError
from tweetcat.formatting import format_count
from tweetcat.io.files import ReadOptions, read_files
from tweetcat.io.language.filter import LanguageFilter
from tweetcat.io.sources.builder import NO_HASHTAG, ParsedChunk
from tweetcat.io.sources.chunks import Chunk
from tweetcat.io.sources.ids import has_table_id
from tweetcat.records import Post
from tweetcat.settings import Settings

logger = logging.getLogger(__name__)


class Selector:
    def __init__(self, settings: Settings) -> None:
        self._keep_untagged = settings.keep_untagged
        self._language_filter = LanguageFilter(settings.language, settings.detector)
        #: The number of dropped posts by reason: "no hashtag", "other language" or "unknown language".
        self.dropped: Counter[str] = Counter()

    def select_posts(self, chunk: Chunk) -> list[Post]:
        posts, declarations = chunk.posts, chunk.languages
        if not self._keep_untagged:  # This runs first, since it avoids most language detection.
            hashtags = [post.hashtags for post in posts]
            posts, declarations = list(compress(posts, hashtags)), list(compress(declarations, hashtags))
        results = self._language_filter.accepts(posts, declarations)
        self.dropped += Counter(
            {
                NO_HASHTAG: len(chunk.posts) - len(posts),
                "other language": results.count(False),
                "unknown language": results.count(None),
            }
        )
        return list(compress(posts, results))


def read_selected_posts(
    paths: Iterable[str | Path], settings: Settings, options: ReadOptions | None = None
) -> Iterator[list[Post]]:
    """Yield the posts that the collector would keep, deduplicated. Raises `InsufficientDataError` if there are none."""
    selector = Selector(settings)
    seen_ids: set[str] = set()
    post_count = 0
    for chunk in read_files(paths, options or ReadOptions()):
        selected = selector.select_posts(chunk)
        posts = _filter_unseen_posts(selected, chunk, seen_ids)
        selector.dropped += Counter({"repeated": len(selected) - len(posts)})
        post_count += len(posts)
        if posts:
            yield posts
    dropped = ", ".join(f"{count:,} {reason}" for reason, count in selector.dropped.most_common()) or "none"
    if not post_count:
        raise InsufficientDataError(
            f"No post is left to use (dropped: {dropped}). Check --language, or give --label-column."
        )
    logger.info(f"Kept {format_count(post_count, 'post')} (dropped: {dropped}).")


def _filter_unseen_posts(posts: list[Post], chunk: ParsedChunk, seen_ids: set[str]) -> list[Post]:
    """Return the posts not in `seen_ids`, and update it.

    Of an edited post's versions, only the first to arrive is kept. A local id identifies a row only with its text.
    """
    unseen_posts = []
    for post in posts:
        earlier_ids = chunk.earlier_ids.get(post.id, ())
        key = f"{post.id} {hash((post.text, post.created_at))}" if has_table_id(post, chunk) else post.id
        if key not in seen_ids and seen_ids.isdisjoint(earlier_ids):
            unseen_posts.append(post)
        seen_ids.add(key)
        seen_ids.update(earlier_ids)
    return unseen_posts
