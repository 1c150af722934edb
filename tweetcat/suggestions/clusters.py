"""Clusters post vectors by subject."""

import numpy as np
from scipy.cluster import hierarchy

from tweetcat.models.vectors import normalize_rows

_MAX_CLUSTERS = 160
#: Clusters are merged into one subject if the average cosine between their centroids reaches this.
_MIN_MERGE_SIMILARITY = 0.55
#: A post with a lower cosine to its nearest centroid belongs to no subject.
_MIN_MEMBER_SIMILARITY = 0.25


def cluster_vectors(vectors: np.ndarray, seed: int) -> list[np.ndarray]:
    """Return each subject's row indices, most central first.

    k-means produces clusters of similar size, so it splits a large subject. Agglomerative clustering merges the parts.
    """
    centres = _fit_spherical_k_means(vectors, min(round(1.2 * len(vectors) ** 0.5), _MAX_CLUSTERS), seed)
    similarities = vectors @ centres.T
    distances = np.maximum(1 - centres @ centres.T, 0)[np.triu_indices(len(centres), 1)]
    cluster_subjects = hierarchy.fcluster(
        hierarchy.linkage(distances, "average"), 1 - _MIN_MERGE_SIMILARITY, "distance"
    )
    subjects = np.where(
        similarities.max(axis=1) >= _MIN_MEMBER_SIMILARITY, cluster_subjects[similarities.argmax(axis=1)], 0
    )
    return [
        sort_by_centrality(vectors, np.flatnonzero(subjects == subject)) for subject in np.unique(subjects) if subject
    ]


def sort_by_centrality(vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return rows[np.argsort(-vectors[rows] @ vectors[rows].mean(axis=0), kind="stable")]


def _fit_spherical_k_means(vectors: np.ndarray, cluster_count: int, seed: int) -> np.ndarray:
    """Return unit centroids by cosine. With Euclidean distance, one central cluster would absorb every vague post."""
    from sklearn.cluster import kmeans_plusplus

    centres, _ = kmeans_plusplus(vectors, cluster_count, random_state=seed)
    for _ in range(20):
        nearest = (vectors @ centres.T).argmax(axis=1)
        centres = normalize_rows(np.array([vectors[nearest == index].sum(axis=0) for index in range(cluster_count)]))
    return centres
