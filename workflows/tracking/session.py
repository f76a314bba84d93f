"""Access to the store through MLflow's client. MLflow's fluent API is never used: its state is the caller's."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

lazy from mlflow import MlflowClient
lazy from mlflow.exceptions import MlflowException

from recsys.errors import UserError
from recsys.utils.credentials import redact_credentials, redact_url
from recsys.utils.files import atomic_write
from workflows.cache.workspace import create_scratch_directory
from workflows.tracking import store
from workflows.tracking.environment import configure_mlflow


@contextmanager
def open_session() -> Iterator[None]:
    """Lock the store and configure MLflow for a block, and convert its errors to UserError."""
    uri = store.get_tracking_uri()
    try:
        with store.get_lock(), configure_mlflow(_get_client_uri()), warnings.catch_warnings():
            yield
    except UserError:
        raise
    except Exception as error:
        cause = redact_credentials(str(error).splitlines()[0] if str(error) else type(error).__name__, uri)
        raise UserError(
            f"The results are kept, but could not be logged to MLflow at {redact_url(uri)}: {cause[:300]}\n"
            "Run the same command again when the store works; nothing will be recomputed."
        ) from error


def connect_client() -> tuple[MlflowClient, str]:
    """Return a client and the experiment's id, creating the store and the experiment if needed. Needs a session."""
    database_path, experiment_name = store.get_database_path(), store.get_experiment_name()
    if database_path is not None and not _has_content(database_path):
        _create_database(database_path.resolve())
    client = _get_client(store.get_tracking_uri())
    experiment = client.get_experiment_by_name(experiment_name)
    if experiment is None:
        artifact_root = None if database_path is None else store.get_artifact_root(database_path)
        # Without this tag the UI opens in its GenAI mode, which hides the runs.
        tags = {"mlflow.experimentKind": "custom_model_development"}
        try:
            return client, client.create_experiment(experiment_name, artifact_root, tags)
        except MlflowException:
            # A command with another cache may have created it on the same server.
            if (experiment := client.get_experiment_by_name(experiment_name)) is None:
                raise
    if experiment.lifecycle_stage != "active":
        client.restore_experiment(experiment.experiment_id)
    return client, experiment.experiment_id


def preload_client() -> None:
    """Import MLflow and connect once, before tasks are forked. A failure is reported when a run is logged."""
    with suppress(UserError), open_session():
        client, experiment_id = connect_client()
        client.search_runs([experiment_id], max_results=1)


@cache
def _get_client(uri: str) -> MlflowClient:
    return MlflowClient(uri, uri)


def _get_client_uri() -> str:
    uri, database_path = store.get_tracking_uri(), store.get_database_path()
    return uri if database_path is None else _format_sqlite_uri(database_path) + "".join(uri.partition("?")[1:])


def _format_sqlite_uri(path: Path) -> str:
    """MLflow caches connections by URI, so the path is absolute unless it has a character that is special in a URI."""
    return store.SQLITE_PREFIX + (os.path.relpath(path) if re.search(r"[%?#]", str(path)) else str(path))


def _has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def _create_database(path: Path) -> None:
    """An interrupted creation corrupts a store, so it is created in a scratch directory and copied atomically."""
    with create_scratch_directory() as scratch_directory:
        _get_client(_format_sqlite_uri(scratch_directory / "store.db")).search_experiments()
        content = (scratch_directory / "store.db").read_bytes()
    if _has_content(path):  # created meanwhile by a program that does not take the lock, such as `mlflow ui`
        return
    # SQLite would replay the journal of a killed and then deleted store into the new one.
    path.with_name(f"{path.name}-journal").unlink(missing_ok=True)
    with atomic_write(path) as file:
        file.write(content)
