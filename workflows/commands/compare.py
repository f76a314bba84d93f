"""Several models on the same folds."""

from pydantic import Field

from recsys.datasets.source import DataSource
from recsys.evaluation.settings import ScoringSettings, get_sort_key
from recsys.settings import Settings
from recsys.splitting.settings import SplitSettings
from workflows.cache.keys import compute_digest
from workflows.commands.base.command import OutputOptions, TaskGenerator
from workflows.commands.base.data_command import METRIC_DESCRIPTION, DataCommand, select_metric
from workflows.parameters import add_options
from workflows.tasks.batch import raise_failures
from workflows.tasks.evaluation import Evaluation
from workflows.tasks.specs import ModelSpec, ModelSpecList
from workflows.tracking.runs import Run
lazy from workflows.reporting.comparison import ComparisonReport

RATING_MODELS = ("hybrid", "ghrs", "fcnhsmra", "bias", "item-mean", "global-mean", "popularity")
IMPLICIT_MODELS = ("two-stage", "ease", "item-knn", "popularity")


class CompareOptions(Settings):
    models: ModelSpecList | None = Field(
        None,
        description="Names or import paths, with settings in brackets: 'ghrs(k=8),bias,mypackage.MyModel'. "
        f"Default: {','.join(RATING_MODELS)}; for implicit feedback, {','.join(IMPLICIT_MODELS)}.",
    )
    metric: str | None = Field(None, description=METRIC_DESCRIPTION)


def compute_comparison_key(evaluations: list[Evaluation], metric_name: str) -> str:
    return compute_digest("compare", sorted(evaluation.key for evaluation in evaluations), metric_name)


@add_options(DataSource, SplitSettings, ScoringSettings, CompareOptions, OutputOptions)
class Compare(DataCommand):
    """Rank models on identical folds, and test each one's difference from the best."""

    def list_output_names(self) -> list[str]:
        return ["results.csv", "comparison.png"]

    def get_models(self) -> list[ModelSpec]:
        texts = self.get_settings(CompareOptions).models
        return [] if texts is None else ModelSpec.parse_spec_list(texts)

    def execute(self) -> TaskGenerator[None]:
        options, scoring = self.get_settings(CompareOptions), self.get_settings(ScoringSettings)
        models = self.get_models()
        if options.metric:
            scoring.find_metric(options.metric)  # validates it before any work
        spec = yield from self.prepare_folds(scoring)
        models = models or ModelSpec.parse_spec_list(IMPLICIT_MODELS if spec.is_implicit else RATING_MODELS)
        evaluations = [spec.create_evaluation(model) for model in models]
        metric = select_metric(options.metric, spec, models)
        yield from self.run_evaluations(evaluations)

        completed = filter(Evaluation.is_complete, evaluations)
        if ranked := sorted(completed, key=lambda evaluation: get_sort_key(metric, evaluation.means)):
            report = ComparisonReport(ranked, metric)
            metric_key = "ndcg" if metric.name == scoring.find_metric("ndcg").name else metric.name
            key = compute_comparison_key(evaluations, metric_key)
            children = [
                Run(f"{key}-{evaluation.key}", evaluation.model.label, evaluation.get_params(), evaluation.means)
                for evaluation in ranked
            ]
            run = Run(
                key,
                f"compare {len(models)} models on {spec.dataset}",
                params=spec.get_params() | {"models": ",".join(model.label for model in models), "metric": metric_key},
                metrics={f"best_{name}": value for name, value in ranked[0].means.items() if name == metric.name},
                files=report.write_files,
                children=children,
                status="FINISHED" if len(ranked) == len(models) else "FAILED",
                state=compute_digest([evaluation.key for evaluation in ranked]),
            )
            self.report(report.format_text(), run)
        raise_failures(evaluations, self.workspace, "model")
