"""Datasets whose labels are their hashtags: HT keeps the label tags in the text, and RMHT cuts them out."""

from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from tweetcat.errors import InsufficientDataError
from tweetcat.io.files import ReadOptions
from tweetcat.io.files.selection import read_selected_posts
from tweetcat.models.categories.hashtags import Categories, HashtagRules
from tweetcat.records import Post
from tweetcat.settings import Settings
from tweetcat.text.copies import copy_keys
from tweetcat.text.hashtags import remove_hashtags
from tweetcat.training.batch.spool import PostSpool


def read_hashtagged(paths: Sequence[str | Path], settings: Settings, options: ReadOptions) -> Sequence[Post]:
    """The posts to learn from, oldest first, with retweets and copies once."""
    rules, spool, times, keys = HashtagRules.from_settings(settings), PostSpool(), [], []
    for batch in read_selected_posts(paths, settings, options):
        posts = list(compress(batch, rules.map_hashtags(batch)))
        spool.extend(posts)
        times.append(np.array([post.created_at.timestamp() if post.created_at else -np.inf for post in posts]))
        keys.append(copy_keys([post.text for post in posts]))
    if not spool:
        raise InsufficientDataError(
            f"No post has a hashtag and the language {settings.language}. "
            "Give --label-column if the labels are in a column, or --language for another language."
        )
    order = np.argsort(np.concatenate(times), kind="stable")
    _, firsts = np.unique(np.concatenate(keys)[order], return_index=True)
    return spool.get_posts(order[np.sort(firsts)])


def iter_dataset_rows(posts: Sequence[Post], categories: Categories, variant: str) -> Iterator[dict[str, Any]]:
    for post, labels in zip(posts, categories.filter_labels(categories.rules.map_hashtags(posts)), strict=True):
        text = remove_hashtags(post, categories.tags) if variant == "rmht" else post.text
        yield {"id": post.id, "text": text, "labels": labels}
