"""The posts that a pipeline retains, and its active models."""

from collections.abc import Iterator
from typing import Any, overload

from tweetcat.control.erasure import exclude_deleted_posts
from tweetcat.labeling import ActiveModels
from tweetcat.log import Log, Topic
from tweetcat.log.reading import read_values
from tweetcat.records import LabeledPost, Post, decode_records


@overload
def read_retained_posts(log: Log) -> Iterator[list[Post]]: ...
@overload
def read_retained_posts(log: Log, record_type: type[LabeledPost]) -> Iterator[list[LabeledPost]]: ...
def read_retained_posts(log: Log, record_type: type[Post] = Post) -> Iterator[list[Any]]:
    """Yield batches of the labelled topic up to its current end, without deleted posts."""
    for values in read_values(log, Topic.LABELED):
        yield exclude_deleted_posts(log, list(decode_records(values, record_type)))


def load_active_models(log: Log) -> ActiveModels:
    from tweetcat.control.follower import ModelFollower  # It imports the compiler, which is slow.

    with ModelFollower(log, threaded=False) as follower:
        return follower.get_active_models()
