"""The location of the tracking store and of its runs. This module does not import MLflow."""

import os
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from recsys.utils.credentials import redact_url
from recsys.utils.environment import get_cache_lock
from workflows.cache.keys import compute_digest

KEY_TAG, ROOT_TAG, STATE_TAG, RESULT_TAG = "recsys.key", "recsys.root", "recsys.state", "recsys.result"
SQLITE_PREFIX = "sqlite:///"
_DEFAULT_URI = f"{SQLITE_PREFIX}mlflow.db"


@dataclass
class LoggedRun:
    """What the store has for a run. One that 0.1.0 logged has no `result_digest`, and is compared by `metrics`."""

    run_id: str
    experiment_id: str
    status: str
    state: str | None
    result_digest: str | None
    start_time: int
    metrics: dict[str, float] = field(default_factory=dict)


def get_tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or _DEFAULT_URI


def get_experiment_name() -> str:
    return os.environ.get("MLFLOW_EXPERIMENT_NAME") or "ghrs-recsys"


def get_database_path() -> Path | None:
    """Return the file of a SQLite store, or None for any other store."""
    uri = get_tracking_uri()
    return Path(uri.removeprefix(SQLITE_PREFIX).partition("?")[0]).absolute() if uri.startswith(SQLITE_PREFIX) else None


def get_artifact_root(database_path: Path) -> str:
    return (database_path.parent.resolve() / "mlruns" / compute_digest(get_experiment_name())[:8]).as_uri()


def get_lock() -> FileLock:
    """A SQLite store's lock is beside it, so that commands with different caches share the lock."""
    database_path = get_database_path()
    return get_cache_lock("tracking") if database_path is None else FileLock(f"{database_path.resolve()}.lock")


def format_run_link(run: LoggedRun) -> str:
    """Return the run's URL in MLflow's UI, with the command that starts the UI if there is no server."""
    uri = get_tracking_uri()
    fragment = f"#/experiments/{run.experiment_id}/runs/{run.run_id}?workflowType=machine_learning"
    if uri.startswith("http"):
        return f"MLflow: {redact_url(uri).rstrip('/')}/{fragment}"
    argument = shlex.quote(uri) if redact_url(uri) == uri else '"$MLFLOW_TRACKING_URI"'
    option = "" if uri == _DEFAULT_URI else f" --backend-store-uri {argument}"
    return f"MLflow: run `mlflow ui{option}` here, then open http://127.0.0.1:5000/{fragment}"
