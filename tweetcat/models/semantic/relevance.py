"""How well each text's best word or bigram fits each definition. A long text's embedding would dilute it."""

import re
from collections.abc import Callable

import numpy as np
from scipy import sparse

from tweetcat.models.linear.corpus import VectorizedTexts
from tweetcat.models.semantic.supervision import Supervision, list_keywords
from tweetcat.models.weighting.languages import stem_words

#: The weight of a term's cosine with the definition, beside the mean cosine of the texts that use the term.
_TERM_WEIGHT = 0.5
#: A term that the definition lists counts as having this cosine, and a cue in its description the second.
_LISTED_COSINE, _CUE_COSINE = 1.2, 0.9
#: Means over texts are shrunk as if there were this many more, all unrelated.
SHRINKAGE_COUNT = 3


def score_best_terms(
    supervision: Supervision,
    cues: list[list[str]],
    corpus: VectorizedTexts,
    words: sparse.csr_array,
    cosines: np.ndarray,
    compute_cosines: Callable[[list[str]], np.ndarray],
    language: str,
) -> np.ndarray:
    """Return the highest score among each text's words and bigrams, by category.

    `words` is the TF-IDF matrix of `corpus`, and `compute_cosines` compares any texts with the definitions.
    """
    words.sum_duplicates()
    counts = np.bincount(words.indices, minlength=words.shape[1])
    is_word = np.arange(len(counts)) < len(corpus.vectors.ngram_offsets) - 1
    term_ids = np.flatnonzero(counts > ~is_word)  # Most bigrams occur once.
    uses, counts, spellings = words[:, term_ids].sign(), counts[term_ids], corpus.get_feature_spellings(term_ids)
    term_cosines = compute_cosines(spellings)
    keys = np.array(stem_words([_remove_separators(spelling) for spelling in spellings], language))
    for column, (name, definition) in enumerate(zip(supervision.categories, supervision.definitions, strict=True)):
        listed = stem_words(list(map(_remove_separators, list_keywords(name, definition, True))), language)
        term_cosines[np.isin(keys, stem_words(cues[column], language)), column] = _CUE_COSINE
        term_cosines[np.isin(keys, listed), column] = _LISTED_COSINE
    scores = _TERM_WEIGHT * term_cosines + uses.T @ cosines / (counts[:, None] + SHRINKAGE_COUNT)
    best, has_terms = np.zeros_like(cosines), np.diff(uses.indptr) > 0
    for column in range(cosines.shape[1] if uses.nnz else 0):
        best[has_terms, column] = np.maximum.reduceat(scores[uses.indices, column], uses.indptr[:-1][has_terms])
    return best


def _remove_separators(phrase: str) -> str:
    """Make a phrase equal to its hashtag.

    >>> _remove_separators("Panic-buying"), _remove_separators("#PanicBuying")
    ('panicbuying', 'panicbuying')
    """
    return re.sub(r"[\W_]+", "", phrase.casefold())
