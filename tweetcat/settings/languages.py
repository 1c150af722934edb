"""Language codes, as the `language` setting and feeds spell them."""

import re
from functools import lru_cache

from tweetcat.errors import SettingsError

#: The value of the `language` setting that selects every language.
ALL_LANGUAGES = "all"
#: X's codes for posts that have no language: undetermined, no text, very short, or only tags, mentions or links.
PSEUDO_LANGUAGES = frozenset({"und", "zxx", "art", "qst", "qht", "qct", "qam", "qme"})
_ALIASES = {"iw": "he", "in": "id", "ji": "yi", "nb": "no", "nn": "no", "fil": "tl", "eng": "en"}


@lru_cache(4096)
def parse_languages(language: str) -> tuple[str, ...]:
    """Return the distinct base codes of comma-separated language tags, in order. The result for `all` is empty.

    >>> parse_languages("en-GB,pt_BR,en"), parse_languages("iw"), parse_languages("all")
    (('en', 'pt'), ('he',), ())
    """
    codes = (re.split("[-_]", tag.strip().lower())[0] for tag in language.split(","))
    return tuple(dict.fromkeys(_ALIASES.get(code, code) for code in codes if code not in ("", ALL_LANGUAGES)))


def normalize_language_setting(language: str) -> str:
    """Return `all`, or distinct lower-case tags joined by commas. Raises `SettingsError` for an unknown code.

    >>> normalize_language_setting("EN, zh_TW, fin")
    'en,zh-tw,fi'
    """
    tags = language.lower().replace("_", "-").replace(",", " ").split()
    if tags in (["en"], [ALL_LANGUAGES]):  # The default does not pay for the import of langcodes.
        return tags[0]
    return ",".join(dict.fromkeys(map(_normalize_tag, tags or [""])))


def _normalize_tag(tag: str) -> str:
    import langcodes

    code, hyphen, subtags = tag.partition("-")
    is_code = re.fullmatch("[a-z]{2,3}", code) and code not in (ALL_LANGUAGES, *PSEUDO_LANGUAGES)
    if not is_code or not langcodes.tag_is_valid(tag):
        raise SettingsError(
            f"Unknown language code {tag!r}. --language takes ISO 639 codes, such as fi or en,es, or all on its own."
        )
    # Feeds and detectors use a language's two-letter code where it has one.
    return f"{langcodes.get(code).language if len(code) == 3 else code}{hyphen}{subtags}"
