"""The item-item weights that follow from the binary rating matrix."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from recsys.data.dataset import Dataset
from recsys.models.hybrid.prediction.state_dict import ArrayRecord
from recsys.models.hybrid.retrieval.cooccurrence import build_cooccurrence_matrix
from recsys.numerics.svd import compute_truncated_svd

COMPONENT_COUNT = 256
RIDGE_PENALTY = 600.0  # in ratings, as in EASE
REGRESSION_WEIGHT, COOCCURRENCE_WEIGHT, POPULARITY_WEIGHT = 0.4, 0.3, 0.004
# P(relevant) also favors popular items, so the weights to an item are divided by this power of its rating count.
POPULARITY_DISCOUNT_EXPONENT = 0.15


@dataclass(frozen=True)
class ItemGraph(ArrayRecord):
    """A low-rank regression, plus co-occurrence weights, plus popularity."""

    # The regression weight from item j to item i is `item_scales[i] * item_factors[j] @ item_factors[i]`.
    item_factors: np.ndarray
    item_scales: np.ndarray
    popularity: np.ndarray
    cooccurrence_indptr: np.ndarray
    cooccurrence_indices: np.ndarray
    cooccurrence_weights: np.ndarray

    STORED_KEYS: ClassVar[Mapping[str, str]] = {
        "item_factors": "codes",
        "item_scales": "boosts",
        "popularity": "base",
        "cooccurrence_indptr": "companion_starts",
        "cooccurrence_indices": "companion_items",
        "cooccurrence_weights": "companion_pulls",
    }

    @classmethod
    def from_dataset(cls, train: Dataset, use_time: bool, seed: int) -> Self:
        """Fit EASE (Steck 2019) in the leading singular vectors, down-weighting users and items with many ratings."""
        rng = np.random.default_rng(seed)
        user_degrees, item_degrees = (
            (counts + pseudo_count) / np.average(counts + pseudo_count, weights=counts)
            for counts, pseudo_count in ((train.user_counts, 1), (train.item_counts, 20))
        )
        user_weights, item_weights = user_degrees**-0.25, item_degrees**-0.25
        matrix = train.matrix((user_weights[train.pairs.users] * item_weights[train.pairs.items]).astype(np.float32))
        item_factors, singular_values = compute_truncated_svd(matrix, COMPONENT_COUNT, rng)
        shrinkage = singular_values**2 / (singular_values**2 + RIDGE_PENALTY)
        item_factors *= np.sqrt(shrinkage - shrinkage[-1] / 2)  # halves the discontinuity at the truncation
        discounts = item_degrees**-POPULARITY_DISCOUNT_EXPONENT
        item_scales = discounts / (item_weights**2 * (1 - np.einsum("ij,ij->i", item_factors, item_factors)))
        item_factors *= item_weights[:, None]
        cooccurrence = build_cooccurrence_matrix(train, use_time, rng)
        cooccurrence.data *= COOCCURRENCE_WEIGHT * discounts[cooccurrence.indices]
        return cls(
            item_factors=item_factors,
            item_scales=(REGRESSION_WEIGHT * item_scales).astype(np.float32),
            popularity=(POPULARITY_WEIGHT * (train.item_counts + 1) / len(train.users)).astype(np.float32),
            cooccurrence_indptr=cooccurrence.indptr,
            cooccurrence_indices=cooccurrence.indices,
            cooccurrence_weights=cooccurrence.data,
        )

    def append_items(self, count: int) -> Self:
        """Return a copy with `count` more items, which have no ratings and the minimum popularity."""
        padding = (0, count)
        return replace(
            self,
            item_factors=np.pad(self.item_factors, (padding, (0, 0))),
            item_scales=np.pad(self.item_scales, padding),
            popularity=np.pad(self.popularity, padding, "minimum"),
            cooccurrence_indptr=np.pad(self.cooccurrence_indptr, padding, "edge"),
        )

    def compute_affinity(self, history: sparse.csr_array) -> np.ndarray:
        """Return affinities in the shape of `history`, the users-by-items matrix of rating weights."""
        affinity = (history @ self.item_factors) @ self.item_factors.T
        affinity *= self.item_scales
        np.maximum(affinity, 0, out=affinity)
        affinity += self.popularity
        affinity += (history @ self._cooccurrence).toarray()
        return affinity

    def compute_contributions(self, rated_items: np.ndarray, weights: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Return each rated item's term in the affinity of each item, of shape (len(items), len(rated_items))."""
        regression = self.item_scales[items, None] * self.item_factors[items] @ self.item_factors[rated_items].T
        regression[regression @ weights < 0] = 0
        return (regression + self._cooccurrence[rated_items][:, items].toarray().T) * weights

    @cached_property
    def _cooccurrence(self) -> sparse.csr_array:
        arrays = (self.cooccurrence_weights, self.cooccurrence_indices, self.cooccurrence_indptr)
        return sparse.csr_array(arrays, shape=(len(self.popularity),) * 2)
