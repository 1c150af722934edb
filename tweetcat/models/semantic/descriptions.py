"""Which words of a description indicate its category in the texts at hand."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from tweetcat.models.semantic.features import StaticFeatures
from tweetcat.models.vectors import normalize_rows
from tweetcat.models.weighting.languages import get_stop_words, stem_words
from tweetcat.settings.categories import Definition

_MAX_WORDS = 60
#: A word is generic if this many texts use it, and their mean cosine with the rest of the definition is below this.
_MIN_USE_COUNT, _MIN_SUPPORT = 10, 0.07
#: A generic word in more than the first share of the texts is removed. A cue is in at most the second.
_COMMON_SHARE, _MAX_CUE_SHARE = 0.01, 0.03


class Description(NamedTuple):
    #: Without the common generic words, such as "cryptocurrencies" on a feed that is all about them.
    definition: Definition
    #: The uncommon words that are not generic, and whether each text has one.
    cues: list[str]
    has_cue: np.ndarray


def analyze_description(
    name: str, definition: Definition, folded_texts: Sequence[str], static: StaticFeatures | None, language: str
) -> Description:
    """`static` holds the vectors of `folded_texts`. Without it, no word is generic."""
    subject = definition.get_subject(name)
    words = sorted(set(re.findall(r"\w+", definition.description.casefold())) - get_stop_words(language))[:_MAX_WORDS]
    cues, has_cue, description = [], np.zeros(len(folded_texts), bool), definition.description
    for word in words:
        rows, is_generic = _find_uses(word, folded_texts, language), False
        if static and len(rows) >= _MIN_USE_COUNT and word not in subject.casefold():
            phrases = [subject, " ".join(other for other in words if other != word)]
            remainder = normalize_rows(normalize_rows(static.transform(phrases)).sum(axis=0))
            is_generic = np.mean(normalize_rows(static.vectors[rows]) @ remainder) < _MIN_SUPPORT
        if is_generic and len(rows) > _COMMON_SHARE * len(folded_texts):
            description = re.sub(rf"\s*\b{word}\b", "", description, flags=re.IGNORECASE)
        elif not is_generic and len(rows) <= _MAX_CUE_SHARE * len(folded_texts):
            cues.append(word)
            has_cue[rows] = True
    return Description(msgspec.structs.replace(definition, description=description), cues, has_cue)


def _find_uses(word: str, folded_texts: Sequence[str], language: str) -> list[int]:
    """Return the indices of the texts that have a word with the same stem as `word`."""
    (stem,) = stem_words([word], language)
    prefix = stem if word.startswith(stem) else stem[:-1]  # The stem of "energy" is "energi".
    find_words = re.compile(rf"\b{re.escape(prefix)}\w*").findall
    candidates = {row: find_words(text) for row, text in enumerate(folded_texts) if prefix in text}
    spellings = list(set().union(*candidates.values()))
    forms = {form for form, other in zip(spellings, stem_words(spellings, language), strict=True) if other == stem}
    return [row for row, row_words in candidates.items() if not forms.isdisjoint(row_words)]
