"""Stemmers, stop words and conjunctions for a `language` setting: one code, a comma-separated list, or "all".

Only a single language is stemmed, since a word must map to one term and a text to score may have no known language.
A list uses the union of its languages' word lists. "all" uses the English lists, since the union of every list would
remove many content words.
"""

from string import ascii_lowercase

import snowballstemmer
import stop_words

from tweetcat.settings.languages import parse_languages

#: *And*, *or* and *both*. The paper gives the English and Finnish words; the others are their translations.
_CONJUNCTIONS = {
    "en": ("and", "or", "both"),
    "fi": ("ja", "tai", "sekä"),
    "da": ("og", "eller", "både"),
    "de": ("und", "oder", "sowohl"),
    "es": ("y", "o"),
    "fr": ("et", "ou"),
    "it": ("e", "o", "oppure"),
    "nl": ("en", "of", "zowel"),
    "no": ("og", "eller", "både"),
    "pt": ("e", "ou"),
    "ru": ("и", "или"),
    "sv": ("och", "eller", "både"),
}


def stem_words(words: list[str], language: str) -> list[str]:
    """Return Snowball stems, or `words` unchanged unless `language` is a single language that Snowball supports."""
    if len(codes := parse_languages(language)) != 1:
        return words
    try:
        # A stemmer is cheap to construct and not thread-safe.
        return snowballstemmer.stemmer(codes[0]).stemWords(words)
    except (KeyError, UnicodeError):
        return words


def get_conjunctions(language: str) -> frozenset[str]:
    return frozenset(word for code in parse_languages(language) or ["en"] for word in _CONJUNCTIONS.get(code, ()))


def get_stop_words(language: str) -> frozenset[str]:
    """Return the stop words of `language`. A language with no known list contributes none."""
    return frozenset().union(*map(_load_stop_words, parse_languages(language) or ["en"]))


def _load_stop_words(code: str) -> frozenset[str]:
    if code == "en":
        # The stop-words package's English list contains topical words such as "computer", "free" and "billion".
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        # The paper's list, SMART, also contains every single letter.
        return ENGLISH_STOP_WORDS.union(ascii_lowercase)
    code = "nb" if code == "no" else code
    return frozenset(stop_words.get_stop_words(code) if code in stop_words.LANGUAGE_MAPPING else ())
