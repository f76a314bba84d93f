"""The error for new users or items, by their number of known ratings."""

from pathlib import Path
from typing import Literal

from pydantic import Field
lazy import pandas as pd

from recsys.datasets.source import DataSource
from recsys.errors import UserError
from recsys.evaluation.settings import ScoringSettings
from recsys.settings import Settings
from recsys.splitting.settings import SplitSettings
from workflows.cache.keys import compute_digest
from workflows.commands.base.command import OutputOptions, TaskGenerator
from workflows.commands.base.data_command import DataCommand
from workflows.parameters import add_options
from workflows.reporting.console import format_number, format_table
from workflows.tasks.batch import raise_failures
from workflows.tasks.evaluation import Evaluation, EvaluationSpec
from workflows.tasks.specs import ModelSpec, ModelSpecList
from workflows.tracking.runs import Run
lazy from recsys.metrics.rating import compute_rmse
lazy from workflows.reporting import plots
lazy from workflows.reporting.export import write_csv

KNOWN_RATINGS = (0, 1, 2, 5, 10, 20)


class ColdStartOptions(Settings):
    split: Literal["cold-users", "cold-items"] = Field("cold-users", description="cold-users or cold-items.")
    folds: int = Field(1, ge=1, le=100, description="The number of groups of users or items that are held out in turn.")
    seed: int = SplitSettings.model_fields["seed"]  # type: ignore[assignment]
    models: ModelSpecList = Field(("hybrid", "ghrs", "bias"), description="The models, written as for Compare.")


@add_options(DataSource, ColdStartOptions, OutputOptions)
class ColdStart(DataCommand):
    """RMSE for new users or items with 0, 1, 2, 5, 10 and 20 known ratings."""

    def list_output_names(self) -> list[str]:
        return ["results.csv", "cold_start.png"]

    def get_models(self) -> list[ModelSpec]:
        return ModelSpec.parse_spec_list(self.get_settings(ColdStartOptions).models)

    def execute(self) -> TaskGenerator[None]:
        models, options = self.get_models(), self.get_settings(ColdStartOptions)
        specs: list[EvaluationSpec] = []
        # The split that needs the most ratings comes first, so that sparse data is refused at once.
        for known_count in reversed(KNOWN_RATINGS):
            split = SplitSettings(
                split=options.split, folds=options.folds, seed=options.seed, known_ratings=known_count
            )
            specs.insert(0, (yield from self.prepare_folds(ScoringSettings(ranking=False), split)))
            if not all(map(specs[0].supports_rating_metrics, models)):
                raise UserError(
                    "ColdStart reports RMSE, so it needs ratings and models that predict them. "
                    f"To score lists, run Compare with `split={options.split!r}`."
                )
        by_model = {model.label: [spec.create_evaluation(model) for spec in specs] for model in models}
        evaluations = [evaluation for row in by_model.values() for evaluation in row]
        yield from self.run_evaluations(evaluations)
        raise_failures(evaluations, self.workspace, "evaluation")

        errors = {
            label: [_compute_rmse_on_common_rows(evaluation, row[-1]) for evaluation in row]
            for label, row in by_model.items()
        }
        role = "user" if options.split == "cold-users" else "item"
        title = f"New {role}s on {specs[0].dataset}"

        def write_files(directory: Path) -> None:
            frame = pd.DataFrame(errors, index=pd.Index(KNOWN_RATINGS, name="known_ratings")).reset_index()
            write_csv(directory / "results.csv", frame.melt("known_ratings", var_name="model", value_name="rmse"))
            with plots.create_figure(directory / "cold_start.png", title, size=(5.4, 3.6)) as (axes,):
                plots.plot_lines(axes, KNOWN_RATINGS, errors, f"Ratings known per new {role}", "RMSE")

        rows = ([label, *map(format_number, row)] for label, row in errors.items())
        table = format_table(["Ratings known", *map(str, KNOWN_RATINGS)], rows)
        metrics = {
            f"{label} rmse_known_{known_count}": value
            for label, row in errors.items()
            for known_count, value in zip(KNOWN_RATINGS, row, strict=True)
        }
        key = compute_cold_start_key(evaluations)
        params = specs[0].get_params() | {"models": ",".join(errors), "known_ratings": KNOWN_RATINGS}
        text = f"{title}: RMSE, on the same test ratings in every column\n\n{table}"
        self.report(text, Run(key, title, params, metrics, files=write_files))


def compute_cold_start_key(evaluations: list[Evaluation]) -> str:
    return compute_digest("cold start", [evaluation.key for evaluation in evaluations])


def _compute_rmse_on_common_rows(evaluation: Evaluation, reference: Evaluation) -> float:
    """More known ratings leave fewer test rows. Those of `reference` are in every split, so they are comparable."""
    errors: list[float] = []
    for index, (stage, reference_stage) in enumerate(zip(evaluation.stages, reference.stages, strict=True)):
        is_common = reference_stage.split.get_mask("test", index)[stage.split.get_mask("test", index)]
        errors += stage.read_fold_results().errors[is_common].tolist()
    return compute_rmse(errors)
