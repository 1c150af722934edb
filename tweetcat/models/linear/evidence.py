"""Converting each term's contribution to a margin into `Evidence`."""

import numpy as np

from tweetcat.records import Evidence
from tweetcat.text.terms import Terms, get_term_spellings
from tweetcat.text.tokens import LINK, STOP, Tokens

_MAX_WORDS = 6
_MIN_RELATIVE_WEIGHT = 0.1


def build_word_evidence(text: str, tokens: Tokens, terms: Terms, weights: np.ndarray) -> list[Evidence]:
    weights = np.where(np.isin(tokens.kinds[terms.origins], (STOP, LINK)), 0, weights)
    best = np.argsort(-weights, kind="stable")[:_MAX_WORDS]
    best = best[weights[best] > _MIN_RELATIVE_WEIGHT * weights.max(initial=0)]
    words = get_term_spellings([text], tokens, terms, best)
    return [
        Evidence("word", word, round(weight, 3)) for word, weight in zip(words, weights[best].tolist(), strict=True)
    ]
