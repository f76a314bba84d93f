"""Adapters for Surprise's models, with the library's default settings."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import surprise
from pydantic import Field

from recsys.data.dataset import Dataset, Pairs
from recsys.data.query import Query
from recsys.errors import UserError
from recsys.models.base import Model
from recsys.models.factor_similarity import compute_factor_similarities
from recsys.settings import Settings

MAX_DENSE_BYTES = 12e9
_CONTINUOUS_SCALE_STEPS = 10_000  # Slope One requires integer ratings


class SVDSettings(Settings):
    factors: int = Field(100, ge=1, description="Latent factors.")
    epochs: int = Field(20, ge=1, description="Epochs of stochastic gradient descent.")
    learning_rate: float = Field(0.005, gt=0, description="Step size.")
    regularization: float = Field(0.02, ge=0, description="L2 penalty on the biases and factors.")


class SVDppSettings(SVDSettings):
    factors: int = Field(20, ge=1, description="Latent factors.")
    learning_rate: float = Field(0.007, gt=0, description="Step size.")


class NMFSettings(Settings):
    factors: int = Field(15, ge=1, description="Latent factors.")
    epochs: int = Field(50, ge=1, description="Multiplicative updates.")
    regularization: float = Field(0.06, gt=0, description="L2 penalty on the factors.")


class KNNSettings(Settings):
    neighbors: int = Field(50, ge=1, description="The number of most similar raters of an item to average over.")


class _SurpriseModel(Model):
    """Surprise assigns inner ids only to users and items with ratings. The others have inner id -1 here."""

    uses_popularity_fallback = True

    @abstractmethod
    def _create_algorithm(self, user_count: int, item_count: int) -> Any: ...

    def _get_rating_transform(self, train: Dataset) -> tuple[float, float]:
        """Return `origin` and `unit`, such that Surprise receives `(rating - origin) / unit`.

        Its default step sizes diverge on large ratings and NMF requires positive ones, so a scale that is not within
        (0, 10] is mapped to [1, 5].
        """
        scale = train.scale
        if scale.low > 0 and scale.high <= 10:
            return 0.0, 1.0
        unit = (scale.high - scale.low) / 4 or 1.0
        return scale.low - unit, unit

    def learn(self, train: Dataset) -> None:
        # Stochastic gradient descent is less accurate on rows that are sorted by item.
        order = np.random.default_rng(self.seed).permutation(len(train))
        users, self._inner_user_ids = _assign_inner_ids(train.pairs.users[order], len(train.users))
        items, self._inner_item_ids = _assign_inner_ids(train.pairs.items[order], len(train.items))
        user_count, item_count = int(users.max()) + 1, int(items.max()) + 1
        self.algorithm = self._create_algorithm(user_count, item_count)
        self._origin, self._unit = self._get_rating_transform(train)
        ratings = ((train.ratings[order] - self._origin) / self._unit).round(9)
        by_user, by_item = _group_ratings(users, items, ratings), _group_ratings(items, users, ratings)
        bounds = (ratings.min(), ratings.max())
        self.algorithm.fit(surprise.Trainset(by_user, by_item, user_count, item_count, len(train), bounds, {}, {}))

    def estimate(self, pairs: Pairs) -> np.ndarray:
        users, items = self._inner_user_ids[pairs.users].tolist(), self._inner_item_ids[pairs.items].tolist()
        estimates = map(self._estimate_pair, users, items, strict=True)
        return self._origin + self._unit * np.fromiter(estimates, float, len(pairs))

    def _estimate_pair(self, user: int, item: int) -> float:
        try:
            estimate = self.algorithm.estimate(user, item)
        except surprise.PredictionImpossible:
            return self.algorithm.default_prediction()
        return estimate[0] if isinstance(estimate, tuple) else estimate


class _FactorModel(_SurpriseModel):
    """Vectorized prediction for Surprise's factor models, with the biases as two extra factor columns."""

    has_biases: ClassVar[bool] = True

    def _compute_user_factors(self) -> np.ndarray:
        return self.algorithm.pu

    def learn(self, train: Dataset) -> None:
        super().learn(train)
        algorithm, mean = self.algorithm, self.algorithm.trainset.global_mean
        # Without biases, the prediction is the factor product for a known pair, and the mean for any other.
        user_columns = [self._compute_user_factors(), algorithm.bu, np.ones_like(algorithm.bu)]
        item_columns = [algorithm.qi, np.ones_like(algorithm.bi), algorithm.bi - (0 if self.has_biases else mean)]
        self._user_factors = _gather_rows(np.column_stack(user_columns), self._inner_user_ids)
        self._item_factors = _gather_rows(np.column_stack(item_columns), self._inner_item_ids) * self._unit
        if self.has_biases:
            self._user_factors[:, -1], self._item_factors[:, -2] = 1, self._unit
        self._mean = self._origin + self._unit * mean
        if not (np.isfinite(self._user_factors).all() and np.isfinite(self._item_factors).all()):
            raise UserError(self._describe_divergence())

    @abstractmethod
    def _describe_divergence(self) -> str: ...

    def estimate(self, pairs: Pairs) -> np.ndarray:
        return self._mean + np.einsum("pf,pf->p", self._user_factors[pairs.users], self._item_factors[pairs.items])

    def rank_scores(self, query: Query) -> np.ndarray:
        return self._mean + self._user_factors[query.users] @ self._item_factors.T

    def compute_item_similarities(self, items: np.ndarray) -> np.ndarray:
        return compute_factor_similarities(self.data, self._item_factors[:, :-2], self.data.rated.T, items)

    def learned_arrays(self) -> dict[str, np.ndarray]:
        return {"users": self._user_factors, "items": self._item_factors, "mean": np.array(self._mean)}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._user_factors, self._item_factors, self._mean = arrays["users"], arrays["items"], float(arrays["mean"])


