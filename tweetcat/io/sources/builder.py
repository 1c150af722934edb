"""Builds a chunk one post at a time, and finds all its hashtags in one call at the end."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from tweetcat.io.sources.chunks import Chunk
from tweetcat.io.sources.errors import InvalidRecordError
from tweetcat.records import MAX_RECORD_BYTES, Post, encode, make_dead_letter

#: Reserves capacity in a record for the post's labels.
MAX_POST_BYTES = MAX_RECORD_BYTES * 3 // 4
#: A post with fewer characters is within that limit however it is escaped, so it need not be measured.
MAX_UNCHECKED_LENGTH = MAX_POST_BYTES // 16
NO_HASHTAG = "no hashtag"


@dataclass
class ParsedChunk(Chunk):
    #: The ids of the earlier versions of each edited post.
    earlier_ids: dict[str, list[str]] = field(default_factory=dict)
    #: With `digest_rows`, the digest of the cells of each row whose id was generated, by that id.
    cell_digests: dict[str, int] = field(default_factory=dict)
    #: Whether any post is a plain row, as opposed to a feed's message.
    has_rows: bool = False


def find_hashtags(texts: list[str]) -> list[tuple[str, ...]]:
    from tweetcat.text.hashtags import extract_hashtags  # Numba is too slow to import for `--help`.

    return extract_hashtags(texts)


def _fold_tags(tags: Iterable[str]) -> tuple[str, ...]:
    from tweetcat.records import fold_tag

    return tuple(filter(None, dict.fromkeys(map(fold_tag, tags))))


class ChunkBuilder:
    def __init__(self, origin: str) -> None:
        self.chunk = ParsedChunk()
        self._origin = origin
        self._pending_posts: list[Post] = []
        self._search_texts: list[str] = []

    def add(self, post: Post, language: str | None, search_text: str | None) -> None:
        """Add a post. Its hashtags are those that it declares, and those in `search_text`."""
        size = len(post.text) + len(post.id) + len(post.author_id or "")
        if post.hashtags:
            post.hashtags = _fold_tags(post.hashtags)
            size += sum(map(len, post.hashtags))
        if size > MAX_UNCHECKED_LENGTH or post.content_labels or post.fields:
            check_post_size(post, search_text)
        self.chunk.posts.append(post)
        self.chunk.languages.append(language)
        if search_text:
            self._pending_posts.append(post)
            self._search_texts.append(search_text)

    def truncate(self, post_count: int) -> None:
        """Remove the posts after the first `post_count`."""
        for entries in (self.chunk.posts, self.chunk.languages, self.chunk.labels, self.chunk.rows):
            del entries[post_count:]

    def skip(self, reason: str) -> None:
        self.chunk.skipped[reason] += 1

    def reject(self, raw: bytes, reason: str, line: int | None) -> None:
        self.chunk.dead_letters.append(make_dead_letter(raw, reason, file=self._origin, line=line))

    def finish(self) -> ParsedChunk:
        if self._search_texts:
            for post, hashtags in zip(self._pending_posts, find_hashtags(self._search_texts), strict=True):
                post.hashtags = tuple(dict.fromkeys(hashtags + post.hashtags)) if post.hashtags else hashtags
        return self.chunk


def check_post_size(post: Post, search_text: str | None) -> None:
    size = len(encode(post))
    if search_text and size <= MAX_POST_BYTES:
        size += len(encode(find_hashtags([search_text])))
    if size > MAX_POST_BYTES:
        raise InvalidRecordError(f"the post is too large: {size:,} bytes, and the limit is {MAX_POST_BYTES:,}")
