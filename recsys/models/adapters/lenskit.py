"""LensKit's implicit ALS and BPR as rankers. Only `fit` needs the library."""

import math
from abc import abstractmethod
from importlib.util import find_spec
from typing import Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt
lazy import numpy as np
lazy from scipy import sparse

from recsys.errors import UserError
from recsys.models.diagnostics import Diagnostics
from recsys.models.embedding_ranker import EmbeddingRanker
from recsys.settings import Settings
lazy from recsys.data.dataset import Dataset
lazy from recsys.data.query import Query
lazy from recsys.models.adapters.lenskit_training import train_bpr, train_ials

MAX_IALS_OPERATIONS, MAX_BPR_OPERATIONS = 2e13, 1e11
_BPR_STEPS_PER_EPOCH, _BPR_MAX_BATCH_SIZE = 16, 2**17


class FactorizationSettings(Settings):
    factors: int = Field(64, ge=1, le=2048, description="Number of latent factors.")
    relevant_only: bool = Field(
        True, description="On ratings, use only the relevant ones as positives. Events are always all used."
    )


class IALSSettings(FactorizationSettings):
    epochs: int = Field(10, ge=1, description="Alternations between the user and the item factors.")
    weight: PositiveFloat | Literal["auto"] = Field(
        "auto", description="Additional confidence of a positive. auto: 0.06 / density, between 1 and 100."
    )
    regularization: PositiveFloat | Literal["auto"] = Field(
        "auto", description="Weight of the L2 penalty. auto: grows with weight and with the mean degrees."
    )


class BPRSettings(FactorizationSettings):
    epochs: int = Field(100, ge=1, description="Passes over the positives.")
    learning_rate: float = Field(0.01, gt=0, description="AdamW's step size.")
    regularization: float = Field(0.5, ge=0, description="AdamW's weight decay.")
    batch_size: PositiveInt | Literal["auto"] = Field(
        "auto", description="Positives per step. auto: a sixteenth of them, at most 131,072."
    )


class LensKitRanker(EmbeddingRanker):
    """A factorization of the 0/1 matrix of positives, of which only the item factors are kept."""

    libraries = ("recsys.models.adapters.lenskit_training", "torch._dynamo")

    @classmethod
    def get_revisions(cls) -> list[int]:
        cls._check_library()  # a cache key also has the library's version
        return super().get_revisions()

    @classmethod
    def _check_library(cls) -> None:
        if not find_spec("lenskit"):
            raise UserError(
                f'Fitting {cls.__name__} needs lenskit. Install the peers extra: pip install ".[peers]" in the '
                "project's directory."
            )

    def fit_factors(self, train: Dataset) -> dict[str, np.ndarray]:
        self._check_library()
        matrix = self.build_matrix(train)
        if not matrix.nnz:
            self.diagnostics = Diagnostics(notes=["No rating is relevant, so lists are by popularity."])
            return {"item_factors": np.zeros((len(self.vocabulary), self.settings.factors), np.float32)}
        config = {"embedding_size": self.settings.factors, "epochs": self.settings.epochs}
        return self.factorize(matrix[np.diff(matrix.indptr) > 0], config)

    @abstractmethod
    def factorize(self, matrix: sparse.csr_array, config: dict[str, Any]) -> dict[str, np.ndarray]:
        """Return the learned arrays. `matrix` has no empty row, and `config` has LensKit's shared options."""

    def select_rows(self, data: Dataset) -> Dataset:
        return data.take(data.is_relevant) if self.settings.relevant_only and not data.is_implicit else data

    def build_matrix(self, data: Dataset) -> sparse.csr_array:
        """Return the 0/1 positives, of shape (user_count, vocabulary_size)."""
        return self.select_rows(data).rated[:, self.vocabulary]

    def check_size(self, operation_count: float, limit: float) -> None:
        if operation_count > limit:
            raise UserError(
                f"{type(self).__name__} would need {operation_count:.1e} operations, over its limit of {limit:.0e}. "
                f"Lower `factors={self.settings.factors}` or `epochs={self.settings.epochs}`, or use less data."
            )


