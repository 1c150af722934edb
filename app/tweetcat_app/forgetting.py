"""Erasing posts from every store of text in a home, whether or not its service is running."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass

from tweetcat.control.erasure import DeletionBatch, DeletionFollower, TextStore, delete_posts
from tweetcat.control.feedback import FeedbackStore
from tweetcat.control.llm.store import AnswerStore
from tweetcat.control.redaction import redact_derived_data
from tweetcat.formatting import format_count
from tweetcat.log import Log, Topic
from tweetcat.log.deletions import list_implied_deletions
from tweetcat.log.existing import open_existing_log
from tweetcat.log.reading import read_values
from tweetcat.records import Deletion, Post, decode_records
from tweetcat.runtime.terminal import make_printable
from tweetcat.settings import Settings
from tweetcat_collector.bluesky.edits import add_version_deletions
from tweetcat_dashboard.history import erasure as history_erasure
from tweetcat_trainer import store as trainer_store

#: Yields None if the store does not exist, or if its service is running and therefore erases by itself.
StoreOpener = Callable[[Settings, Log], AbstractContextManager[TextStore | None]]

_MAX_LISTED_IDS = 5


@contextmanager
def _open_feedback(settings: Settings, log: Log) -> Iterator[TextStore]:
    with FeedbackStore(log) as store:
        store.read()  # This migrates the entries of earlier releases.
        yield store


def _open_llm_answers(settings: Settings, log: Log) -> AnswerStore:
    return AnswerStore(log)


#: Every store of posts' text other than the log's topics. A new one must be added here. The stores of copies come last,
#: since they are matched by fingerprints that the earlier stores record.
STORE_OPENERS: tuple[StoreOpener, ...] = (
    trainer_store.open_idle_store,
    history_erasure.open_idle_store,
    _open_llm_answers,
    _open_feedback,
)


@dataclass(frozen=True)
class ForgetSummary:
    post_count: int
    retweet_count: int
    #: The ids of the posts or authors for which no post was found.
    unknown_ids: list[str]

    def format_text(self) -> str:
        retweets = f", and {format_count(self.retweet_count, 'retweet')}" if self.retweet_count else ""
        text = f"Found and deleted {format_count(self.post_count, 'post')}{retweets}."
        if self.unknown_ids:
            listed_ids = ", ".join(map(make_printable, self.unknown_ids[:_MAX_LISTED_IDS]))
            ellipsis = ", ..." if len(self.unknown_ids) > _MAX_LISTED_IDS else ""
            text += (
                f" No post was found for {format_count(len(self.unknown_ids), 'id')} ({listed_ids}{ellipsis});"
                " any that arrives later is left out."
            )
        return text


def forget_posts(settings: Settings, deletions: Sequence[Deletion]) -> ForgetSummary:
    with open_existing_log(settings) as log, ExitStack() as exit_stack:
        names = [name for deletion in deletions if (name := deletion.id or deletion.author_id)]
        deletions = add_version_deletions(log, deletions)
        requested = DeletionBatch.from_deletions(deletions)
        log_posts = _delete_after_scan(log, deletions) if settings.kafka else delete_posts(log, deletions)
        removed_posts = list(log_posts)
        stores = [exit_stack.enter_context(open_store(settings, log)) for open_store in STORE_OPENERS]
        for store in filter(None, stores):
            with DeletionFollower(log, store) as follower:
                removed_posts += follower.apply()
        redact_derived_data(log, removed_posts, settings.home)
        log.scrub()
    # A store may also have caught up with earlier deletions.
    posts = {post.id: post for post in [*log_posts, *filter(requested.covers, removed_posts)]}.values()
    named_posts = [post for post in posts if post.id in requested.ids or post.author_id in requested.authors]
    known_ids = {name for post in named_posts for name in (post.id, post.id.partition("#")[0], post.author_id)}
    unknown_ids = [name for name in names if name not in known_ids]
    return ForgetSummary(len(named_posts), len(posts) - len(named_posts), unknown_ids)


def _delete_after_scan(log: Log, deletions: Sequence[Deletion]) -> list[Post]:
    """Kafka has no index of posts, so the topic is read to find them, their fingerprints and their retweets."""
    requested = DeletionBatch.from_deletions(deletions)
    if posts := _find_posts(log, requested):
        with_copies = requested.add_copies(posts)
        posts = _find_posts(log, with_copies)
        log.erase(list(with_copies.ids))
    delete_posts(log, [*deletions, *list_implied_deletions(posts, requested.ids, requested.authors)])
    return posts


def _find_posts(log: Log, deletions: DeletionBatch) -> list[Post]:
    """The posts of a user's own input topic are only in the labelled topic."""
    batches = (values for topic in (Topic.POSTS, Topic.LABELED) for values in read_values(log, topic))
    posts = (post for values in batches for post in decode_records(values, Post))
    return list({post.id: post for post in posts if deletions.covers(post)}.values())
