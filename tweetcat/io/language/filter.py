"""Identifies each post's language from its feed's declaration and its text, and filters posts by it."""

import re
from collections.abc import Sequence
from functools import lru_cache

from msgspec import UNSET

from tweetcat.errors import SettingsError
from tweetcat.io.sources import ANY_LANGUAGE
from tweetcat.records import Post
from tweetcat.settings.languages import PSEUDO_LANGUAGES, normalize_language_setting, parse_languages
from tweetcat.settings.sources import SOURCES

_MISSING_VALUES = ("na", "nan")
#: Detection never overrides the declared language of a text shorter than this, such as "haha no way".
_MIN_OVERRIDE_BYTES = 20
_MAX_SAMPLE_LENGTH = 1000


@lru_cache(4096)
def _parse_declaration(declaration: str | None) -> tuple[str, ...]:
    """Return the codes in a declaration such as `en-GB,pt`, without anything that is not a language code."""
    codes = parse_languages(declaration or "")
    return tuple(code for code in codes if re.fullmatch("[a-z]{2,3}", code) and code not in _MISSING_VALUES)


@lru_cache(4096)
def choose_declared_language(declaration: str | None, requested: tuple[str, ...] = ()) -> str | None:
    """Return the first declared language that is requested, else the first declared, else None."""
    codes = [code for code in _parse_declaration(declaration) if code not in PSEUDO_LANGUAGES]
    return min(codes, key=lambda code: code not in requested, default=None)


def set_declared_languages(posts: Sequence[Post], declarations: Sequence[str | None]) -> None:
    """Set each post's `language` from its declaration alone, which loads no detector."""
    languages = {declaration: choose_declared_language(declaration) or UNSET for declaration in set(declarations)}
    for post, declaration in zip(posts, declarations, strict=True):
        post.language = languages[declaration]


class LanguageFilter:
    def __init__(self, language: str, detector: str = "fast") -> None:
        """`language` is a value of the `language` setting."""
        #: Empty if every language is requested.
        self._requested = parse_languages(normalize_language_setting(language))
        self._detector_name = detector
        self._untrusted_sources = {name for name, source in SOURCES.items() if not source.trust_declared_language}

    def accepts(self, posts: Sequence[Post], declarations: Sequence[str | None]) -> list[bool | None]:
        """Set each post's `language`, and return True if it is requested, False if not, and None if it is unknown.

        With `all`, every result is True.
        """
        requested, untrusted_sources = self._requested, self._untrusted_sources
        results: list[bool | None] = [True] * len(posts)
        undetected, undecided = [], []
        for index, (post, declaration) in enumerate(zip(posts, declarations, strict=True)):
            if declaration in requested and post.source not in untrusted_sources:
                post.language = declaration
            elif declaration != ANY_LANGUAGE:
                post.language = choose_declared_language(declaration, requested) or UNSET
                undecided.append(index)
                if post.source in untrusted_sources or not _parse_declaration(declaration):
                    undetected.append(post)
        if undetected:
            self._detect_languages(undetected)
        for index in undecided if requested else ():
            results[index] = language in requested if (language := posts[index].language) else None
        return results

    def _detect_languages(self, posts: list[Post]) -> None:
        """Set the languages that are missing, and override those that the text decisively contradicts."""
        from tweetcat.text.words import extract_plain_words

        samples = [
            (post, text[:_MAX_SAMPLE_LENGTH])
            for post, text in zip(posts, extract_plain_words([post.text for post in posts]), strict=True)
            if any(map(str.isalpha, text)) and (not post.language or len(text.encode()) >= _MIN_OVERRIDE_BYTES)
        ]
        if samples:
            self._apply_detector([post for post, _ in samples], [text for _, text in samples])

    def _apply_detector(self, posts: list[Post], texts: list[str]) -> None:
        import numpy as np

        from tweetcat.io.language import detectors

        detector = detectors.load_fast_detector() if self._detector_name == "fast" else detectors.load_langdetect()
        codes = np.array([parse_languages(code)[0] for code in detector.languages])
        is_requested = np.isin(codes, self._requested or codes)
        if not is_requested.any():
            language = ",".join(self._requested)
            raise SettingsError(f"Cannot detect the language {language!r}. Give --language a code such as en.")
        scores = detector.score_texts(texts, is_requested)
        best_columns = scores.argmax(axis=1)
        is_decided = np.asarray(scores.any(axis=1))
        if declared_rows := [row for row, post in enumerate(posts) if post.language]:
            declared_codes = np.array([posts[row].language for row in declared_rows])[:, None]
            # The best language is compared with the declared one if that is requested. Otherwise it is compared with
            # every language that is not requested, so that only a decisive text overrides a rejection.
            is_declared_requested = np.isin(declared_codes, self._requested or declared_codes)
            is_rival = np.where(is_declared_requested, codes == declared_codes, ~is_requested)
            declared_scores = scores[declared_rows]
            rival_scores = declared_scores.max(axis=1, where=is_rival, initial=-np.inf)
            is_decided[declared_rows] &= is_rival.any(axis=1) & (declared_scores.max(axis=1) - rival_scores >= 1)
        for post, code, is_set in zip(posts, codes[best_columns].tolist(), is_decided.tolist(), strict=True):
            if is_set:
                post.language = code
