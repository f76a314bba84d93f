"""Step 5: cluster the code, with K fixed, or selected by the elbow or the mean silhouette."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.spatial.distance import cdist
lazy from sklearn.cluster import KMeans, MiniBatchKMeans
lazy from sklearn.metrics import silhouette_score
lazy from threadpoolctl import ThreadpoolController

from recsys.errors import UserError
from recsys.models.ghrs.settings import ClusterSettings, ScanSettings
from recsys.numerics.cmeans import compute_fuzzy_memberships, compute_squared_distances, fit_fuzzy_centers
from recsys.utils.progress import track_progress

MAX_K = 30
FUZZIFIER = 2.0
RESTART_COUNT = 3
# The silhouette is quadratic in users, so it is computed on a seeded sample.
SILHOUETTE_SAMPLE_SIZE = 2000


class ClusterScan(NamedTuple):
    """Both criteria for K = 1, 2, ...; the silhouette of one cluster counts as 0."""

    distortion: np.ndarray
    silhouette: np.ndarray

    def select_k(self, rule: str) -> int:
        if rule == "silhouette":
            return 1 + int(np.argmax(self.silhouette))
        # The elbow lies farthest below the straight line between the curve's ends.
        chord = np.linspace(self.distortion[0], self.distortion[-1], len(self.distortion))
        return 1 + int(np.argmax(chord - self.distortion))


def scan_clusters(code: np.ndarray, settings: ScanSettings, seed: int) -> ClusterScan:
    sample = np.random.default_rng(seed).permutation(len(code))[:SILHOUETTE_SAMPLE_SIZE]
    pairwise_distances = cdist(code[sample], code[sample])
    distortion, silhouette = [], []
    for k in track_progress(range(1, min(MAX_K, _count_distinct_rows(code)) + 1), "Choosing K"):
        distances = compute_squared_distances(code, _fit_centers(code, k, settings.clustering, seed))
        distortion.append(distances.min(axis=1).sum())
        silhouette.append(_compute_silhouette(pairwise_distances, distances.argmin(axis=1)[sample]))
    return ClusterScan(np.array(distortion), np.array(silhouette))


def find_centers(code: np.ndarray, settings: ClusterSettings, seed: int, scan: ClusterScan | None) -> np.ndarray:
    """Return the centers, of shape (K, code_size). `scan` is required if `settings.k` names a selection rule."""
    k = settings.k
    if isinstance(k, str):
        assert scan is not None
        k = scan.select_k(k)
    elif k > (distinct_count := _count_distinct_rows(code)):
        raise UserError(
            f"`k` must be at most {distinct_count}, the number of distinct users by their features, got {k}. "
            "Lower it, or use `k='elbow'`."
        )
    return _fit_centers(code, k, settings.clustering, seed)


def compute_memberships(code: np.ndarray, centers: np.ndarray, clustering: str) -> np.ndarray:
    """Return an array of shape (user_count, K). Each row sums to 1, and is one-hot unless `clustering` is fuzzy."""
    if clustering == "fuzzy":
        return compute_fuzzy_memberships(code, centers, FUZZIFIER)
    return (compute_squared_distances(code, centers).argmin(axis=1)[:, None] == np.arange(len(centers))).astype(float)


def _count_distinct_rows(code: np.ndarray) -> int:
    return len(np.unique(code.round(7), axis=0))


def _fit_centers(code: np.ndarray, k: int, clustering: str, seed: int) -> np.ndarray:
    estimator_class = MiniBatchKMeans if clustering == "minibatch" else KMeans
    # One thread fixes the summation order, so the result does not depend on the core count.
    with _get_thread_controller().limit(limits=1):
        centers = estimator_class(k, n_init=RESTART_COUNT, random_state=seed).fit(code).cluster_centers_
        if clustering == "fuzzy":
            return fit_fuzzy_centers(code, compute_fuzzy_memberships(code, centers, FUZZIFIER), FUZZIFIER)
    return centers


def _compute_silhouette(pairwise_distances: np.ndarray, labels: np.ndarray) -> float:
    if not 1 < len(np.unique(labels)) < len(labels):
        return 0.0
    return float(silhouette_score(pairwise_distances, labels, metric="precomputed"))


@cache
def _get_thread_controller() -> Any:
    return ThreadpoolController()
