"""Hashtags that only deleted posts had. They are stored by digest, so that no record of an erasure spells them.

A deleted post's hashtags become candidates. `tweetcat.control.redaction` finds those that no post in the log has,
erases them from the log, and publishes them. Each service that holds labels or counts follows those publications.
"""

import hashlib
import math
import secrets
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

from tweetcat.control.store import TEXT_CODEC, StoredMap, StoredValue, make_json_codec, write_changes
from tweetcat.log import Log
from tweetcat.records import Post

#: By digest, a token that changes whenever another post with the hashtag is deleted.
CANDIDATE_HASHTAGS = StoredMap("erased-hashtags/candidates/", TEXT_CODEC)
#: The digests of each publication, by its position, which is its time in Unix microseconds.
_PUBLICATIONS = StoredMap("erased-hashtags/publications/", make_json_codec(list[str]))
LAST_PUBLICATION = StoredValue("erased-hashtags/last", make_json_codec(int))
_MAX_PUBLICATIONS = 2_000


@dataclass(frozen=True)
class ErasedHashtags:
    #: By digest, the position of its latest publication.
    positions: Mapping[str, int]

    def select(self, names: Iterable[str], erased_after: float = -math.inf) -> set[str]:
        """Return those of `names` that were erased after the Unix time `erased_after`."""
        return {name for name in names if self.positions.get(hash_hashtag(name), -math.inf) > erased_after * 1e6}

    @property
    def last_position(self) -> int:
        return max(self.positions.values())


class ErasedHashtagsFollower:
    """For counts in memory. Create it before loading them from the log, where earlier erasures have been applied."""

    def __init__(self, log: Log) -> None:
        self._log, self.position = log, LAST_PUBLICATION.read(log) or 0

    def poll(self) -> ErasedHashtags | None:
        if erased := read_erased_hashtags(self._log, self.position):
            self.position = erased.last_position
        return erased


@lru_cache(maxsize=1 << 15)
def hash_hashtag(name: str) -> str:
    return hashlib.blake2b(name.encode(), digest_size=8).hexdigest()


def add_candidate_hashtags(log: Log, deleted_posts: Iterable[Post]) -> None:
    if digests := {hash_hashtag(name) for post in deleted_posts for name in post.hashtags}:
        write_changes(log, CANDIDATE_HASHTAGS.encode(dict.fromkeys(digests, secrets.token_hex(4))))


def publish_erased_hashtags(log: Log, digests: Collection[str]) -> ErasedHashtags:
    position = max(time.time_ns() // 1000, (LAST_PUBLICATION.read(log) or 0) + 1)
    expired_keys = list(_PUBLICATIONS.read(log))[: 1 - _MAX_PUBLICATIONS]
    changes = _PUBLICATIONS.encode({str(position): sorted(digests), **dict.fromkeys(expired_keys)})
    write_changes(log, changes | LAST_PUBLICATION.encode(position))
    return ErasedHashtags(dict.fromkeys(digests, position))


def read_erased_hashtags(log: Log, after_position: int) -> ErasedHashtags | None:
    """Return the hashtags of the publications after `after_position`, or None if there is none."""
    if (LAST_PUBLICATION.read(log) or 0) <= after_position:
        return None
    publications = ((int(key), digests) for key, digests in _PUBLICATIONS.read(log).items())
    return ErasedHashtags(
        {digest: position for position, digests in publications if position > after_position for digest in digests}
    )