class IALS(LensKitRanker):
    """Implicit alternating least squares (Hu, Koren and Volinsky 2008), by LensKit's `ImplicitMFScorer`.

    With `x[u, i]` 1 for a positive and else 0, it minimizes over the user factors `p` and item factors `q`::

        sum((1 + weight * x[u, i]) * (x[u, i] - p[u] @ q[i]) ** 2) + regularization * (|p| ** 2 + |q| ** 2)

    Each request solves this exactly for `p[u]`, so new users and new events need no refit.

    Parameters
    ----------
    factors : int, default 64
    relevant_only : bool, default True
        On ratings, whether only the relevant ones are positives. Events always are.
    epochs : int, default 10
    weight : float or "auto", default "auto"
        "auto" is `0.06 / density`, clipped to [1, 100].
    regularization : float or "auto", default "auto"
        "auto" is `1.35 * sqrt(weight) * (sqrt(mean user degree) + sqrt(mean item degree))`.
    seed : int, default 0

    Raises
    ------
    UserError
        From `fit`, if LensKit is missing or the data exceeds the size limit.
    """

    settings_type = IALSSettings
    settings: IALSSettings

    def factorize(self, matrix: sparse.csr_array, config: dict[str, Any]) -> dict[str, np.ndarray]:
        settings, user_count, item_count = self.settings, matrix.shape[0], len(np.unique(matrix.indices))
        row_cost = matrix.nnz + (user_count + item_count) * settings.factors / 3
        self.check_size(settings.epochs * settings.factors**2 * row_cost, MAX_IALS_OPERATIONS)
        weight, regularization = settings.weight, settings.regularization
        if weight == "auto":
            weight = min(max(0.06 * user_count * item_count / matrix.nnz, 1), 100)
        if regularization == "auto":
            # The penalty thresholds singular values, and this is the largest one of noise with the same density.
            noise_level = math.sqrt(matrix.nnz / user_count) + math.sqrt(matrix.nnz / item_count)
            regularization = 1.35 * math.sqrt(weight) * noise_level
        self.diagnostics = Diagnostics({"weight": weight, "regularization": regularization})
        item_factors = train_ials(matrix, self.seed, weight=weight, regularization=regularization, **config)
        gram = np.einsum("if,ig->fg", item_factors, item_factors, dtype=np.float64)
        gram += regularization * np.eye(settings.factors)
        return {"item_factors": item_factors, "regularized_gram": gram, "weight": np.array(weight)}

    def compute_user_factors(self, query: Query) -> np.ndarray:
        matrix, arrays = self.build_matrix(query.history), self.learned_arrays()
        user_factors = np.zeros((len(query), self.settings.factors))
        for user, tokens in enumerate(np.split(matrix.indices, matrix.indptr[1:-1])):
            if (factors := self.item_factors[tokens]).any():
                system = arrays["regularized_gram"] + arrays["weight"] * (factors.T @ factors)
                user_factors[user] = np.linalg.solve(system, (1 + arrays["weight"]) * factors.sum(axis=0))
        return user_factors


class BPR(LensKitRanker):
    """Bayesian personalized ranking (Rendle et al. 2009), by LensKit's `FlexMFImplicitScorer`.

    For each positive `(u, i)` and a uniformly sampled negative item `j`, AdamW minimizes::

        -log sigmoid(p[u] @ (q[i] - q[j]))

    A request's `p` is the mean of `q` over its positives, as in LensKit's fold-in, so new users and new events need
    no refit.

    Parameters
    ----------
    factors : int, default 64
    relevant_only : bool, default True
        On ratings, whether only the relevant ones are positives. Events always are.
    epochs : int, default 100
    learning_rate : float, default 0.01
    regularization : float, default 0.5
        AdamW's weight decay.
    batch_size : int or "auto", default "auto"
        "auto" gives 16 steps per epoch, with at most 131,072 positives per step.
    seed : int, default 0

    Raises
    ------
    UserError
        From `fit`, if LensKit is missing, the data exceeds the size limit, or training diverges.
    """

    settings_type = BPRSettings
    settings: BPRSettings

    def factorize(self, matrix: sparse.csr_array, config: dict[str, Any]) -> dict[str, np.ndarray]:
        settings, batch_size = self.settings, self.settings.batch_size
        if batch_size == "auto":
            # Weight decay applies per step, so a fixed step count makes one value suit all sizes of data.
            batch_size = min(math.ceil(matrix.nnz / _BPR_STEPS_PER_EPOCH), _BPR_MAX_BATCH_SIZE)
        row_cost = matrix.nnz + sum(matrix.shape) * math.ceil(matrix.nnz / batch_size) / 4
        self.check_size(settings.epochs * settings.factors * row_cost, MAX_BPR_OPERATIONS)
        config |= {"learning_rate": settings.learning_rate, "regularization": settings.regularization}
        item_factors = train_bpr(matrix, self.seed, batch_size=batch_size, **config)
        if not np.isfinite(item_factors).all():
            raise UserError(f"BPR diverged with `learning_rate={settings.learning_rate:g}`. Lower it.")
        return {"item_factors": item_factors}

    def compute_user_factors(self, query: Query) -> np.ndarray:
        matrix = self.build_matrix(query.history)
        return matrix @ self.item_factors / np.maximum(np.diff(matrix.indptr), 1)[:, None]
