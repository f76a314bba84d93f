"""Log a model to MLflow for serving."""

import re
from dataclasses import replace

from pydantic import Field, field_validator

from recsys.errors import UserError
from recsys.models.recommender import Recommender
from recsys.settings import Settings
from workflows.tracking import store
from workflows.tracking.runs import Run, log_run
lazy from workflows.tracking.models import get_servable_uri, log_model


class RegistrationOptions(Settings):
    registered_name: str | None = Field(None, description="Also add the model to MLflow's registry under this name.")

    @field_validator("registered_name")
    @classmethod
    def _check_registered_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[\w.-]+", name):
            raise UserError(f"`registered_name` must have only letters, digits, '_', '-' and '.', got '{name}'.")
        return name


def log_servable_model(run: Run, model: Recommender, registered_name: str | None) -> None:
    """Log the run with the model, and print the run's link and the command that serves the model."""

    def attach_model(run_id: str) -> None:
        log_model(run_id, model)

    logged_run = log_run(replace(run, attach=attach_model))
    print(store.format_run_link(logged_run))
    model_uri = get_servable_uri(logged_run, model, registered_name)
    print(f"To serve it: mlflow models serve -m {model_uri} --env-manager local --port 5001", flush=True)
