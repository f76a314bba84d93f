"""The printed result and the files of a sweep."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy import pandas as pd

from recsys.metrics.base import Metric
from workflows.commands.sweep.best_trial import FILE_NAME, BestTrial
from workflows.parameters import format_flags, format_value
from workflows.reporting.console import format_number, format_table
from workflows.tasks.evaluation import Evaluation
from workflows.tasks.specs import ModelSpec
lazy from workflows.reporting import plots
lazy from workflows.reporting.export import write_csv, write_json

_MAX_PRINTED_ROWS = 15
_MAX_PLOT_COLUMNS = 3


@dataclass
class SweepReport:
    metric: Metric
    setting_names: list[str]
    ranked: list[Evaluation]  # the completed points, best first
    failures: dict[ModelSpec, str | None]  # all points in the grid's order, each with its error
    winner: Evaluation  # fitted on whole training folds
    best_trial: BestTrial

    def format_text(self) -> str:
        label, spec = self.metric.label, self.ranked[0].spec
        has_spread = spec.fold_count > 1
        header = ["#", *self.setting_names, f"Validation {label}", f"Test {label}", *["sd"] * has_spread]
        rows = [
            [
                rank,
                *self._format_settings(point.model).values(),
                *map(format_number, self._get_scores(point)),
                *[format_number(point.compute_std(self.metric.name))] * has_spread,
            ]
            for rank, point in enumerate(self.ranked[:_MAX_PRINTED_ROWS], 1)
        ]
        train_flags = format_flags({"model": self.winner.model.label} | self.best_trial.options)
        hidden_count = len(self.ranked) - len(rows)
        if spec.split_spec.settings.split == "leave-last-out":
            validation_rows = "each user's last training row, and is validated on those rows"
        else:
            validation_rows = f"the {spec.split_spec.validation_share:.0%} of its training rows that validate it"
        return "\n".join(
            [
                f"Sweep of {self.winner.model.name} on {spec.title}, ranked on validation data\n",
                format_table(header, rows, left=()),
                *([f"... and {hidden_count:,} more in results.csv"] if hidden_count else []),
                f"\nEach point is fitted without {validation_rows}.",
                f"Winner: {self.winner.model.label}. Fitted on whole training folds, its test {label} is "
                f"{format_number(self.winner.means.get(self.metric.name))}. To train it on all data:",
                f"  luigi --module workflows Train {train_flags}",
            ]
        )

    def write_files(self, directory: Path) -> None:
        rows = list(map(self._build_row, self.ranked))
        for model, error in self.failures.items():
            if error:
                rows.append(self._format_settings(model) | {"model": model.label, "error": error})
        write_csv(directory / "results.csv", pd.DataFrame(rows))
        write_json(directory / FILE_NAME, self.best_trial.model_dump())
        column_count = min(len(self.setting_names), _MAX_PLOT_COLUMNS)
        row_count = -(-len(self.setting_names) // column_count)
        with plots.create_figure(directory / "sweep.png", self.winner.spec.title, row_count, column_count) as panels:
            for name, axes in zip(self.setting_names, panels, strict=False):
                plots.plot_against_setting(axes, name, self._group_scores(name), self.metric.label)
            for axes in panels[len(self.setting_names) :]:
                axes.set_axis_off()

    def _format_settings(self, model: ModelSpec) -> dict[str, str]:
        settings = model.parse_settings()
        return {name: format_value(getattr(settings, name)) for name in self.setting_names}

    def _get_scores(self, point: Evaluation) -> tuple[float, float]:
        return point.means[f"validation_{self.metric.name}"], point.means.get(self.metric.name, float("nan"))

    def _build_row(self, point: Evaluation) -> dict[str, Any]:
        name = self.metric.name
        validation_names = [f"validation_{other}" for other in (name, "rmse", "mae")]
        row: dict[str, Any] = self._format_settings(point.model)
        row |= {column: point.means[column] for column in validation_names if column in point.means}
        row |= {name: point.means.get(name), f"{name}_spread": point.compute_std(name)}
        # Durations are only in MLflow, so that a resumed sweep writes the same file as an uninterrupted one.
        row |= {column: value for column, value in point.test_metrics.items() if column != "fit_seconds"}
        return row | {"model": point.model.label}

    def _group_scores(self, setting_name: str) -> dict[str, list[tuple[float, float]]]:
        """Return the scores of the points with each value of a setting, in the grid's order."""
        scores = defaultdict(list)
        for point in self.ranked:
            scores[self._format_settings(point.model)[setting_name]].append(self._get_scores(point))
        values = dict.fromkeys(self._format_settings(model)[setting_name] for model in self.failures)
        return {value: scores[value] for value in values if value in scores}
