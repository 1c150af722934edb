"""The three feature sets of the training texts: n-grams, static embeddings and a transformer's embeddings."""

from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg, sparse

from tweetcat.models.base import Progress
from tweetcat.models.encoders.static import StaticEncoder
from tweetcat.models.linear.corpus import VectorizedTexts
from tweetcat.models.subwords.weights import compute_static_features
from tweetcat.records import Post

if TYPE_CHECKING:
    from tweetcat.models.encoders.transformer import Encoder

_CHUNK_SIZE = 64
#: The mean of a small pool is shrunk towards that of the vocabulary, which counts as this many tokens.
_PRIOR_TOKEN_COUNT, _PRIOR_SAMPLE_SIZE = 200, 2000


class StaticFeatures:
    """Static embeddings, centred on the tokens of `texts`."""

    def __init__(self, encoder: StaticEncoder, texts: Sequence[str]) -> None:
        self.encoder, counts = encoder, encoder.count_tokens(texts)
        totals = counts.sum(axis=0).astype(np.float32)
        token_ids = np.flatnonzero(totals)
        prior = encoder.embeddings[:: max(encoder.vocabulary_size // _PRIOR_SAMPLE_SIZE, 1)].mean(axis=0)
        total = totals[token_ids] @ encoder.embeddings[token_ids] + _PRIOR_TOKEN_COUNT * prior
        self.mean = (total / (totals.sum() + _PRIOR_TOKEN_COUNT)).astype(np.float32)
        self.vectors = compute_static_features(encoder, counts, self.mean)

    def transform(self, texts: Sequence[str]) -> np.ndarray:
        return compute_static_features(self.encoder, self.encoder.count_tokens(texts), self.mean)


@dataclass(frozen=True)
class VectorCache:
    """Transformer vectors from earlier fits. A fit reads them, and adds those that it computes."""

    #: Float16 vectors by post id.
    vectors: MutableMapping[str, np.ndarray] = field(default_factory=dict)
    #: A lower limit than the budget on new vectors, for a fit that must be quick.
    max_new_count: int | None = None


def embed_posts(
    encoder: "Encoder",
    posts: Sequence[Post],
    texts: Sequence[str],
    budget: int,
    cache: VectorCache | None,
    progress: Progress,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and vectors of the posts that have one, after embedding missing ones up to index `budget`."""
    stored = cache.vectors if cache else {}
    vectors = {row: vector for row, post in enumerate(posts[:budget]) if (vector := stored.get(post.id)) is not None}
    missing = [row for row in range(min(budget, len(posts))) if row not in vectors]
    if cache:
        missing = missing[: cache.max_new_count]
    for start in range(0, len(missing), _CHUNK_SIZE):
        rows = missing[start : start + _CHUNK_SIZE]
        for row, vector in zip(rows, encoder.embed([texts[row] for row in rows]).astype(np.float16), strict=True):
            vectors[row] = vector
            # The ids of a file's rows need not be unique, so vectors are keyed by id only for a caller that asks.
            if cache and posts[row].id:
                stored[posts[row].id] = vector
        progress((start + len(rows)) / len(missing))
    rows = sorted(vectors)
    return np.array(rows, int), np.array([vectors[row] for row in rows], np.float32).reshape(-1, encoder.dimensions)


def impute_vectors(static_vectors: np.ndarray, rows: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Return `vectors` at `rows`, and elsewhere their ridge regression on `static_vectors`."""
    if len(rows) == len(static_vectors):
        return vectors
    inputs, mean = static_vectors[rows], vectors.mean(axis=0)
    gram = inputs.T @ inputs + np.eye(inputs.shape[1], dtype=np.float32)
    imputed = mean + static_vectors @ linalg.solve(gram, inputs.T @ (vectors - mean), assume_a="pos")
    imputed[rows] = vectors
    return imputed


def factorize_ngrams(corpus: VectorizedTexts) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Return (texts x terms) and (terms x features), whose far larger product is the feature matrix before IDF."""
    vectors, feature_count, term_count = corpus.vectors, len(corpus.idf), len(corpus.example_indices)
    scales = np.repeat(vectors.text_scales, np.diff(vectors.offsets))
    terms = sparse.csr_array((scales, vectors.terms.astype(np.int32), vectors.offsets), (len(corpus.texts), term_count))
    offsets = np.pad(vectors.ngram_offsets, (0, term_count + 1 - len(vectors.ngram_offsets)), "edge")
    values = np.ones(len(vectors.ngrams), np.float32)
    ngrams = sparse.csr_array((values, vectors.ngrams.astype(np.int32), offsets), (term_count, feature_count))
    return terms, ngrams + sparse.eye_array(term_count, feature_count, dtype=np.float32, format="csr")
