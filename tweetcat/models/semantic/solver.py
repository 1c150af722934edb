"""Linear SVMs on n-grams and dense features together, with soft labels. All columns are solved at once."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

_GRADIENT_STEPS = 30
#: Most texts are negative, so the intercept is regularised towards this.
PRIOR_MARGIN = -1
_LINE_SEARCH_STEPS = 2
_EPSILON = 1e-6


class Features(NamedTuple):
    """The sparse feature matrix is `terms @ expansion`, each column of which is scaled by the root of its gain."""

    terms: sparse.csr_array
    expansion: sparse.csr_array
    #: A row for each sparse feature, and a column for each SVM.
    gains: np.ndarray
    #: It includes a constant column, for the intercept.
    dense: np.ndarray

    def compute_weights(self, duals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights of the sparse and the dense features, from each text's dual coefficients."""
        return self.gains * (self.expansion.T @ (self.terms.T @ duals)), self.dense.T @ duals

    def apply_kernel(self, duals: np.ndarray) -> np.ndarray:
        sparse_weights, dense_weights = self.compute_weights(duals)
        return self.terms @ (self.expansion @ sparse_weights) + self.dense @ dense_weights


def solve_svms(features: Features, positive_costs: np.ndarray, negative_costs: np.ndarray) -> np.ndarray:
    """Return the dual coefficients that minimise the squared hinge loss, in the shape of the costs (texts x SVMs).

    A soft label gives a text both costs. The method is Polak-Ribière conjugate gradients on the weights, with every
    vector held as a combination of texts, which is far smaller. `kernel_*` is such a vector's effect on the margins.
    """

    def compute_loss_slopes(margins: np.ndarray) -> np.ndarray:
        return negative_costs * np.maximum(1 + margins, 0) - positive_costs * np.maximum(1 - margins, 0)

    duals, margins = np.zeros_like(positive_costs), np.full_like(positive_costs, PRIOR_MARGIN)
    direction = kernel_direction = previous_gradient = np.zeros_like(duals)
    previous_norm = np.full(duals.shape[1], np.inf, np.float32)
    for _ in range(_GRADIENT_STEPS):
        gradient = duals + compute_loss_slopes(margins)
        kernel_gradient = features.apply_kernel(gradient)
        norm = _dot(gradient, kernel_gradient)
        momentum = np.maximum(norm - _dot(previous_gradient, kernel_gradient), 0) / previous_norm
        direction, kernel_direction = momentum * direction - gradient, momentum * kernel_direction - kernel_gradient
        previous_gradient, previous_norm = gradient, np.maximum(norm, _EPSILON)
        length, squares = np.maximum(_dot(direction, kernel_direction), _EPSILON), kernel_direction**2
        for _ in range(_LINE_SEARCH_STEPS):
            curvature = length + _dot(positive_costs * (margins <= 1) + negative_costs * (margins >= -1), squares)
            step = -_dot(duals + compute_loss_slopes(margins), kernel_direction) / curvature
            duals, margins = duals + step * direction, margins + step * kernel_direction
    return duals


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the dot product of each pair of columns."""
    return np.einsum("ij,ij->j", left, right)
