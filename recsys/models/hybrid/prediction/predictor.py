"""The posterior predictive distribution of ratings."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from recsys.data.dataset import Dataset, Pairs
from recsys.models.hybrid.kernels.factors import compute_pair_means
from recsys.models.hybrid.kernels.ordinal import compute_rating_statistics, multiply_by_relevance
from recsys.models.hybrid.prediction.correction import ItemEmbeddings, NeighborhoodCorrection, fit_ridge
from recsys.models.hybrid.prediction.posterior import Posterior
from recsys.models.hybrid.time_windows import TimeWindows

_FINITE_DIFFERENCE_STEP = 0.1


@dataclass(frozen=True)
class Predictor:
    """Predicts for the users and items of `data`, which correspond to the rows of `posterior`."""

    data: Dataset
    posterior: Posterior
    correction: NeighborhoodCorrection | None = None

    def predict_columns(self, pairs: Pairs) -> dict[str, np.ndarray]:
        """Return `prediction`, `std` and `p_relevant`, each of shape (len(pairs),)."""
        pairs = self._drop_unused_times(pairs)
        means, sqrt_precisions, time_effects = self._compute_score_distributions(pairs)
        statistics = self._compute_statistics(pairs, means, sqrt_precisions)
        if self.correction:
            correction_features = self.correction.compute_features(self.data, pairs, statistics[0], time_effects)
            means += np.einsum("ij,j->i", correction_features, self.correction.weights)
            statistics = self._compute_statistics(pairs, means, sqrt_precisions)
        return dict(zip(("prediction", "std", "p_relevant"), statistics, strict=True))

    def multiply_by_relevance(self, scores: np.ndarray, user_indices: np.ndarray) -> None:
        """Multiply `scores`, of shape (len(user_indices), item_count), in place by P(the rating is relevant).

        The probability is that at an unknown time, without the neighborhood correction.
        """
        users, items = self.posterior.users, self.posterior.items
        user_factors = users.factors[user_indices]
        margins = user_factors[:, 0] - users.cutpoints[user_indices, self._relevant_level]
        user_factors[:, 0] = 1
        user_terms = (
            margins,
            users.noise_variance[user_indices],
            users.posterior_variance[user_indices] + self.posterior.user_prior.time_variances.sum(),
            users.cold_start_weight[user_indices],
            users.selection_bias[user_indices],
        )
        item_terms = (items.noise_variance, items.posterior_variance, items.cold_start_weight, items.selection_bias)
        multiply_by_relevance(scores, user_factors @ items.factors.T, user_terms, item_terms)

    def compute_rating_intervals(self, pairs: Pairs, ratings: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the lower and upper cutpoint of each rating as z-scores, and the square root of the precision."""
        means, sqrt_precisions, _ = self._compute_score_distributions(self._drop_unused_times(pairs))
        levels, cutpoints = self.posterior.levels.get_indices(ratings), self.posterior.users.cutpoints
        lower, upper = (cutpoints[pairs.users, levels + side].astype(np.float64) - means for side in (0, 1))
        return lower * sqrt_precisions, upper * sqrt_precisions, sqrt_precisions

    def add_correction(self, weights: np.ndarray, embeddings: ItemEmbeddings | None = None) -> Self:
        """Return a copy with a neighborhood correction, or this predictor if `weights` is empty."""
        return replace(self, correction=self._build_correction(weights, embeddings)) if len(weights) else self

    def fit_correction_weights(self, pairs: Pairs, ratings: np.ndarray) -> np.ndarray:
        """Fit the correction to held-out `ratings`, by one Gauss-Newton step on the latent score."""
        pairs = self._drop_unused_times(pairs)
        means, sqrt_precisions, time_effects = self._compute_score_distributions(pairs)
        lower, predictions, upper = (
            self._compute_statistics(pairs, means + step, sqrt_precisions)[0]
            for step in (-_FINITE_DIFFERENCE_STEP, 0, _FINITE_DIFFERENCE_STEP)
        )
        features = self._build_correction(np.zeros(0), None).compute_features(
            self.data, pairs, predictions, time_effects
        )
        jacobian = features * (upper - lower)[:, None] / (2 * _FINITE_DIFFERENCE_STEP)
        return fit_ridge(jacobian, ratings - predictions)

    def _build_correction(self, weights: np.ndarray, embeddings: ItemEmbeddings | None) -> NeighborhoodCorrection:
        pairs = self._drop_unused_times(self.data.pairs)
        means, sqrt_precisions, _ = self._compute_score_distributions(pairs)
        residuals = self.data.ratings - self._compute_statistics(pairs, means, sqrt_precisions)[0]
        embeddings = embeddings or ItemEmbeddings.from_posterior(self.posterior, self.data.items)
        return NeighborhoodCorrection(weights, embeddings, residuals.astype(np.float32))

    @cached_property
    def _relevant_level(self) -> int:
        return int(np.searchsorted(self.posterior.levels.values, self.data.scale.relevant - 1e-9))

    @cached_property
    def _time_windows(self) -> TimeWindows:
        return TimeWindows(self.data, use_time=True)

    def _drop_unused_times(self, pairs: Pairs) -> Pairs:
        """Return `pairs` without times if the model has no time effects."""
        return pairs if self.posterior.user_prior.time_variances.any() else Pairs(pairs.users, pairs.items)

    def _compute_score_distributions(self, pairs: Pairs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each latent score's mean, the square root of its precision, and the time effect in that mean."""
        users, items = self.posterior.users, self.posterior.items
        time_variances = self.posterior.user_prior.time_variances
        variances = users.noise_variance[pairs.users] * items.noise_variance[pairs.items]
        variances += users.posterior_variance[pairs.users] + items.posterior_variance[pairs.items]
        if pairs.times is None:
            time_effects, effect_variances = np.zeros(len(pairs), np.float32), time_variances.sum()
        else:
            time_effects, effect_variances = self._time_windows.compute_effects(
                pairs, users.time_offsets, time_variances, users.noise_variance
            )
        user_indices, item_indices = pairs.users.astype(np.int32), pairs.items.astype(np.int32)
        means = compute_pair_means(users.factors, items.factors, user_indices, item_indices) + time_effects
        means += users.cold_start_weight[pairs.users] * items.selection_bias[pairs.items]
        means += items.cold_start_weight[pairs.items] * users.selection_bias[pairs.users]
        return means, 1 / np.sqrt(variances + effect_variances), time_effects

    def _compute_statistics(self, pairs: Pairs, means: np.ndarray, sqrt_precisions: np.ndarray) -> np.ndarray:
        cutpoints, level_values = self.posterior.users.cutpoints, self.posterior.levels.values
        return compute_rating_statistics(
            pairs.users.astype(np.int32), means, sqrt_precisions, cutpoints, level_values, self._relevant_level
        )
