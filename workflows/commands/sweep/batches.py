"""A sweep's tasks, which report progress and log their points to MLflow as they finish."""

from collections import defaultdict

import luigi

from recsys.errors import UserError
from workflows import process
from workflows.cache.workspace import Workspace
from workflows.commands.sweep.progress import SweepProgress, compute_sweep_key
from workflows.reporting.metric_columns import list_headline_metrics
from workflows.tasks.batch import Batch, BatchSpec
from workflows.tasks.evaluation import Evaluation, EvaluationSpec
from workflows.tasks.scoring import ScoreFold
from workflows.tracking.runs import UNFINISHED, Run, log_run
from workflows.tracking.session import preload_client

_STORE_FAILED_FLAG = "store failed"


class SweepBatch(Batch):
    def list_libraries(self) -> tuple[str, ...]:
        return (*super().list_libraries(), "mlflow")

    def deps(self) -> list[luigi.Task]:
        if process.get_worker_count() > 1 and self.workspace.try_set_flag("store warm-up"):
            preload_client()
        return super().deps()

    def run(self) -> None:
        super().run()
        points = list(filter(Evaluation.is_complete, self.evaluations))
        # The command logs again at its end, and reports a store that is still unreachable.
        if points and not self.workspace.is_flag_set(_STORE_FAILED_FLAG):
            try:
                log_run(create_sweep_run(self.spec.evaluation_spec, points))
            except UserError:
                self.workspace.try_set_flag(_STORE_FAILED_FLAG)

    def report_progress(self, evaluation: Evaluation, stage: ScoreFold) -> None:
        SweepProgress(evaluation.spec, evaluation.model.name).advance()


def create_sweep_batches(points: list[Evaluation], workspace: Workspace) -> list[SweepBatch]:
    """Group the points that share a slow step. Batches start on different folds, so that workers rarely wait."""
    groups = defaultdict(list)
    for point in points:
        groups[point.stages[0].sharing_key].append(point.model)
    spec, batches = points[0].spec, []
    for group_index, models in enumerate(groups.values()):
        fold_indices = tuple((group_index + offset) % spec.fold_count for offset in range(spec.fold_count))
        batch_spec = BatchSpec(evaluation_spec=spec, models=tuple(models), fold_indices=fold_indices)
        batches.append(SweepBatch(spec=batch_spec, workspace=workspace))
    return batches


def create_sweep_run(spec: EvaluationSpec, points: list[Evaluation]) -> Run:
    """The parent's key does not depend on the grid, so that a wider grid adds its points to the same run."""
    model_name = points[0].model.name
    key = compute_sweep_key(spec, model_name)
    metric_names = [metric.name for metric in list_headline_metrics(spec, "rmse" in points[0].means)]
    names = [*metric_names, *(f"validation_{name}" for name in metric_names), "fit_seconds"]
    names += points[0].fold_metadata[0]["values"]
    children = [
        Run(
            f"{key}-{point.key}",
            point.model.label,
            point.get_params(),
            {name: point.means[name] for name in names if name in point.means},
        )
        for point in points
    ]
    name, params = f"sweep {model_name} on {spec.dataset}", spec.get_params() | {"model": model_name}
    return Run(key, name, params, children=children, status=UNFINISHED, state="running")
