"""The fitted retrievers, and the blend of their scores that selects the candidates."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from recsys.models.ranking.retrievers.attributes import ItemAttributes, compute_segment_shares
from recsys.models.ranking.retrievers.ease import solve_ease
from recsys.models.ranking.retrievers.event_sequences import EventSequences
from recsys.models.ranking.retrievers.neighbors import score_session_neighbors, score_user_neighbors
from recsys.models.ranking.retrievers.spectrum import compute_item_factors
from recsys.models.ranking.retrievers.transitions import count_transitions, make_decay_weights, solve_sequence_ridge
from recsys.models.ranking.retrievers.trends import ItemTrends
from recsys.models.ranking.retrievers.weights import (
    compute_similarities,
    limit_blas_threads,
    pack_weights,
    propagate,
    prune_rows,
    scale_matrix,
    unpack_weights,
)
from recsys.models.ranking.settings import TwoStageSettings
from recsys.models.ranking.two_stage.blend import BlendWeights, get_weight
from recsys.models.ranking.two_stage.requests import Requests, Task
from recsys.models.ranking.two_stage.schema import Schema
from recsys.numerics.jit import compile_kernel
from recsys.numerics.topk import select_top_k
from recsys.utils.parallel import parallel_map

MAX_EXACT_ITEMS = 4096
BLOCK_SIZE = 1536
NEIGHBOR_COUNT = 100
MIN_WEIGHT_COUNT = 150
WEIGHT_BUDGET = 1_500_000  # per regression: a small catalog keeps more weights per item
RIDGE_DECAYS = {"ridge_short": 0.5, "ridge_medium": 0.8, "ridge_long": 0.95}
RECENT_DECAY = 0.8
WINDOW_SIZE = 24
WINDOW_SCALE = 0.8


@dataclass(frozen=True, eq=False)
class ItemModels:
    """The learned parameters of the retrievers: item-to-item weights by name, and item factors."""

    weights: dict[str, Any]
    factors: np.ndarray

    @classmethod
    def fit(
        cls, events: EventSequences, schema: Schema, tasks: Container[Task], settings: TwoStageSettings, seed: int
    ) -> Self:
        """Fit the retrievers that the features of `tasks` need."""
        interactions, item_count, counts = events.interactions, events.item_count, events.item_user_counts
        user_counts = np.diff(interactions.indptr).clip(1)
        # Each item of a very active user is weaker evidence.
        user_scales = np.sqrt(user_counts**-0.5 / np.average(user_counts**-0.5, weights=user_counts))
        similarities = compute_similarities(
            scale_matrix(interactions, user_scales, (counts + 10) ** -0.5), NEIGHBOR_COUNT
        )
        weight_count = max(MIN_WEIGHT_COUNT, WEIGHT_BUDGET // item_count)
        penalties = settings.regularization * ((counts + 1) / (counts + 1).mean()) ** 0.25

        def fit_ease(matrix: sparse.csr_array, row_scales: np.ndarray) -> sparse.csr_array:
            scaled = scale_matrix(matrix, row_scales, np.ones(item_count))
            weights = solve_ease(scaled, penalties, MAX_EXACT_ITEMS, BLOCK_SIZE, weight_count, similarities)
            is_pruned = not isinstance(weights, np.ndarray) and weights.nnz <= weight_count * item_count
            return weights if is_pruned else prune_rows(weights, weight_count)

        regressions = {"ease": partial(fit_ease, interactions, user_scales)}
        if schema.has_times and Task.COMPLETION in tasks:
            windows = events.make_window_matrix(WINDOW_SIZE)
            regressions["ease_window"] = partial(fit_ease, windows, np.full(windows.shape[0], WINDOW_SCALE))
        if schema.has_irrelevant_rows:
            regressions["ease_relevant"] = partial(fit_ease, events[events.is_relevant].interactions, 1.2 * user_scales)
        if schema.has_irrelevant_rows and schema.has_strengths:
            residuals = events.make_matrix(compute_residuals(events, events.item_strengths)).copy()
            residuals.sum_duplicates()
            regressions["ease_residual"] = partial(fit_ease, residuals, user_scales)
        factor_count = min(int(3 * np.sqrt(item_count)), 384) if settings.factors == "auto" else settings.factors
        jobs: dict[str, Callable[[], Any]] = {
            "factors": partial(compute_item_factors, interactions, factor_count, seed)
        }
        if schema.has_times:
            jobs |= {"following": partial(_fit_following, events), "nearby": partial(_fit_nearby, events)}
        if Task.NEXT in tasks:
            for name, decay in RIDGE_DECAYS.items():
                jobs[name] = partial(
                    solve_sequence_ridge, events, decay, settings.sequence_regularization, weight_count
                )
        with limit_blas_threads():
            # A blocked regression is parallel itself, which it would not be as one of the jobs.
            weights = {name: regression() for name, regression in regressions.items()}
            weights |= dict(zip(jobs, parallel_map(lambda job: job(), jobs.values()), strict=True))
        factors = weights.pop("factors")
        return cls(weights | {"similarity": similarities}, factors)

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {"factors": self.factors}
        for name, weights in self.weights.items():
            arrays |= pack_weights(f"weights.{name}", weights)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        names = {key.split(".")[1] for key in arrays if key.startswith("weights.")}
        return cls({name: unpack_weights(f"weights.{name}", arrays) for name in sorted(names)}, arrays["factors"])


def compute_residuals(events: EventSequences, item_strengths: np.ndarray) -> np.ndarray:
    """Return each row's strength, less its item's mean and its user's shrunk mean."""
    residuals = events.strengths - item_strengths[events.items]
    return residuals - (events.sum_by_user(residuals) / (np.diff(events.indptr) + 5))[events.users]


