"""Numbers in messages."""


def format_count(count: int, singular: str, plural: str = "") -> str:
    """Return text such as "1 post" or "1,200 posts"."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"
