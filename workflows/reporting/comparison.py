"""The table, the files and the significance tests of a comparison."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

lazy import pandas as pd

from recsys.evaluation.significance import Difference, compare_models
from recsys.metrics.base import Metric
from workflows.reporting.console import format_number, format_table
from workflows.reporting.metric_columns import list_headline_metrics, list_summary_metrics
from workflows.tasks.evaluation import Evaluation
lazy from workflows.reporting import plots
lazy from workflows.reporting.export import write_csv


@dataclass
class ComparisonReport:
    ranked: list[Evaluation]  # best first
    metric: Metric

    @cached_property
    def differences(self) -> list[Difference | None]:
        """Each model's difference from the best. It is None for the best, and where there is no test."""
        scored = [evaluation for evaluation in self.ranked if self.metric.name in evaluation.means]
        results = [(stage.read_fold_results() for stage in evaluation.stages) for evaluation in scored]
        differences = compare_models(results, self.metric, self.ranked[0].stages[0].seed)
        return differences + [None] * (len(self.ranked) - len(scored))

    def format_text(self) -> str:
        spec, metrics = self.ranked[0].spec, list_summary_metrics(self.ranked, self.metric)
        rows = [
            [
                evaluation.model.label,
                *(_format_mean(evaluation, metric.name) for metric in metrics),
                format_number(evaluation.means["fit_seconds"], 1),
                *_format_difference(difference),
            ]
            for evaluation, difference in zip(self.ranked, self.differences, strict=True)
        ]
        labels = [metric.label for metric in metrics]
        table = format_table(["Model", *labels, "Fit s", f"{self.metric.label} minus the best's", "p"], rows)
        legend = [
            "± is the standard deviation over folds; " * (spec.fold_count > 1) + "Fit s is fit and predict, per fold."
        ]
        if any(self.differences):
            legend.append("Intervals are 95%, from a paired bootstrap over users; p has Holm's correction.")
        title = f"Models on {spec.title}, ranked by {self.metric.label}"
        return f"{title}\n\n{table}\n\n" + "\n".join(legend + self.ranked[0].describe_test_rows())

    def write_files(self, directory: Path) -> None:
        write_csv(
            directory / "results.csv", pd.DataFrame(map(self._build_row, self.ranked, self.differences, strict=True))
        )
        spec = self.ranked[0].spec
        candidates = dict.fromkeys([self.metric, *map(spec.scoring.find_metric, ("rmse", "ndcg"))])
        metrics = [metric for metric in candidates if any(metric.name in other.means for other in self.ranked)]
        size = (3.6 + 0.06 * max(len(other.model.label) for other in self.ranked), 1.3 + 0.3 * len(self.ranked))
        with plots.create_figure(directory / "comparison.png", spec.title, columns=len(metrics), size=size) as panels:
            for axes, metric in zip(panels, metrics, strict=True):
                values = {evaluation.model.label: evaluation.get_values(metric.name) for evaluation in self.ranked}
                direction = "higher" if metric.greater_is_better else "lower"
                plots.plot_fold_values(axes, values, f"{metric.label} ({direction} is better)")

    def _build_row(self, evaluation: Evaluation, difference: Difference | None) -> dict[str, Any]:
        row: dict[str, Any] = {"model": evaluation.model.label}
        for metric in dict.fromkeys([*list_headline_metrics(evaluation.spec), self.metric]):
            row[metric.name] = evaluation.means.get(metric.name)
            row[f"{metric.name}_spread"] = None if row[metric.name] is None else evaluation.compute_std(metric.name)
        row |= dict(zip(("difference", "ci_low", "ci_high", "p_value"), difference or [None] * 4, strict=True))
        return row | evaluation.test_metrics | {"settings": evaluation.model.settings_json}


def _format_mean(evaluation: Evaluation, name: str) -> str:
    spread = f" ±{evaluation.compute_std(name):.3f}".replace("±0", "±") if len(evaluation.get_values(name)) > 1 else ""
    return format_number(evaluation.means.get(name)) + spread


def _format_difference(difference: Difference | None) -> tuple[str, str]:
    if difference is None:
        return "-", "-"
    p_value = format_number(difference.p_value, 3) if difference.p_value >= 0.001 else "<0.001"
    return f"{difference.difference:+.4f} [{difference.low:+.4f}, {difference.high:+.4f}]", p_value
