"""Cross-validate one model."""

import re
from functools import partial
from statistics import fmean
from typing import ClassVar

from pydantic import Field

from recsys.datasets.source import DataSource
from recsys.errors import UserError
from recsys.evaluation.settings import ScoringSettings
from recsys.models.factory import get_settings_class
from recsys.models.fcnhsmra.settings import FCNHSMRASettings
from recsys.models.ghrs.settings import GHRSSettings
from recsys.models.hybrid.settings import HybridSettings
from recsys.settings import Settings
from recsys.splitting.settings import SplitSettings
from workflows.commands.base.command import OutputOptions, TaskGenerator
from workflows.commands.base.data_command import DataCommand, get_default_model
from workflows.parameters import add_options
from workflows.reporting.evaluation import EvaluationReport
from workflows.reporting.model_reports import get_report_class
from workflows.tasks.specs import ModelSpec
from workflows.tracking.runs import Run


class EvaluateOptions(Settings):
    model: str | None = Field(
        None,
        description="A name or an import path, with any settings in brackets: 'ghrs(k=8)'. "
        "Default: hybrid, or two-stage for implicit feedback.",
    )


class GraphOptions(Settings):
    graphml: bool = Field(False, description="With GHRS and --out: also write each fold's graph as GraphML.")


@add_options(DataSource, SplitSettings, ScoringSettings, OutputOptions)
class _EvaluateCommand(DataCommand):
    graphml = False

    def list_output_names(self) -> list[str]:
        models = self.get_models()
        model_class = models[0].model_class if models else None
        names = ["metrics.json"]
        always_predicts = model_class and model_class.requires_ratings and model_class.predicts_ratings
        # Whether another model writes predictions depends on the data, so its file is listed once it exists.
        if always_predicts or (self.output_directory and (self.output_directory / "predictions.csv").exists()):
            names.append("predictions.csv")
        if self.get_settings(ScoringSettings).ranking and (model_class is None or model_class.ranks_catalog):
            names.append("recommendations.csv")
        return names + list(get_report_class(models[0].name).file_names if models else ())

    def is_output_name(self, name: str) -> bool:
        is_graph = self.graphml and re.fullmatch(r"graph-fold\d+\.graphml", name) is not None
        return super().is_output_name(name) or name == "predictions.csv" or is_graph

    def execute(self) -> TaskGenerator[None]:
        models, write_graphs = self.get_models(), self.get_settings(GraphOptions).graphml
        if write_graphs and not (self.output_directory and models and models[0].name == "ghrs"):
            raise UserError("`graphml` needs the model ghrs and a directory to write to. Add `out`.")
        spec = yield from self.prepare_folds(self.get_settings(ScoringSettings))
        model = models[0] if models else get_default_model(spec.is_implicit)
        evaluation = spec.create_evaluation(model)
        baseline_name = "item-mean" if spec.supports_rating_metrics(model) else "popularity"
        baseline = spec.create_evaluation(ModelSpec.from_name(baseline_name))
        report = get_report_class(model.name)(evaluation, baseline, write_graphs)
        yield [*evaluation.stages, *report.list_extra_stages()]
        for stage in baseline.stages:
            stage.build()
        self.report(report.format_text(), _create_run(report), report.write_files)


def _create_run(report: EvaluationReport) -> Run:
    evaluation = report.evaluation
    params = evaluation.get_params()
    children = [
        Run(
            key=f"{evaluation.key}-{index}",
            name=f"fold {index + 1}",
            params=params | {"fold": index + 1},
            metrics=values | {f"seconds_{name}": seconds for name, seconds in stage.read_seconds().items()},
            curves=evaluation.fold_metadata[index]["curves"],
            files=partial(report.write_fold_plots, index),
        )
        for index, (stage, values) in enumerate(zip(evaluation.stages, evaluation.fold_values, strict=True))
    ]
    mean_curves = {
        name: list(map(fmean, zip(*(child.curves.get(name, ()) for child in children), strict=False)))
        for name in children[0].curves
    }
    main_name = evaluation.spec.scoring.find_metric("rmse" if "rmse" in evaluation.means else "ndcg").name
    metrics = evaluation.means | {f"{main_name}_spread": evaluation.compute_std(main_name)}
    name = f"{evaluation.model.label} on {evaluation.spec.dataset}"
    return Run(evaluation.key, name, params, metrics, mean_curves, files=report.write_metrics, children=children)


@add_options(EvaluateOptions, GraphOptions)
class Evaluate(_EvaluateCommand):
    """Cross-validate any model."""

    def get_models(self) -> list[ModelSpec]:
        text = self.get_settings(EvaluateOptions).model
        return [] if text is None else [ModelSpec.parse_spec(text)]


class _EvaluateNamedModel(_EvaluateCommand):
    """`Evaluate` for one model, whose settings are options."""

    model_name: ClassVar[str]

    def get_models(self) -> list[ModelSpec]:
        return [ModelSpec.from_settings(self.model_name, self.get_settings(get_settings_class(self.model_name)))]


@add_options(GHRSSettings, GraphOptions)
class EvaluateGHRS(_EvaluateNamedModel):
    """Cross-validate GHRS."""

    model_name = "ghrs"


@add_options(FCNHSMRASettings)
class EvaluateFCNHSMRA(_EvaluateNamedModel):
    """Cross-validate FCNHSMRA_HRS, or one of the five methods that its paper compares it with."""

    model_name = "fcnhsmra"


@add_options(HybridSettings)
class EvaluateHybrid(_EvaluateNamedModel):
    """Cross-validate the hybrid, this project's own rating model."""

    model_name = "hybrid"
