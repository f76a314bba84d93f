"""The public class of the hybrid model."""

from collections.abc import Mapping
from threading import Lock
from typing import Self

lazy import numpy as np

from recsys.models.base import Model
from recsys.models.diagnostics import Diagnostics
from recsys.models.ghrs.steps import ClusterUsers
from recsys.models.hybrid.settings import HybridSettings
from recsys.models.pipeline import list_steps
lazy from recsys.data.catalog import Catalog
lazy from recsys.data.dataset import Dataset, Pairs
lazy from recsys.data.query import Query
lazy from recsys.data.updates import DataUpdate
lazy from recsys.models.factor_similarity import compute_factor_similarities
lazy from recsys.models.hybrid.fitting import fit_predictor
lazy from recsys.models.hybrid.prediction.correction import NeighborhoodCorrection
lazy from recsys.models.hybrid.prediction.fold_in import fold_in_items, fold_in_users
lazy from recsys.models.hybrid.prediction.posterior import Posterior
lazy from recsys.models.hybrid.prediction.predictor import Predictor
lazy from recsys.models.hybrid.prediction.update import update_predictor
lazy from recsys.models.hybrid.retrieval.retriever import CandidateRetriever

_retriever_lock = Lock()

_MAX_REASON_ITEMS = 3
_DEFAULT_REASON = "No rating of yours points to it: its popularity, attributes and predicted rating place it here."
_UNLIKED_REASON = "It is related to items that you rated, though to none that you rated highly."


