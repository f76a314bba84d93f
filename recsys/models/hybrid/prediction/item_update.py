"""Online Bayesian updates of item factors, whose cost depends on the new ratings only."""

from dataclasses import fields, replace

import numpy as np
from scipy import special
from threadpoolctl import threadpool_limits

from recsys.data.updates import DataUpdate
from recsys.models.hybrid.prediction.entities import EntityPosterior
from recsys.models.hybrid.prediction.predictor import Predictor
from recsys.models.hybrid.sampling.moments import compute_second_moment
from recsys.models.hybrid.sampling.priors import BIAS_VARIANCE, FACTOR_VARIANCE

_NEWTON_STEPS = 4


class ItemUpdater:
    """An item's posterior is approximately normal, with precision `prior + rating count * precision per rating`.

    The arrays are in coordinates in which the prior precision is the identity and the precision per rating is diagonal.
    """

    def __init__(self, predictor: Predictor, update: DataUpdate) -> None:
        posterior, data = predictor.posterior, predictor.data
        self.update, self.previous_items, self.cold_prior = update, data.items, posterior.cold_item_prior
        self.dimension = dimension = posterior.dimension
        self.counts = np.pad(data.item_counts, (0, len(update.data.items) - len(data.items)))
        residuals = posterior.user_prior.item_residuals[:, :dimension].astype(np.float64)
        hyperprior = np.diag([BIAS_VARIANCE, *[FACTOR_VARIANCE] * (dimension - 1)])
        noise_variance = np.average(posterior.users.noise_variance, weights=data.user_counts)
        with threadpool_limits(1, "blas"):  # the rounding depends on the number of BLAS threads
            # Posterior means understate the prior's variance, least so for the items with the most ratings.
            covariance = residuals.T @ (residuals * data.item_counts[:, None]) / len(data) + 0.1 * hyperprior
            root = np.linalg.cholesky(covariance)
            moment = compute_second_moment(posterior.users.factors, data.user_counts)[:dimension, :dimension]
            self.rating_precisions, rotation = np.linalg.eigh(root.T @ moment @ root / noise_variance)
        self.basis = root @ rotation

    def apply_attributes(self, items: EntityPosterior) -> EntityPosterior:
        """Return a copy in which a changed prior mean moves the factors by the prior's share of their precision."""
        items, catalog = _copy_entities(items), self.update.data.items
        shifts = self.cold_prior.predict_factors(catalog)[: len(self.previous_items)]
        shifts -= self.cold_prior.predict_factors(self.previous_items)
        rows = np.flatnonzero(shifts.any(axis=1))
        coordinates = np.einsum("ij,kj->ik", shifts[rows, : self.dimension], np.linalg.inv(self.basis))
        coordinates /= self._compute_precisions(self.counts[rows])
        items.factors[rows, : self.dimension] += np.einsum("ij,kj->ik", coordinates, self.basis)
        return items

    def apply_ratings(self, predictor: Predictor) -> EntityPosterior:
        """Return a copy of the items of `predictor`, at the mode of their posterior after the new ratings."""
        data, users, items = predictor.data, predictor.posterior.users, _copy_entities(predictor.posterior.items)
        rows = np.flatnonzero(self.update.is_new_row)
        rows = rows[np.argsort(data.pairs.items[rows], kind="stable")]
        rated_items, starts, new_counts = np.unique(data.pairs.items[rows], return_index=True, return_counts=True)
        old_precisions = self._compute_precisions(self.counts[rated_items])
        # The likelihood conditions on the item's factors, so it has neither their variance nor a selection bias.
        zeros = np.zeros_like(items.posterior_variance)
        exact_items = replace(items, posterior_variance=zeros, cold_start_weight=zeros, selection_bias=zeros)
        conditional = Predictor(data, replace(predictor.posterior, items=exact_items))
        lower, upper, sqrt_precisions = conditional.compute_rating_intervals(data.pairs[rows], data.ratings[rows])

        design = users.factors[data.pairs.users[rows], : self.dimension]
        design[:, 0] = 1
        with threadpool_limits(1, "blas"):
            design = design @ self.basis * sqrt_precisions[:, None]
            for count in np.unique(new_counts):  # items with equal counts form one batch
                batch = new_counts == count
                spans = starts[batch, None] + np.arange(count)
                shifts = _find_modes(design[spans], lower[spans], upper[spans], old_precisions[batch])
                items.factors[rated_items[batch], : self.dimension] += shifts @ self.basis.T

        new_precisions = self._compute_precisions(data.item_counts[rated_items])
        old_variances, new_variances = (
            (self.rating_precisions / precisions).sum(axis=1) for precisions in (old_precisions, new_precisions)
        )
        items.posterior_variance[rated_items] *= new_variances / old_variances
        self.cold_prior.fill_cold_rows(items, data.items, data.item_counts == 0)
        return items

    def _compute_precisions(self, counts: np.ndarray) -> np.ndarray:
        return 1 + np.outer(counts, self.rating_precisions)


def _copy_entities(entities: EntityPosterior) -> EntityPosterior:
    return EntityPosterior(*(getattr(entities, field.name).copy() for field in fields(EntityPosterior)))


def _find_modes(design: np.ndarray, lower: np.ndarray, upper: np.ndarray, prior_precisions: np.ndarray) -> np.ndarray:
    """Return each item's mode of x, given its zero-mean prior and `lower < design @ x + standard normal noise < upper`.

    `design` has the shape (item_count, rating_count, dimension).
    """
    modes, scaled_design = np.zeros_like(prior_precisions), design / prior_precisions[:, None]
    # The smaller of two equivalent linear systems is solved: one equation per rating, or one per dimension.
    is_dual, identity = design.shape[1] < design.shape[2], np.eye(min(design.shape[1:]))
    for _ in range(_NEWTON_STEPS):
        means = np.matvec(design, modes)
        gradients, curvatures = _differentiate_log_probability(lower - means, upper - means)
        weighted_design, targets = design * curvatures[..., None], (gradients + curvatures * means)[..., None]
        if is_dual:
            modes = scaled_design.mT @ np.linalg.solve(identity + weighted_design @ scaled_design.mT, targets)
        else:
            modes = np.linalg.solve(identity + scaled_design.mT @ weighted_design, scaled_design.mT @ targets)
        modes = modes[..., 0]
    return modes


def _differentiate_log_probability(lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first and the negated second derivative of an interval's log probability by the normal's mean."""
    # An interval in the right tail is mirrored, since the CDF loses precision near 1.
    log_larger, log_smaller = special.log_ndtr(np.minimum(upper, -lower)), special.log_ndtr(np.minimum(lower, -upper))
    log_probabilities = log_larger + np.log(-np.expm1(np.minimum(log_smaller - log_larger, -1e-12)))
    lower_ratio, upper_ratio = np.exp(-np.square([lower, upper]) / 2 - log_probabilities) / np.sqrt(2 * np.pi)
    gradients = lower_ratio - upper_ratio
    return gradients, (gradients**2 + upper * upper_ratio - lower * lower_ratio).clip(0, 1)
