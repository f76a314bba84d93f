"""Scores from the attributes of items and users."""

import numpy as np
from scipy import sparse

from recsys.data.catalog import Catalog
from recsys.models.ranking.retrievers.weights import build_pruned, make_csr, propagate, scale_matrix
from recsys.numerics.jit import compile_kernel

MAX_GROUPS = 6  # further attributes share the last group
SEGMENT_ITEMS = 2000
SEGMENT_PRIOR_COUNT = 50


class ItemAttributes:
    """Each item's features as a unit vector, weighted by their inverse frequency among the first `fitted_count`."""

    def __init__(self, items: Catalog, fitted_count: int) -> None:
        features = items.features
        counts = np.bincount(features[:fitted_count].indices, minlength=features.shape[1])
        weights = np.log((fitted_count + 2) / (counts + 1))
        self.vectors = scale_matrix(features, (features @ weights**2 + 1) ** -0.5, weights)
        self.by_feature = self.vectors.T.tocsr()
        self.groups = np.minimum(items.feature_groups, MAX_GROUPS - 1).astype(np.int32)
        self.group_count = min(len(items.encoders), MAX_GROUPS)

    def compute_profiles(self, histories: sparse.csr_array) -> np.ndarray:
        """Return the weighted sum of each history's item vectors."""
        return propagate(histories, self.vectors)

    def score_items(self, profiles: np.ndarray) -> np.ndarray:
        """Return the dot products of `profiles` with all items."""
        return propagate(sparse.csr_array(profiles), self.by_feature)

    def score_groups(self, profiles: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Return each attribute's part of the dot products with `items`, which has one row per profile."""
        scores = np.zeros((self.group_count, *items.shape), np.float32)
        _sum_groups(profiles, items, self.vectors.indptr, self.vectors.indices, self.vectors.data, self.groups, scores)
        return scores


def compute_segment_shares(user_features: sparse.csr_array, interactions: sparse.csr_array) -> sparse.csr_array:
    """Return, for each user feature, each item's share of the interactions of the users with that feature."""
    by_feature = make_csr(user_features.data, user_features.indices, user_features.indptr, user_features.shape[1]).T
    by_feature = by_feature.tocsr()
    counts = build_pruned(lambda rows: by_feature[rows] @ interactions, by_feature.shape[0], SEGMENT_ITEMS)
    totals = by_feature @ np.diff(interactions.indptr)
    counts.data -= 0.9  # the user's own row would otherwise dominate a rare feature
    return scale_matrix(counts, 1 / (totals + SEGMENT_PRIOR_COUNT), np.ones(interactions.shape[1]))


@compile_kernel()
def _sum_groups(
    profiles: np.ndarray,
    items: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    groups: np.ndarray,
    scores: np.ndarray,
) -> None:
    for request in range(len(items)):
        for column in range(items.shape[1]):
            for entry in range(indptr[items[request, column]], indptr[items[request, column] + 1]):
                scores[groups[indices[entry]], request, column] += profiles[request, indices[entry]] * values[entry]
