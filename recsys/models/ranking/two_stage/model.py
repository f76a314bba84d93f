"""The `two-stage` model."""

from collections.abc import Mapping
from copy import copy
from typing import Self

lazy import numpy as np

from recsys.models.diagnostics import Diagnostics
from recsys.models.history_ranker import HistoryRanker
from recsys.models.ranking.settings import TwoStageSettings
lazy from recsys.data.catalog import Catalog
lazy from recsys.data.dataset import Dataset
lazy from recsys.data.query import Query
lazy from recsys.data.updates import DataUpdate
lazy from recsys.models.ranking.limits import check_size
lazy from recsys.models.ranking.two_stage.ranker import TwoStageRanker


class TwoStage(HistoryRanker):
    """Closed-form and neighborhood retrievers select candidates, and a LambdaRank reranker orders them.

    It uses times, event types, weights, ratings and attributes where the data has them. Items outside the candidates
    score below all candidates, in the first stage's order. See `Recommender` and `TwoStageSettings` for the parameters.
    """

    settings_type = TwoStageSettings

    def learn(self, train: Dataset) -> None:
        check_size("two-stage", train)
        self.diagnostics = Diagnostics()
        self.ranker = TwoStageRanker.fit(train, self.settings, self.seed, self.diagnostics)

    def rank_scores(self, query: Query) -> np.ndarray:
        return self.ranker.score(query, self.data.users.features[query.users], len(self.data.items))

    def is_personal(self, users: np.ndarray) -> np.ndarray:
        has_features = np.diff(self.data.users.features[users].indptr) > 0
        return super().is_personal(users) | (has_features & self.ranker.stage.schema.has_user_attributes)

    def reasons(self, user: int, items: np.ndarray) -> list[str]:
        return self.ranker.explain(self.data, user, items)

    def for_items(self, items: Catalog) -> Self:
        model = super().for_items(items)
        model.ranker = self.ranker.with_items(items)
        return model

    def for_update(self, update: DataUpdate) -> Self:
        check_size("two-stage", update.data)
        model = copy(self)
        model.data, model.ranker = update.data, self.ranker.refit_retrievers(update.data, self.seed)
        return model

    def learned_arrays(self) -> dict[str, np.ndarray]:
        return self.ranker.to_arrays()

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.ranker = TwoStageRanker.from_arrays(arrays, self.data, self.settings)
