"""The posterior summary of a fit, and its computation from a finished sampler."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from recsys.data.dataset import Dataset
from recsys.models.hybrid.features import compute_mean_count
from recsys.models.hybrid.levels import RatingLevels
from recsys.models.hybrid.prediction.cold_start import ColdStartPrior, set_selection_bias, shrink_to_prior
from recsys.models.hybrid.prediction.entities import EntityPosterior, UserPosterior
from recsys.models.hybrid.prediction.state_dict import ArrayRecord
from recsys.models.hybrid.sampling.moments import compute_second_moment
from recsys.models.hybrid.sampling.sampler import GibbsSampler


@dataclass(frozen=True)
class UserPrior(ArrayRecord):
    """The hyperparameters and item statistics for folding in a user."""

    weights: np.ndarray  # rows: side features, history features, intercept
    prior_precision: np.ndarray
    noise_prior: np.ndarray
    log_width_prior: np.ndarray
    time_variances: np.ndarray
    cutpoints: np.ndarray
    fixed_cutpoint_index: np.ndarray
    item_spectral_embedding: np.ndarray
    item_moment: np.ndarray
    item_residuals: np.ndarray  # the item factors minus their cold-start prediction
    count_range: np.ndarray  # the 5% quantile and the maximum of the training users' rating counts
    mean_count: np.ndarray

    STORED_KEYS: ClassVar[Mapping[str, str]] = {
        "weights": "weights",
        "prior_precision": "prior_precision",
        "noise_prior": "noise_prior",
        "log_width_prior": "gap_prior",
        "time_variances": "time_variances",
        "cutpoints": "cuts",
        "fixed_cutpoint_index": "anchor",
        "item_spectral_embedding": "item_codes",
        "item_moment": "item_moment",
        "item_residuals": "item_gaps",
        "count_range": "count_range",
        "mean_count": "usual_count",
    }
    PADDED_AXES: ClassVar[Mapping[str, tuple[int, ...]]] = {
        "prior_precision": (1,),
        "item_moment": (0, 1),
        "item_residuals": (1,),
    }


@dataclass(frozen=True)
class Posterior:
    """The posterior summaries of the users and items, and the priors for new ones."""

    users: UserPosterior
    items: EntityPosterior
    cold_user_prior: ColdStartPrior
    cold_item_prior: ColdStartPrior
    user_prior: UserPrior
    levels: RatingLevels

    @property
    def dimension(self) -> int:
        """The number of columns of the factors without padding: 1 + rank."""
        return len(self.user_prior.prior_precision)

    def to_state_dict(self) -> dict[str, np.ndarray]:
        return {
            **self.users.to_state_dict("users.", self.dimension),
            **self.items.to_state_dict("items.", self.dimension),
            **self.cold_user_prior.to_state_dict("new_user.", self.dimension),
            **self.cold_item_prior.to_state_dict("new_item.", self.dimension),
            **self.user_prior.to_state_dict("user_prior.", self.dimension),
            "level_values": self.levels.values,
            "level_edges": self.levels.edges,
        }

    @classmethod
    def from_state_dict(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        dimension = len(arrays["user_prior.prior_precision"])
        return cls(
            UserPosterior.from_state_dict(arrays, "users.", dimension),
            EntityPosterior.from_state_dict(arrays, "items.", dimension),
            ColdStartPrior.from_state_dict(arrays, "new_user.", dimension),
            ColdStartPrior.from_state_dict(arrays, "new_item.", dimension),
            UserPrior.from_state_dict(arrays, "user_prior.", dimension),
            RatingLevels(arrays["level_values"], arrays["level_edges"]),
        )


def summarize_posterior(
    sampler: GibbsSampler,
    user_side_columns: np.ndarray,
    item_side_columns: np.ndarray,
    item_spectral_embedding: np.ndarray,
    user_ghrs_features: list[np.ndarray],
) -> Posterior:
    """Return the posterior of a finished `sampler`. The other arguments describe the features of its priors."""
    data, has_ratings, dimension = sampler.train, sampler.users.has_ratings, sampler.dimension
    users = UserPosterior.from_means(sampler.compute_posterior_means("users"))
    items = EntityPosterior.from_means(sampler.compute_posterior_means("items"))
    user_moment = compute_second_moment(users.factors, data.user_counts)
    item_moment = compute_second_moment(items.factors, data.item_counts)
    mean_noise_variance = np.average(users.noise_variance, weights=data.user_counts)

    cold_priors, residuals = {}, {}
    for name, entities, catalog, side_columns, counterpart_moment in (
        ("users", users, data.users, user_side_columns, item_moment),
        ("items", items, data.items, item_side_columns, user_moment),
    ):
        counts, prior = sampler.states[name].counts, sampler.compute_posterior_means(f"{name}_prior")
        cold_priors[name] = cold_prior = ColdStartPrior.from_posterior(
            entities, dimension, catalog, counts, side_columns, counterpart_moment, sampler.seed
        )
        cold_factors = cold_prior.predict_factors(catalog)
        prior_differences = cold_factors[:, :dimension] - sampler.regressions[name].features @ prior["weights"]
        precision_per_rating = counterpart_moment.diagonal() / mean_noise_variance
        shrink_to_prior(entities.factors, prior_differences, prior["prior_precision"], counts, precision_per_rating)
        cold_prior.fill_cold_rows(entities, catalog, counts == 0)
        residuals[name] = entities.factors - cold_factors

    mean_cutpoints = np.average(users.cutpoints, axis=0, weights=data.user_counts).astype(np.float32)
    users.cutpoints[~has_ratings] = mean_cutpoints
    set_selection_biases(data, users, items, residuals["users"], residuals["items"], mean_cutpoints)

    prior = sampler.compute_posterior_means("users_prior")
    prior["weights"] = _absorb_ghrs_weights(prior["weights"], user_ghrs_features, has_ratings)
    user_prior = UserPrior(
        **prior,
        cutpoints=mean_cutpoints,
        fixed_cutpoint_index=np.array(sampler.fixed_cutpoint_index),
        item_spectral_embedding=item_spectral_embedding,
        item_moment=item_moment,
        item_residuals=residuals["items"],
        count_range=np.quantile(data.user_counts[has_ratings], [0.05, 1]),
        mean_count=np.array(compute_mean_count(data.user_counts)),
    )
    return Posterior(users, items, cold_priors["users"], cold_priors["items"], user_prior, sampler.levels)


def set_selection_biases(
    data: Dataset,
    users: UserPosterior,
    items: EntityPosterior,
    user_residuals: np.ndarray,
    item_residuals: np.ndarray,
    mean_cutpoints: np.ndarray,
) -> None:
    """Apply `set_selection_bias` to `users` and `items`. This also modifies `user_residuals`."""
    # Raising all cutpoints is equivalent to lowering the bias.
    cutpoint_shifts = (users.cutpoints - mean_cutpoints)[:, 1:-1]
    user_residuals[:, 0] -= cutpoint_shifts.sum(axis=1) / max(len(mean_cutpoints) - 2, 1)
    set_selection_bias(users, data.rated, data.user_counts, item_residuals)
    set_selection_bias(items, data.rated.T, data.item_counts, user_residuals)


def _absorb_ghrs_weights(weights: np.ndarray, ghrs_features: list[np.ndarray], has_ratings: np.ndarray) -> np.ndarray:
    """Move the mean effect of `ghrs_features` into the intercept, since a new user is not in the GHRS graph."""
    if not ghrs_features:
        return weights
    means = np.append(np.hstack(ghrs_features)[has_ratings].mean(axis=0), 1)
    return np.vstack([weights[: -len(means)], means @ weights[-len(means) :]], dtype=np.float32)
