"""Each item's popularity among the users who have given attributes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy import linalg, sparse
from threadpoolctl import threadpool_limits

from recsys.data.dataset import Dataset
from recsys.models.hybrid.features import select_side_columns
from recsys.models.hybrid.prediction.state_dict import ArrayRecord

# A list for a user without ratings has popular items, so the penalties are fitted to this many of them.
PENALTY_ITEM_COUNT = 100
_INITIAL_PENALTY, _PENALTY_ITERATIONS = 1000.0, 8
AFFINITY_WEIGHT = 0.2


@dataclass(frozen=True)
class UserAttributeModel(ArrayRecord):
    """A ridge regression of the users' rating indicators, scaled to unit norm, on their features and an intercept.

    Its weights, `inv(X'X + penalties) @ X'Y`, are a dense features-by-items matrix, so the two factors are stored.
    """

    side_columns: np.ndarray
    inverse_gram: np.ndarray
    # X'Y transposed, as a CSR matrix with one row per item.
    sum_indptr: np.ndarray
    sum_indices: np.ndarray
    sum_values: np.ndarray

    STORED_KEYS: ClassVar[Mapping[str, str]] = {
        "side_columns": "user_side_columns",
        "inverse_gram": "user_inverse_gram",
        "sum_indptr": "user_sum_indptr",
        "sum_indices": "user_sum_indices",
        "sum_values": "user_sum_values",
    }

    @classmethod
    def from_dataset(cls, train: Dataset) -> Self:
        side_columns, has_ratings = select_side_columns(["side"], train.users, train.user_counts), train.user_counts > 0
        design = _build_design(train.users.features[has_ratings], side_columns).astype(np.float64)
        targets = train.matrix(train.user_counts[train.pairs.users] ** -0.5)[has_ratings]
        popular_items = np.argsort(-train.item_counts, kind="stable")[:PENALTY_ITEM_COUNT]
        groups = np.unique(train.users.feature_groups[side_columns], return_inverse=True)[1]
        with threadpool_limits(1, "blas"):  # the rounding depends on the number of BLAS threads
            inverse_gram = _fit_inverse_gram(design, targets[:, popular_items], groups)
        sums = sparse.csr_array((design.T.tocsr() @ targets).T, dtype=np.float32)
        return cls(side_columns, inverse_gram, sums.indptr, sums.indices, sums.data)

    def append_items(self, count: int) -> Self:
        return replace(self, sum_indptr=np.pad(self.sum_indptr, (0, count), "edge"))

    def compute_affinity(self, user_features: sparse.csr_array, history_sizes: np.ndarray) -> np.ndarray:
        """Return the regression's non-negative predictions, with a weight that falls as `history_sizes` grows."""
        coefficients = _build_design(user_features, self.side_columns) @ self.inverse_gram
        coefficients *= (AFFINITY_WEIGHT / (1 + history_sizes))[:, None]
        affinity = (self._sums @ coefficients.T.astype(np.float32)).T
        return np.maximum(affinity, 0, out=affinity)

    @cached_property
    def _sums(self) -> sparse.csr_array:
        shape = (len(self.sum_indptr) - 1, len(self.inverse_gram))
        return sparse.csr_array((self.sum_values, self.sum_indices, self.sum_indptr), shape=shape)


def _build_design(user_features: sparse.csr_array, side_columns: np.ndarray) -> sparse.csr_array:
    intercept = sparse.csr_array(np.ones((user_features.shape[0], 1), np.float32))
    return sparse.hstack([user_features[:, side_columns], intercept], format="csr")


def _fit_inverse_gram(design: sparse.csr_array, targets: sparse.csr_array, groups: np.ndarray) -> np.ndarray:
    """Return `inv(X'X + penalties)`, with one penalty per group by MacKay's updates of the marginal likelihood."""
    gram, cross_product, user_count = (design.T @ design).toarray(), (design.T @ targets).toarray(), design.shape[0]
    noise_variance = (targets.power(2).sum() - cross_product[-1] @ cross_product[-1] / user_count) / user_count
    penalties = np.full(len(groups), _INITIAL_PENALTY)
    for _ in range(_PENALTY_ITERATIONS):
        inverse_gram = linalg.inv(gram + np.diag([*penalties, 0]))
        squared_norms = np.bincount(groups, ((inverse_gram[:-1] @ cross_product) ** 2).sum(axis=1))
        degrees_of_freedom = np.bincount(groups, 1 - penalties * inverse_gram.diagonal()[:-1])
        penalties = (noise_variance * degrees_of_freedom / squared_norms.clip(1e-30)).clip(1, 1e6)[groups]
    return inverse_gram
