"""Priors and adjustments for users and items with few or no ratings."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from recsys.data.catalog import Catalog
from recsys.models.hybrid.features import FeatureMatrix, compute_mean_count
from recsys.models.hybrid.prediction.entities import EntityPosterior
from recsys.models.hybrid.prediction.state_dict import ArrayRecord
from recsys.models.hybrid.sampling.moments import compute_score_mse
from recsys.models.hybrid.sampling.priors import PriorRegression

COLD_START_PSEUDO_COUNT = 3  # the rating count at which `cold_start_weight` is 1/2
SELECTION_BIAS_PSEUDO_COUNT = 10


@dataclass(frozen=True)
class ColdStartPrior(ArrayRecord):
    """The distribution of the parameters of an entity without ratings, given only its attributes.

    It is a separate regression, because the full prior would extrapolate its history features to an empty history.
    """

    side_columns: np.ndarray
    weights: np.ndarray  # one row per side column, then the intercept
    noise_variance: np.ndarray
    posterior_variance: np.ndarray

    STORED_KEYS: ClassVar[Mapping[str, str]] = {
        "side_columns": "side_columns",
        "weights": "weights",
        "noise_variance": "noise",
        "posterior_variance": "doubt",
    }
    PADDED_AXES: ClassVar[Mapping[str, tuple[int, ...]]] = {"weights": (1,)}

    @classmethod
    def from_posterior(
        cls,
        entities: EntityPosterior,
        dimension: int,
        catalog: Catalog,
        counts: np.ndarray,
        side_columns: np.ndarray,
        counterpart_moment: np.ndarray,
        seed: int,
    ) -> Self:
        """Regress the factors of `entities` on the `side_columns` of `catalog`."""
        features, factors = FeatureMatrix.from_catalog(catalog, side_columns), entities.factors[:, :dimension]
        regression, rng = PriorRegression(features, counts > 0), np.random.default_rng(seed)
        for _ in range(10):
            regression.draw_parameters(factors, rng)
        # Entities with many ratings have more precise factors, and occur in more queries.
        sample_weights = counts**0.75
        scales = np.sqrt(sample_weights * sample_weights.sum() / (sample_weights @ sample_weights)).astype(np.float32)
        weights = np.zeros((len(features.groups), entities.factors.shape[1]), np.float32)
        weights[:, :dimension] = PriorRegression(features, scales).solve_weights(
            scales[:, None] * factors, regression.group_precisions
        )[0]
        residual_variance = compute_score_mse(entities.factors - features @ weights, counterpart_moment)
        noise_variance, posterior_variance = np.average(
            [entities.noise_variance, entities.posterior_variance + residual_variance], axis=1, weights=counts
        )
        return cls(side_columns, weights, noise_variance, posterior_variance)

    def predict_factors(self, catalog: Catalog) -> np.ndarray:
        return catalog.features[:, self.side_columns] @ self.weights[:-1] + self.weights[-1]

    def predict_entities(self, catalog: Catalog) -> EntityPosterior:
        count = len(catalog)
        return EntityPosterior(
            factors=self.predict_factors(catalog),
            noise_variance=np.full(count, self.noise_variance, np.float32),
            posterior_variance=np.full(count, self.posterior_variance, np.float32),
            cold_start_weight=np.ones(count, np.float32),
            selection_bias=np.zeros(count, np.float32),
        )

    def fill_cold_rows(self, entities: EntityPosterior, catalog: Catalog, cold_mask: np.ndarray) -> None:
        """Overwrite the `cold_mask` rows of `entities` with this prior's predictions."""
        if cold_mask.any():
            predictions = self.predict_entities(catalog)
            for field in fields(EntityPosterior):
                getattr(entities, field.name)[cold_mask] = getattr(predictions, field.name)[cold_mask]


def compute_cold_start_probability(counts: np.ndarray, mean_count: float) -> np.ndarray:
    """Return the probability that a history is short because the entity is new, and not because it is rarely rated."""
    pseudo_count = 0.1 * mean_count
    return pseudo_count / (pseudo_count + counts)


def shrink_to_prior(
    factors: np.ndarray,
    prior_differences: np.ndarray,
    prior_precision: np.ndarray,
    counts: np.ndarray,
    precision_per_rating: np.ndarray,
) -> None:
    """Shift the `factors` of entities with few ratings toward the cold-start prior, in place.

    `prior_differences` is the cold-start prior mean minus the full prior mean. The shift of a column is proportional
    to the prior's share of its posterior precision.
    """
    dimension, count_column = len(prior_precision), counts[:, None]
    prior_variances = np.linalg.inv(prior_precision[:, :dimension]).diagonal()
    prior_shares = 1 / (1 + count_column * prior_variances * precision_per_rating[:dimension])
    probabilities = compute_cold_start_probability(count_column, compute_mean_count(counts))
    factors[:, :dimension] += probabilities * prior_shares * prior_differences


def set_selection_bias(
    entities: EntityPosterior, rated: sparse.sparray, counts: np.ndarray, counterpart_residuals: np.ndarray
) -> None:
    """Set `selection_bias` and `cold_start_weight`.

    Ratings are missing not at random, so an entity's next counterpart tends to resemble its previous ones.
    `counterpart_residuals` is each counterpart's factors minus their cold-start prediction.
    """
    residual_sums = rated @ counterpart_residuals
    score_sums = residual_sums[:, 0] + np.einsum("ij,ij->i", residual_sums[:, 1:], entities.factors[:, 1:])
    entities.selection_bias[:] = score_sums / (counts + SELECTION_BIAS_PSEUDO_COUNT)
    entities.cold_start_weight[:] = COLD_START_PSEUDO_COUNT / (COLD_START_PSEUDO_COUNT + counts)