def _fit_following(events: EventSequences) -> sparse.csr_array:
    """Estimate the probability that one item closely follows another."""
    weights, ones = make_decay_weights(0.3), np.ones(events.item_count)
    counts = count_transitions(events, np.arange(1, len(weights) + 1), weights, ones, 2 * NEIGHBOR_COUNT)
    return scale_matrix(counts, 1 / (events.item_counts + 10), ones)


def _fit_nearby(events: EventSequences) -> sparse.csr_array:
    """Estimate a cosine similarity in which rows count by their distance in the sequence."""
    weights, scales = make_decay_weights(0.8), (events.item_counts + 10) ** -0.5
    lags = np.arange(1, len(weights) + 1)
    counts = count_transitions(events, np.append(lags, -lags), np.tile(weights, 2), scales, NEIGHBOR_COUNT)
    return scale_matrix(counts, scales, np.ones(events.item_count))


class Retrieval(NamedTuple):
    """The first stage's result for a batch.

    Attributes
    ----------
    scores : ndarray of shape (request_count, item_count)
        The blend, from 0 to 1.
    candidates : ndarray of shape (request_count, candidate_count)
        The best eligible items, in descending order. -1 pads a short row.
    retriever_scores, maxima : dict of str to ndarray
        Each blended retriever's scores, and their maximum over each request's eligible items.
    """

    scores: np.ndarray
    candidates: np.ndarray
    retriever_scores: dict[str, np.ndarray]
    maxima: dict[str, np.ndarray]

    def get_relative_scores(self, name: str, items: np.ndarray) -> np.ndarray:
        """Return a retriever's scores of `items`, which has one row per request, divided by their maximum."""
        return np.take_along_axis(self.retriever_scores[name], items, axis=1) / self.maxima[name][:, None]


