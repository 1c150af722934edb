"""A model's scores, aligned with a caller's list of categories."""

from collections.abc import Sequence

import numpy as np

from tweetcat.models.base import Model
from tweetcat.records import Post


def score_categories(model: Model, posts: Sequence[Post], names: Sequence[str]) -> np.ndarray:
    """Return scores of shape (len(posts), len(names)), with 0 for a name that is not among `model.categories`."""
    columns = {name: column for column, name in enumerate(model.categories)}
    known_indices = [index for index, name in enumerate(names) if name in columns]
    scores = np.zeros((len(posts), len(names)))
    if len(posts):
        scores[:, known_indices] = model.predict_probabilities(posts)[
            :, [columns[names[index]] for index in known_indices]
        ]
    return scores
