"""Vowpal Wabbit `--oaa`, learning online from the words and the author."""

import numpy as np
import vowpalwabbit

from benchmarks.peers.cleaning import normalize_text

#: Hinge loss did better on the live task than squared or logistic loss.
SETTINGS = "--loss_function hinge --scores -b 26"


class Online:
    def __init__(self, category_count: int) -> None:
        self._workspace = vowpalwabbit.Workspace(f"--oaa {category_count} {SETTINGS} --quiet")

    def update(self, text: str, author: str, column: int) -> None:
        self._workspace.update(f"{column + 1} {_format_features(text, author)}")

    def score(self, text: str, author: str) -> np.ndarray:
        return np.array(self._workspace.predict(_format_features(text, author)), np.float32)


def _format_features(text: str, author: str) -> str:
    return f"|w {normalize_text(text)} |a u{author}"