@dataclass(frozen=True, eq=False)
class FirstStage:
    """All retrievers, with the indexes of the rows that they were fitted on."""

    schema: Schema
    models: ItemModels
    events: EventSequences
    trends: ItemTrends
    attributes: ItemAttributes | None
    segment_shares: sparse.csr_array | None

    @classmethod
    def create(
        cls,
        schema: Schema,
        models: ItemModels,
        events: EventSequences,
        trends: ItemTrends,
        attributes: ItemAttributes | None,
        user_features: sparse.csr_array,
    ) -> Self:
        shares = compute_segment_shares(user_features, events.interactions) if schema.has_user_attributes else None
        return cls(schema, models, events, trends, attributes, shares)

    def retrieve(self, requests: Requests, weights: BlendWeights, candidate_count: int) -> Retrieval:
        history = requests.history
        retriever_scores = self._score_items(requests)
        # An item without events is no candidate: in an evaluation, its presence in the catalog reveals test events.
        is_eligible = np.tile(self.events.item_counts > 0, (len(requests), 1))
        is_eligible[history.users[history.is_consumed], history.items[history.is_consumed]] = False
        width = max(scores.shape[1] for scores in retriever_scores.values())
        blend = np.zeros((len(requests), width), np.float32)
        total_weight = sum(get_weight(weights, name) for name in retriever_scores)
        maxima = {
            name: _add_normalized(blend, scores, is_eligible, get_weight(weights, name) / total_weight)
            for name, scores in retriever_scores.items()
        }
        eligible_scores = np.where(is_eligible, blend[:, : history.item_count], np.float32(-np.inf))
        candidates = select_top_k(eligible_scores, min(candidate_count, history.item_count))[0]
        return Retrieval(blend, candidates, retriever_scores, maxima)

    def _score_items(self, requests: Requests) -> dict[str, np.ndarray]:
        history, weights, task = requests.history, self.models.weights, requests.task
        distinct = history.make_matrix(requests.distinct_weights)
        scores = {
            "ease": propagate(distinct, weights["ease"]),
            "similarity": propagate(distinct, weights["similarity"]),
            **self.trends.score_popularity(requests.trend_times),
        }
        if task != Task.NEXT:
            neighbor_scores = score_user_neighbors(self.events, distinct, self.schema.has_times)
            scores["user_neighbors"], scores["close_neighbors"] = neighbor_scores
        context = distinct
        if self.schema.has_irrelevant_rows:
            relevant_weights = history.is_relevant / np.sqrt(requests.item_counts[history.users])
            scores["ease_relevant"] = propagate(history.make_matrix(relevant_weights), weights["ease_relevant"])
        if self.schema.has_times:
            scores["nearby"] = propagate(distinct, weights["nearby"])
        if task == Task.COMPLETION and self.schema.has_times:
            scores["ease_window"] = propagate(distinct, weights["ease_window"])
        if task != Task.COMPLETION:
            recent = history.make_matrix(requests.compute_decay_weights(RECENT_DECAY))
            scores["nearby_recent"] = propagate(recent, weights["nearby"])
        if task == Task.NEXT:
            for name, decay in RIDGE_DECAYS.items():
                scores[name] = propagate(history.make_matrix(requests.compute_decay_weights(decay)), weights[name])
            context = recent
            scores["session_following"], scores["session_preceding"] = score_session_neighbors(self.events, recent)
        if self.attributes is not None:
            scores["attributes"] = self.attributes.score_items(self.attributes.compute_profiles(context))
        if self.segment_shares is not None:
            scores["segments"] = propagate(requests.user_features, self.segment_shares)
        if self.schema.has_repeats:
            recency = 1 + (history.lags + 1.0) ** -0.5 if self.schema.has_times else np.ones(len(history))
            scores["repeat"] = history.make_matrix(recency).toarray()
        return scores


@compile_kernel()
def _add_normalized(blend: np.ndarray, scores: np.ndarray, is_eligible: np.ndarray, weight: float) -> np.ndarray:
    """Add `weight * clip(scores / maximum, 0, 1)` to `blend`, and return each row's maximum over its eligible items."""
    maxima, maximum_bits = np.empty(len(scores), np.float32), np.empty(len(scores), np.int32)
    # Positive floats order as their bits do, and a maximum of integers vectorizes.
    bits = scores.view(np.int32)
    for request in range(len(scores)):
        largest = np.int32(0)
        for item in range(is_eligible.shape[1]):
            largest = max(largest, np.int32(bits[request, item] * np.int32(is_eligible[request, item])))
        maximum_bits[request] = largest
        maxima[request] = maximum = max(maximum_bits.view(np.float32)[request], np.float32(1e-12))
        scale, limit = np.float32(weight / maximum), np.float32(weight)
        for item in range(scores.shape[1]):
            blend[request, item] += min(max(scale * scores[request, item], np.float32(0)), limit)
    return maxima
