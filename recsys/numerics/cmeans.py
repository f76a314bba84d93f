"""Fuzzy c-means clustering."""

import numpy as np
lazy from skfuzzy.cluster import cmeans


def fit_fuzzy_centers(points: np.ndarray, initial_memberships: np.ndarray, fuzzifier: float) -> np.ndarray:
    """Return the cluster centers that scikit-fuzzy finds from `initial_memberships` (points by clusters)."""
    tolerance, cluster_count = 1e-4 * np.sqrt(len(points)), initial_memberships.shape[1]
    # With `init` and no `seed`, scikit-fuzzy does not use numpy's global generator.
    return cmeans(points.T, cluster_count, fuzzifier, tolerance, maxiter=300, init=initial_memberships.T)[0]


def compute_squared_distances(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return squared Euclidean distances, of shape (len(points), len(centers))."""
    return np.column_stack([((points - center) ** 2).sum(axis=1) for center in centers])


def compute_fuzzy_memberships(points: np.ndarray, centers: np.ndarray, fuzzifier: float) -> np.ndarray:
    """Return memberships proportional to `distance ** (-2 / (fuzzifier - 1))`, of shape (len(points), len(centers)).

    This uses numpy only, so that inference does not import scikit-fuzzy.
    """
    distances = np.maximum(compute_squared_distances(points, centers), np.finfo(float).tiny)
    weights = (distances.min(axis=1, keepdims=True) / distances) ** (1 / (fuzzifier - 1))
    return weights / weights.sum(axis=1, keepdims=True)
