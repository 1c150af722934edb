"""Detecting duplicate posts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tweetcat.kernels import loop
from tweetcat.kernels.hashing import hash_bigram
from tweetcat.text.tokens import LINK, MENTION, Tokens, analyze_in_batches, hash_strings


def copy_keys(texts: Sequence[str]) -> np.ndarray:
    """Return a hash for each text that ignores case, punctuation, links and a leading "RT @name:"."""
    keys, retweet_hash = np.empty(len(texts), np.uint64), hash_strings(["rt"])[0]
    for batch, tokens in analyze_in_batches(texts):
        _hash_texts(tokens, retweet_hash, keys[batch])
    return keys


@loop
def _hash_texts(tokens: Tokens, retweet_hash: Any, keys: np.ndarray) -> None:
    for text in range(len(keys)):
        first, last = tokens.offsets[text], tokens.offsets[text + 1]
        if last - first > 1 and tokens.hashes[first] == retweet_hash and tokens.kinds[first + 1] == MENTION:
            first += 2
        key = np.uint64(0)
        for token in range(first, last):
            if tokens.kinds[token] < LINK:
                key = hash_bigram(key, tokens.hashes[token])
        keys[text] = key