class SVD(_FactorModel):
    """Biased matrix factorization: `mean + b[u] + b[i] + p[u] . q[i]`. An unknown user's or item's terms are zero.

    Parameters
    ----------
    factors : int, default 100
    epochs : int, default 20
    learning_rate : float, default 0.005
    regularization : float, default 0.02
        The L2 penalty on the biases and factors.
    seed : int, default 0

    Raises
    ------
    UserError
        From `fit`, if gradient descent diverges.
    """

    settings_type: ClassVar[type[Settings]] = SVDSettings

    def _create_algorithm(self, user_count: int, item_count: int) -> Any:
        return surprise.SVD(**self._get_algorithm_options())

    def _get_algorithm_options(self) -> dict[str, Any]:
        return {
            "n_factors": self.settings.factors,
            "n_epochs": self.settings.epochs,
            "lr_all": self.settings.learning_rate,
            "reg_all": self.settings.regularization,
            "random_state": self.seed,
        }

    def _describe_divergence(self) -> str:
        return f"{type(self).__name__} diverged with learning_rate={self.settings.learning_rate:g}. Use a lower value."


class SVDpp(SVD):
    """SVD++: `SVD` with `p[u] + sum(y[j] for j in N(u)) / sqrt(len(N(u)))` for `p[u]`, where N(u) is u's rated items.

    The parameters are those of `SVD`, with the defaults `factors=20` and `learning_rate=0.007`.
    """

    settings_type = SVDppSettings

    def _create_algorithm(self, user_count: int, item_count: int) -> Any:
        return surprise.SVDpp(**self._get_algorithm_options(), cache_ratings=True)

    def _compute_user_factors(self) -> np.ndarray:
        algorithm = self.algorithm
        histories = ([item for item, _ in ratings] for ratings in algorithm.trainset.ur.values())
        return algorithm.pu + np.array([algorithm.yj[items].sum(axis=0) / np.sqrt(len(items)) for items in histories])


