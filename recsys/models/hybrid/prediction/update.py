"""An incremental update of the posterior. The hyperparameters and the correction's weights stay as fitted."""

from dataclasses import fields, replace

import numpy as np

from recsys.data.dataset import Dataset
from recsys.data.updates import DataUpdate, select_users
from recsys.models.hybrid.features import refine_item_embedding
from recsys.models.hybrid.prediction.entities import EntityPosterior, UserPosterior
from recsys.models.hybrid.prediction.fold_in import fold_in_items, sample_users
from recsys.models.hybrid.prediction.item_update import ItemUpdater
from recsys.models.hybrid.prediction.posterior import Posterior, set_selection_biases
from recsys.models.hybrid.prediction.predictor import Predictor
from recsys.models.hybrid.settings import HybridSettings
from recsys.models.hybrid.time_windows import TimeWindows


def update_predictor(predictor: Predictor, update: DataUpdate, settings: HybridSettings, seed: int) -> Predictor:
    """Apply the items' attributes, sample the changed users given the items, and update the items given the users."""
    data, updater = update.data, ItemUpdater(predictor, update)
    posterior = fold_in_items(replace(predictor, correction=None), data.items).posterior
    posterior = replace(posterior, items=updater.apply_attributes(posterior.items))
    posterior = replace(posterior, users=_update_users(posterior, predictor.data, update, settings, seed))
    items = updater.apply_ratings(Predictor(data, posterior))

    new_row_shares = np.bincount(data.pairs.items, update.is_new_row, len(data.items)) / data.item_counts.clip(1)
    prior = replace(
        posterior.user_prior,
        item_spectral_embedding=refine_item_embedding(
            data, posterior.user_prior.item_spectral_embedding, new_row_shares
        ),
        item_residuals=items.factors - posterior.cold_item_prior.predict_factors(data.items),
    )
    user_residuals = posterior.users.factors - posterior.cold_user_prior.predict_factors(data.users)
    set_selection_biases(data, posterior.users, items, user_residuals, prior.item_residuals, prior.cutpoints)
    updated = Predictor(data, replace(posterior, items=items, user_prior=prior))
    return updated.add_correction(predictor.correction.weights) if predictor.correction else updated


def _update_users(
    posterior: Posterior, previous_data: Dataset, update: DataUpdate, settings: HybridSettings, seed: int
) -> UserPosterior:
    """Return new arrays for the users of `update.data`: sampled for the changed users, and copied for the others."""
    use_time = bool(posterior.user_prior.time_variances.any())
    sources, node_counts = [posterior.users], [np.diff(TimeWindows(previous_data, use_time).node_indptr)]
    rows = update.previous_users.copy()  # in the concatenation of `sources`
    if len(changed_users := update.changed_users):
        user_data = select_users(update.data, update.data.users.select(update.data.users.id_array[changed_users]))
        sources.append(sample_users(posterior, user_data, settings, seed))
        node_counts.append(np.diff(TimeWindows(user_data, use_time).node_indptr))
        rows[changed_users] = len(previous_data.users) + np.arange(len(changed_users))

    def gather(name: str, indices: np.ndarray) -> np.ndarray:
        return np.concatenate([getattr(source, name) for source in sources])[indices]

    counts = np.concatenate(node_counts).astype(np.int64)
    shifts = np.cumsum(counts)[rows] - np.cumsum(counts[rows])
    nodes = np.arange(counts[rows].sum()) + np.repeat(shifts, counts[rows])
    return UserPosterior(
        **{field.name: gather(field.name, rows) for field in fields(EntityPosterior)},
        cutpoints=gather("cutpoints", rows),
        time_offsets=gather("time_offsets", nodes),
    )
