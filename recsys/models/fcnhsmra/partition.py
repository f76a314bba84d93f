"""The offline phase: fuzzy c-means on the rating rows, and one cluster for each user."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
lazy from sklearn.utils.extmath import randomized_svd

from recsys.data.dataset import Dataset
from recsys.models.fcnhsmra.settings import PartitionSettings
from recsys.numerics.cmeans import compute_fuzzy_memberships, fit_fuzzy_centers

FUZZIFIERS = (1.2, 1.1, 1.05, 1.02)
# scikit-fuzzy needs dense rows. Larger matrices are first projected on their leading singular vectors.
MAX_DENSE_CELLS = 2_000_000
COMPONENT_COUNT = 32
# A partition is degenerate if its coefficient, rescaled to 0 for uniform and 1 for crisp memberships, is below this,
MIN_CRISPNESS = 0.2
# or if a cluster has less than this fraction of the mean cluster size.
MIN_RELATIVE_SIZE = 0.1


class Partition(NamedTuple):
    labels: np.ndarray  # each user's cluster
    centers: np.ndarray  # sorted by norm, which center-of-gravity defuzzification relies on
    basis: np.ndarray  # shape (item_count, component_count); no columns if the rows are not projected
    is_normalized: bool  # whether the rows were scaled to unit norm
    fuzzifier: float
    coefficient: float  # the partition coefficient: the mean over users of the sum of squared memberships

    def to_state_dict(self) -> dict[str, np.ndarray]:
        return {
            "labels": self.labels,
            "centers": self.centers,
            "basis": self.basis,
            "unit_rows": np.array(self.is_normalized),
            "fuzzifier": np.array(self.fuzzifier),
            "coefficient": np.array(self.coefficient),
        }

    @classmethod
    def from_state_dict(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(
            arrays["labels"],
            arrays["centers"],
            arrays["basis"],
            bool(arrays["unit_rows"]),
            float(arrays["fuzzifier"]),
            float(arrays["coefficient"]),
        )


def find_partition(train: Dataset, settings: PartitionSettings, seed: int) -> Partition:
    """Return the first non-degenerate partition, or else the one whose smallest cluster is largest.

    On heavy-tailed data a few very active users form clusters of their own, which normalizing the rows prevents.
    """
    is_active = train.user_counts > 0
    initial_memberships = np.random.default_rng(seed).dirichlet(np.ones(settings.clusters), is_active.sum())
    rows = _build_rating_matrix(train)
    basis, candidates = _compute_basis(rows, seed), []
    for is_normalized in (False, True):
        points = _project_rows(rows, basis, is_normalized)
        for fuzzifier in FUZZIFIERS if settings.fuzzifier == "auto" else (settings.fuzzifier,):
            centers = fit_fuzzy_centers(points[is_active], initial_memberships, fuzzifier)
            centers = centers[np.argsort(np.linalg.norm(centers, axis=1), kind="stable")]
            memberships = compute_fuzzy_memberships(points, centers, fuzzifier)
            coefficient = (memberships[is_active] ** 2).sum(axis=1).mean()
            if not is_collapsed(coefficient, settings.clusters):
                break
        labels = _defuzzify(memberships, settings.defuzzification)
        partition = Partition(labels, centers, basis, is_normalized, float(fuzzifier), float(coefficient))
        min_size = get_cluster_sizes(partition, train).min()
        if min_size >= MIN_RELATIVE_SIZE * is_active.sum() / settings.clusters:
            return partition
        candidates.append((min_size, partition))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def assign_clusters(partition: Partition, user_data: Dataset, settings: PartitionSettings) -> np.ndarray:
    """Return the cluster of each user of `user_data`, for the fitted centers."""
    points = _project_rows(
        _build_rating_matrix(user_data)[:, : len(partition.basis)], partition.basis, partition.is_normalized
    )
    memberships = compute_fuzzy_memberships(points, partition.centers, partition.fuzzifier)
    return _defuzzify(memberships, settings.defuzzification)


def get_cluster_sizes(partition: Partition, train: Dataset) -> np.ndarray:
    return np.bincount(partition.labels[train.user_counts > 0], minlength=len(partition.centers))


def is_collapsed(coefficient: float, cluster_count: int) -> bool:
    return coefficient < (1 + MIN_CRISPNESS * (cluster_count - 1)) / cluster_count - 1e-9


def _build_rating_matrix(data: Dataset) -> sparse.csr_array:
    """Shift the lowest rating to one step above 0, which means "not rated". A scale of 1 to 5 is unchanged."""
    scale = data.scale
    return data.matrix(data.ratings - scale.low + (scale.step or (scale.high - scale.low) / 4 or 1))


def _compute_basis(rows: sparse.csr_array, seed: int) -> np.ndarray:
    if rows.shape[0] * rows.shape[1] <= MAX_DENSE_CELLS or rows.shape[1] <= COMPONENT_COUNT:
        return np.empty((rows.shape[1], 0))
    return randomized_svd(rows, min(COMPONENT_COUNT, rows.shape[0]), n_iter=2, random_state=seed)[2].T


def _project_rows(rows: sparse.csr_array, basis: np.ndarray, is_normalized: bool) -> np.ndarray:
    points = rows @ basis if basis.shape[1] else rows.toarray()
    return points / np.linalg.norm(points, axis=1, keepdims=True).clip(1e-12) if is_normalized else points


def _defuzzify(memberships: np.ndarray, method: str) -> np.ndarray:
    if method == "max":
        return memberships.argmax(axis=1)
    return np.rint(memberships @ np.arange(memberships.shape[1])).astype(np.int64)
