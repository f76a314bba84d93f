"""The base class of rankers that have no per-user parameters."""

from copy import copy
from dataclasses import replace
from typing import Self

from recsys.models.base import Ranker
lazy from recsys.data.catalog import Catalog
lazy from recsys.data.dataset import Dataset


class HistoryRanker(Ranker):
    """Scores a request from `query.history`, so new users and new events need no refit."""

    supports_fold_in = True

    def for_users(self, user_data: Dataset) -> Self:
        model = copy(self)
        model.data = user_data
        return model

    def for_items(self, items: Catalog) -> Self:
        model = copy(self)
        model.data = replace(self.data, items=items)
        return model
