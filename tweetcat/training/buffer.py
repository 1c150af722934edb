"""The bounded buffer of posts on which models are fitted."""

from collections import Counter, OrderedDict, deque
from collections.abc import Iterable, Sequence
from itertools import chain

import msgspec

from tweetcat.records import Post
from tweetcat.text.copies import copy_keys

#: Texts are truncated to this length, which bounds the size of a full buffer.
MAX_CHARACTERS = 2_000

_HISTORY_LENGTH = 1_000
_MIN_AUTHOR_QUOTA = 50
#: This many rejections advance the history by one slot. At 1, a burst of 1,000 posts would reset the guard.
_REJECTIONS_PER_SLOT = 10
#: One in this many entries is archived instead of evicted, so that a topic outlasts a period without posts.
_ARCHIVE_INTERVAL = 8

#: Posts with their sequence numbers, oldest first.
NumberedPosts = Sequence[tuple[int, Post]]


class FloodGuard:
    """Limits each author to 5% of the recent posts or, where authors are few, to twice an even share.

    It ignores `created_at`, which the sender controls. Rejected posts advance the history too, so the limit lapses
    once an author is the only one left on the feed.
    """

    def __init__(self) -> None:
        #: Author ids. A slot that rejections filled holds `UNSET`.
        self._history: deque[str | msgspec.UnsetType | None] = deque()
        self._post_counts: Counter[str | None] = Counter()
        self._rejection_count = 0

    def admit(self, author_id: str | None) -> bool:
        """Return whether a post is within its author's quota, and record the outcome."""
        count = self._post_counts.get(author_id, 0)
        if count < _MIN_AUTHOR_QUOTA or author_id is None or count < 2 * _HISTORY_LENGTH // len(self._post_counts):
            self.record(author_id)
            return True
        self._rejection_count += 1
        if self._rejection_count % _REJECTIONS_PER_SLOT == 0:
            self._append_slot(msgspec.UNSET)
        return False

    def record(self, author_id: str | None) -> None:
        self._post_counts[author_id] += 1
        self._append_slot(author_id)

    def _append_slot(self, author_id: str | msgspec.UnsetType | None) -> None:
        self._history.append(author_id)
        if len(self._history) > _HISTORY_LENGTH and (expired := self._history.popleft()) is not msgspec.UNSET:
            self._post_counts[expired] -= 1
            if not self._post_counts[expired]:
                del self._post_counts[expired]


class _Entry(msgspec.Struct, gc=False):
    number: int
    post: Post
    copy_key: int


class PostBuffer:
    """The latest `capacity` posts and up to `archive_capacity` earlier ones, without copies or floods."""

    def __init__(self, capacity: int, archive_capacity: int = 0, saved_posts: NumberedPosts = ()) -> None:
        self._capacity, self._archive_capacity = capacity, archive_capacity
        self._recent: OrderedDict[str, _Entry] = OrderedDict()
        self._archive: OrderedDict[str, _Entry] = OrderedDict()
        self._copy_keys: set[int] = set()
        self._guard = FloodGuard()
        self._last_number = 0
        #: By sequence number, the added posts, and None for the removed ones. The caller clears it after saving.
        self.unsaved_changes: dict[int, Post | None] = {}
        #: The number of rejected posts, by reason. The caller clears it after reporting.
        self.drop_counts: Counter[str] = Counter()
        self._load(saved_posts)

    def __len__(self) -> int:
        return len(self._archive) + len(self._recent)

    def __contains__(self, post_id: str) -> bool:
        return post_id in self._recent or post_id in self._archive

    def get_posts(self) -> list[Post]:
        """Return the posts, oldest first."""
        return [entry.post for entry in chain(self._archive.values(), self._recent.values())]

    def add(self, posts: Sequence[Post]) -> list[Post]:
        """Return the posts that were admitted, truncated."""
        posts, admitted = list(map(truncate_post, posts)), []
        for post, copy_key in zip(posts, compute_copy_keys(posts), strict=True):
            if copy_key in self._copy_keys or post.id in self:
                self.drop_counts["copy"] += 1
            elif not self._guard.admit(post.author_id):
                self.drop_counts["flood"] += 1
            else:
                self._append(_Entry(self._last_number + 1, post, copy_key), _ARCHIVE_INTERVAL)
                admitted.append(post)
        return admitted

    def replace_all(self, posts: Sequence[Post]) -> None:
        """Replace the contents by `posts`, which must have no copies. The flood guard does not apply."""
        self.remove([*self._archive, *self._recent])
        numbered_posts = list(enumerate(posts, self._last_number + 1))
        self.unsaved_changes.update(numbered_posts)
        self._load(numbered_posts)

    def remove(self, post_ids: Iterable[str]) -> list[Post]:
        """Remove these posts, and return those that the buffer held."""
        entries = [self._recent.pop(post_id, None) or self._archive.pop(post_id, None) for post_id in post_ids]
        for entry in filter(None, entries):
            self._discard(entry)
        return [entry.post for entry in entries if entry]

    def _load(self, numbered_posts: NumberedPosts) -> None:
        keys = compute_copy_keys([post for _, post in numbered_posts])
        for (number, post), copy_key in zip(numbered_posts, keys, strict=True):
            self._guard.record(post.author_id)
            self._append(_Entry(number, post, copy_key), archive_interval=1, is_new=False)

    def _append(self, entry: _Entry, archive_interval: int, is_new: bool = True) -> None:
        self._recent[entry.post.id] = entry
        self._copy_keys.add(entry.copy_key)
        self._last_number = entry.number
        if is_new:
            self.unsaved_changes[entry.number] = entry.post
        if len(self._recent) > self._capacity:
            post_id, oldest = self._recent.popitem(last=False)
            if oldest.number % archive_interval:
                self._discard(oldest)
            else:
                self._archive[post_id] = oldest
        if len(self._archive) > self._archive_capacity:
            self._discard(self._archive.popitem(last=False)[1])

    def _discard(self, entry: _Entry) -> None:
        self._copy_keys.discard(entry.copy_key)
        if self.unsaved_changes.pop(entry.number, None) is None:
            self.unsaved_changes[entry.number] = None


def compute_copy_keys(posts: Sequence[Post]) -> list[int]:
    return copy_keys([post.text for post in posts]).tolist() if posts else []


def truncate_post(post: Post) -> Post:
    return msgspec.structs.replace(post, text=post.text[:MAX_CHARACTERS]) if len(post.text) > MAX_CHARACTERS else post
