"""Fit, store and run both stages."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from threading import Event
from typing import Self

import numpy as np
from scipy import sparse

from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset
from recsys.data.query import Query
from recsys.models.diagnostics import Diagnostics
from recsys.models.ranking.reasons import describe_contributions, gather_weights
from recsys.models.ranking.retrievers.attributes import ItemAttributes
from recsys.models.ranking.retrievers.trends import ItemTrends
from recsys.models.ranking.retrievers.weights import limit_blas_threads
from recsys.models.ranking.settings import TwoStageSettings
from recsys.models.ranking.two_stage.blend import PRIOR_WEIGHTS, BlendWeights
from recsys.models.ranking.two_stage.examples import ExampleCollector, Examples, get_chunk_size
from recsys.models.ranking.two_stage.features import FeatureBuilder
from recsys.models.ranking.two_stage.first_stage import RECENT_DECAY, FirstStage, ItemModels
from recsys.models.ranking.two_stage.forest import Forest, compute_prior_scores
from recsys.models.ranking.two_stage.holdouts import Holdout, make_holdouts
from recsys.models.ranking.two_stage.requests import Requests, Task, assign_tasks, get_trend_times
from recsys.models.ranking.two_stage.schema import Schema
from recsys.utils.parallel import make_chunks, parallel_map
lazy from recsys.models.ranking.two_stage.boosting import train_forest

MIN_HITS = 300  # with fewer hits among its training candidates, a task keeps the first stage's order
SECONDARY_REQUEST_SHARE = 0.25
CANDIDATE_FLOOR = 2  # above every score of the blend


@dataclass(frozen=True, eq=False)
class TwoStageRanker:
    """The fitted state of `TwoStage`. A task without a forest is ranked by the first stage alone."""

    settings: TwoStageSettings
    stage: FirstStage
    blends: dict[Task, BlendWeights]
    forests: dict[Task, Forest]

    @classmethod
    def fit(cls, data: Dataset, settings: TwoStageSettings, seed: int, diagnostics: Diagnostics) -> Self:
        schema = Schema.from_dataset(data, settings)
        events, user_features = schema.make_sequences(data), data.users.features
        trends, attributes = ItemTrends(events), _index_attributes(schema, data.items)

        def fit_stage(task: Task, holdout: Holdout) -> FirstStage:
            visible = holdout.visible
            models = ItemModels.fit(visible, schema, [task], settings, seed)
            # Trends count only earlier events, so those of requests for the next event can read all rows.
            holdout_trends = trends if task == Task.NEXT else ItemTrends(visible)
            return FirstStage.create(schema, models, visible, holdout_trends, attributes, user_features)

        tasks = _list_tasks(schema, settings)
        examples: dict[Task, Examples] = {}
        blends = dict(PRIOR_WEIGHTS)
        for index, task in enumerate(tasks):
            limit = int(settings.training_requests * (SECONDARY_REQUEST_SHARE if index else 1))
            rng = np.random.default_rng([seed % 2**32, index])
            holdouts = ((holdout, fit_stage(task, holdout)) for holdout in make_holdouts(task, events, limit, rng))
            with limit_blas_threads():
                blends[task], task_examples = ExampleCollector(task, user_features, settings, rng).collect(holdouts)
            hit_count = 0 if task_examples is None else int(task_examples.labels.sum())
            diagnostics.values[f"{task}_training_hits"] = hit_count
            if task_examples is not None and hit_count >= MIN_HITS:
                examples[task] = task_examples
            elif settings.trees != 0:
                diagnostics.notes.append(
                    f"The {task} task keeps the first stage's order: its reranker needs {MIN_HITS} training hits, "
                    f"got {hit_count}."
                )
        with limit_blas_threads():
            forests = _train_forests(examples, settings, seed)
        del examples
        models = ItemModels.fit(events, schema, tasks, settings, seed)
        return cls(
            settings, FirstStage.create(schema, models, events, trends, attributes, user_features), blends, forests
        )

    def score(self, query: Query, user_features: sparse.csr_array, item_count: int) -> np.ndarray:
        """Return scores of shape (len(query), item_count). `user_features` has one row per request."""
        schema, use_request_time = self.stage.schema, self.settings.use_request_time
        history = schema.make_sequences(query.history)
        times = query.times if query.times is not None and use_request_time else np.full(len(query), np.nan)
        tasks = np.full(len(query), Task.COMPLETION)
        if schema.has_times:
            tasks = assign_tasks(history, times, self.stage.trends.end_time)
        scores = np.zeros((len(query), item_count), np.float32)
        for task in Task:
            task_indices = np.flatnonzero(tasks == task)
            for chunk in make_chunks(len(task_indices), get_chunk_size(item_count)):
                indices = task_indices[chunk]
                selected = history.take_prefixes(indices, history.indptr[indices + 1])
                task_times = np.full(len(indices), np.nan) if task == Task.COMPLETION else times[indices]
                trend_times = get_trend_times(task, selected, task_times, use_request_time)
                chunk_scores = self._score_requests(
                    Requests(task, selected, user_features[indices], task_times, trend_times)
                )
                scores[indices, : chunk_scores.shape[1]] = chunk_scores
        return scores

    def _score_requests(self, requests: Requests) -> np.ndarray:
        retrieval = self.stage.retrieve(requests, self.blends[requests.task], self.settings.candidates)
        scores, candidates = retrieval.scores, retrieval.candidates
        ranks = np.broadcast_to(np.arange(candidates.shape[1]), candidates.shape)
        reranked = compute_prior_scores(ranks)
        if forest := self.forests.get(requests.task):
            reranked += forest.predict(*FeatureBuilder(self.stage, requests, retrieval, ranks).build())
        rows, columns = np.nonzero(candidates >= 0)
        lowest = reranked.min(axis=1, where=candidates >= 0, initial=np.inf)
        scores[rows, candidates[rows, columns]] = CANDIDATE_FLOOR + reranked[rows, columns] - lowest[rows]
        return scores

    def explain(self, data: Dataset, user: int, items: np.ndarray) -> list[str]:
        """Cite the history items with the largest regression weights to each of `items`, or else similar attributes."""
        stage = self.stage
        rows = data.chronological_order[data.get_user_rows(user)]
        sources = data.pairs.items[rows]
        contributions = gather_weights(stage.models.weights["ease"], sources, items)
        if stage.schema.has_times:
            recency = RECENT_DECAY ** np.arange(len(rows))[::-1, None]
            contributions += recency * gather_weights(stage.models.weights["following"], sources, items)
        if stage.attributes is not None:
            vectors = stage.attributes.vectors
            contributions += 1e-4 * (vectors[sources] @ vectors[items].T).toarray()
        return describe_contributions(data, rows, items, contributions, stage.events.item_user_counts)

    def with_items(self, items: Catalog) -> Self:
        """Return a ranker that scores the items appended to the catalog by their attributes."""
        return replace(self, stage=replace(self.stage, attributes=_index_attributes(self.stage.schema, items)))

    def refit_retrievers(self, data: Dataset, seed: int) -> Self:
        """Return a ranker with retrievers of `data`, and the same blends and forests."""
        schema = replace(self.stage.schema, item_count=len(data.items))
        events, attributes = schema.make_sequences(data), _index_attributes(schema, data.items)
        models = ItemModels.fit(events, schema, _list_tasks(schema, self.settings), self.settings, seed)
        stage = FirstStage.create(schema, models, events, ItemTrends(events), attributes, data.users.features)
        return replace(self, stage=stage)

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = self.stage.schema.to_arrays() | self.stage.models.to_arrays()
        for task, weights in self.blends.items():
            arrays[f"blends.{task}.names"] = np.array([*weights])
            arrays[f"blends.{task}.weights"] = np.array([*weights.values()])
        for task, forest in self.forests.items():
            arrays |= forest.to_arrays(f"forests.{task}")
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], data: Dataset, settings: TwoStageSettings) -> Self:
        """The inverse of `to_arrays`. The indexes of the rows are rebuilt from `data`."""
        schema, models = Schema.from_arrays(arrays), ItemModels.from_arrays(arrays)
        events, attributes = schema.make_sequences(data), _index_attributes(schema, data.items)
        stage = FirstStage.create(schema, models, events, ItemTrends(events), attributes, data.users.features)
        tasks = (task for task in Task if f"forests.{task}.features" in arrays)
        blends = {
            task: dict(
                zip(arrays[f"blends.{task}.names"].tolist(), arrays[f"blends.{task}.weights"].tolist(), strict=True)
            )
            for task in Task
        }
        return cls(settings, stage, blends, {task: Forest.from_arrays(f"forests.{task}", arrays) for task in tasks})


def _list_tasks(schema: Schema, settings: TwoStageSettings) -> list[Task]:
    """Return the tasks to train, the primary one first."""
    if not schema.has_times:
        return [Task.COMPLETION]
    return list(Task) if settings.use_request_time else [Task.NEXT]


def _index_attributes(schema: Schema, items: Catalog) -> ItemAttributes | None:
    return ItemAttributes(items, schema.item_count) if schema.has_item_attributes else None


def _train_forests(examples: dict[Task, Examples], settings: TwoStageSettings, seed: int) -> dict[Task, Forest]:
    is_canceled = Event()
    try:
        forests = parallel_map(
            lambda task: train_forest(task, examples[task], settings, seed, is_canceled), examples, "Training rerankers"
        )
    finally:
        is_canceled.set()  # after Ctrl-C, the pool's threads would otherwise train to the end
    return dict(zip(examples, forests, strict=True))
