"""A resumable grid search."""

import logging
from dataclasses import replace
from typing import Any

from pydantic import Field

from recsys.datasets.source import DataSource
from recsys.errors import UserError
from recsys.evaluation.settings import CutoffSettings, ScoringSettings, get_sort_key
from recsys.settings import Settings
from recsys.splitting.settings import SplitSettings
from recsys.utils.formatting import format_count
from workflows.cache.keys import compute_digest
from workflows.commands.base.command import OutputOptions, TaskGenerator
from workflows.commands.base.data_command import METRIC_DESCRIPTION, DataCommand, select_metric
from workflows.commands.sweep import best_trial
from workflows.commands.sweep.batches import create_sweep_batches, create_sweep_run
from workflows.commands.sweep.grid import GRID_EXAMPLE, list_grid_points, read_grid
from workflows.commands.sweep.progress import SweepProgress
from workflows.commands.sweep.report import SweepReport
from workflows.parameters import add_options
from workflows.reporting.metric_columns import list_summary_metrics
from workflows.reporting.output_directory import OutputDirectory
from workflows.tasks.batch import get_failure, raise_failures
from workflows.tasks.evaluation import Evaluation
from workflows.tasks.specs import DataSpec, ModelSpec

logger = logging.getLogger(__name__)


class SweepOptions(Settings):
    model: str = Field("ghrs", description="The model, with any fixed settings in brackets: 'ghrs(epochs=50)'.")
    grid: dict[str, Any] | str | None = Field(
        None, description="""Settings and their values, as JSON or YAML or a file of it: '{"k": [4, 8]}'."""
    )
    sample: int | None = Field(None, ge=1, description="Evaluate only this many points, drawn from the grid by --seed.")
    validation_share: float = Field(
        0.1, gt=0, lt=1, description="The share of each training fold that is held out to select the winner."
    )
    metric: str | None = Field(None, description=METRIC_DESCRIPTION)


@add_options(DataSource, SplitSettings, CutoffSettings, SweepOptions, OutputOptions)
class Sweep(DataCommand):
    """Evaluate every point of a grid, and select the winner on validation data."""

    def list_output_names(self) -> list[str]:
        return ["results.csv", "sweep.png", best_trial.FILE_NAME]

    def get_models(self) -> list[ModelSpec]:
        options = self.get_settings(SweepOptions)
        return list_grid_points(options.model, self._read_grid(), options.sample, self.get_settings(SplitSettings).seed)

    def complete(self) -> bool:
        directory = None if self.is_root else self.output_directory
        return super().complete() and not (directory and OutputDirectory(directory).is_pending(best_trial.FILE_NAME))

    def prepare_output_directory(self) -> None:
        super().prepare_output_directory()
        if self.output_directory and self.workspace.try_set_flag("winner pending"):
            OutputDirectory(self.output_directory).mark_pending(best_trial.FILE_NAME)

    def execute(self) -> TaskGenerator[None]:
        options, models = self.get_settings(SweepOptions), self.get_models()
        scoring = ScoringSettings(**dict(self.get_settings(CutoffSettings)))
        if options.metric:
            scoring.find_metric(options.metric)  # validates it before any work
        spec = yield from self.prepare_folds(scoring, validation_share=options.validation_share)
        train_fingerprint = self._get_train_fingerprint(spec.split_spec.data)
        spec.create_evaluation(models[0])  # checks that the model suits the data
        metric = select_metric(options.metric, spec, models[:1])
        spec = spec.model_copy(update={"scoring": scoring.model_copy(update={"ranking": metric.requires == "lists"})})
        points = [spec.create_evaluation(model) for model in models]

        progress = SweepProgress(spec, models[0].name)
        if self.workspace.try_set_flag("start"):
            self._start(points, progress)
        yield create_sweep_batches(points, self.workspace)
        progress.finish()

        completed = filter(Evaluation.is_complete, points)
        if ranked := sorted(completed, key=lambda point: get_sort_key(metric, point.means, "validation_")):
            if f"validation_{metric.name}" not in ranked[0].means:
                raise UserError(f"`metric={metric.name!r}` is undefined for this model and split. Choose another.")
            winner = (yield from self.prepare_folds(scoring)).create_evaluation(ranked[0].model)
            self.log_once("refit", "" if winner.is_complete() else "Fitting the winner on whole training folds.")
            yield from self.run_evaluations([winner])
            raise_failures([winner], self.workspace, "refit of the winner")
            grid = self._read_grid()
            failures = {point.model: get_failure(point, self.workspace) for point in points}
            trial = best_trial.BestTrial.create(winner.model, self._get_train_options(), train_fingerprint)
            report = SweepReport(metric, list(grid), ranked, failures, winner, trial)
            run = replace(
                create_sweep_run(spec, ranked),
                metrics={f"winner_{name}": winner.means[name] for name in _list_winner_metrics(winner, metric.name)},
                tags={"winner": winner.model.label, "grid": str(grid)},
                files=report.write_files,
                status="FINISHED" if len(ranked) == len(points) else "FAILED",
                state=compute_digest([point.key for point in ranked], len(points)),
            )
            self.report(report.format_text(), run)
        raise_failures(points, self.workspace, "point")

    def _start(self, points: list[Evaluation], progress: SweepProgress) -> None:
        fold_count = points[0].spec.fold_count
        done_count = sum(stage.complete() for point in points for stage in point.stages)
        total = len(points) * fold_count
        size = f"{format_count(len(points), 'point')} x {format_count(fold_count, 'fold')}"
        logger.info(f"{size}: {done_count:,} of {total:,} evaluations already done.")
        progress.start(done_count, total)

    def _read_grid(self) -> dict[str, list[Any]]:
        if (grid := self.get_settings(SweepOptions).grid) is None:
            raise UserError(f"`grid` is required. Write one like {GRID_EXAMPLE}.")
        return read_grid(grid)

    def _get_train_fingerprint(self, data: DataSpec) -> str:
        """Return the fingerprint that Train computes for the files as they were when this run started."""
        if not data.source.test:
            return data.fingerprint
        source = data.source.model_copy(update={"test": None})
        return self.workspace.get_or_compute("data", "train fingerprint", source.compute_fingerprint)

    def _get_train_options(self) -> dict[str, Any]:
        """Return the options that Train also has."""
        source = self.get_settings(DataSource)
        options = {"dataset": source.dataset} | source.model_dump(mode="json", exclude_defaults=True, exclude={"test"})
        options |= self.get_settings(CutoffSettings).model_dump(include={"relevant"}, exclude_defaults=True)
        return options | self.get_settings(SplitSettings).model_dump(include={"seed"}, exclude_defaults=True)


def _list_winner_metrics(winner: Evaluation, metric_name: str) -> set[str]:
    names = {metric.name for metric in list_summary_metrics([winner])}
    return (names | {metric_name, "accuracy", "f1", "calibration_error", "k"}) & winner.means.keys()
