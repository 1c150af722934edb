"""Suppresses a bursting tag on posts that share nothing with the posts of the burst.

A flood adds its tag to every word's counts and every post's neighbours, so that evidence becomes uninformative. A real
event is still labelled immediately, because its posts share keywords, whereas spam from many accounts does not.
"""

from typing import Any

from tweetcat.kernels import inlined

#: A tag is bursting if it has over `_MIN_POSTS` posts and over `_MIN_RECENT_SHARE` of the recent posts, and is new or
#: above its baseline. The post count and baseline are undecayed, so a flood cannot evade them by spacing its
#: timestamps.
_MIN_POSTS, _MIN_RECENT_SHARE = 10, 0.1
#: A tag whose age reaches this fraction of the clock's ticks is not new.
_ESTABLISHED_AGE_SHARE = 0.9
#: A post belongs to a burst if it reaches this keyword score, or this overlap with one of the tag's posts.
_MIN_KEYWORD_SCORE, _MIN_OVERLAP = 0.1, 0.6


@inlined
def is_burst_false_positive(features: Any, now: Any, total_short: Any, total_posts: Any) -> bool:
    """Return whether to drop a candidate. `total_short` is the decayed post count, and `total_posts` the raw one."""
    short_share, baseline_share = features.short / (total_short + 1), features.uses / (total_posts + 1)
    is_unusual = (features.age < _ESTABLISHED_AGE_SHARE * now) | (short_share > 2 * baseline_share)
    is_burst = (features.uses > _MIN_POSTS) & (short_share > _MIN_RECENT_SHARE) & is_unusual
    is_similar = (features.word_key_long >= _MIN_KEYWORD_SCORE) | (features.overlap_best >= _MIN_OVERLAP)
    return is_burst & ~is_similar & (features.history_all == 0)
