"""The Gibbs sampler: sweeps over the users, the items and their priors."""

from collections.abc import Iterator, Mapping

import numpy as np

from recsys.data.dataset import Dataset
from recsys.models.hybrid.features import FeatureMatrix
from recsys.models.hybrid.kernels.factors import compute_pair_means
from recsys.models.hybrid.kernels.ordinal import compute_rating_statistics
from recsys.models.hybrid.levels import RatingLevels
from recsys.models.hybrid.sampling.moments import MeanAccumulator, compute_draw_statistics, compute_second_moment
from recsys.models.hybrid.sampling.priors import PriorRegression, fit_gamma_prior
from recsys.models.hybrid.sampling.state import Block, DesignMatrix, FactorState, UserState
from recsys.utils.parallel import parallel_map

PRIOR_LOG_WIDTH_STD = 0.3
PRIOR_TIME_VARIANCE = 0.02
# All users start with equal cutpoints, so the variance of the level widths is underestimated before this sweep.
FIRST_WIDTH_VARIANCE_SWEEP = 30
_MAX_MONITORED_RATINGS = 4000


class GibbsSampler:
    """One phase of the Markov chain. The random numbers of a sweep depend only on `seed` and the sweep's index.

    Parameters
    ----------
    train : Dataset
    levels : RatingLevels
    initial_cutpoints : ndarray of shape (level_count + 1,)
    features : tuple of FeatureMatrix
        The prior features of the users and of the items.
    initial_item_factors : ndarray of shape (item_count, rank)
    averaged_sweeps : range
        The sweeps that enter the posterior means. The phase ends with the last of them.
    use_time : bool
    seed : int
    """

    def __init__(
        self,
        train: Dataset,
        levels: RatingLevels,
        initial_cutpoints: np.ndarray,
        features: tuple[FeatureMatrix, FeatureMatrix],
        initial_item_factors: np.ndarray,
        averaged_sweeps: range,
        use_time: bool,
        seed: int,
    ) -> None:
        self.train, self.levels, self.averaged_sweeps, self.seed = train, levels, averaged_sweeps, seed
        self.dimension = dimension = initial_item_factors.shape[1] + 1
        self.fixed_cutpoint_index = int(np.abs(initial_cutpoints).argmin())
        self.users = users = UserState(
            train, levels.get_indices(train.ratings), initial_cutpoints, self.fixed_cutpoint_index, dimension, use_time
        )
        self.item_order = _argsort_indices(users.indices)
        self.items = items = FactorState(train.item_counts, train.pairs.users[self.item_order], dimension)
        self.states = {"users": users, "items": items}
        self.regressions = {
            name: PriorRegression(feature_matrix, state.has_ratings)
            for feature_matrix, (name, state) in zip(features, self.states.items(), strict=True)
        }
        self.accumulators = {name: MeanAccumulator() for name in ("users", "items", "users_prior", "items_prior")}
        self.monitored_rows = np.arange(0, len(train), -(-len(train) // _MAX_MONITORED_RATINGS))
        self.train_rmse = np.zeros(0)

        items.factors[items.has_ratings, 1:dimension] = initial_item_factors[items.has_ratings]
        users.noise_precisions *= 2
        users.noise_prior[1] /= 2
        users.log_width_prior[1:-1, 0] = np.log(np.diff(initial_cutpoints)[1:-1])
        users.log_width_prior[1:-1, 1] = PRIOR_LOG_WIDTH_STD**-2

    @property
    def sweep_count(self) -> int:
        """The number of completed sweeps, including those of earlier phases."""
        return len(self.train_rmse)

    def compute_posterior_means(self, group: str) -> dict[str, np.ndarray]:
        """Return the means over `averaged_sweeps` for `users`, `items`, `users_prior` or `items_prior`."""
        return self.accumulators[group].compute_means(len(self.averaged_sweeps))

    def run_sweep(self) -> None:
        users, items, sweep = self.users, self.items, self.sweep_count
        *user_keys, item_key, prior_key = np.random.default_rng([self.seed, sweep]).integers(2**62, size=6).tolist()
        item_design = DesignMatrix(items.factors, items.noise_precisions)
        statistics = parallel_map(lambda block: users.draw_block(block, item_design, sweep, user_keys), users.blocks)
        user_design = DesignMatrix(users.factors, users.noise_precisions)

        def draw_items(block: Block) -> None:
            items.draw_factors(block, users.latent_scores.take(self.item_order[block.rows]), user_design, item_key)

        parallel_map(draw_items, items.blocks)
        if sweep > self.averaged_sweeps.start:
            self._align_factors()
        parallel_map(lambda name: self._update_factor_prior(name, sweep, prior_key), self.states)
        self._update_user_hyperparameters(np.sum(statistics, axis=0), sweep)
        if sweep in self.averaged_sweeps:
            self.accumulators["users_prior"].add_sample(
                {
                    "noise_prior": users.noise_prior,
                    "log_width_prior": users.log_width_prior,
                    "time_variances": users.time_variances,
                }
            )
        self.train_rmse = np.append(self.train_rmse, self._compute_train_rmse())

    def _align_factors(self) -> None:
        """Rotate the latent factors toward their running mean (orthogonal Procrustes).

        The scores are invariant under rotation, so unaligned draws would drift and their mean would shrink.
        """
        columns = slice(1, self.dimension)
        cross_product = sum(
            state.conditional_means[:, columns].T @ self.accumulators[name].sums["factors"][:, columns]
            for name, state in self.states.items()
        )
        left_vectors, _, right_vectors = np.linalg.svd(cross_product)
        rotation = np.eye(self.users.factors.shape[1], dtype=np.float32)
        rotation[columns, columns] = left_vectors @ right_vectors
        for state in self.states.values():
            state.factors, state.conditional_means = state.factors @ rotation, state.conditional_means @ rotation

    def _update_factor_prior(self, name: str, sweep: int, rng_key: int) -> None:
        """Update the factor and noise priors of `users` or `items`, and accumulate their statistics."""
        state, regression, is_items = self.states[name], self.regressions[name], name == "items"
        rng = np.random.default_rng(rng_key + is_items)
        precision = regression.draw_parameters(state.factors[:, : self.dimension], rng)
        state.prior_precision[:, : self.dimension] = precision
        state.prior_information = regression.features @ (regression.weights @ precision).astype(np.float32)
        state.noise_prior = fit_gamma_prior(state.noise_precisions[state.has_ratings])
        if is_items:
            state.noise_prior[1] = state.noise_prior[0]  # a mean of 1 makes the users' noise scale identifiable
        if sweep in self.averaged_sweeps:
            counterparts = self.users if is_items else self.items
            counterpart_moment = compute_second_moment(counterparts.factors, counterparts.counts)
            self.accumulators[name].add_sample(compute_draw_statistics(state, counterpart_moment))
            self.accumulators[f"{name}_prior"].add_sample(
                {"weights": regression.weights, "prior_precision": state.prior_precision}
            )

    def _update_user_hyperparameters(self, variance_statistics: np.ndarray, sweep: int) -> None:
        """Set the time variances and the level-width prior to point estimates, regularized by pseudo-observations."""
        users = self.users
        # The variances start at zero, so that the first sweep attributes a user's mean to the bias, not to a day.
        if users.windows.has_times:
            variances, (squared_innovations, precisions) = users.time_variances[1:], variance_statistics[:, 1:]
            variances[:] = (variances**2 * squared_innovations + PRIOR_TIME_VARIANCE) / (variances * precisions + 1)
        log_widths = np.log(np.diff(users.cutpoints[users.has_ratings, 1:-1]))
        users.log_width_prior[1:-1, 0] = log_widths.mean(axis=0)
        if sweep >= FIRST_WIDTH_VARIANCE_SWEEP:
            sum_of_squares = len(log_widths) * log_widths.var(axis=0) + 10 * PRIOR_LOG_WIDTH_STD**2
            users.log_width_prior[1:-1, 1] = (len(log_widths) + 10) / sum_of_squares

    def _compute_train_rmse(self) -> float:
        """Return the current draw's RMSE on an evenly spaced sample of the training ratings."""
        users, items, windows, rows = self.users, self.items, self.users.windows, self.monitored_rows
        user_indices, item_indices = self.train.pairs.users[rows].astype(np.int32), users.indices[rows].astype(np.int32)
        means = compute_pair_means(users.factors, items.factors, user_indices, item_indices)
        means += users.time_offsets[windows.node_indptr[user_indices] + windows.leaves[rows]]
        sqrt_precisions = np.sqrt(users.noise_precisions[user_indices] * items.noise_precisions[item_indices])
        predictions = compute_rating_statistics(
            user_indices, means, sqrt_precisions, users.cutpoints, self.levels.values, 0
        )[0]
        return float(np.sqrt(np.mean((predictions - self.train.ratings[windows.order[rows]]) ** 2)))

    def to_state_dict(self) -> dict[str, np.ndarray]:
        """Return the chain's state, and the running sums under keys of the form `group:name`."""
        arrays = self._get_chain_state()
        for group, accumulator in self.accumulators.items():
            arrays |= {f"{group}:{name}": array for name, array in accumulator.sums.items()}
        return arrays

    def load_state_dict(self, arrays: Mapping[str, np.ndarray]) -> None:
        for key, instance, attribute in self._list_state_attributes():
            setattr(instance, attribute, arrays[key])
        for key, array in arrays.items():
            group, _, name = key.partition(":")
            if name:
                self.accumulators[group].sums[name] = array

    def continue_chain(self, previous_phase: GibbsSampler) -> None:
        """Start from the state of a phase that ran on a subset of the ratings, and so has other time windows."""
        self.load_state_dict(previous_phase._get_chain_state() | {"users.time_offsets": self.users.time_offsets})

    def _get_chain_state(self) -> dict[str, np.ndarray]:
        return {key: getattr(instance, attribute) for key, instance, attribute in self._list_state_attributes()}

    def _list_state_attributes(self) -> Iterator[tuple[str, object, str]]:
        """Yield the checkpoint key, the object and the attribute name of each array that persists between sweeps."""
        yield "train_rmse", self, "train_rmse"
        for name, state in self.states.items():
            yield f"{name}.group_precisions", self.regressions[name], "group_precisions"
            for key, attribute in state.STATE_KEYS.items():
                yield f"{name}.{key}", state, attribute


def _argsort_indices(indices: np.ndarray) -> np.ndarray:
    """Return a stable argsort. numpy uses a linear-time radix sort if the values fit in 16 bits."""
    return np.argsort(indices.astype(np.min_scalar_type(indices.max())), kind="stable").astype(np.int32)
