"""An adapter for myFM's Bayesian factorization machine, in its best published configuration."""

import io
from collections.abc import Mapping
from contextlib import redirect_stderr
from typing import Any

import myfm
import numpy as np
from pydantic import Field
from scipy import sparse, special

from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset, Pairs
from recsys.data.query import Query
from recsys.models.base import Model
from recsys.models.factor_similarity import compute_factor_similarities
from recsys.settings import Settings
from recsys.utils.parallel import make_chunks
from recsys.utils.progress import track_progress

_SECONDS_PER_DAY = 86_400
_BURN_IN = 5  # myFM's default
_LARGE_RATING_COUNT = 500_000
_MAX_ORDINAL_LEVELS = 21
_MAX_DRAW_BYTES = 1e9  # the chain is thinned to fit
_MAX_RANKING_DRAWS = 64
_MAX_SIMILARITY_DRAWS = 16
# The keys of `MyFM.draws`, which are also the keys in a saved model.
_RELATION_KEYS = ("days", "users", "items")
_CUTPOINTS_KEY = "cuts"


class MyFMSettings(Settings):
    rank: int | None = Field(None, ge=1, description="Latent factors: by default 10, or 32 from 500,000 ratings.")
    iterations: int = Field(512, ge=1, description="Gibbs sweeps.")
    plain: bool = Field(False, description="Use only the ids: no day, side information or implicit feedback.")


