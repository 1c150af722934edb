"""Two language detectors with one interface: a score for each text and language.

Only the differences within a text's row have a meaning, and a margin of 1 or more is decisive. A text whose language
is unknown has a row of zeros.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

#: The fast detector's score is a log-likelihood over the square root of the text's length. A requested language gets
#: a bias, since a short text resembles many languages. English is the most frequent, so its bias is the largest.
_BIAS_BY_LANGUAGE = {"en": 1.5}
_DEFAULT_BIAS = 0.5
_DECISIVE_MARGIN = 2.5


class Detector(NamedTuple):
    #: The detector's own code for each column of scores.
    languages: Sequence[str]
    #: Takes texts, and a mask over `languages` that marks the requested ones.
    score_texts: Callable[[Sequence[str], np.ndarray], np.ndarray]


@cache
def load_fast_detector() -> Detector:
    """Load py3langid's model, with a bias towards the requested languages."""
    from tweetcat.io.language.naive_bayes import LanguageModel

    model = LanguageModel()
    biases = np.array([_BIAS_BY_LANGUAGE.get(language, _DEFAULT_BIAS) for language in model.languages], np.float32)

    def score_texts(texts: Sequence[str], is_requested: np.ndarray) -> np.ndarray:
        padded_texts = [f" {text} ".encode() for text in texts]  # The model's n-grams mark word ends with spaces.
        scores = model.compute_log_likelihoods(padded_texts)
        is_known = scores.any(axis=1)
        scores /= np.sqrt(list(map(len, padded_texts)), dtype=np.float32)[:, None]
        scores += biases * is_requested
        scores[~is_known] = 0
        return scores / _DECISIVE_MARGIN

    return Detector(model.languages, score_texts)


@cache
def load_langdetect() -> Detector:
    """Load the paper's detector, seeded so that it is deterministic."""
    from langdetect import LangDetectException
    from langdetect.detector_factory import PROFILES_DIRECTORY, DetectorFactory

    factory = DetectorFactory()
    factory.load_profile(PROFILES_DIRECTORY)
    factory.set_seed(0)
    languages = factory.get_lang_list()

    def score_texts(texts: Sequence[str], is_requested: np.ndarray) -> np.ndarray:
        scores = np.zeros((len(texts), len(languages)))
        for row, text in zip(scores, texts, strict=True):
            detector = factory.create()
            detector.append(text)
            try:
                best = detector.get_probabilities()[0]
            except (LangDetectException, IndexError):
                continue
            # langdetect is overconfident even on two words, so only a longer text is decisive.
            row[languages.index(best.lang)] = 1.0 if best.prob > 0.99 and len(text.encode()) >= 40 else 0.5
        return scores

    return Detector(languages, score_texts)
