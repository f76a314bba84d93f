"""MLflow's environment variables and loggers during this package's calls."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

# These override the caller's values.
_PRIVACY_VARIABLES = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # MLflow would otherwise copy a uv project's files, and the names of secret variables, into a logged model.
    "MLFLOW_UV_AUTO_DETECT": "false",
    "MLFLOW_RECORD_ENV_VARS_IN_MODEL_LOGGING": "false",
}
MLFLOW_DEFAULTS = _PRIVACY_VARIABLES | {
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool",  # a pooled connection must not cross a fork
}
# Importing MLflow replaces the level and the handlers of these.
_LOGGER_NAMES = ("mlflow", "sqlalchemy.engine", "alembic", "huey")


@contextmanager
def configure_mlflow(tracking_uri: str) -> Iterator[None]:
    """Set MLflow's variables and log level for a block, and restore them afterwards. Import MLflow inside it."""
    original_variables = _get_mlflow_variables()
    loggers = [logging.getLogger(name) for name in _LOGGER_NAMES]
    original_states = [(logger.level, logger.handlers[:], logger.propagate) for logger in loggers]
    # The SQL model registry finds a logged model through the default tracking URI, not through its client's.
    os.environ.update(MLFLOW_DEFAULTS | original_variables | _PRIVACY_VARIABLES, MLFLOW_TRACKING_URI=tracking_uri)
    try:
        loggers[0].setLevel((os.environ["MLFLOW_LOGGING_LEVEL"] or "ERROR").upper())
        yield
    finally:
        for name in _get_mlflow_variables().keys() - original_variables.keys():
            del os.environ[name]
        os.environ.update(original_variables)
        for logger, (level, handlers, propagate) in zip(loggers, original_states, strict=True):
            logger.setLevel(level)
            logger.handlers, logger.propagate = handlers, propagate


def _get_mlflow_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(("MLFLOW_", "_MLFLOW_"))}
