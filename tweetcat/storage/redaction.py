"""Removing words and hashtags from a stored model, without a refit.

Most of a model is weights by hash. It spells out only its tags, its categories and their top terms, and with the
`paper` method its vocabulary.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from tweetcat.models.linear.layout import ENTRY
from tweetcat.models.online.tables import DTYPES
from tweetcat.models.paper import PaperModel
from tweetcat.storage.directory import StoredModel

_WORD = re.compile(r"\w+")
#: The arrays whose last axis has an entry for each category.
_CATEGORY_ARRAYS = frozenset(
    {"intercepts", "calibration_intercepts", "mixed_calibration_intercepts", "ridge_weights", "ridge_intercepts"}
    | {"static_basis"}
)


class Vocabulary(NamedTuple):
    #: As `extract_words` gives them.
    words: set[str]
    #: As records spell them.
    hashtags: set[str]

    def covers(self, term: str) -> bool:
        """Return whether a model's word, bigram or `#hashtag` has any of these in it."""
        tags = {word[1:] for word in term.split() if word.startswith("#")}
        return not (self.words.isdisjoint(extract_words([term])) and self.hashtags.isdisjoint(tags))


def extract_words(texts: Iterable[str]) -> set[str]:
    """
    >>> sorted(extract_words(["Ann's #Tea", "tea!"]))
    ['ann', 's', 'tea']
    """
    return set(_WORD.findall(unicodedata.normalize("NFKC", " ".join(texts)).casefold()))


def find_removed_categories(stored: StoredModel, vocabulary: Vocabulary) -> set[str]:
    return vocabulary.hashtags.intersection(stored.model.categories) if stored.categories else set()


def redact_model(stored: StoredModel, vocabulary: Vocabulary) -> StoredModel | None:
    """Return a copy that neither spells nor predicts any of `vocabulary`, or None if the model has none of it.

    At least one category must remain.
    """
    original_parameters, exported = stored.model.export()
    removed_categories = find_removed_categories(stored, vocabulary)
    is_kept = np.array([name not in removed_categories for name in stored.model.categories])
    parameters = _redact_parameters(original_parameters, vocabulary, is_kept)
    if parameters == original_parameters:
        return None
    arrays = {name: array[..., is_kept] if name in _CATEGORY_ARRAYS else array for name, array in exported.items()}
    if isinstance(stored.model, PaperModel):
        weights = stored.model.weights[np.isin(stored.model.terms, parameters["terms"])][:, is_kept]
        arrays |= {"weights": weights.data, "columns": weights.indices, "offsets": weights.indptr}
    else:
        arrays |= _select_svm_categories(arrays, is_kept)
    if "tags" in parameters:
        arrays |= _clear_unnamed_tags(arrays, parameters["tags"])
    categories = stored.categories and msgspec.structs.replace(
        stored.categories, names=tuple(name for name in stored.categories.names if name not in vocabulary.hashtags)
    )
    facts = stored.facts | {"categories": int(is_kept.sum())}
    return replace(stored, model=type(stored.model).restore(parameters, arrays), categories=categories, facts=facts)


def _redact_parameters(parameters: Mapping[str, Any], vocabulary: Vocabulary, is_kept: np.ndarray) -> dict[str, Any]:
    def select_categories(values: list[Any]) -> list[Any]:
        return [value for value, keeps in zip(values, is_kept, strict=True) if keeps]

    redactors = {
        "categories": select_categories,
        "top_terms": lambda lists: [
            [entry for entry in entries if not vocabulary.covers(entry[0])] for entries in select_categories(lists)
        ],
        "terms": lambda terms: [term for term in terms if not vocabulary.covers(term)],
        "hidden_tags": lambda tags: [tag for tag in tags if tag not in vocabulary.hashtags],
        # A tag's index is its number in the tables, so its entry stays, with no name.
        "tags": lambda tags: ["" if tag in vocabulary.hashtags else tag for tag in tags],
        "student": lambda student: _redact_parameters(student, vocabulary, is_kept),
    }
    return {name: redactors[name](value) if name in redactors else value for name, value in parameters.items()}


def _select_svm_categories(arrays: Mapping[str, np.ndarray], is_kept: np.ndarray) -> dict[str, np.ndarray]:
    entries, counts = arrays["entries"].view(ENTRY), arrays["counts"]
    is_kept_entry = is_kept[entries["category"]]
    kept_entries = entries[is_kept_entry]
    kept_entries["category"] = (np.cumsum(is_kept) - 1)[kept_entries["category"]]
    features = np.repeat(np.arange(len(counts)), counts)[is_kept_entry]
    return {
        "entries": kept_entries.view(np.uint32),
        "counts": np.bincount(features, minlength=len(counts)).astype(counts.dtype),
    }


def _clear_unnamed_tags(arrays: Mapping[str, np.ndarray], names: list[str]) -> dict[str, np.ndarray]:
    """Remove every reference to a tag that has no name from the online tables, so that it is never a candidate."""
    tables = {name: arrays[f"fast_{name}"].copy().view(DTYPES[name]) for name in ("words", "posts", "tags")}
    numbers = [number for number, name in enumerate(names) if number and not name]
    words, posts = tables["words"], tables["posts"]
    is_cleared = np.isin(words["tags"], numbers)
    for field in ("tags", "tag_short", "tag_long"):
        words[field][is_cleared] = 0
    posts["tags"] = np.sort(np.where(np.isin(posts["tags"], numbers), 0, posts["tags"]))[:, ::-1]
    posts["tag_count"] = np.count_nonzero(posts["tags"], axis=1)
    tables["tags"][numbers] = 0
    return {f"fast_{name}": table.view(np.uint8) for name, table in tables.items()}
