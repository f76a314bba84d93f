"""Fit a model on a fold, and score it on the test rows."""

import time
from functools import cached_property
from typing import Any

lazy import numpy as np

from recsys.evaluation.settings import ScoringSettings
from recsys.metrics.registry import compute_metrics
from recsys.models.base import Recommender
from recsys.models.factory import make_model
from recsys.models.pipeline import PipelineModel, StoredResult
from recsys.models.registry import MODELS
from recsys.settings import Settings
from workflows.parameters import make_spec_parameter
from workflows.tasks.base import Stage
from workflows.tasks.code_version import get_code_version
from workflows.tasks.specs import ModelSpec
from workflows.tasks.steps import FoldStage
lazy from recsys.evaluation.scoring import collect_results, predict_test_pairs
lazy from recsys.metrics.classification import compute_reliability_curve
lazy from recsys.metrics.results import FoldResults, RankedLists

_COLUMN_PREFIX = "columns/"


class ScoreFold(FoldStage):
    """Evaluates any model. In a sweep it also scores the validation rows, and stores only the metrics."""

    title = "Evaluation"
    model: ModelSpec = make_spec_parameter(ModelSpec)
    scoring: ScoringSettings = make_spec_parameter(ScoringSettings)

    @cached_property
    def pipeline(self) -> type[PipelineModel] | None:
        """The model's class if its steps run as stages. Those of a user's subclass do not: it may override `learn`."""
        model_class = self.model.model_class
        return model_class if self.model.name in MODELS and issubclass(model_class, PipelineModel) else None

    @cached_property
    def settings(self) -> Settings:
        return self.model.parse_settings()

    @property
    def stage_name(self) -> str:
        return self.pipeline.stage_name if self.pipeline else "ScoreFold"

    @property
    def is_result(self) -> bool:
        return True

    @property
    def log_label(self) -> str:
        return f"{super().log_label} of {self.model.name}"

    @property
    def sharing_key(self) -> str:
        """Equal for evaluations that share a slow step, and that a sweep therefore runs in one task."""
        shared_step = self.pipeline.shared_step if self.pipeline else None
        return self.get_step_stage(shared_step).key if shared_step else self.key

    def get_dependencies(self) -> dict[str, Stage]:
        return self.get_step_dependencies(self.pipeline.final_steps if self.pipeline else ())

    def get_key_parts(self) -> Any:
        return [self.fold.index, self.model.to_key(), self.scoring.model_dump()]

    def list_libraries(self) -> tuple[str, ...]:
        return "recsys.evaluation.scoring", *self.model.model_class.libraries

    def compute(self) -> StoredResult:
        data = self.split.dataset.with_relevant(self.scoring.relevant)
        roles = ["validation", "test"] if self.fold.split_spec.validation_share else ["test"]
        masks = {role: self.split.get_mask(role, self.fold.index) for role in roles}
        is_scored = np.any(list(masks.values()), axis=0)

        start_time = time.perf_counter()
        model = self._fit()
        columns = predict_test_pairs(model, data.pairs[is_scored])
        fit_seconds = time.perf_counter() - start_time + sum(self.read_upstream_seconds().values())

        results = {}
        for role, mask in masks.items():
            role_columns = {name: values[mask[is_scored]] for name, values in columns.items()}
            results[role] = collect_results(model, data.take(mask), role_columns, self.scoring)
        test = results["test"]
        metrics = compute_metrics(test, self.scoring.cutoffs) | {"fit_seconds": fit_seconds}
        metadata = model.diagnostics.to_metadata() | {"metrics": metrics, "code_version": get_code_version()}
        if "p_relevant" in columns:
            metadata["reliability"] = compute_reliability_curve(test.test.is_relevant, test.columns["p_relevant"])
        arrays = {}
        if "validation" in results:
            metadata |= {"validation": compute_metrics(results["validation"], self.scoring.cutoffs), "curves": {}}
        else:
            arrays = {_COLUMN_PREFIX + name: values for name, values in columns.items()}
            if lists := test.lists:
                arrays |= {"list_users": lists.users, "list_items": lists.items, "list_scores": lists.scores}
        return StoredResult(metadata, arrays, self.summarize_metrics(metrics))

    def summarize_metrics(self, metrics: dict[str, float]) -> str:
        metric = self.scoring.find_metric("rmse" if "rmse" in metrics else "ndcg")
        return f"{metric.label} {metrics[metric.name]:.4f}" if metric.name in metrics else "no relevant test item"

    def read_fold_results(self) -> FoldResults:
        """Return the stored predictions and lists, with the rows that they were scored on."""
        arrays, lists = self.read_arrays(), None
        if "list_users" in arrays:
            lists = RankedLists(arrays["list_users"], arrays["list_items"], arrays["list_scores"])
        columns = {key.removeprefix(_COLUMN_PREFIX): arrays[key] for key in arrays if key.startswith(_COLUMN_PREFIX)}
        test = self.split.dataset.with_relevant(self.scoring.relevant).take(
            self.split.get_mask("test", self.fold.index)
        )
        return FoldResults(self.train, test, columns, lists)

    def _fit(self) -> Recommender:
        train = self.train.with_relevant(self.scoring.relevant)
        model = make_model(self.model.name, seed=self.seed, checkpoint=self.checkpoint_path, **self.model.settings)
        if not self.pipeline:
            return model.fit(train)
        model.data = train
        model.assemble(train, self)
        return model
