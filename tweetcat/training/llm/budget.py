"""The limit on the posts that are sent. A request is charged before it is sent, so a kill cannot lose the charge."""

import math
from collections.abc import Collection
from typing import Self

from tweetcat.control.llm.usage import Usage
from tweetcat.control.store import StoredValue
from tweetcat.log import Log


class Budget:
    """A daily budget counts every post. That of files counts them for each definition, so an edit can ask again."""

    def __init__(self, log: Log, ledger: StoredValue[Usage], limit: int, is_daily: bool = False) -> None:
        self._log, self._ledger, self.limit, self.is_daily = log, ledger, limit, is_daily
        #: The part of `limit` that new posts may have used by now. The rest is for later posts, and for edits.
        self.new_post_limit = limit

    def release_share(self, share: float) -> Self:
        self.new_post_limit = math.ceil(self.limit * share)
        return self

    def read_usage(self) -> Usage:
        return self._ledger.read(self._log) or Usage()

    def count_used(self, digests: Collection[str]) -> int:
        usage = self.read_usage()
        if self.is_daily:
            return usage.posts
        return max((usage.posts_by_definition.get(digest, 0) for digest in digests), default=0)

    def charge_posts(self, post_count: int, digests: Collection[str]) -> None:
        """A negative `post_count` is a refund."""
        usage = self.read_usage()
        usage.posts += post_count
        for digest in () if self.is_daily else digests:
            usage.posts_by_definition[digest] = usage.posts_by_definition.get(digest, 0) + post_count
        self._ledger.write(self._log, usage)

    def add_tokens(self, prompt_tokens: int, completion_tokens: int) -> None:
        usage = self.read_usage()
        usage.prompt_tokens += prompt_tokens
        usage.completion_tokens += completion_tokens
        self._ledger.write(self._log, usage)
