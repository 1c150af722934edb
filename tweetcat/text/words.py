"""The analyser's words as strings, for stemmers and language detectors."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np

from tweetcat.text.tokens import (
    HASHTAG,
    MENTION,
    NO_TAGS,
    STOP,
    WORD,
    HashtagFilter,
    analyze_in_batches,
    get_spellings,
    group_by_text,
    make_hashtag_filter,
)


def fold_word(word: str) -> str:
    return word.lower() if word.isascii() else unicodedata.normalize("NFKC", word).lower().replace("’", "'")


def split_fragments(texts: Sequence[str], hidden_tags: Iterable[str] = ()) -> list[list[list[str]]]:
    """Return each text's lower-cased words, hashtags and mentions, in runs that end at `,` `!` `?` or `.`.

    >>> split_fragments(["New, shiny #car at https://example.com today!"])
    [[['new'], ['shiny', '#car', 'at', 'today']]]
    """
    is_stop = frozenset(",!?.").__contains__
    return [
        [list(run) for stop, run in groupby(map(fold_word, words), is_stop) if not stop]
        for words in _iter_spellings(texts, (WORD, HASHTAG, MENTION, STOP), make_hashtag_filter(hidden_tags))
    ]


def extract_plain_words(texts: Sequence[str]) -> list[str]:
    """Return only each text's words, lower-cased: no links, mentions, hashtags or symbols."""
    return [fold_word(" ".join(words)) for words in _iter_spellings(texts, (WORD,), NO_TAGS)]


def _iter_spellings(texts: Sequence[str], kinds: tuple[int, ...], hide: HashtagFilter) -> Iterator[list[str]]:
    for batch, tokens in analyze_in_batches(texts, hide):
        selected = np.flatnonzero(np.isin(tokens.kinds, kinds))
        words = get_spellings(texts[batch], tokens, selected)
        yield from (words[first:last] for first, last in group_by_text(tokens, selected))
