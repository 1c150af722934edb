"""The URL of a post on its platform."""

import re
import time

from tweetcat.records import Post

_X_EPOCH = 1288834974
_BLUESKY_ID = re.compile(r"at://([\w:.%-]+)/app\.bsky\.feed\.post/([\w:.~-]+)(?:#\d+)?")


def get_post_url(post: Post) -> str | None:
    """
    >>> get_post_url(Post(id="at://did:plc:abc/app.bsky.feed.post/3k", source="bluesky", text=""))
    'https://bsky.app/profile/did:plc:abc/post/3k'
    """
    if post.source == "x" and _is_valid_x_id(post.id):
        return f"https://x.com/i/status/{post.id}"
    match = _BLUESKY_ID.fullmatch(post.id)
    return f"https://bsky.app/profile/{match[1]}/post/{match[2]}" if match else None


def _is_valid_x_id(post_id: str) -> bool:
    """A Snowflake id encodes its creation time. A synthetic id, like the sample's, decodes to a future time."""
    return post_id.isdecimal() and len(post_id) < 20 and _X_EPOCH + (int(post_id) >> 22) / 1000 < time.time() + 86400
