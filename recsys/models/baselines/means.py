"""Baselines of the form `item baseline + user bias`."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Self

from pydantic import Field
lazy import numpy as np

from recsys.models.base import Model
from recsys.models.biases import ITEM_DAMPING, USER_DAMPING, compute_damped_means, compute_user_biases, fit_biases
from recsys.settings import Settings
lazy from recsys.data.catalog import Catalog
lazy from recsys.data.dataset import Dataset, Pairs
lazy from recsys.data.query import Query


class MeanSettings(Settings):
    damping: float = Field(0.0, ge=0, description="The number of pseudo-ratings at the global mean.")


class BiasSettings(Settings):
    user_damping: float = Field(USER_DAMPING, ge=0, description="Ridge penalty on user biases.")
    item_damping: float = Field(ITEM_DAMPING, ge=0, description="Ridge penalty on item biases.")


class GlobalMean(Model):
    """The mean of all ratings. Subclasses add an item bias, a user bias or both."""

    supports_fold_in = True
    uses_popularity_fallback = True

    mean: float
    item_baselines: np.ndarray
    user_biases: np.ndarray

    def learn(self, train: Dataset) -> None:
        self.restore({"mean": np.array(train.mean), "item_levels": train.mean + self._fit_item_biases(train)})

    def _fit_item_biases(self, train: Dataset) -> np.ndarray:
        return np.zeros(len(train.items))

    def _fit_user_biases(self, user_data: Dataset) -> np.ndarray:
        return np.zeros(len(user_data.users))

    def estimate(self, pairs: Pairs) -> np.ndarray:
        return self.item_baselines[pairs.items] + self.user_biases[pairs.users]

    def rank_scores(self, query: Query) -> np.ndarray:
        return self.item_baselines + self.user_biases[query.users, None]

    def is_personal(self, users: np.ndarray) -> np.ndarray:
        return np.zeros(len(users), dtype=bool)

    def reasons(self, user: int, items: np.ndarray) -> list[str]:
        return [f"This model rates it {self.item_baselines[item]:.2f} for an average user." for item in items]

    def for_users(self, user_data: Dataset) -> Self:
        model = copy(self)
        model.data, model.user_biases = user_data, self._fit_user_biases(user_data)
        return model

    def for_items(self, items: Catalog) -> Self:
        model = copy(self)
        model.data = replace(self.data, items=items)
        model.item_baselines = np.append(self.item_baselines, [self.mean] * (len(items) - len(self.item_baselines)))
        return model

    def learned_arrays(self) -> dict[str, np.ndarray]:
        return {"mean": np.array(self.mean), "item_levels": self.item_baselines}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.mean, self.item_baselines = float(arrays["mean"]), arrays["item_levels"]
        self.user_biases = self._fit_user_biases(self.data)


class ItemMean(GlobalMean):
    """Each item's mean rating, or the global mean for a new item."""

    settings_type = MeanSettings

    def _fit_item_biases(self, train: Dataset) -> np.ndarray:
        residuals = train.ratings - train.mean
        return compute_damped_means(train.pairs.items, residuals, train.item_counts, self.settings.damping)


class UserMean(GlobalMean):
    """Each user's mean rating, or the global mean for a new user."""

    settings_type = MeanSettings

    def _fit_user_biases(self, user_data: Dataset) -> np.ndarray:
        return compute_user_biases(user_data, self.item_baselines, self.settings.damping)


class Bias(GlobalMean):
    """The global mean plus a user bias and an item bias."""

    settings_type = BiasSettings

    def _fit_item_biases(self, train: Dataset) -> np.ndarray:
        return fit_biases(train, self.settings.user_damping, self.settings.item_damping)[1]

    def _fit_user_biases(self, user_data: Dataset) -> np.ndarray:
        return compute_user_biases(user_data, self.item_baselines, self.settings.user_damping)
