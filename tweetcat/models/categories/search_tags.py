"""Detecting the hashtags that were a keyword feed's search terms."""

from collections.abc import Mapping
from typing import TypeVar

Tag = TypeVar("Tag")

#: A tag on more than this fraction of the posts is assumed to be a search term.
_SEARCH_TAG_SHARE = 0.1
#: A feed with fewer other tags than this has a few large categories, and no search tags.
_MIN_OTHER_TAGS = 20


def detect_search_tags(uses: Mapping[Tag, float], posts: float) -> list[Tag]:
    """Return the search tags, most frequent first. `uses` counts each tag over all `posts` hashtagged posts."""
    frequent = [tag for tag, count in uses.items() if count > _SEARCH_TAG_SHARE * posts]
    return sorted(frequent, key=lambda tag: -uses[tag]) if len(uses) - len(frequent) >= _MIN_OTHER_TAGS else []
