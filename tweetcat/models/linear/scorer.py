"""Every category's SVM, stored sparsely by feature."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Self

import msgspec
import numpy as np

from tweetcat.kernels.hashing import KIND_SHIFT, TOKEN
from tweetcat.models.base import Arrays
from tweetcat.models.linear.corpus import FeatureWeights, VectorizedTexts
from tweetcat.models.linear.layout import ENTRY, MAX_WEIGHT, build_weights
from tweetcat.models.linear.summing import create_workspace, sum_texts
from tweetcat.models.threads import WorkspacePool
from tweetcat.models.validation import Positive, require, require_array
from tweetcat.text.terms import Terms
from tweetcat.text.tokens import Tokens, analyze

MAX_CATEGORIES = 2**16 - 1

_FeatureWeight = Annotated[float, msgspec.Meta(ge=0, le=100)]


class _SvmParameters(msgspec.Struct):
    feature_weights: tuple[_FeatureWeight, _FeatureWeight] = msgspec.field(name="recipe")
    step: Positive
    unknown_idf: Positive
    top_terms: list[list[tuple[str, float]]]


class Svms:
    def __init__(self, parameters: Mapping[str, Any], arrays: Arrays, category_count: int) -> None:
        self._parameters = stored = msgspec.convert(parameters, _SvmParameters)
        require(category_count <= MAX_CATEGORIES, "there are too many categories")
        require(len(stored.top_terms) == category_count, "top_terms does not match the categories")
        self._arrays = _validate_arrays(arrays, category_count)
        self._weights = build_weights(
            self._arrays, stored.step, FeatureWeights(*stored.feature_weights), stored.unknown_idf
        )
        self._workspaces = WorkspacePool(partial(create_workspace, self._weights))
        self.top_terms = stored.top_terms
        self.has_ngrams = self._weights.has_ngrams

    @classmethod
    def from_columns(
        cls, corpus: VectorizedTexts, columns: Sequence[tuple[np.ndarray, np.ndarray]], top_terms: Sequence[Any]
    ) -> Self:
        """Build from each category's features and weights, with the intercept last."""
        step = max([1e-6, *(float(np.abs(weights[:-1]).max(initial=0)) for _, weights in columns)]) / MAX_WEIGHT
        parameters = {"recipe": list(corpus.feature_weights), "step": step, "unknown_idf": corpus.unknown_idf}
        counts = np.zeros(len(corpus.hashes), np.uint16)
        for features, _ in columns:
            counts[features[:-1]] += 1
        # The most frequent features of each kind come first, so that they share the processor's cache lines.
        order = np.lexsort((-corpus.frequencies, corpus.hashes >> KIND_SHIFT))
        # A feature that was seen once and has no weight scores exactly as an unknown one does.
        retained = order[((counts > 0) | (corpus.frequencies > 1))[order]]
        arrays = {
            "hashes": corpus.hashes[retained],
            "idf": corpus.idf[retained],
            "counts": counts[retained],
            "entries": _pack_entries(columns, counts, order, step),
            "intercepts": np.array([weights[-1] for _, weights in columns], np.float32),
        }
        return cls(parameters | {"top_terms": top_terms}, arrays, len(columns))

    def export(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return msgspec.to_builtins(self._parameters), dict(self._arrays)

    @property
    def cache_miss_rate(self) -> float:
        states = [workspace.cache_state[0] for workspace in self._workspaces.idle]
        return sum(state["misses"] for state in states) / max(sum(state["lookups"] for state in states), 1)

    def compute_margins(self, tokens: Tokens, terms: Terms) -> np.ndarray:
        """Return a row for each text and a column for each category."""
        return self._sum_terms(tokens, terms)[0]

    def compute_margins_from_hashes(self, offsets: np.ndarray, hashes: np.ndarray) -> np.ndarray:
        """`margins` without the text, which is possible only for SVMs that have no character n-grams."""
        return self._sum_terms(analyze([]), Terms(offsets, offsets[:-1], hashes, np.zeros(0, np.uint32)))[0]

    def compute_contributions(self, tokens: Tokens, terms: Terms, category: int) -> np.ndarray:
        """Return each term's contribution to one text's margin, by scoring it as a separate text."""
        offsets = np.arange(len(terms.hashes) + 1)
        single_terms = terms._replace(offsets=offsets, splits=offsets[:-1] + (terms.hashes >= TOKEN))
        margins, squares = self._sum_terms(tokens, single_terms)
        return (margins[:, category] - self._weights.intercepts[category]) * np.sqrt(squares / max(squares.sum(), 1))

    def _sum_terms(self, tokens: Tokens, terms: Terms) -> tuple[np.ndarray, np.ndarray]:
        margins = np.empty((len(terms.offsets) - 1, len(self._weights.intercepts)), np.float32)
        squares = np.empty(len(margins))
        with self._workspaces.acquire() as workspace:
            sum_texts(self._weights, workspace, tokens, terms, margins, squares)
        return margins, squares


def _pack_entries(
    columns: Sequence[tuple[np.ndarray, np.ndarray]], counts: np.ndarray, order: np.ndarray, step: float
) -> np.ndarray:
    """Return the weights grouped by feature in `order`. Each is written at its offset, since sorting needs memory."""
    offsets = np.empty(len(counts), np.int64)
    offsets[order] = np.cumsum(counts[order], dtype=np.int64) - counts[order]
    entries = np.empty(counts.sum(dtype=np.int64), np.uint32)
    for category, (features, weights) in enumerate(columns):
        column_entries = np.empty(len(features) - 1, ENTRY)
        column_entries["category"], column_entries["weight"] = category, np.rint(weights[:-1] / step)
        entries[offsets[features[:-1]]] = column_entries.view(np.uint32)
        offsets[features[:-1]] += 1
    return entries


def _validate_arrays(arrays: Arrays, category_count: int) -> dict[str, np.ndarray]:
    hashes = require_array(arrays, "hashes", np.uint64, None)
    idf = require_array(arrays, "idf", np.float32, len(hashes))
    counts = require_array(arrays, "counts", np.uint16, len(hashes))
    entries = require_array(arrays, "entries", np.uint32, int(counts.sum(dtype=np.int64)))
    intercepts = require_array(arrays, "intercepts", np.float32, category_count)
    require((entries.view(ENTRY)["category"] < category_count).all(), "entries names a category that the model lacks")
    require(((idf >= 0) & (idf < 1e4)).all(), "idf is out of range")
    return {"hashes": hashes, "idf": idf, "counts": counts, "entries": entries, "intercepts": intercepts}
