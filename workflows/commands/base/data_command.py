"""The base class of commands that read a data set, fit models and log a run."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import luigi

from recsys.datasets.source import DataSource
from recsys.errors import UserError
from recsys.evaluation.settings import ScoringSettings
from recsys.metrics.base import Metric
from recsys.splitting.settings import SplitSettings
from workflows.commands.base.command import Command, TaskGenerator
from workflows.tasks.batch import create_fold_batches
from workflows.tasks.data import DownloadDataset, SplitFolds
from workflows.tasks.evaluation import Evaluation, EvaluationSpec
from workflows.tasks.specs import DataSpec, ModelSpec, SplitSpec
from workflows.tracking import store
from workflows.tracking.runs import Run, log_run

METRIC_DESCRIPTION = (
    "The metric to rank by, such as rmse, mae, ndcg, mrr or catalog_recall_at_20. "
    "Default: rmse, or ndcg if the data or a model has no ratings."
)


def get_default_model(is_implicit: bool) -> ModelSpec:
    return ModelSpec.from_name("two-stage" if is_implicit else "hybrid")


class DataCommand(Command):
    def get_models(self) -> list[ModelSpec]:
        """Return the models that the options name. Defaults that depend on the data are not included."""
        return []

    def list_input_files(self) -> Iterable[Path]:
        source = self.get_settings(DataSource)
        return [] if source.get_pending_download() else source.list_files()

    def describe_inputs(self) -> Any:
        models = [model.to_key() for model in self.get_models()]
        return [self._get_fingerprint(), models, store.get_tracking_uri(), store.get_experiment_name()]

    def deps(self) -> list[luigi.Task]:
        # Forked tasks inherit a user's model and its digest, so that an edit during the run changes no key.
        dependencies = super().deps()
        if self.workspace.try_set_flag("import models"):
            with suppress(UserError):  # `run` reports it
                self.get_models()
        return dependencies

    def prepare_data(self) -> TaskGenerator[DataSpec]:
        source = self.get_settings(DataSource)
        self.prepare_output_directory()
        if name := source.get_pending_download():
            yield DownloadDataset(dataset=name)
        return DataSpec(source=source, fingerprint=self._get_fingerprint())

    def prepare_folds(
        self, scoring: ScoringSettings, split: SplitSettings | None = None, validation_share: float | None = None
    ) -> TaskGenerator[EvaluationSpec]:
        settings = split or self.get_settings(SplitSettings)
        split_spec = SplitSpec(
            data=(yield from self.prepare_data()), settings=settings, validation_share=validation_share
        )
        yield (folds := SplitFolds(split_spec=split_spec))
        metadata = folds.read_metadata()
        self.log_data_notes(metadata["notes"])
        if scoring.relevant is not None:
            folds.dataset.with_relevant(scoring.relevant)  # validates it
        return EvaluationSpec(
            split_spec=split_spec,
            scoring=scoring,
            dataset=metadata["dataset"],
            fold_count=metadata["folds"],
            is_implicit=metadata["is_implicit"],
        )

    def log_data_notes(self, notes: list[str]) -> None:
        """They report guessed columns and omitted rows and attributes, so they must show without a logging set-up."""
        self.log_once("data", "\n".join(notes), logging.WARNING)

    def run_evaluations(self, evaluations: list[Evaluation]) -> TaskGenerator[None]:
        """Run each until it completes or fails. `raise_failures` reports the failures."""
        yield create_fold_batches(evaluations, self.workspace)

    def report(self, text: str, run: Run, write_files: Callable[[Path], None] | None = None) -> None:
        """Print the result, write its files and log it, in that order, so that no later failure hides it."""
        print(f"\n{self.format_message(text)}\n", flush=True)
        if write_files := write_files or run.files:
            self.publish_files(write_files)
        print(store.format_run_link(log_run(run)), flush=True)

    def _get_fingerprint(self) -> str:
        """During a run, return its first value, so that a file that changes meanwhile changes no key."""
        compute = self.get_settings(DataSource).compute_fingerprint
        return (
            self.active_workspace.get_or_compute("data", "fingerprint", compute) if self.active_workspace else compute()
        )


def select_metric(name: str | None, spec: EvaluationSpec, models: list[ModelSpec]) -> Metric:
    """Return the metric that ranks these models, and check that at least one of them has it."""
    metric = spec.scoring.find_metric(name or ("rmse" if all(map(spec.supports_rating_metrics, models)) else "ndcg"))
    if metric.requires != "lists":
        if not any(map(spec.supports_rating_metrics, models)):
            raise UserError(
                f"`metric={metric.name!r}` needs predicted ratings, and there are none. Use `metric='ndcg'`."
            )
    elif not spec.scoring.ranking:
        raise UserError(f"`metric={name or 'ndcg'!r}` needs lists. Omit `ranking=False`.")
    elif not any(map(spec.supports_list_metrics, models)):
        raise UserError(f"`metric={name!r}` needs a model that ranks the whole catalog. Use `metric='rmse'`.")
    return metric
