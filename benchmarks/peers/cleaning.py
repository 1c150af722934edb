"""The clean-up that a user of fastText or Vowpal Wabbit writes, kept lean."""

import re

HASHTAG = re.compile(r"(?<![\w&])#(\w*[^\W\d_]\w*)")
_LINK = re.compile(r"https?://\S+")
_WORD = re.compile(r"\w+")


def normalize_text(text: str) -> str:
    return " ".join(_WORD.findall(_LINK.sub(" ", text).lower()))


def extract_hashtags(text: str) -> list[str]:
    return list(dict.fromkeys(tag.casefold() for tag in HASHTAG.findall(text)))
