"""The unit of input that a feed yields to the collector."""

from dataclasses import dataclass, field

from tweetcat.control.store import Changes
from tweetcat.io.sources.chunks import Chunk

#: The approximate number of a file's posts in one transaction.
STEP_POST_COUNT = 4096


@dataclass
class Step:
    """A chunk of input, and the state to commit with it.

    An idle feed yields empty steps, so that a stop is detected.
    """

    chunk: Chunk = field(default_factory=Chunk)
    state: Changes = field(default_factory=dict)
    #: Whether its posts are an archive, which workers label in rounds, as opposed to posts that were just written.
    is_backlog: bool = False
    #: Set by the commit: the number of its posts that passed the filter and were new to the log.
    stored_count: int = 0
    #: The ids of old posts that a live feed has sent again. They can update a stored post, but are not new posts.
    replayed_ids: set[str] = field(default_factory=set)

    def extend(self, other: "Step") -> None:
        self.chunk.posts += other.chunk.posts
        self.chunk.languages += other.chunk.languages
        self.chunk.deletions += other.chunk.deletions
        self.chunk.dead_letters += other.chunk.dead_letters
        self.chunk.skipped += other.chunk.skipped
        self.chunk.stored_bytes += other.chunk.stored_bytes
        self.state |= other.state
        self.replayed_ids |= other.replayed_ids
