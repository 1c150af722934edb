"""The only writer of the posts topic: filter, erase, and commit together with the feed's position."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from tweetcat.control.erasure import DeletionBatch, erase_from_log
from tweetcat.io.files.selection import Selector
from tweetcat.log import Log, Topic, Writer
from tweetcat.log.dead_letters import encode_letter
from tweetcat.records import Post, encode
from tweetcat.settings import Settings
from tweetcat_collector.bluesky.edits import resolve_edits
from tweetcat_collector.filters import FILTERS, Filter
from tweetcat_collector.steps import Step


@dataclass
class CollectionSummary:
    kept_count: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    deletion_count: int = 0
    dead_letter_count: int = 0
    #: Whether a signal stopped the collector before the end of its input.
    stopped: bool = False

    @property
    def read_count(self) -> int:
        return self.kept_count + self.dropped.total()

    def format_text(self, tail: str) -> str:
        """`tail` is the command that reads this log."""
        sentences = ["Stopped."] if self.stopped else []
        sentences.append(f"Kept {self.kept_count:,} of {self.read_count:,}." if self.read_count else "No new posts.")
        if self.dropped:
            reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.dropped.most_common())
            sentences.append(f"Dropped: {reasons}.")
        if self.deletion_count:
            sentences.append(f"Deletions: {self.deletion_count:,}.")
        if self.dead_letter_count:
            sentences.append(f"Dead letters: {self.dead_letter_count:,}; see `{tail} --topic {Topic.DEAD_LETTERS}`.")
        return " ".join(sentences)


class Intake:
    def __init__(
        self,
        log: Log,
        writer: Writer,
        settings: Settings,
        on_append: Callable[..., None] | None = None,
        is_live: bool = False,
    ) -> None:
        """`on_append` receives each append's counts of posts, dead letters and drops, like `Service.count`."""
        self._log, self._writer, self._on_append = log, writer, on_append
        self._is_live = is_live
        self.set_filter(settings)
        self.summary = CollectionSummary()

    def set_filter(self, settings: Settings) -> None:
        self._selector, self._filter = Selector(settings), Filter.from_settings(settings)

    def commit(self, step: Step, append_sizes: Iterator[int] | None = None) -> None:
        """Write `step` in one append, or in appends of `append_sizes`, returning early if that iterator ends.

        The state goes with the last append. After a crash the step is read again, and the log omits the posts that it
        already has. Erasure comes first for the same reason: it is idempotent, and must not be skipped.
        """
        resolve_edits(self._log, step, self._is_live)
        chunk, kept_before = step.chunk, self.summary.kept_count
        posts = self._selector.select_posts(chunk) if chunk.posts else []
        dropped = self._selector.dropped + chunk.skipped
        self._selector.dropped.clear()
        if chunk.deletions:
            deletions = DeletionBatch.from_deletions(chunk.deletions)
            erase_from_log(self._log, deletions)
            selected_count, posts = len(posts), [post for post in posts if not deletions.covers(post)]
            dropped["deleted"] += selected_count - len(posts)
        start = 0
        while append_sizes is not None and start < len(posts):
            if not (size := next(append_sizes, 0)):
                return
            if start + size >= len(posts):
                break
            self._append(posts[start : start + size], Step(is_backlog=step.is_backlog), Counter())
            start += size
        self._append(posts[start:], step, dropped)
        step.stored_count = self.summary.kept_count - kept_before

    def _append(self, posts: list[Post], step: Step, dropped: Counter[str]) -> None:
        deletions, dead_letters = step.chunk.deletions, step.chunk.dead_letters
        outputs: dict[Topic, list[tuple[str | None, bytes]]] = {
            Topic.POSTS: [(post.id, encode(post)) for post in posts],
            Topic.DELETIONS: [(deletion.id, encode(deletion)) for deletion in deletions],
            Topic.DEAD_LETTERS: [(None, encode_letter(letter)) for letter in dead_letters],
        }
        outputs = {topic: records for topic, records in outputs.items() if records}
        state = step.state | FILTERS.encode({letter.file: self._filter for letter in dead_letters if letter.file})
        duplicate_count = self._writer.append(outputs, state, is_backlog=step.is_backlog) if outputs or state else 0
        dropped += Counter(repeated=duplicate_count)
        self.summary.kept_count += len(posts) - duplicate_count
        self.summary.dropped += dropped
        self.summary.deletion_count += len(deletions)
        self.summary.dead_letter_count += len(dead_letters)
        if self._on_append:
            self._on_append(len(posts) - duplicate_count, len(dead_letters), dropped)
