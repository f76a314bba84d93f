"""Many evaluations in one Luigi task. A failure is recorded in the command's workspace, and stops no other."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import Any

from recsys.errors import UserError
from recsys.settings import Settings
from recsys.utils.formatting import format_count
from workflows import process
from workflows.cache.keys import compute_digest
from workflows.cache.workspace import Workspace
from workflows.parameters import make_spec_parameter
from workflows.tasks.base import TASK_NAMESPACE, Stage, Task
from workflows.tasks.evaluation import Evaluation, EvaluationSpec
from workflows.tasks.scoring import ScoreFold
from workflows.tasks.specs import ModelSpec

logger = logging.getLogger(__name__)

_MAX_LISTED_LABELS = 10


class BatchSpec(Settings):
    evaluation_spec: EvaluationSpec
    models: tuple[ModelSpec, ...]
    fold_indices: tuple[int, ...]


class Batch(Task):
    """Builds its stages without the scheduler, whose cost grows faster than the number of tasks."""

    task_namespace = TASK_NAMESPACE
    spec: BatchSpec = make_spec_parameter(BatchSpec)
    workspace: Workspace = make_spec_parameter(Workspace, significant=False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Root commands on one scheduler share the task. In a pipeline, one worker runs it for several commands, and
        # each must find the failures in its own workspace.
        if not self.workspace.is_root:
            self.task_id += compute_digest(str(self.workspace.path))[:6]

    @cached_property
    def evaluations(self) -> list[Evaluation]:
        return [self.spec.evaluation_spec.create_evaluation(model) for model in self.spec.models]

    def iterate_pending(self) -> Iterator[tuple[Evaluation, ScoreFold]]:
        for index in self.spec.fold_indices:
            for evaluation in self.evaluations:
                if not evaluation.stages[index].complete() and not get_failure(evaluation, self.workspace):
                    yield evaluation, evaluation.stages[index]

    def complete(self) -> bool:
        return next(self.iterate_pending(), None) is None

    def list_libraries(self) -> tuple[str, ...]:
        return tuple(_list_pending_libraries(self.evaluations[0].stages[self.spec.fold_indices[0]]))

    def run(self) -> None:
        for evaluation, stage in self.iterate_pending():
            try:
                stage.build()
            except (Exception, SystemExit) as error:
                self.workspace.get_or_compute("failure", evaluation.key, partial(process.describe_error, error))
            self.report_progress(evaluation, stage)

    def report_progress(self, evaluation: Evaluation, stage: ScoreFold) -> None:
        summary = "failed"
        if stage.complete():
            metrics = stage.read_metadata()["metrics"]
            summary = f"{stage.summarize_metrics(metrics)} ({metrics['fit_seconds']:.1f} s)"
        logger.info("Fold %d  %s: %s", stage.fold.index + 1, evaluation.model.label, summary)


def create_fold_batches(evaluations: Iterable[Evaluation], workspace: Workspace) -> list[Batch]:
    """Return one task per model and fold, which suits a small number of models."""
    return [
        Batch(
            spec=BatchSpec(evaluation_spec=evaluation.spec, models=(evaluation.model,), fold_indices=(index,)),
            workspace=workspace,
        )
        for evaluation in evaluations
        for index in range(evaluation.spec.fold_count)
    ]


def get_failure(evaluation: Evaluation, workspace: Workspace) -> str | None:
    """Return the error of an evaluation that failed in this run of the command. The next run retries it."""
    return None if evaluation.is_complete() else workspace.get_value("failure", evaluation.key)


def raise_failures(evaluations: list[Evaluation], workspace: Workspace, noun: str) -> None:
    """Raise a UserError that lists the failed evaluations by cause, if there are any."""
    labels_by_cause = defaultdict(list)
    for evaluation in evaluations:
        if cause := get_failure(evaluation, workspace):
            labels_by_cause[cause].append(evaluation.model.label)
    lines = []
    for cause, labels in labels_by_cause.items():
        remainder = f" and {len(labels) - _MAX_LISTED_LABELS:,} more" if len(labels) > _MAX_LISTED_LABELS else ""
        lines.append(f"  {', '.join(labels[:_MAX_LISTED_LABELS])}{remainder}: {cause}")
    if lines:
        failure_count = sum(map(len, labels_by_cause.values()))
        raise UserError("\n".join([f"{format_count(failure_count, noun)} failed.", *lines]))


def _list_pending_libraries(stage: Stage) -> Iterator[str]:
    if not stage.complete():
        yield from stage.list_libraries()
        for dependency in stage.dependencies.values():
            yield from _list_pending_libraries(dependency)
