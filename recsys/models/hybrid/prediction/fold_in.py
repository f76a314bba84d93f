"""Fold-in: predictors for new users and items, without a refit."""

from dataclasses import fields, replace
from functools import partial

import numpy as np

from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset
from recsys.models.hybrid.features import FeatureMatrix, compute_history_features
from recsys.models.hybrid.prediction.cold_start import compute_cold_start_probability, set_selection_bias
from recsys.models.hybrid.prediction.correction import ItemEmbeddings
from recsys.models.hybrid.prediction.entities import EntityPosterior, UserPosterior
from recsys.models.hybrid.prediction.posterior import Posterior
from recsys.models.hybrid.prediction.predictor import Predictor
from recsys.models.hybrid.sampling.moments import MeanAccumulator, compute_draw_statistics
from recsys.models.hybrid.sampling.state import UserState
from recsys.models.hybrid.settings import HybridSettings
from recsys.utils.parallel import parallel_map

SWEEP_COUNT, BURN_IN = 64, 8


def fold_in_items(predictor: Predictor, catalog: Catalog) -> Predictor:
    """Return a predictor for `catalog`: the items of `predictor`, followed by items without ratings."""
    posterior, prior, correction = predictor.posterior, predictor.posterior.user_prior, predictor.correction
    new_items = posterior.cold_item_prior.predict_entities(catalog.select(catalog.ids[len(predictor.data.items) :]))
    items = EntityPosterior(
        *(
            np.concatenate([getattr(posterior.items, field.name), getattr(new_items, field.name)])
            for field in fields(EntityPosterior)
        )
    )
    padding = ((0, len(new_items.factors)), (0, 0))
    prior = replace(
        prior,
        item_spectral_embedding=np.pad(prior.item_spectral_embedding, padding),
        item_residuals=np.pad(prior.item_residuals, padding),
    )
    posterior = replace(posterior, items=items, user_prior=prior)
    if correction:
        correction = replace(correction, embeddings=ItemEmbeddings.from_posterior(posterior, catalog))
    return Predictor(replace(predictor.data, items=catalog), posterior, correction)


def fold_in_users(predictor: Predictor, user_data: Dataset, settings: HybridSettings, seed: int) -> Predictor:
    """Return a predictor for only the users of `user_data`, over the same items."""
    users = sample_users(predictor.posterior, user_data, settings, seed)
    user_predictor, correction = Predictor(user_data, replace(predictor.posterior, users=users)), predictor.correction
    return user_predictor.add_correction(correction.weights, correction.embeddings) if correction else user_predictor


def sample_users(posterior: Posterior, user_data: Dataset, settings: HybridSettings, seed: int) -> UserPosterior:
    """Run the Gibbs updates of the users, with the items and the hyperparameters fixed at their posterior means."""
    prior, dimension = posterior.user_prior, posterior.dimension
    level_indices, use_time = posterior.levels.get_indices(user_data.ratings), bool(prior.time_variances.any())
    state = UserState(user_data, level_indices, prior.cutpoints, int(prior.fixed_cutpoint_index), dimension, use_time)
    state.stream_offsets[:] = 0  # a user's result must not depend on the other users in the batch
    state.factors[:, :dimension] = prior_means = _compute_prior_means(posterior, user_data, settings)
    state.prior_information[:] = np.einsum("ij,jk->ik", prior_means, prior.prior_precision[:, :dimension])
    state.prior_precision[:] = prior.prior_precision
    state.noise_prior[:] = prior.noise_prior
    state.noise_precisions[:] = prior.noise_prior[0] / prior.noise_prior[1]
    state.log_width_prior[:] = prior.log_width_prior
    state.time_variances[:] = prior.time_variances

    accumulator = MeanAccumulator()
    for sweep, rng_keys in enumerate(np.random.default_rng(seed).integers(2**62, size=(SWEEP_COUNT, 4)).tolist()):
        draw_block = partial(state.draw_block, item_design=posterior.items.design, sweep=sweep, rng_keys=rng_keys)
        parallel_map(draw_block, state.blocks)
        if sweep >= BURN_IN:
            accumulator.add_sample(compute_draw_statistics(state, prior.item_moment))
    users = UserPosterior.from_means(accumulator.compute_means(SWEEP_COUNT - BURN_IN))
    set_selection_bias(users, user_data.rated, user_data.user_counts, prior.item_residuals)
    cold_user_mask = ~state.has_ratings
    posterior.cold_user_prior.fill_cold_rows(users, user_data.users, cold_user_mask)
    users.cutpoints[cold_user_mask] = prior.cutpoints
    return users


def _compute_prior_means(posterior: Posterior, user_data: Dataset, settings: HybridSettings) -> np.ndarray:
    """Interpolate between the full prior and the cold-start prior, which dominates below `count_range`."""
    prior, cold_prior = posterior.user_prior, posterior.cold_user_prior
    counts, mean_count = user_data.user_counts, float(prior.mean_count)
    history_features = compute_history_features(
        settings.user_prior, user_data.rated, prior.item_spectral_embedding, counts.clip(*prior.count_range), mean_count
    )
    features = FeatureMatrix.from_catalog(user_data.users, cold_prior.side_columns, history_features)
    cold_start_probability = compute_cold_start_probability(counts, mean_count)
    history_weights = (np.minimum(counts / prior.count_range[0], 1) * (1 - cold_start_probability))[:, None]
    cold_factors = cold_prior.predict_factors(user_data.users)[:, : posterior.dimension]
    return history_weights * (features @ prior.weights) + (1 - history_weights) * cold_factors
