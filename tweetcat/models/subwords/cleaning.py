"""Preparing a post's text for a pretrained encoder."""

import re

_MAX_CHARACTERS = 2000
_LINK = re.compile(r"https?://\S+")
_TAG_OR_MENTION = re.compile(r"[#＃@](\w+)")
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z0-9])|(?<=[A-Z])(?=[A-Z][a-z])")


def clean_text(text: str) -> str:
    """Drop links, and split hashtags and mentions into words, since encoders were trained on prose.

    >>> clean_text("Go #TeamUSA, says @city_news https://t.co/x")
    'Go Team USA, says city news'
    """
    text = _LINK.sub(" ", text[:_MAX_CHARACTERS].encode(errors="replace").decode())
    return " ".join(_TAG_OR_MENTION.sub(lambda tag: " " + _WORD_BREAK.sub(" ", tag[1]), text).replace("_", " ").split())
