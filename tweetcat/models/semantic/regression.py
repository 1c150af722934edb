"""The two kernel regressions: a softmax for the teacher's few examples, and a ridge on all the embeddings."""

from typing import NamedTuple, Self

import numpy as np
from scipy import linalg
from scipy.special import log_softmax, logsumexp, softmax

from tweetcat.models.base import Arrays
from tweetcat.models.validation import require, require_array
from tweetcat.models.vectors import Whitening

_SOFTMAX_STEPS, _JITTER = 40, 0.01
#: The kernel is exp(_GAMMA x (cosine - 1)).
_GAMMA, _RIDGE = 2.0, 0.35
_CHUNK_SIZE = 2000
#: Quantiles of the training texts' cosines with their nearest landmark. Below the first, a text's scores fall to 0.
_UNFAMILIAR, _FAMILIAR = 0.002, 0.02


def fit_softmax(
    kernel: np.ndarray, targets: np.ndarray, allowed: np.ndarray, costs: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """Return the dual weights of a kernel logistic regression.

    A row of `targets` that is all zeros says only that the answer is among its `allowed` classes. scikit-learn takes
    neither such rows nor the fixed `offsets` that are added to the logits.
    """
    from scipy.optimize import minimize

    features = linalg.cholesky(kernel + _JITTER * np.eye(len(kernel), dtype=np.float32), lower=True)
    is_partial, penalties = ~targets.any(axis=1), np.where(allowed, 0, -np.inf).astype(np.float32)

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights = parameters.reshape(targets.shape)
        log_scores = log_softmax(features @ weights.astype(np.float32) + offsets, axis=1)
        expected, losses = targets.copy(), -(targets * log_scores).sum(axis=1, dtype=float)
        if is_partial.any():
            allowed_scores = (log_scores + penalties)[is_partial]
            expected[is_partial], losses[is_partial] = (
                softmax(allowed_scores, axis=1),
                -logsumexp(allowed_scores, axis=1),
            )
        gradient = weights + features.T @ (costs[:, None] * (np.exp(log_scores) - expected)).astype(np.float32)
        return costs @ losses + parameters @ parameters / 2, gradient.ravel()

    options = {"maxiter": _SOFTMAX_STEPS, "maxcor": 5}
    solution = minimize(compute_loss, np.zeros(targets.size), jac=True, method="L-BFGS-B", options=options).x
    return linalg.solve_triangular(features, solution.reshape(targets.shape).astype(np.float32), lower=True, trans="T")


class EmbeddingRidge(NamedTuple):
    """Kernel ridge regression from embeddings to margins, through a sample of the training texts (Nyström's method)."""

    mean: np.ndarray
    whitening: np.ndarray
    landmarks: np.ndarray
    weights: np.ndarray
    intercepts: np.ndarray
    #: The cosines with the nearest landmark between which a text goes from unfamiliar to familiar.
    familiar_range: np.ndarray

    @classmethod
    def fit(
        cls, embeddings: np.ndarray, targets: np.ndarray, costs: np.ndarray, seed: int, max_landmarks: int = 4000
    ) -> tuple[Self, np.ndarray]:
        """`targets` are from 0 to 1. Also returns each text's margins from a fit without it."""
        whiten = Whitening.fit(embeddings)
        vectors = whiten(embeddings)
        distinct = np.unique(vectors, axis=0)
        landmarks = distinct[np.random.default_rng(seed).permutation(len(distinct))[:max_landmarks]]
        cosines = vectors @ landmarks.T
        nearest = np.max(cosines, axis=1, where=cosines < 0.9999, initial=-1)
        base = np.average(targets, axis=0, weights=costs)
        weights, held_out = _solve(
            _apply_kernel(cosines), _apply_kernel(landmarks @ landmarks.T), targets - base, costs
        )
        familiar_range = np.quantile(nearest, [_UNFAMILIAR, _FAMILIAR]) - [0.03, 0]
        parts = *whiten, landmarks, 2 * weights, 2 * base - 1, familiar_range
        return cls(*(np.ascontiguousarray(part, np.float32) for part in parts)), 2 * (held_out + base) - 1

    def score(self, embeddings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each text's margins, and from 0 to 1 how much it resembles any training text."""
        margins, nearest = np.empty((len(embeddings), len(self.intercepts)), np.float32), np.empty(len(embeddings))
        for start in range(0, len(embeddings), _CHUNK_SIZE):
            part = slice(start, start + _CHUNK_SIZE)
            # In single precision, a row's last digits would depend on the size of its batch.
            cosines = (
                Whitening(self.mean, self.whitening)(embeddings[part].astype(float)).astype(float) @ self.landmarks.T
            )
            nearest[part] = cosines.max(axis=1)
            margins[part] = _apply_kernel(cosines) @ self.weights + self.intercepts
        return margins, np.interp(nearest, self.familiar_range, [0, 1])

    def export(self) -> dict[str, np.ndarray]:
        return {f"ridge_{name}": part for name, part in self._asdict().items()}

    @classmethod
    def restore(cls, arrays: Arrays, dimensions: int, categories: int) -> Self:
        count = len(require_array(arrays, "ridge_landmarks", np.float32, None, dimensions))
        require(count, "there is no landmark")
        shapes = [dimensions], [dimensions] * 2, [count, dimensions], [count, categories], [categories], [2]
        named = zip(cls._fields, shapes, strict=True)
        return cls(*(require_array(arrays, f"ridge_{name}", np.float32, *shape) for name, shape in named))


def _apply_kernel(cosines: np.ndarray) -> np.ndarray:
    """Overwrite `cosines`, which may take hundreds of megabytes."""
    cosines -= 1
    cosines *= _GAMMA
    return np.exp(cosines, out=cosines)


def _solve(
    kernel: np.ndarray, landmark_kernel: np.ndarray, targets: np.ndarray, costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the landmarks' weights, and the leave-one-out predictions, which ridge regression gives in closed form."""
    identity, roots = np.eye(len(landmark_kernel), dtype=np.float32), np.sqrt(costs, dtype=np.float32)[:, None]
    basis = linalg.cholesky(landmark_kernel + 0.01 * identity, lower=True)
    features = linalg.solve_triangular(basis, kernel.T, lower=True, overwrite_b=True)
    features *= roots.T
    factor = linalg.cholesky(features @ features.T + _RIDGE * identity, lower=True)
    features = linalg.solve_triangular(factor, features, lower=True, overwrite_b=True)
    projected = features @ (targets * roots).astype(np.float32)
    leverage = np.minimum(np.einsum("ij,ij->j", features, features), 0.999)[:, None]
    held_out = (features.T @ projected / roots - leverage * targets) / (1 - leverage)
    for triangle in factor, basis:
        projected = linalg.solve_triangular(triangle, projected, lower=True, trans="T")
    return projected, held_out
