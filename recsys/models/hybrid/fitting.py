"""The fit: build the prior features, run the burn-in, fit the correction, sample, and summarize the posterior."""

from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from recsys.data.dataset import Dataset
from recsys.models.hybrid.features import (
    FeatureMatrix,
    compute_ghrs_features,
    compute_history_features,
    compute_mean_count,
    compute_spectral_embeddings,
    select_side_columns,
)
from recsys.models.hybrid.levels import RatingLevels, compute_marginal_cutpoints
from recsys.models.hybrid.prediction.posterior import summarize_posterior
from recsys.models.hybrid.prediction.predictor import Predictor
from recsys.models.hybrid.sampling.checkpoint import Checkpoint
from recsys.models.hybrid.sampling.sampler import GibbsSampler
from recsys.models.hybrid.settings import HybridSettings

# The neighborhood correction is fitted to training ratings that are held out of the burn-in.
HOLDOUT_FRACTION, MIN_HOLDOUT_COUNT, MAX_HOLDOUT_COUNT = 0.15, 1000, 50_000
_CORRECTION_KEY = "correction_weights"  # present only in checkpoints after the burn-in


def select_rank(train: Dataset) -> int:
    """Return the rank for `rank='auto'`. A higher rank helps only with many ratings per user and item."""
    entity_count = np.count_nonzero(train.user_counts) + np.count_nonzero(train.item_counts)
    return 31 if len(train) >= 50 * entity_count else 15


def fit_predictor(
    train: Dataset, settings: HybridSettings, seed: int, checkpoint_path: Path | None
) -> tuple[Predictor, list[float]]:
    """Return the fitted predictor and the training RMSE of each sweep."""
    user_ghrs_features = compute_ghrs_features(settings.user_prior, train, seed, for_items=False)
    item_ghrs_features = compute_ghrs_features(settings.item_prior, train, seed, for_items=True)
    checkpoint = Checkpoint(checkpoint_path, train, user_ghrs_features + item_ghrs_features, settings, seed)
    burn_in = max(settings.samples // 4, min(settings.samples // 2, 20))
    # The matrix products are small, and their rounding would depend on the number of BLAS threads.
    with threadpool_limits(1, "blas"):
        chain = _ChainSetup(train, settings, seed, user_ghrs_features, item_ghrs_features)
        sampler = chain.create_sampler(train, range(burn_in + min(burn_in // 4, 3), settings.samples))
        correction_weights = checkpoint.saved_state.get(_CORRECTION_KEY)
        if correction_weights is None:
            holdout_mask = _draw_holdout_mask(train, seed) if settings.use_neighbors else np.zeros(len(train), bool)
            burn_in_sampler = chain.create_sampler(train.subset(~holdout_mask), range(burn_in // 3, burn_in))
            checkpoint.run_sampler(burn_in_sampler, "Burn-in", {})
            correction_weights = np.zeros(0)
            if holdout_mask.any():
                correction_weights = chain.create_predictor(burn_in_sampler).fit_correction_weights(
                    train.pairs[holdout_mask], train.ratings[holdout_mask]
                )
            sampler.continue_chain(burn_in_sampler)
            del burn_in_sampler  # frees its copy of the ratings
        checkpoint.run_sampler(sampler, "Sampling", {_CORRECTION_KEY: correction_weights})
        predictor = chain.create_predictor(sampler).add_correction(correction_weights)
    checkpoint.remove_file()
    return predictor, sampler.train_rmse.tolist()


def _draw_holdout_mask(train: Dataset, seed: int) -> np.ndarray:
    """Return a random mask of ratings, which is all False if it would have fewer than `MIN_HOLDOUT_COUNT`."""
    count = min(round(HOLDOUT_FRACTION * len(train)), MAX_HOLDOUT_COUNT)
    mask = np.zeros(len(train), bool)
    if count >= MIN_HOLDOUT_COUNT:
        mask[np.random.default_rng(seed).choice(len(train), count, replace=False)] = True
    return mask


class _ChainSetup:
    """The features, levels and initial values that the burn-in and the sampling phase share."""

    def __init__(
        self,
        train: Dataset,
        settings: HybridSettings,
        seed: int,
        user_ghrs_features: list[np.ndarray],
        item_ghrs_features: list[np.ndarray],
    ) -> None:
        self.use_time, self.seed, self.user_ghrs_features = settings.use_time, seed, user_ghrs_features
        rng, user_counts, item_counts = np.random.default_rng(seed), train.user_counts, train.item_counts
        user_embedding, self.item_embedding = compute_spectral_embeddings(train, rng)
        self.user_side_columns = select_side_columns(settings.user_prior, train.users, user_counts)
        self.item_side_columns = select_side_columns(settings.item_prior, train.items, item_counts)
        user_history_features = compute_history_features(
            settings.user_prior, train.rated, self.item_embedding, user_counts, compute_mean_count(user_counts)
        )
        item_history_features = compute_history_features(
            settings.item_prior, train.rated.T, user_embedding, item_counts, compute_mean_count(item_counts)
        )
        self.features = (
            FeatureMatrix.from_catalog(train.users, self.user_side_columns, user_history_features + user_ghrs_features),
            FeatureMatrix.from_catalog(train.items, self.item_side_columns, item_history_features + item_ghrs_features),
        )
        self.levels = RatingLevels.from_ratings(train.ratings, train.scale.relevant)
        self.cutpoints = compute_marginal_cutpoints(self.levels.get_indices(train.ratings))
        rank = select_rank(train) if settings.rank == "auto" else settings.rank
        # A spectral initialization converges in far fewer sweeps than a random one.
        factors = rng.standard_normal((len(train.items), rank))
        factors[:, : self.item_embedding.shape[1]] = self.item_embedding[:, :rank]
        self.item_factors = 0.15 * factors / np.sqrt(np.average(factors**2, axis=0, weights=item_counts))

    def create_sampler(self, data: Dataset, averaged_sweeps: range) -> GibbsSampler:
        return GibbsSampler(
            data,
            self.levels,
            self.cutpoints,
            self.features,
            self.item_factors,
            averaged_sweeps,
            self.use_time,
            self.seed,
        )

    def create_predictor(self, sampler: GibbsSampler) -> Predictor:
        posterior = summarize_posterior(
            sampler, self.user_side_columns, self.item_side_columns, self.item_embedding, self.user_ghrs_features
        )
        return Predictor(sampler.train, posterior)
