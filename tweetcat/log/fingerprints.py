"""Fingerprints of texts, by which a deletion finds the copies of a post that lack its id."""

import hashlib
import re

_RETWEET_PREFIX = re.compile(r"RT @\w+:? ")
_IGNORED_CHARACTERS = re.compile(r"https?://\S+|[\W_]")
#: The lengths are in letters and digits. A text under `_MIN_LENGTH`, such as "Thanks", identifies no post.
_MIN_LENGTH, _MAX_LENGTH = 8, 300
#: A retweet that X truncated to 140 characters usually keeps this many.
_PREFIX_LENGTH = 48


def has_retweet_prefix(text: str) -> bool:
    return text.startswith("RT @")


def compute_original_fingerprints(text: str) -> list[str]:
    """Return the fingerprints to erase with a post: one for its whole copies, and one for its truncated copies."""
    return _compute_fingerprints(text, with_prefix=True)


def compute_copy_fingerprints(text: str) -> list[str]:
    """Return the fingerprints to look up for a possible copy. They ignore case, punctuation, links and "RT @name:".

    >>> original = compute_original_fingerprints("Tea at four, everyone! https://t.co/a")
    >>> compute_copy_fingerprints("RT @ann: tea at four everyone") == original
    True
    """
    return _compute_fingerprints(text, with_prefix=text.rstrip().endswith(("…", "...")))


def _compute_fingerprints(text: str, with_prefix: bool) -> list[str]:
    start = prefix.end() if (prefix := _RETWEET_PREFIX.match(text)) else 0
    characters = _IGNORED_CHARACTERS.sub("", text[start:]).casefold()[:_MAX_LENGTH]
    fingerprints = [f"fingerprint:{_hash_text(characters)}"] if len(characters) >= _MIN_LENGTH else []
    if with_prefix and len(characters) >= _PREFIX_LENGTH:
        fingerprints.append(f"prefix-fingerprint:{_hash_text(characters[:_PREFIX_LENGTH])}")
    return fingerprints


def _hash_text(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=10).hexdigest()
