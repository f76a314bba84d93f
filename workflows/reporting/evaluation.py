"""The printed result and the files of one model's evaluation."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

lazy import numpy as np
lazy import pandas as pd

from workflows.reporting.console import format_number, format_table
from workflows.reporting.metric_columns import list_summary_metrics
from workflows.tasks.base import Stage
from workflows.tasks.evaluation import Evaluation
lazy from workflows.reporting import plots
lazy from workflows.reporting.export import write_csv, write_json


class EvaluationReport:
    """The report for any model. A subclass adds what is particular to one."""

    model_title: ClassVar[str | None] = None
    extra_columns: ClassVar[Mapping[str, str]] = {}  # the label of each further value in the table
    file_names: ClassVar[tuple[str, ...]] = ()  # those that a subclass adds in `write_files`

    def __init__(self, evaluation: Evaluation, baseline: Evaluation, write_graphs: bool) -> None:
        self.evaluation, self.baseline, self.write_graphs = evaluation, baseline, write_graphs

    def list_extra_stages(self) -> list[Stage]:
        """Return the stages that only the report needs."""
        return []

    def get_claims(self) -> dict[str, dict[str, float]]:
        """Return published figures, by row label."""
        return {}

    def list_remarks(self) -> list[str]:
        return []

    def format_text(self) -> str:
        evaluation = self.evaluation
        title = f"{self.model_title or evaluation.model.label} on {evaluation.spec.title}"
        return "\n\n".join([title, self._format_fold_table(), *self.list_remarks(), *evaluation.get_notes()])

    def write_files(self, directory: Path) -> None:
        self.write_metrics(directory)
        spec, model = self.evaluation.spec, self.evaluation.model
        if spec.supports_rating_metrics(model):
            write_csv(directory / "predictions.csv", self._iterate_predictions())
        if spec.supports_list_metrics(model):
            write_csv(directory / "recommendations.csv", self._iterate_lists())

    def write_metrics(self, directory: Path) -> None:
        evaluation = self.evaluation
        details = {
            "spread": {name: evaluation.compute_std(name) for name in evaluation.means},
            "folds": [{"fold": number, **values} for number, values in enumerate(evaluation.fold_values, 1)],
            "parameters": evaluation.get_params(),
        }
        write_json(directory / "metrics.json", evaluation.means | details)

    def write_fold_plots(self, fold_index: int, directory: Path) -> None:
        """Write the plots of one fold's MLflow run."""
        if curves := self.evaluation.fold_metadata[fold_index]["curves"]:
            title = self.get_fold_title(fold_index)
            with plots.create_figure(directory / "curves.png", title, columns=len(curves)) as panels:
                for axes, (name, values) in zip(panels, curves.items(), strict=True):
                    plots.plot_curves(axes, {name: values}, "Epoch", name)

    def get_fold_title(self, fold_index: int) -> str:
        return f"{self.evaluation.spec.dataset}, fold {fold_index + 1}"

    def _format_fold_table(self) -> str:
        evaluation = self.evaluation
        labels = {metric.name: metric.label for metric in list_summary_metrics([evaluation])}
        labels |= {name: label for name, label in self.extra_columns.items() if name in evaluation.means}

        def format_row(label: str, values: Mapping[str, float], digits: int = 4) -> list[str]:
            cells = {name: format_number(values.get(name), digits) for name in labels}
            if "k" in labels and "k" in values:
                cells["k"] = f"{round(values['k'], 1):g}"
            return [label, *cells.values()]

        rows = [format_row(f"fold {number}", values) for number, values in enumerate(evaluation.fold_values, 1)]
        if len(rows) > 1:
            rows.append(format_row("mean", evaluation.means))
            rows.append(format_row("spread (sd)", {name: evaluation.compute_std(name) for name in labels}))
        if self.baseline.model != evaluation.model:
            rows.append(format_row(self.baseline.model.name.replace("-", " "), self.baseline.means))
        rows += [format_row(label, values, digits=3) for label, values in self.get_claims().items()]
        return format_table(["", *labels.values()], rows)

    def _iterate_predictions(self) -> Iterator[pd.DataFrame]:
        for number, stage in enumerate(self.evaluation.stages, 1):
            results = stage.read_fold_results()
            test = results.test
            ids = {"user": test.users.id_array[test.pairs.users], "item": test.items.id_array[test.pairs.items]}
            yield pd.DataFrame({"fold": number, **ids, "rating": test.ratings, **results.columns})

    def _iterate_lists(self) -> Iterator[pd.DataFrame]:
        for number, stage in enumerate(self.evaluation.stages, 1):
            results = stage.read_fold_results()
            lists, test = results.lists, results.test
            assert lists is not None
            rows, ranks = np.nonzero(lists.items >= 0)
            yield pd.DataFrame(
                {
                    "fold": number,
                    "user": test.users.id_array[lists.users[rows]],
                    "rank": ranks + 1,
                    "item": test.items.id_array[lists.items[rows, ranks]],
                    "score": lists.scores[rows, ranks],
                }
            )
