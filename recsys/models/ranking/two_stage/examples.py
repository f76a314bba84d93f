"""Fit a task's blend, and collect its reranker's examples: sampled candidates of held-out requests."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy import sparse

from recsys.models.ranking.settings import TwoStageSettings
from recsys.models.ranking.two_stage.blend import PRIOR_WEIGHTS, BlendWeights, fit_blend
from recsys.models.ranking.two_stage.features import FeatureBuilder
from recsys.models.ranking.two_stage.first_stage import FirstStage, Retrieval
from recsys.models.ranking.two_stage.holdouts import Holdout
from recsys.models.ranking.two_stage.requests import Requests, Task, get_trend_times
from recsys.utils.parallel import make_chunks, parallel_map

MAX_CHUNK_CELLS = 2**18
BLEND_REQUESTS = 2500
BLEND_CANDIDATES = 300
ALWAYS_SAMPLED_RANKS = 8
UNKNOWN_TIME_SHARE = 0.15


class Examples(NamedTuple):
    """One row per sampled candidate, grouped by request.

    Attributes
    ----------
    values : ndarray of shape (row_count, feature_count)
    labels, ranks, probabilities : ndarray of shape (row_count,)
        Whether the candidate is a hit, its first-stage rank, and the probability of sampling a miss at that rank.
    group_sizes, users : ndarray of shape (request_count,)
    """

    feature_names: list[str]
    values: np.ndarray
    labels: np.ndarray
    ranks: np.ndarray
    probabilities: np.ndarray
    group_sizes: np.ndarray
    users: np.ndarray


def get_chunk_size(item_count: int) -> int:
    """Return the number of requests whose dense scores are held at once."""
    return int(np.clip(MAX_CHUNK_CELLS // item_count, 16, 128))


@dataclass(frozen=True, eq=False)
class ExampleCollector:
    """Runs the first stage on the held-out requests of one task."""

    task: Task
    user_features: sparse.csr_array
    settings: TwoStageSettings
    rng: np.random.Generator

    def collect(self, holdouts: Iterator[tuple[Holdout, FirstStage]]) -> tuple[BlendWeights, Examples | None]:
        """Return the blend, and the examples of the requests with a hit among their candidates, if there are any."""
        first_holdouts, pools, remaining_count = [], [], BLEND_REQUESTS
        while remaining_count and (pair := next(holdouts, None)):
            # Every personal score of an empty history is 0, so such a request would inflate the weight of popularity.
            holdout = pair[0]
            has_history = holdout.ends > holdout.histories.indptr[holdout.users]
            indices = np.sort(self.rng.permutation(np.flatnonzero(has_history))[:remaining_count])
            pools += self._map_chunks(self._collect_pool, *pair, indices, PRIOR_WEIGHTS[self.task])
            first_holdouts.append(pair)
            remaining_count -= len(indices)
        if not any(len(labels) for _, _, labels in pools):
            return PRIOR_WEIGHTS[self.task], None
        names, scores, labels = zip(*pools, strict=True)
        weights = fit_blend(self.task, names[0], np.concatenate(scores), np.concatenate(labels))
        if self.settings.trees == 0:
            return weights, None
        parts = []
        for holdout, stage in chain(first_holdouts, holdouts):
            parts += self._map_chunks(self._collect_examples, holdout, stage, np.arange(len(holdout.users)), weights)
        names, *columns = zip(*parts, strict=True)
        return weights, Examples(names[0], *map(np.concatenate, columns))

    def _map_chunks[R](
        self,
        function: Callable[..., R],
        holdout: Holdout,
        stage: FirstStage,
        indices: np.ndarray,
        weights: BlendWeights,
    ) -> list[R]:
        chunks = [indices[chunk] for chunk in make_chunks(len(indices), get_chunk_size(holdout.visible.item_count))]
        jobs = zip(chunks, self.rng.spawn(len(chunks)), strict=True)
        return parallel_map(lambda job: function(holdout, stage, weights, *job), jobs, f"Retrieving ({self.task})")

    def _make_requests(self, holdout: Holdout, indices: np.ndarray, rng: np.random.Generator) -> Requests:
        use_request_time = self.settings.use_request_time
        users, times = holdout.users[indices], holdout.times[indices]
        history = holdout.histories.take_prefixes(users, holdout.ends[indices])
        trend_times = get_trend_times(self.task, history, times, use_request_time)
        is_unknown = rng.random(len(users)) < (UNKNOWN_TIME_SHARE if use_request_time else 1)
        return Requests(self.task, history, self.user_features[users], np.where(is_unknown, np.nan, times), trend_times)

    def _collect_pool(
        self, holdout: Holdout, stage: FirstStage, weights: BlendWeights, indices: np.ndarray, rng: np.random.Generator
    ) -> tuple[list[str], np.ndarray, np.ndarray]:
        """Return the arguments of `fit_blend`."""
        retrieval = stage.retrieve(self._make_requests(holdout, indices, rng), weights, BLEND_CANDIDATES)
        candidates, labels = retrieval.candidates, _mark_hits(holdout, indices, retrieval)
        scores = np.stack([retrieval.get_relative_scores(name, candidates) for name in retrieval.maxima], axis=2)
        scores = scores.clip(0) * (candidates >= 0)[..., None]
        return list(retrieval.maxima), scores[labels.any(axis=1)], labels[labels.any(axis=1)]

    def _collect_examples(
        self, holdout: Holdout, stage: FirstStage, weights: BlendWeights, indices: np.ndarray, rng: np.random.Generator
    ) -> Examples:
        requests = self._make_requests(holdout, indices, rng)
        retrieval = stage.retrieve(requests, weights, self.settings.candidates)
        candidates, labels = retrieval.candidates, _mark_hits(holdout, indices, retrieval)
        # Low-ranked misses are many and easy. A request keeps more of them if it has more hits, and none if none.
        full_ranks = ALWAYS_SAMPLED_RANKS * np.sqrt(labels.sum(axis=1, keepdims=True))
        probabilities = np.minimum(full_ranks / np.arange(1, candidates.shape[1] + 1), 1)
        is_sampled = (labels | (rng.random(candidates.shape) < probabilities)) & (candidates >= 0)
        sizes = is_sampled.sum(axis=1)
        ranks = np.argsort(~is_sampled, axis=1, kind="stable")[:, : max(sizes.max(), 1)]
        names, values = FeatureBuilder(stage, requests, retrieval, ranks).build()
        values = values.transpose(0, 2, 1)[np.arange(ranks.shape[1]) < sizes[:, None]]
        sampled_ranks = np.nonzero(is_sampled)[1].astype(np.int32)
        groups = sizes[sizes > 0], holdout.users[indices][sizes > 0]
        return Examples(names, values, labels[is_sampled], sampled_ranks, probabilities[is_sampled], *groups)


def _mark_hits(holdout: Holdout, indices: np.ndarray, retrieval: Retrieval) -> np.ndarray:
    keys = indices[:, None] * holdout.visible.item_count + retrieval.candidates
    matches = np.searchsorted(holdout.label_keys, keys).clip(max=len(holdout.label_keys) - 1)
    return (holdout.label_keys[matches] == keys) & (retrieval.candidates >= 0)