class NMF(_FactorModel):
    """Non-negative matrix factorization: `p[u] . q[i]`, or the mean rating for an unknown user or item.

    Parameters
    ----------
    factors : int, default 15
    epochs : int, default 50
    regularization : float, default 0.06
        The L2 penalty on the factors.
    seed : int, default 0

    Raises
    ------
    UserError
        From `fit`, if the updates diverge.
    """

    settings_type = NMFSettings
    has_biases = False

    def _create_algorithm(self, user_count: int, item_count: int) -> Any:
        penalty = self.settings.regularization
        return surprise.NMF(
            self.settings.factors, self.settings.epochs, reg_pu=penalty, reg_qi=penalty, random_state=self.seed
        )

    def _describe_divergence(self) -> str:
        return f"NMF diverged with regularization={self.settings.regularization:g}. Use another value."


class SlopeOne(_SurpriseModel):
    """Slope One: the user's mean rating plus the item's mean deviation from the user's rated items.

    The prediction for an unknown user or item is the mean rating. The model has no settings.

    Raises
    ------
    UserError
        From `fit`, if the item-item matrices would exceed `MAX_DENSE_BYTES`.
    """

    ranks_catalog = False

    def _create_algorithm(self, user_count: int, item_count: int) -> Any:
        _check_dense_size("Slope One", item_count, "items", matrix_count=2)
        return surprise.SlopeOne()

    def _get_rating_transform(self, train: Dataset) -> tuple[float, float]:
        """Surprise's Slope One truncates ratings to integers, so the unit is the step of the scale."""
        scale = train.scale
        return scale.low, scale.step or (scale.high - scale.low) / _CONTINUOUS_SCALE_STEPS or 1.0


class KNN(_SurpriseModel):
    """User-based `KNNWithMeans`: the user's mean plus the Pearson-weighted mean of the neighbors' centered ratings.

    The prediction for an unknown user or item is the mean rating.

    Parameters
    ----------
    neighbors : int, default 50
        The number of most similar raters of an item to average over.

    Raises
    ------
    UserError
        From `fit`, if the user-user matrices would exceed `MAX_DENSE_BYTES`.
    """

    settings_type = KNNSettings
    ranks_catalog = False

    def _create_algorithm(self, user_count: int, item_count: int) -> Any:
        _check_dense_size("kNN", user_count, "users", matrix_count=7)
        similarity_options = {"name": "pearson", "user_based": True}
        return surprise.KNNWithMeans(self.settings.neighbors, sim_options=similarity_options, verbose=False)


def _assign_inner_ids(indices: np.ndarray, catalog_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return inner ids in order of first occurrence: one per element of `indices`, and one per catalog index."""
    row_inner_ids, unique_indices = pd.factorize(indices)
    inner_ids = np.full(catalog_size, -1)
    inner_ids[unique_indices] = np.arange(len(unique_indices))
    return row_inner_ids, inner_ids


def _group_ratings(keys: np.ndarray, ids: np.ndarray, ratings: np.ndarray) -> dict[int, list[tuple[int, float]]]:
    """Return the `(id, rating)` tuples per key, allocated in Surprise's read order. Poor locality triples its time."""
    order = np.argsort(keys, kind="stable")
    groups = np.split(order, np.cumsum(np.bincount(keys))[:-1])
    return {key: list(zip(ids[rows].tolist(), ratings[rows].tolist(), strict=True)) for key, rows in enumerate(groups)}


def _gather_rows(matrix: np.ndarray, inner_ids: np.ndarray) -> np.ndarray:
    """Return `matrix[inner_ids]`, with zeros for inner id -1."""
    return np.where(inner_ids[:, None] >= 0, matrix[inner_ids], 0.0)


def _check_dense_size(model_name: str, count: int, entity_name: str, matrix_count: int) -> None:
    bytes_per_pair = 8 * matrix_count
    if bytes_per_pair * count**2 > MAX_DENSE_BYTES:
        raise UserError(
            f"Surprise's {model_name} supports at most {int((MAX_DENSE_BYTES / bytes_per_pair) ** 0.5):,} "
            f"{entity_name}, got {count:,}, which would need {bytes_per_pair * count**2 / 1e9:,.0f} GB for all pairs. "
            "Choose another model, such as fcnhsmra or svd."
        )
