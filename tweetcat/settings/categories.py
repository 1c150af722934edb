"""A named category, as `[categories]` defines it, and the rules for its name."""

import re
import unicodedata
from collections.abc import Collection

import msgspec

from tweetcat.errors import InputError, SettingsError
from tweetcat.records import fold_tag

#: The time and memory of a fit grow with the number of named categories.
MAX_CATEGORIES = 200
#: White space other than line breaks, such as a non-breaking space.
_SPACES = re.compile(r"[^\S\n\r]+")
#: A soft hyphen, a zero-width space, direction marks, a word joiner and a byte order mark, as in pasted text.
_INVISIBLE_CHARACTERS = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")


class Definition(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What a category is about. Every part is optional, since its name alone will do."""

    description: str = ""
    hashtags: tuple[str, ...] = ()
    keywords: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()
    #: Phrases or posts that look alike but do not belong.
    exclude: tuple[str, ...] = ()
    #: What a model learns from in place of the name. A rename sets it, so that the labels do not change.
    subject: str = ""

    @property
    def tags(self) -> tuple[str, ...]:
        """The hashtags as records spell them."""
        return tuple(dict.fromkeys(fold_tag(tag.strip()) for tag in self.hashtags))

    def get_subject(self, name: str) -> str:
        """Return the words that stand for the category `name` in a fit or a prompt."""
        return self.subject or name


def normalize_name(typed_name: str) -> str:
    """Return a category's name as it is stored.

    >>> normalize_name(" Health\\u00a0 care\\u200b")
    'Health care'
    """
    return unicodedata.normalize("NFC", _SPACES.sub(" ", _INVISIBLE_CHARACTERS.sub("", typed_name))).strip()


def fold_name(typed_name: str) -> str:
    """Return the form in which names are compared.

    >>> fold_name("#Health  CARE")
    'health care'
    """
    name = normalize_name(typed_name).casefold()
    return name.lstrip("# ") or name


def check_category_count(count: int) -> None:
    """Raise `InputError` if a file's labels would make too many named categories."""
    if count > MAX_CATEGORIES:
        raise InputError(
            f"The labels make {count:,} named categories, and the limit is {MAX_CATEGORIES}. "
            "Check --label-column, or merge some labels."
        )


def check_categories(names: Collection[str]) -> None:
    """Raise `SettingsError` if `[categories]` has too many names, or two for one category."""
    if len(names) > MAX_CATEGORIES:
        raise SettingsError(f"[categories] has {len(names):,} categories, and the limit is {MAX_CATEGORIES}.")
    spellings: dict[str, str] = {}
    for name in names:
        if (first_name := spellings.setdefault(fold_name(name), name)) != name:
            raise SettingsError(f"[categories] has both {first_name!r} and {name!r}, but names ignore letter case.")
