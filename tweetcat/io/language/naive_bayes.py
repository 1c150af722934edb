"""py3langid's model, scored a batch at a time.

This is the only use of py3langid's internal tables, and the reason that it is pinned to one minor version. Its public
`rank` gives the same scores one text at a time, and a test compares the two.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from tweetcat.kernels import kernel


class _NgramTables(NamedTuple):
    """An automaton that finds byte n-grams, and their weights by language."""

    transitions: np.ndarray
    row_of_state: np.ndarray
    feature_of_state: np.ndarray
    #: Numba has no float16, so these are the bit patterns, which index `float16_values`.
    weights: np.ndarray
    float16_values: np.ndarray
    priors: np.ndarray


class LanguageModel:
    def __init__(self) -> None:
        model = LanguageIdentifier.from_model_file(MODEL_FILE)
        automaton = map(np.asarray, (model.tk_nextmove, model.tk_row, model.tk_output))
        float16_values = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
        self._tables = _NgramTables._make([*automaton, model.nb_ptc.view(np.uint16), float16_values, model.nb_pc])
        #: A language that is written in two scripts is listed twice.
        self.languages: list[str] = model.nb_classes

    def compute_log_likelihoods(self, texts: Sequence[bytes]) -> np.ndarray:
        """Return a row for each text and a column for each of `languages`. A text with no known n-gram has zeros."""
        return _score_texts(np.frombuffer(b"".join(texts), np.uint8), np.cumsum([0, *map(len, texts)]), self._tables)


@kernel
def _score_texts(data: np.ndarray, offsets: np.ndarray, tables: Any) -> np.ndarray:
    scores = np.zeros((len(offsets) - 1, len(tables.priors)), np.float32)
    counts = np.zeros(len(tables.weights), np.int32)
    features = np.empty(len(data), np.int64)
    for text_index in range(len(scores)):
        state = feature_count = 0
        for position in range(offsets[text_index], offsets[text_index + 1]):
            state = tables.transitions[np.int64(tables.row_of_state[state]) * 256 + data[position]]
            feature = tables.feature_of_state[state]
            if feature >= 0:
                features[feature_count] = feature
                feature_count += counts[feature] == 0
                counts[feature] += 1
        for feature in features[:feature_count]:
            log_count = np.float32(math.log1p(counts[feature]))
            counts[feature] = 0
            for language in range(scores.shape[1]):
                scores[text_index, language] += log_count * tables.float16_values[tables.weights[feature, language]]
        for language in range(scores.shape[1] if feature_count else 0):
            scores[text_index, language] += tables.priors[language]
    return scores
