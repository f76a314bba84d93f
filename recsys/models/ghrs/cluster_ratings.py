"""Step 6: each cluster's rating of each item."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset
from recsys.models.biases import fit_biases
from recsys.numerics.topk import select_top_k
from recsys.utils.parallel import make_chunks, parallel_map

SIMILAR_ITEM_COUNT = 10
RESIDUAL_DAMPING = 25.0
LIKE_DAMPING = 25.0  # in users


class ClusterRatings(NamedTuple):
    """Membership-weighted sums over each cluster's users. The last two are zeros unless the estimator is residual."""

    counts: np.ndarray  # shape (K, item_count)
    sums: np.ndarray  # shape (K, item_count): of ratings, or of residuals under the residual estimator
    item_baselines: np.ndarray  # the global mean plus the item bias
    user_biases: np.ndarray

    def to_state_dict(self) -> dict[str, np.ndarray]:
        return {
            "counts": self.counts,
            "sums": self.sums,
            "item_levels": self.item_baselines,
            "user_offsets": self.user_biases,
        }

    @classmethod
    def from_state_dict(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(arrays["counts"], arrays["sums"], arrays["item_levels"], arrays["user_offsets"])


class ClusterLikes(NamedTuple):
    """Membership-weighted counts of each cluster's users with ratings, and of its relevant ratings."""

    sizes: np.ndarray  # shape (K,)
    counts: np.ndarray  # shape (K, item_count)

    @classmethod
    def from_dataset(cls, train: Dataset, memberships: np.ndarray) -> Self:
        counts = sparse.csr_array(memberships.T) @ train.matrix(train.is_relevant.astype(np.float64))
        return cls(memberships[train.user_counts > 0].sum(axis=0), counts.toarray())

    def compute_shares(self) -> np.ndarray:
        """Return each cluster's share of users who liked each item, damped toward the share among all users."""
        overall_shares = self.counts.sum(axis=0) / self.sizes.sum()
        return (self.counts + LIKE_DAMPING * overall_shares) / (self.sizes[:, None] + LIKE_DAMPING)


def find_similar_items(items: Catalog, start: int = 0) -> np.ndarray:
    """Return the nearest items by attribute cosine, for each item from index `start`. -1 pads a short row."""
    features = items.features
    norms = np.sqrt(np.maximum(np.diff(features.indptr), 1)).astype(np.float32)
    if not features.nnz:
        return np.full((len(items) - start, SIMILAR_ITEM_COUNT), -1, dtype=np.int32)
    # Items with equal attributes have the same neighbors except themselves, so each distinct row is searched once.
    first_items: dict[bytes, int] = {}
    rows = np.split(features.indices, features.indptr[1:-1])
    unique_items, inverse_indices = np.unique(
        [first_items.setdefault(rows[item].tobytes(), item) for item in range(start, len(items))],
        return_inverse=True,
    )

    def find_nearest(chunk: slice) -> np.ndarray:
        shared_counts = (features @ features[unique_items[chunk]].T.toarray()).T
        return select_top_k(np.where(shared_counts > 0, shared_counts / norms, -np.inf), SIMILAR_ITEM_COUNT + 1)[0]

    chunks = make_chunks(len(unique_items), 2**22 // max(features.shape))
    nearest_items = np.concatenate(parallel_map(find_nearest, chunks, "Similar items"))[inverse_indices]
    order = np.argsort(nearest_items == np.arange(start, len(items))[:, None], axis=1, kind="stable")
    return np.take_along_axis(nearest_items, order[:, :SIMILAR_ITEM_COUNT], axis=1)


def sum_ratings(train: Dataset, memberships: np.ndarray, estimator: str) -> ClusterRatings:
    user_biases, item_baselines = np.zeros(len(train.users)), np.zeros(len(train.items))
    values = train.ratings
    if estimator == "residual":
        user_biases, item_biases = fit_biases(train)
        item_baselines = train.mean + item_biases
        values = values - user_biases[train.pairs.users] - item_baselines[train.pairs.items]
    weights = sparse.csr_array(memberships.T)
    counts, sums = ((weights @ matrix).toarray() for matrix in (train.rated, train.matrix(values)))
    return ClusterRatings(counts, sums, item_baselines, user_biases)


def build_rating_table(ratings: ClusterRatings, similar_items: np.ndarray, estimator: str, mean: float) -> np.ndarray:
    """Return each cluster's mean for each item; else over similar items; else over all items; else `mean`."""
    counts, sums = ratings.counts, ratings.sums
    if estimator == "residual":
        return ratings.item_baselines + sums / (counts + RESIDUAL_DAMPING)
    table = np.full(counts.shape, mean)
    for level_sums, level_counts in (
        (sums.sum(axis=1, keepdims=True), counts.sum(axis=1, keepdims=True)),
        (sum_over_similar_items(sums, similar_items), sum_over_similar_items(counts, similar_items)),
        (sums, counts),
    ):
        np.divide(level_sums, level_counts, out=table, where=level_counts > 0)
    return table


def sum_over_similar_items(values: np.ndarray, similar_items: np.ndarray) -> np.ndarray:
    padded = np.column_stack([values, np.zeros(len(values))])
    return sum((padded[:, column] for column in similar_items.T), np.zeros((len(values), len(similar_items))))