class Hybrid(Model):
    """Bayesian matrix factorization with an ordinal probit likelihood, time effects and feature-based priors.

    This is the project's own model, and neither paper's. `predict` also returns `std` and `p_relevant`.

    Parameters
    ----------
    rank : int or "auto", default "auto"
        The number of latent factors, from 0 to 255. "auto" is 15, or 31 with at least 50 ratings per user or item.
    samples : int, default 200
        The number of Gibbs sweeps, including the burn-in; at least 2.
    use_time : bool, default True
        Whether to use the ratings' times, if the data has any.
    use_neighbors : bool, default True
        Whether to add the neighborhood correction. It is skipped with fewer than about 7,000 ratings.
    user_prior, item_prior : str or sequence of str, default "side,degree,spectrum"
        The features of the prior mean: "side" (attributes), "degree" (log rating count), "spectrum" (singular vectors
        of the binary rating matrix), and GHRS's "graph", "code" and "clusters"; or "none".
    seed : int, default 0
        The seed of the sampler.
    checkpoint : Path, optional
        A file in which the sampler saves its state every five seconds, and from which it resumes.

    Attributes
    ----------
    predictor : Predictor
        The posterior summary and the neighborhood correction, set by `fit`.
    diagnostics : Diagnostics
        `curves["train_rmse"]` has one value per sweep.

    Raises
    ------
    UserError
        If a setting is unknown or invalid.

    Notes
    -----
    User u's rating of item i at time t has level k if the latent score z lies between two of the user's cutpoints::

        c[u, k] < z <= c[u, k + 1]
        z ~ Normal(b[u] + b[i] + p[u] . q[i] + sum(d[u, w] for each window w that contains t), s[u] * s[i])
        (b[u], p[u]) ~ Normal(x[u] @ W_user, Sigma_user)
        (b[i], q[i]) ~ Normal(x[i] @ W_item, Sigma_item)
        d[u, w] ~ Normal(0, v[width of w])

    Here b are biases, p and q latent factors, d time offsets, s noise variances and x the prior features. A prediction
    is the mean rating under a normal approximation of the posterior predictive distribution of z, after the
    neighborhood correction of its mean. `recommend` ranks by `selection_score(u, i) * P(the rating is relevant)`, where
    the selection score comes from an item-item model of the binary rating matrix and from the attributes. A low rating
    has a low or negative weight in it.
    """

    settings_type = HybridSettings
    supports_fold_in = True
    uses_popularity_fallback = True
    libraries = ("recsys.models.hybrid.fitting",)
    settings: HybridSettings
    predictor: Predictor
    _retriever: CandidateRetriever | None

    @classmethod
    def get_revisions(cls) -> list[int]:
        # A prior may use GHRS's steps.
        return super().get_revisions() + [step.version for step in list_steps([ClusterUsers])]

    def learn(self, train: Dataset) -> None:
        predictor, train_rmse = fit_predictor(train, self.settings, self.seed, self.checkpoint)
        self._set_components(predictor, None)
        self.diagnostics = Diagnostics(curves={"train_rmse": train_rmse})

    def estimate(self, pairs: Pairs) -> np.ndarray:
        return self.estimate_columns(pairs)["prediction"]

    def estimate_columns(self, pairs: Pairs) -> dict[str, np.ndarray]:
        return self.predictor.predict_columns(pairs)

    def rank_scores(self, query: Query) -> np.ndarray:
        """Return each item's selection score times the probability that its rating is relevant."""
        scores = self.retriever.compute_selection_scores(query.history, self.data.users.features[query.users])
        self.predictor.multiply_by_relevance(scores, query.users)
        return scores

    def compute_item_similarities(self, items: np.ndarray) -> np.ndarray:
        posterior = self.predictor.posterior
        factors, embedding = posterior.items.factors[:, 1:], posterior.user_prior.item_spectral_embedding
        return compute_factor_similarities(self.data, factors, embedding, items)

    def is_personal(self, users: np.ndarray) -> np.ndarray:
        has_ratings = super().is_personal(users)
        if has_ratings.all():
            return has_ratings
        prior_columns = self.predictor.posterior.cold_user_prior.side_columns
        columns = np.union1d(prior_columns, self.retriever.user_attributes.side_columns)
        attributes = self.data.users.features[users][:, columns]
        return has_ratings | (np.diff(attributes.indptr) > 0)

    def reasons(self, user: int, items: np.ndarray) -> list[str]:
        history, reasons = Query.from_dataset(self.data, np.array([user])).history, []
        is_citable = history.ratings >= self.retriever.min_cited_rating
        for contributions in self.retriever.compute_contributions(history, items):
            order = np.argsort(-contributions, kind="stable")[: np.count_nonzero(contributions > 0)]
            labels = [
                f"{history.items.get_title(history.pairs.items[row])} ({history.ratings[row]:g})"
                for row in order[is_citable[order]][:_MAX_REASON_ITEMS]
            ]
            if labels:
                reasons.append(f"Because you rated {', '.join(labels)}.")
            else:
                reasons.append(_UNLIKED_REASON if len(order) else _DEFAULT_REASON)
        return reasons

    def for_users(self, user_data: Dataset) -> Self:
        predictor = fold_in_users(self.predictor, user_data, self.settings, self.seed)
        return self.clone()._set_components(predictor, self.retriever)

    def for_items(self, items: Catalog) -> Self:
        retriever = self.retriever.append_items(len(items) - len(self.data.items))
        return self.clone()._set_components(fold_in_items(self.predictor, items), retriever)

    def for_update(self, update: DataUpdate) -> Self:
        """Only the changed users and items get new factors. The retriever is fitted again."""
        model = self.clone()._set_components(update_predictor(self.predictor, update, self.settings, self.seed), None)
        model.diagnostics = self.diagnostics
        return model

    def learned_arrays(self) -> dict[str, np.ndarray]:
        arrays = self.predictor.posterior.to_state_dict() | self.retriever.to_state_dict()
        if correction := self.predictor.correction:
            arrays |= correction.to_state_dict()
        return arrays

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        predictor = Predictor(
            self.data, Posterior.from_state_dict(arrays), NeighborhoodCorrection.from_state_dict(arrays)
        )
        self._set_components(predictor, CandidateRetriever.from_state_dict(arrays))

    @property
    def retriever(self) -> CandidateRetriever:
        """The model behind the selection scores. It is fitted on first use, as `predict` does not need it."""
        if self._retriever is None:
            with _retriever_lock:
                if self._retriever is None:
                    self._retriever = CandidateRetriever.from_dataset(self.data, self.settings.use_time, self.seed)
        return self._retriever

    def _set_components(self, predictor: Predictor, retriever: CandidateRetriever | None) -> Self:
        self.data, self.predictor, self._retriever = predictor.data, predictor, retriever
        return self
