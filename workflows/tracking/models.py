"""Log a fitted model to MLflow for serving, and register it."""

import hashlib
import json
import logging
import warnings
from pathlib import Path
from typing import Any

lazy import mlflow
lazy import pandas as pd
lazy from mlflow import MlflowClient
lazy from mlflow.entities import LoggedModel, LoggedModelOutput, LoggedModelStatus, Metric
lazy from mlflow.models import ModelSignature
lazy from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema
lazy from mlflow.types.schema import AnyType, Array

from recsys.models.base import Recommender
from recsys.utils.version import VERSION
from workflows.cache.workspace import create_scratch_directory
from workflows.tracking.model_code import export_model_code, find_import_error
from workflows.tracking.session import connect_client, open_session
from workflows.tracking.store import LoggedRun
lazy from recsys.inference.protocols import supports_prediction
lazy from recsys.serving import compile_kernels
lazy from recsys.serving.requests import ID_COLUMNS, PARAM_DEFAULTS, VALUE_COLUMNS

logger = logging.getLogger(__name__)

_ENTRY_POINT_PATH = Path(__file__).with_name("served_model.py")
_MODEL_URI_TAG = "recsys.model_uri"
_MODEL_DIGEST_TAG = "recsys.model_digest"
_PARAM_TYPES = {int: "long", float: "double", bool: "boolean", str: "string", list: "string"}


def get_servable_uri(run: LoggedRun, model: Recommender, registered_name: str | None) -> str:
    """Return the URI of the run's model; with `registered_name`, that of its version, which is registered once."""
    with open_session():
        model_id = log_model(run.run_id, model)
        model_uri = f"models:/{model_id}"
        if registered_name is None:
            return model_uri
        client, _ = connect_client()
        name_filter = f"name = '{registered_name}'"
        versions = [version for version in client.search_model_versions(name_filter) if version.source == model_uri]
        if not versions:
            if not client.search_registered_models(name_filter):
                client.create_registered_model(registered_name)
            versions = [client.create_model_version(registered_name, model_uri, run.run_id, model_id=model_id)]
        return f"models:/{registered_name}/{versions[0].version}"


def log_model(run_id: str, model: Recommender) -> str:
    """Log `model` unless the run has it already, and return its id. Needs a session.

    The run's other models are deleted, except for intact ones that a registered version serves.
    """
    client, experiment_id = connect_client()
    digest, model_id = compute_model_digest(model), None
    for logged in client.search_logged_models([experiment_id], f"source_run_id = '{run_id}'"):
        is_intact = logged.status == LoggedModelStatus.READY and client.list_logged_model_artifacts(logged.model_id)
        if is_intact and logged.tags.get(_MODEL_DIGEST_TAG) == digest:
            model_id = logged.model_id
        elif not (is_intact and _is_registered(client, logged)):
            client.delete_logged_model(logged.model_id)
    stored = client.get_run(run_id).data
    if model_id is None:
        logged = client.create_logged_model(experiment_id, "model", run_id, {_MODEL_DIGEST_TAG: digest}, stored.params)
        model_id = logged.model_id
        _upload_model(client, logged, model)
        client.log_outputs(run_id, [LoggedModelOutput(model_id, step=0)])
        _link_metrics(client, run_id, model_id, list(stored.metrics))
        client.finalize_logged_model(model_id, LoggedModelStatus.READY)
    if stored.tags.get(_MODEL_URI_TAG) != f"models:/{model_id}":
        client.set_tag(run_id, _MODEL_URI_TAG, f"models:/{model_id}", synchronous=True)
    return model_id


def compute_model_digest(model: Recommender) -> str:
    """Return a digest of the data, the learned arrays and the logged code's release. The run's key has the settings."""
    metadata, data_arrays = model.data.to_bundle()
    # The name and the notes may have the file's path.
    digest = hashlib.sha256(
        json.dumps(metadata | {"name": None, "notes": None, "release": VERSION}, sort_keys=True).encode()
    )
    for arrays in (data_arrays, model.learned_arrays()):
        for name, array in sorted(arrays.items()):
            digest.update(f"{name} {array.dtype} {array.shape}".encode())
            digest.update(array.tobytes())
    return digest.hexdigest()


def _is_registered(client: MlflowClient, logged: LoggedModel) -> bool:
    versions = client.search_model_versions(f"run_id = '{logged.source_run_id}'")
    return any(version.source == logged.model_uri for version in versions)


def _upload_model(client: MlflowClient, logged: LoggedModel, model: Recommender) -> None:
    """`mlflow.pyfunc.log_model` would use the caller's active run and experiment, and change `sys.path`."""
    with create_scratch_directory() as directory, warnings.catch_warnings(action="ignore"):
        model.save(directory / "model")
        compile_kernels(model)  # the server's first start then finds them in the cache
        requirements = export_model_code(type(model), directory / "code")
        if cause := find_import_error(type(model), directory / "code"):
            logger.warning(
                f"Warning: MLflow cannot serve this model, since importing its logged code fails ({cause}). Only the "
                "Python modules in its import statements are logged; return any data from learned_arrays()."
            )
        mlflow.pyfunc.save_model(
            str(directory / "pyfunc"),
            mlflow_model=mlflow.models.Model(
                artifact_path=logged.artifact_location,
                run_id=logged.source_run_id,
                model_uuid=logged.model_id,
                model_id=logged.model_id,
            ),
            python_model=str(_ENTRY_POINT_PATH),
            artifacts={"model": str(directory / "model")},
            code_paths=[str(path) for path in (directory / "code").iterdir()],
            signature=_create_signature(model),
            input_example=pd.DataFrame({"user": [model.data.users.ids[0]]}),
            pip_requirements=requirements,
        )
        client.log_model_artifacts(logged.model_id, str(directory / "pyfunc"))


def _link_metrics(client: MlflowClient, run_id: str, model_id: str, names: list[str]) -> None:
    """Show the run's scalar metrics on the model's page too."""
    metrics = []
    for name in names:
        if points := [point for point in client.get_metric_history(run_id, name) if point.step == 0]:
            latest = max(points, key=lambda point: point.timestamp)
            metrics.append(Metric(name, latest.value, latest.timestamp, 0, model_id=model_id))
    client.log_batch(run_id, metrics, synchronous=True)


def _create_signature(model: Recommender) -> ModelSignature:
    """An output is optional unless every kind of response has it. A ranker accepts `item` only to report the cause."""
    inputs = [ColSpec("string", name, required=False) for name in ID_COLUMNS]
    inputs += [ColSpec(AnyType(), name, required=False) for name in VALUE_COLUMNS]
    output_types: dict[str, Any] = {"user": "string", "rank": "long", "item": "string", "score": "double"}
    if supports_prediction(model):
        output_types |= dict.fromkeys(model.predict_pairs(model.data.pairs[:1]), "double")
    output_types |= {"personal": "boolean", "reason": "string", "similar_item": "string"}
    output_types |= {"title": "string"} if model.data.items.title_column else {}
    output_types |= {"notes": Array(DataType.string)}
    outputs = [ColSpec(data_type, name, required=name in ("item", "notes")) for name, data_type in output_types.items()]
    params = [
        ParamSpec(name, _PARAM_TYPES[type(default)], default, (-1,) if isinstance(default, list) else None)
        for name, default in PARAM_DEFAULTS.items()
    ]
    return ModelSignature(Schema([*inputs]), Schema([*outputs]), ParamSchema(params))