class MyFM(Model):
    """A Bayesian factorization machine on the day, the ids, side information and implicit feedback.

    The likelihood is ordinal probit on a discrete scale of at most 21 levels, and Gaussian otherwise. A user, item or
    day without ratings gets draws from its prior.

    Parameters
    ----------
    rank : int, optional
        The number of latent factors. The default is 10, or 32 from 500,000 ratings.
    iterations : int, default 512
        The number of Gibbs sweeps.
    plain : bool, default False
        Whether to use only the user and item ids as features.
    seed : int, default 0

    Notes
    -----
    myFM's predictor stores the parameters of every feature for every draw. This class reduces each draw to one bias b
    and one factor vector v per day d, user u and item i, from which the latent score is::

        b[d] + b[u] + b[i] + v[d] . v[u] + v[d] . v[i] + v[u] . v[i]
    """

    settings_type = MyFMSettings
    uses_popularity_fallback = True

    def learn(self, train: Dataset) -> None:
        settings = self.settings
        rank = settings.rank or (32 if len(train) >= _LARGE_RATING_COUNT else 10)
        self._set_scale_and_days(train)
        feature_groups = self._build_feature_groups(train)
        relations = [sparse.csr_matrix(sparse.hstack(groups), dtype=np.float64) for groups in feature_groups]
        bytes_per_draw = 4 * (rank + 1) * sum(relation.shape[0] for relation in relations)
        thinning = int(np.ceil(settings.iterations * bytes_per_draw / _MAX_DRAW_BYTES))
        stored_sweeps = range(min(_BURN_IN, settings.iterations - 1), settings.iterations, thinning)
        self.draws = {
            key: np.zeros((len(stored_sweeps), relation.shape[0], rank + 1), np.float32)
            for key, relation in zip(_RELATION_KEYS, relations, strict=True)
        }
        self.draws[_CUTPOINTS_KEY] = np.zeros((len(stored_sweeps), len(self._levels) - 1 if self._is_ordinal else 0))
        progress = iter(track_progress(range(settings.iterations), "myFM"))

        def handle_sweep(sweep: int, parameters: Any, *_: Any) -> tuple[bool, None]:
            next(progress)
            if sweep in stored_sweeps:
                self._store_draw(stored_sweeps.index(sweep), parameters, relations)
            return False, None  # no early stop, no progress message

        if self._is_ordinal:
            estimator_class, targets = myfm.MyFMOrderedProbit, np.searchsorted(self._levels, train.ratings)
        else:
            estimator_class, targets = myfm.MyFMRegressor, (train.ratings - train.mean) / self._rating_std
        indices = self._get_relation_indices(train.pairs)
        with redirect_stderr(io.StringIO()):  # myFM's progress bar cannot be disabled
            estimator_class(rank, random_seed=self.seed % 2**31).fit(
                None,
                targets,
                [myfm.RelationBlock(rows.tolist(), matrix) for rows, matrix in zip(indices, relations, strict=True)],
                n_iter=settings.iterations,
                n_kept_samples=1,
                group_shapes=[group.shape[1] for groups in feature_groups for group in groups if group.shape[1]],
                callback=handle_sweep,
            )

    def estimate(self, pairs: Pairs) -> np.ndarray:
        sums = np.zeros(len(pairs))
        for chunk in make_chunks(len(pairs), 20_000):
            indices = dict(zip(_RELATION_KEYS, self._get_relation_indices(pairs[chunk]), strict=True))
            for draw, cutpoints in enumerate(self.draws[_CUTPOINTS_KEY]):
                day, user, item = (self.draws[key][draw][indices[key]] for key in _RELATION_KEYS)
                products = day[:, 1:] * (user[:, 1:] + item[:, 1:]) + user[:, 1:] * item[:, 1:]
                latent_scores = day[:, 0] + user[:, 0] + item[:, 0] + products.sum(axis=1)
                sums[chunk] += self._compute_expected_ratings(latent_scores, cutpoints)
        return sums / len(self.draws[_CUTPOINTS_KEY])

    def rank_scores(self, query: Query) -> np.ndarray:
        """Return the rating at the mean latent score on an unknown day: a fast approximation of `estimate`."""
        cutpoints = self.draws[_CUTPOINTS_KEY]
        selected_draws = range(0, len(cutpoints), -(-len(cutpoints) // _MAX_RANKING_DRAWS))
        latent_scores = np.zeros((len(query.users), len(self.data.items)), np.float32)
        ones = np.ones(len(query.users), np.float32)
        for draw in selected_draws:
            day, items = self.draws["days"][draw, -1], self.draws["items"][draw]
            users = self.draws["users"][draw, query.users]
            offsets = day[0] + users[:, 0] + users[:, 1:] @ day[1:]
            latent_scores += np.column_stack([ones, users[:, 1:] + day[1:]]) @ items.T + offsets[:, None]
        latent_scores /= len(selected_draws)
        grid = np.linspace(latent_scores.min(initial=-1), latent_scores.max(initial=1), 512)
        return np.interp(latent_scores, grid, self._compute_expected_ratings(grid, cutpoints.mean(axis=0)))

    def compute_item_similarities(self, items: np.ndarray) -> np.ndarray:
        # The draws differ by rotations, so they are concatenated and not averaged.
        draws = self.draws["items"]
        factors = np.hstack(list(draws[:: -(-len(draws) // _MAX_SIMILARITY_DRAWS), :, 1:]))
        return compute_factor_similarities(self.data, factors, self.data.rated.T, items)

    def learned_arrays(self) -> dict[str, np.ndarray]:
        return self.draws

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._set_scale_and_days(self.data)
        self.draws = dict(arrays)

    def _set_scale_and_days(self, train: Dataset) -> None:
        self._levels = np.unique(train.ratings)
        self._is_ordinal = bool(train.scale.step) and len(self._levels) <= _MAX_ORDINAL_LEVELS
        self._rating_std = float(train.ratings.std()) or 1.0
        times = np.empty(0) if self.settings.plain or train.pairs.times is None else train.pairs.times
        self._days = np.unique(times[~np.isnan(times)] // _SECONDS_PER_DAY)

    def _get_relation_indices(self, pairs: Pairs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the day, user and item indices. All days without training ratings share the last day index."""
        day_indices = np.full(len(pairs), len(self._days))
        if pairs.times is not None:
            days = pairs.times // _SECONDS_PER_DAY
            day_indices = np.where(np.isin(days, self._days), np.searchsorted(self._days, days), day_indices)
        return day_indices, pairs.users, pairs.items

    def _build_feature_groups(self, train: Dataset) -> list[list[sparse.sparray]]:
        """Return the feature groups of the days, the users and the items. The features of a group share one prior."""

        def build_groups(catalog: Catalog, rated: sparse.sparray, counts: np.ndarray) -> list[sparse.sparray]:
            ids = sparse.eye_array(len(catalog))
            if self.settings.plain:
                return [ids]
            implicit_feedback = sparse.diags_array(np.maximum(counts, 1) ** -0.5) @ rated
            attributes = [
                catalog.features[:, catalog.feature_groups == group] for group in range(len(catalog.encoders))
            ]
            return [ids, implicit_feedback, *attributes]

        day_count = len(self._days)
        return [
            [sparse.eye_array(day_count + 1) if day_count else sparse.csr_array((1, 0))],
            build_groups(train.users, train.rated, train.user_counts),
            build_groups(train.items, train.rated.T, train.item_counts),
        ]

    def _store_draw(self, draw: int, parameters: Any, relations: list[sparse.csr_matrix]) -> None:
        """Reduce `parameters` to a bias and factors per row. The bias includes the interactions within the relation."""
        bounds = np.cumsum([relation.shape[1] for relation in relations])[:-1]
        for key, relation, weights, feature_factors in zip(
            _RELATION_KEYS, relations, np.split(parameters.w, bounds), np.split(parameters.V, bounds), strict=True
        ):
            factors = relation @ feature_factors
            interactions = ((factors**2).sum(axis=1) - relation.power(2) @ (feature_factors**2).sum(axis=1)) / 2
            self.draws[key][draw] = np.column_stack([relation @ weights + interactions, factors])
        self.draws["days"][draw, :, 0] += parameters.w0
        if self._is_ordinal:
            self.draws[_CUTPOINTS_KEY][draw] = parameters.cutpoints[0]

    def _compute_expected_ratings(self, latent_scores: np.ndarray, cutpoints: np.ndarray) -> np.ndarray:
        if not self._is_ordinal:
            return self.data.mean + self._rating_std * latent_scores
        return self._levels[0] + special.ndtr(latent_scores[:, None] - cutpoints) @ np.diff(self._levels)
