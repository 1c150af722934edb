"""Limits on feedback, which the trainer and the dashboard keep in memory."""

import math
import unicodedata

from tweetcat.control.feedback.verdicts import Verdict
from tweetcat.errors import InputError
from tweetcat.records import encode
from tweetcat.settings.categories import MAX_CATEGORIES, Definition

MAX_VERDICTS = 100_000
MAX_NAME_LENGTH = 100
#: For one verdict with its post, or one definition.
MAX_ENTRY_BYTES = 64 * 1024
MAX_TOTAL_BYTES = 128 * 2**20
#: They do not print, but Persian words and some emoji need them.
_JOINERS = "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"


class FeedbackFullError(InputError):
    """The limit on verdicts or categories has been reached."""


def check_name(name: str) -> None:
    if not name.strip(_JOINERS).strip() or name.splitlines() != [name.strip()] or len(name) > MAX_NAME_LENGTH:
        raise InputError(f"A category's name must be 1 to {MAX_NAME_LENGTH} characters on one line, with no padding.")
    for character in "" if name.isprintable() else name:
        if not character.isprintable() and character not in _JOINERS:
            description = f"U+{ord(character):04X} {unicodedata.name(character, '')}".strip()
            raise InputError(f"A category's name cannot contain the invisible character {description}. Retype it.")


def check_definition(name: str, definition: Definition) -> None:
    check_name(name)
    if name.startswith("#"):
        raise InputError("A category's name cannot begin with #. List the tag under its hashtags.")
    if len(encode(definition)) > MAX_ENTRY_BYTES:
        raise InputError(f"A definition can take at most {MAX_ENTRY_BYTES >> 10} KiB. Give fewer examples.")


def check_verdict(verdict: Verdict) -> None:
    if not verdict.post.text.strip():
        raise InputError("A verdict needs a post with some text.")
    if not 1 <= len(verdict.labels) <= MAX_CATEGORIES:
        raise InputError(f"A verdict must say yes or no to between 1 and {MAX_CATEGORIES} categories.")
    for name in verdict.labels:
        check_name(name)
    if (draw := verdict.draw) and not (draw.category in verdict.labels and 0 < draw.weight < math.inf):
        raise InputError("A verdict in a random sample needs a weight above 0, and an answer for that category.")
    if len(encode(verdict)) > MAX_ENTRY_BYTES:
        raise InputError(f"A verdict and its post can take at most {MAX_ENTRY_BYTES >> 10} KiB.")
