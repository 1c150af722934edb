"""Validation of `X` and `language`, for both estimators."""

from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from tweetcat.errors import InputError, SettingsError
from tweetcat.settings.languages import normalize_language_setting


class TextEstimator(BaseEstimator):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array, tags.target_tags.required = True, False, True
        return tags


def read_language(language: Any) -> str:
    """Return `language` normalised as the setting is."""
    if isinstance(language, str):
        with suppress(SettingsError):
            return normalize_language_setting(language)
    raise InputError(f'language must be ISO 639 codes in one string, such as "fi" or "en,es", or "all": {language!r}.')


def read_texts(X: Any) -> list[str]:
    if isinstance(X, str):
        raise InputError("X must be a sequence of texts, not one string.")
    if getattr(X, "ndim", 1) == 2:
        if X.shape[1] != 1:
            raise InputError(f"X must have one column of texts, not {X.shape[1]}.")
        X = np.asarray(X)[:, 0]
    texts = X.tolist() if hasattr(X, "tolist") else list(X)
    for row, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(f"Text {row} is {text!r}, not a string. Drop missing texts, or replace them with ''.")
    return texts
