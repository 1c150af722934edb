"""The registry of sources: everything that `--source` accepts, and how each differs from the others."""

import pkgutil
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class SourceSpec:
    #: `module:name` of the feed: a `LiveFeed` subclass, or the path of a bundled file.
    feed: str
    #: False where the author's app sets a post's language, which is then checked against the text.
    trust_declared_language: bool = True

    def load(self) -> Any:
        """Import the feed. This is done on demand, so that a command loads only the client that it uses."""
        return pkgutil.resolve_name(self.feed)


#: To add a feed, write its module in the collector and add a line here.
SOURCES = {
    "x": SourceSpec("tweetcat_collector.x.feed:XFeed"),
    "bluesky": SourceSpec("tweetcat_collector.bluesky.feed:BlueskyFeed", trust_declared_language=False),
    "sample": SourceSpec("tweetcat_collector.sample:SAMPLE"),
}
