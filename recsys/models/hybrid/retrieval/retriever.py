"""The selection score, which combines the item graph with the item and user attributes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from recsys.data.dataset import Dataset
from recsys.models.hybrid.retrieval.item_attributes import ItemAttributeModel
from recsys.models.hybrid.retrieval.item_graph import ItemGraph
from recsys.models.hybrid.retrieval.user_attributes import UserAttributeModel

LOWEST_RATING_WEIGHT = -0.1
_MIN_POPULARITY_SHARE = 0.01  # negative weights lower an affinity to this share of its popularity term at most
_KEY_PREFIX = "picker."


@dataclass(frozen=True)
class CandidateRetriever:
    """In the methods, `history` has the rows of some users, and `user_features` the features of the same users."""

    item_graph: ItemGraph
    item_attributes: ItemAttributeModel
    user_attributes: UserAttributeModel
    lowest_rating_weight: float
    min_cited_rating: float  # in a reason

    @classmethod
    def from_dataset(cls, train: Dataset, use_time: bool, seed: int) -> Self:
        return cls(
            ItemGraph.from_dataset(train, use_time, seed),
            ItemAttributeModel.from_dataset(train),
            UserAttributeModel.from_dataset(train),
            LOWEST_RATING_WEIGHT,
            train.scale.relevant,
        )

    def to_state_dict(self) -> dict[str, np.ndarray]:
        return {
            **self.item_graph.to_state_dict(_KEY_PREFIX),
            **self.item_attributes.to_state_dict(_KEY_PREFIX),
            **self.user_attributes.to_state_dict(_KEY_PREFIX),
            _KEY_PREFIX + "lowest_rating_weight": np.array(self.lowest_rating_weight),
            _KEY_PREFIX + "min_cited_rating": np.array(self.min_cited_rating),
        }

    @classmethod
    def from_state_dict(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(
            ItemGraph.from_state_dict(arrays, _KEY_PREFIX),
            ItemAttributeModel.from_state_dict(arrays, _KEY_PREFIX),
            UserAttributeModel.from_state_dict(arrays, _KEY_PREFIX),
            float(arrays[_KEY_PREFIX + "lowest_rating_weight"]),
            float(arrays[_KEY_PREFIX + "min_cited_rating"]),
        )

    def append_items(self, count: int) -> Self:
        """Return a copy with `count` more items, which have no ratings."""
        return replace(
            self,
            item_graph=self.item_graph.append_items(count),
            item_attributes=self.item_attributes.append_items(count),
            user_attributes=self.user_attributes.append_items(count),
        )

    def compute_selection_scores(self, history: Dataset, user_features: sparse.csr_array) -> np.ndarray:
        """Return `x / (1 + x)`, where x is the affinity times the attribute lift. The scores are not calibrated."""
        weights, features = self._compute_rating_weights(history), history.items.features
        odds = self.item_graph.compute_affinity(history.matrix(weights))
        odds += self.user_attributes.compute_affinity(user_features, history.user_counts)
        np.maximum(odds, _MIN_POPULARITY_SHARE * self.item_graph.popularity, out=odds)
        if features.nnz:
            positive_weights = history.matrix(weights.clip(0))
            odds += self.item_attributes.compute_affinity(positive_weights, features)
            odds *= self.item_attributes.compute_lift(positive_weights, features)
        return np.divide(odds, 1 + odds, out=odds)

    def compute_contributions(self, history: Dataset, items: np.ndarray) -> np.ndarray:
        """Return the term of each of one user's ratings in the affinity, of shape (len(items), len(history))."""
        weights = self._compute_rating_weights(history)
        contributions = self.item_graph.compute_contributions(history.pairs.items, weights, items)
        positive_weights, features = history.matrix(weights.clip(0)), history.items.features
        return contributions + self.item_attributes.compute_contributions(positive_weights, features, items)

    def _compute_rating_weights(self, history: Dataset) -> np.ndarray:
        """The weight rises linearly from the lowest rating, and is 1 from the scale's middle or a relevant rating."""
        scale = history.scale
        bounds = (scale.low, min(scale.middle, scale.relevant))
        return np.interp(history.ratings, bounds, (self.lowest_rating_weight, 1)).astype(np.float32)
