"""The controls that show why GHRS as written does not reach its paper's figure."""

import textwrap
from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveInt
lazy import pandas as pd

from recsys.datasets.source import DataSource
from recsys.evaluation.settings import ScoringSettings
from recsys.settings import CommaSeparated, Settings
from recsys.splitting.settings import SplitSettings
from workflows.cache.keys import compute_digest
from workflows.commands.base.command import OutputOptions, TaskGenerator
from workflows.commands.base.data_command import DataCommand
from workflows.papers.controls import CLUSTER_COUNTS, LEAK, Controls
from workflows.parameters import add_options
from workflows.reporting.console import format_table
from workflows.tasks.batch import get_failure, raise_failures
from workflows.tasks.specs import ModelSpec
from workflows.tracking.runs import Run
lazy from workflows.papers import figures
lazy from workflows.reporting import plots
lazy from workflows.reporting.export import write_csv


class ControlsOptions(Settings):
    k: Annotated[tuple[PositiveInt, ...], CommaSeparated] = Field(
        CLUSTER_COUNTS, min_length=1, description="The numbers of clusters to evaluate, such as 1,8,30."
    )


@add_options(DataSource, SplitSettings, ControlsOptions, OutputOptions)
class GHRSControls(DataCommand):
    """GHRS beside the item mean, random clusters and a deliberate leak of test ratings."""

    def list_output_names(self) -> list[str]:
        return ["controls.csv", "controls.png"]

    def get_models(self) -> list[ModelSpec]:
        return [ModelSpec.from_name("ghrs")]

    def execute(self) -> TaskGenerator[None]:
        cluster_counts = self.get_settings(ControlsOptions).k
        spec = yield from self.prepare_folds(ScoringSettings(ranking=False))
        controls = Controls(spec, cluster_counts)
        yield from self.run_evaluations(controls.evaluations)
        raise_failures(
            [controls.item_mean] if controls.cluster_counts else controls.evaluations, self.workspace, "evaluation"
        )
        yield controls.list_stages()

        table = controls.build_table()
        failures = {k: get_failure(evaluation, self.workspace) for k, evaluation in controls.ghrs.items()}
        paragraphs = [
            f"GHRS and its controls on {spec.title}",
            format_table(table.header, (row.cells for row in table.rows)),
            *(textwrap.fill(text, 100) for text in (table.caption, " ".join(controls.describe_results()))),
            *(f"K = {k} is left out: {cause}" for k, cause in failures.items() if cause),
        ]
        run = Run(
            compute_digest("controls", controls.item_mean.key, [stage.key for stage in controls.list_stages()]),
            f"GHRS controls on {spec.dataset}",
            spec.get_params() | {"k": controls.cluster_counts},
            controls.collect_metrics(),
            files=lambda directory: _write_files(directory, controls, spec.title),
        )
        self.report("\n\n".join(paragraphs), run)


def _write_files(directory: Path, controls: Controls, title: str) -> None:
    rows = [
        {"variant": name, "k": k, "deliberate_leak" if name == LEAK else "rmse": error}
        for name, errors in controls.rmse_by_variant.items()
        for k, error in errors.items()
    ]
    frame = pd.DataFrame([*rows, {"variant": "Item mean", "rmse": controls.item_mean.means["rmse"]}])
    write_csv(directory / "controls.csv", frame.astype({"k": "Int64"}))
    with plots.create_figure(directory / "controls.png", title, size=figures.WIDE_SIZE) as (axes,):
        figures.plot_controls(axes, controls)
