"""The terms of the selection score that compare an item's attributes with those of the user's rated items."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from recsys.data.dataset import Dataset
from recsys.models.hybrid.prediction.state_dict import ArrayRecord

LIFT_EXPONENT = 0.2
# A user's attribute frequencies are smoothed with this many pseudo-ratings at the global frequencies.
LIFT_PSEUDO_COUNT = 10
FEATURE_PSEUDO_COUNT = 5  # in items
# An item's attribute affinity is scaled by `BASE_SCALE + COLD_START_SCALE / (1 + its rating count)`.
BASE_SCALE, COLD_START_SCALE = 0.2, 0.4


@dataclass(frozen=True)
class ItemAttributeModel(ArrayRecord):
    """`history` is a users-by-items matrix of non-negative rating weights, and `features` is the items' features."""

    frequencies: np.ndarray  # of each feature, over all ratings
    feature_weights: np.ndarray
    item_scales: np.ndarray
    lift_exponent: np.ndarray

    STORED_KEYS: ClassVar[Mapping[str, str]] = {
        "frequencies": "attribute_shares",
        "feature_weights": "attribute_weights",
        "item_scales": "attribute_item_scales",
        "lift_exponent": "attribute_lift_exponent",
    }

    @classmethod
    def from_dataset(cls, train: Dataset) -> Self:
        """A feature's weight is high if few items have it, and if users repeat the values of its attribute."""
        features = train.items.features
        frequencies = train.item_counts @ features / len(train)
        item_counts = (train.item_counts > 0) @ features
        feature_weights = _compute_excess_repeat_shares(train, frequencies) ** 2 / (item_counts + FEATURE_PSEUDO_COUNT)
        item_scales = BASE_SCALE + COLD_START_SCALE / (1 + train.item_counts)
        return cls(
            *(np.asarray(array, np.float32) for array in (frequencies, feature_weights, item_scales, LIFT_EXPONENT))
        )

    def append_items(self, count: int) -> Self:
        item_scales = np.pad(self.item_scales, (0, count), constant_values=BASE_SCALE + COLD_START_SCALE)
        return replace(self, item_scales=item_scales)

    def compute_affinity(self, history: sparse.csr_array, features: sparse.csr_array) -> np.ndarray:
        """Return the weighted sum over each item's features of the user's count in excess of its expectation."""
        affinity = (features @ (self._compute_excess_counts(history, features) * self.feature_weights).T).T
        affinity *= self.item_scales
        return affinity

    def compute_lift(self, history: sparse.csr_array, features: sparse.csr_array) -> np.ndarray:
        """Return multipliers, above 1 where an item's attributes are overrepresented in the user's history."""
        smoothed_counts = (history @ features).toarray() + LIFT_PSEUDO_COUNT * self.frequencies
        user_frequencies = smoothed_counts / (history.sum(axis=1)[:, None] + LIFT_PSEUDO_COUNT)
        log_lifts = features @ np.log((user_frequencies + 0.01) / (self.frequencies + 0.01)).T
        log_lifts *= self.lift_exponent / np.sqrt(np.diff(features.indptr).clip(1), dtype=np.float32)[:, None]
        return np.exp(log_lifts, out=log_lifts).T

    def compute_contributions(
        self, history: sparse.csr_array, features: sparse.csr_array, items: np.ndarray
    ) -> np.ndarray:
        """Split one user's affinity to each item among the rated items, in the shape (len(items), history.nnz)."""
        excess_shares = self._compute_excess_counts(history, features) / (history @ features).toarray().clip(1e-9)
        weighted_features = features[items].multiply(excess_shares * self.feature_weights)
        overlaps = (weighted_features @ features[history.indices].T).toarray()
        return self.item_scales[items, None] * overlaps * history.data

    def _compute_excess_counts(self, history: sparse.csr_array, features: sparse.csr_array) -> np.ndarray:
        return ((history @ features).toarray() - np.outer(history.sum(axis=1), self.frequencies)).clip(0)


def _compute_excess_repeat_shares(train: Dataset, frequencies: np.ndarray) -> np.ndarray:
    """Return, for each feature's attribute, the share of a user's item pairs with equal values that exceeds chance."""
    counts, groups = (train.rated @ train.items.features).astype(np.float64), train.items.feature_groups
    observed = np.bincount(groups, counts.power(2).sum(axis=0) - counts.sum(axis=0))
    expected = np.bincount(groups, ((train.user_counts - 1) @ counts) * frequencies)
    return ((observed - expected) / observed.clip(1)).clip(0)[groups]
