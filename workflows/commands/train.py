"""Fit a model on all rows, save it, and log it for serving."""

import json
import logging
from pathlib import Path
from typing import Any

from pydantic import Field

from recsys.datasets.source import DataSource
from recsys.errors import UserError
from recsys.evaluation.settings import RelevanceSettings
from recsys.models.base import Recommender
from recsys.persistence.model_directory import MANIFEST_NAME, check_model_directory
from recsys.settings import Settings
from workflows.commands.base.command import TaskGenerator
from workflows.commands.base.data_command import DataCommand, get_default_model
from workflows.commands.base.registration import RegistrationOptions, log_servable_model
from workflows.commands.sweep.best_trial import BestTrial
from workflows.parameters import add_options, format_flags, format_keywords
from workflows.tasks.data import LoadDataset
from workflows.tasks.fitting import FitModel, FitSpec
from workflows.tasks.specs import ModelSpec
from workflows.tracking.runs import Run

_DATASET_FIELD = DataSource.model_fields["dataset"]


class TrainOptions(RegistrationOptions, RelevanceSettings):
    model: str | None = Field(
        None,
        description="The model, with any settings in brackets: 'ghrs(k=8)'. "
        "Default: hybrid, or two-stage for implicit feedback.",
    )
    sweep: str | None = Field(
        None, description="Train the winner of the sweep that wrote to this directory, by default on the sweep's data."
    )
    # These two have no default, so that an explicit ml-100k or 0 overrides the sweep's value.
    dataset: str | None = Field(
        None, description=f"{_DATASET_FIELD.description} Default: the sweep's, or else {_DATASET_FIELD.default}."
    )
    seed: int | None = Field(None, ge=0, lt=2**31, description="Seed of the model. Default: the sweep's, or else 0.")
    out: str | None = Field(None, description="The directory to save the model in. Default: a new one in models/.")


@add_options(DataSource, TrainOptions)
class Train(DataCommand):
    """Fit a model on all ratings or events, and save it."""

    def list_output_names(self) -> list[str]:
        return [MANIFEST_NAME]

    def get_models(self) -> list[ModelSpec]:
        if best_trial := self._read_best_trial():
            return [ModelSpec.from_name(best_trial.model, **best_trial.settings)]
        text = self.get_settings(TrainOptions).model
        return [] if text is None else [ModelSpec.parse_spec(text)]

    def get_settings[S: Settings](self, settings_class: type[S]) -> S:
        values = self._get_inherited_options()[0] | self._get_explicit_options()
        return settings_class.from_options(
            **{name: values[name] for name in settings_class.model_fields.keys() & values}
        )

    def describe_inputs(self) -> Any:
        return [super().describe_inputs(), self.get_settings(TrainOptions).model_dump()]

    def prepare_output_directory(self) -> None:
        if directory := self.output_directory:
            check_model_directory(directory)
            directory.mkdir(parents=True, exist_ok=True)

    def execute(self) -> TaskGenerator[None]:
        options, models = self.get_settings(TrainOptions), self.get_models()
        if self.get_settings(DataSource).test:
            raise UserError("Train fits on all of `dataset` and scores nothing. Omit `test`.")
        inherited_options, warning = self._get_inherited_options()
        if inherited_options:
            self.log_once("inherited", f"As in the sweep: {format_keywords(inherited_options)}")
        self.log_once("sweep data", warning, logging.WARNING)
        data = yield from self.prepare_data()
        yield (loading := LoadDataset(data=data))
        metadata = loading.read_metadata()
        self.log_data_notes(metadata["notes"])
        model_spec = models[0] if models else get_default_model(metadata["is_implicit"])
        model_spec.model_class.check_feedback(metadata["is_implicit"])
        spec = FitSpec(data=data, model=model_spec, seed=options.seed or 0, relevant=options.relevant)
        yield (fitting := FitModel(spec=spec))

        model = fitting.load_model()
        directory = self.output_directory or Path("models") / f"{model_spec.name}-{fitting.key[:8]}"
        model.save(directory)
        flags = format_flags({"model_dir": directory, "user": model.data.users.ids[model.data.pairs.users[0]]})
        print(f"\nSaved {model_spec.label}, trained on {model.data.name}, in {directory}. To use it:")
        print(f"  luigi --module workflows Recommend {flags}", *model.diagnostics.notes, "", sep="\n", flush=True)
        log_servable_model(_create_run(fitting, model), model, options.registered_name)

    def _get_explicit_options(self) -> dict[str, Any]:
        fields = DataSource.model_fields | TrainOptions.model_fields
        return {name: getattr(self, name) for name, field in fields.items() if getattr(self, name) != field.default}

    def _read_best_trial(self) -> BestTrial | None:
        options = super().get_settings(TrainOptions)
        if options.sweep is not None and options.model is not None:
            raise UserError("`sweep` defines the model. Omit `model`, or omit `sweep`.")
        return None if options.sweep is None else BestTrial.read(Path(options.sweep).expanduser())

    def _get_inherited_options(self) -> tuple[dict[str, Any], str]:
        """Return the sweep's options that this command does not override, and a warning about its data."""
        if (best_trial := self._read_best_trial()) is None:
            return {}, ""
        directory = Path(self.param_kwargs["sweep"]).expanduser()

        def resolve() -> str:
            return json.dumps(best_trial.resolve_options(directory, self._get_explicit_options()))

        # This hashes the data files, so a run does it once.
        text = self.active_workspace.get_or_compute("sweep", "options", resolve) if self.active_workspace else resolve()
        options, warning = json.loads(text)
        return options, warning


def _create_run(stage: FitModel, model: Recommender) -> Run:
    spec, metadata = stage.spec, stage.read_metadata()
    params = spec.model.settings | spec.data.source.model_dump(exclude_none=True)
    params |= {"seed": spec.seed} | ({} if spec.relevant is None else {"relevant": spec.relevant})
    params |= {"model": spec.model.name, "dataset": model.data.name, "data_fingerprint": spec.data.fingerprint}
    return Run(
        stage.key,
        f"train {spec.model.label} on {model.data.name}",
        params | {"code_version": metadata["code_version"]},
        model.diagnostics.values | {"fit_seconds": metadata["stage"]["seconds"]},
        model.diagnostics.curves,
    )
