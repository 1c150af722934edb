"""Migrates the arrays of a format 1 `stream` model, so that it scores with its original reranker."""

import numpy as np

from tweetcat.models.base import Arrays
from tweetcat.models.online.clock import CLOCK
from tweetcat.models.online.corrections import Corrections
from tweetcat.models.online.reranker import FIRST_UNITS, INPUTS
from tweetcat.models.online.tables import POST
from tweetcat.models.validation import require_array

_OLD_INPUTS, _OLD_TAGS, _OLD_CANDIDATES = 32, 8, 12
_OLD_FIELDS = ("tick", "author", "previous", "skip_link", "length", "bits", "tag_count", "padding")
_OLD_POST = np.dtype(
    [*((name, POST[name]) for name in _OLD_FIELDS), ("tags", "<u4", _OLD_TAGS), ("signature", POST["signature"])]
)


def migrate_format_1(arrays: Arrays) -> Arrays:
    """Widen the retained posts' tag arrays, and give the added features zero weight."""
    old_posts = require_array(arrays, "fast_posts", np.uint8, None).view(_OLD_POST)
    posts = np.zeros(len(old_posts), POST)
    for name in (*_OLD_FIELDS, "signature"):
        posts[name] = old_posts[name]
    posts["tags"][:, :_OLD_TAGS] = old_posts["tags"]
    scaling = require_array(arrays, "combiner_scaling", np.float32, 3, _OLD_INPUTS)
    first_weights = require_array(arrays, "combiner_first", np.float32, _OLD_INPUTS, FIRST_UNITS)
    return {
        **arrays,
        "corrections": Corrections.create_empty().weights,
        "candidate_bounds": np.full(2, _OLD_CANDIDATES, np.int64),
        "fast_clock": np.pad(
            require_array(arrays, "fast_clock", np.uint8, None), (0, CLOCK["used_gap_budget"].itemsize)
        ),
        "fast_posts": posts.view(np.uint8),
        "combiner_scaling": np.pad(scaling, ((0, 0), (0, INPUTS - _OLD_INPUTS))),
        "combiner_first": np.pad(first_weights, ((0, INPUTS - _OLD_INPUTS), (0, 0))),
    }
