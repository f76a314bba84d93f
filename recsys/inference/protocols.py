"""What inference needs of a fitted model. `recsys.models.base` documents the methods."""

from typing import ClassVar, Protocol, Self, TypeIs

import numpy as np

from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset, Pairs
from recsys.data.query import Query


class SupportsRanking(Protocol):
    predicts_ratings: ClassVar[bool]
    supports_fold_in: ClassVar[bool]
    uses_popularity_fallback: ClassVar[bool]
    data: Dataset

    def rank_scores(self, query: Query) -> np.ndarray: ...

    def compute_item_similarities(self, items: np.ndarray) -> np.ndarray: ...

    def is_personal(self, users: np.ndarray) -> np.ndarray: ...

    def reasons(self, user: int, items: np.ndarray) -> list[str]: ...

    def for_users(self, user_data: Dataset, /) -> Self: ...

    def for_items(self, items: Catalog, /) -> Self: ...


class SupportsPrediction(SupportsRanking, Protocol):
    def predict_pairs(self, pairs: Pairs) -> dict[str, np.ndarray]: ...


def supports_prediction(model: SupportsRanking) -> TypeIs[SupportsPrediction]:
    return model.predicts_ratings and not model.data.is_implicit
