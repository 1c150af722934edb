"""Normalisation, whitening and latent semantic analysis of vectors for posts."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

#: 0.5 would give every principal axis unit variance. Partial whitening keeps the commonest themes from dominating.
_WHITENING_EXPONENT = 0.12
_LSA_DIMENSIONS = 100


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    return (vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)).astype(np.float32)


class Whitening(NamedTuple):
    """Centres, partially whitens and normalises embeddings, which removes the component that all posts share."""

    mean: np.ndarray
    matrix: np.ndarray

    @classmethod
    def fit(cls, embeddings: np.ndarray) -> Self:
        mean = embeddings.mean(axis=0)
        centred = embeddings - mean
        variances, axes = np.linalg.eigh((centred.T @ centred).astype(float))
        scales = (variances / max(variances.mean(), 1e-12) + 0.5) ** -_WHITENING_EXPONENT
        return cls(mean, (axes * scales).astype(np.float32))

    def __call__(self, embeddings: np.ndarray) -> np.ndarray:
        return normalize_rows((embeddings - self.mean) @ self.matrix)


def compute_lsa_vectors(tf_idf: sparse.csr_array, seed: int) -> np.ndarray:
    """Return a unit vector per row by latent semantic analysis. A row that shares no term with another is zero."""
    from sklearn.utils.extmath import randomized_svd

    shared = tf_idf[:, np.flatnonzero(np.bincount(tf_idf.indices, minlength=1) > 1)]
    if min(shared.shape) < 2:
        return np.zeros((tf_idf.shape[0], 1), np.float32)
    rows, singular_values, _ = randomized_svd(shared, min(_LSA_DIMENSIONS, *shared.shape), n_iter=3, random_state=seed)
    topics = rows * singular_values
    return normalize_rows((topics - topics.mean(axis=0)) * (np.diff(shared.indptr) > 0)[:, None])
