"""`ease` and `item-knn`: a score is the sum of the item-to-item weights from the user's items."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar

lazy import numpy as np
lazy from scipy import sparse

from recsys.models.history_ranker import HistoryRanker
from recsys.models.ranking.settings import EaseSettings, ItemKNNSettings
lazy from recsys.data.dataset import Dataset
lazy from recsys.data.query import Query
lazy from recsys.models.ranking.limits import check_size
lazy from recsys.models.ranking.reasons import describe_contributions, gather_weights
lazy from recsys.models.ranking.retrievers.ease import solve_ease
lazy from recsys.models.ranking.retrievers.trends import count_recent_events
lazy from recsys.models.ranking.retrievers.weights import (
    Weights,
    compute_similarities,
    make_csr,
    pack_weights,
    propagate,
    scale_matrix,
    unpack_weights,
)

TIE_BREAK_WEIGHT = 1e-7


class ItemWeightRanker(HistoryRanker):
    """Scores a binary history `x` as `x @ weights`. Recent popularity breaks ties, as for an empty history."""

    model_name: ClassVar[str]

    @abstractmethod
    def compute_weights(self, interactions: sparse.csr_array) -> Weights:
        """Return the (item_count, item_count) weights for a binary (user_count, item_count) matrix."""

    def learn(self, train: Dataset) -> None:
        check_size(self.model_name, train)
        rated = train.rated
        self.weights = self.compute_weights(make_csr(rated.data, rated.indices, rated.indptr, len(train.items)))
        self.user_counts = np.bincount(rated.indices, minlength=len(train.items))
        popularity = count_recent_events(train)
        self.base_scores = (TIE_BREAK_WEIGHT * popularity / max(popularity.max(), 1e-30)).astype(np.float32)

    def rank_scores(self, query: Query) -> np.ndarray:
        fitted_count = len(self.base_scores)
        scores = propagate(query.history.rated[:, :fitted_count], self.weights)
        scores += self.base_scores
        new_item_count = len(self.data.items) - fitted_count
        return np.pad(scores, ((0, 0), (0, new_item_count))) if new_item_count else scores

    def reasons(self, user: int, items: np.ndarray) -> list[str]:
        rows = np.arange(*self.data.user_indptr[user : user + 2])
        contributions = gather_weights(self.weights, self.data.pairs.items[rows], items)
        return describe_contributions(self.data, rows, items, contributions, self.user_counts)

    def learned_arrays(self) -> dict[str, np.ndarray]:
        return pack_weights("weights", self.weights) | {
            "user_counts": self.user_counts,
            "base_scores": self.base_scores,
        }

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.weights = unpack_weights("weights", arrays)
        self.user_counts, self.base_scores = arrays["user_counts"], arrays["base_scores"]


class Ease(ItemWeightRanker):
    """EASE (Steck 2019): `weights = I - P / diag(P)`, where `P` is the inverse of `X'X + regularization * I`.

    `X` has a 1 for each user-item pair with a row. Past `max_exact_items`, the regression is solved in overlapping
    blocks of similar items, and the weights are sparse. See `Recommender` and `EaseSettings` for the parameters.
    """

    model_name, settings_type = "ease", EaseSettings

    def compute_weights(self, interactions: sparse.csr_array) -> Weights:
        settings = self.settings
        penalty = settings.regularization
        if penalty == "auto":
            penalty = max(60, 4 * interactions.nnz / max(np.count_nonzero(np.diff(interactions.indptr)), 1))
        self.diagnostics.values["regularization"] = float(penalty)
        penalties = np.full(interactions.shape[1], penalty)
        return solve_ease(interactions, penalties, settings.max_exact_items, settings.block_size, settings.neighbors)


class ItemKNN(ItemWeightRanker):
    """Item-based nearest neighbors: `weights[i, j] = n_ij / sqrt((n_i + shrinkage) * (n_j + shrinkage))`.

    `n_ij` counts the users with both items. Each row keeps its `neighbors` largest off-diagonal entries.
    See `Recommender` and `ItemKNNSettings` for the parameters.
    """

    model_name, settings_type = "item-knn", ItemKNNSettings

    def compute_weights(self, interactions: sparse.csr_array) -> Weights:
        user_count, item_count = interactions.shape
        counts = np.bincount(interactions.indices, minlength=item_count).clip(1) + self.settings.shrinkage
        normalized = scale_matrix(interactions, np.ones(user_count), counts**-0.5)
        return compute_similarities(normalized, self.settings.neighbors)
