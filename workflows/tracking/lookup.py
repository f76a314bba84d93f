"""Find logged runs. A SQLite store is queried directly, because importing MLflow takes seconds."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from workflows.tracking import store
from workflows.tracking.session import connect_client
from workflows.tracking.store import KEY_TAG, RESULT_TAG, ROOT_TAG, STATE_TAG, LoggedRun

_RUNS_QUERY = f"""
    SELECT own.value, runs.run_uuid, CAST(runs.experiment_id AS TEXT), runs.status, state.value, result.value,
        runs.start_time
    FROM runs JOIN experiments USING (experiment_id)
    JOIN tags own ON own.run_uuid = runs.run_uuid AND own.key = '{KEY_TAG}'
    JOIN tags root ON root.run_uuid = runs.run_uuid AND root.key = '{ROOT_TAG}' AND root.value = ?
    LEFT JOIN tags state ON state.run_uuid = runs.run_uuid AND state.key = '{STATE_TAG}'
    LEFT JOIN tags result ON result.run_uuid = runs.run_uuid AND result.key = '{RESULT_TAG}'
    WHERE experiments.name = ? AND runs.lifecycle_stage = 'active'
"""
_METRICS_QUERY = "SELECT key, value FROM latest_metrics WHERE run_uuid = ? AND NOT is_nan"
_DELETED_EXPERIMENT_QUERY = "SELECT 1 FROM experiments WHERE name = ? AND lifecycle_stage != 'active'"
_ARTIFACT_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}
# From this number of keys, one search for all runs of the root is cheaper than one search per key.
_BULK_SEARCH_THRESHOLD = 20


def find_runs(root_key: str, keys: list[str]) -> dict[str, LoggedRun]:
    """Return the logged runs among `keys`, and possibly others of the same root, by key. Needs a session."""
    if (database_path := store.get_database_path()) is not None:
        if not database_path.exists():
            return {}
        # With an unknown schema, MLflow's client gives the better error.
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(database_path, timeout=60)) as connection:
            _repair_artifact_paths(connection, database_path)
            # Only the client restores a deleted experiment and its runs.
            if not connection.execute(_DELETED_EXPERIMENT_QUERY, (store.get_experiment_name(),)).fetchall():
                return _query_runs(connection, root_key)
    return _search_runs(root_key, keys)


def _query_runs(connection: sqlite3.Connection, root_key: str) -> dict[str, LoggedRun]:
    rows = connection.execute(_RUNS_QUERY, (root_key, store.get_experiment_name())).fetchall()
    runs = {key: LoggedRun(*columns) for key, *columns in rows}
    for run in runs.values():
        if run.result_digest is None:
            run.metrics = dict(connection.execute(_METRICS_QUERY, (run.run_id,)).fetchall())
    return runs


def _search_runs(root_key: str, keys: list[str]) -> dict[str, LoggedRun]:
    client, experiment_id = connect_client()
    if len(keys) < _BULK_SEARCH_THRESHOLD:
        filters = [f"tags.`{KEY_TAG}` = '{key}'" for key in keys]
    else:
        filters = [f"tags.`{ROOT_TAG}` = '{root_key}'"]
    runs = {}
    for filter_string in filters:
        page_token: str | None = ""
        while page_token is not None:
            page = client.search_runs([experiment_id], filter_string, page_token=page_token or None)
            for run in page:
                info, tags = run.info, run.data.tags
                state, digest = tags.get(STATE_TAG), tags.get(RESULT_TAG)
                runs[tags[KEY_TAG]] = LoggedRun(
                    info.run_id, experiment_id, info.status, state, digest, info.start_time, run.data.metrics
                )
            page_token = page.token or None
    return runs


def _repair_artifact_paths(connection: sqlite3.Connection, database_path: Path) -> None:
    """MLflow stores absolute artifact paths, which are wrong after the directory is moved. No API changes them."""
    query = "SELECT artifact_location FROM experiments WHERE name = ?"
    new_root = store.get_artifact_root(database_path)
    for (old_root,) in connection.execute(query, (store.get_experiment_name(),)).fetchall():
        if old_root != new_root and Path(old_root).parts[-2:] == Path(new_root).parts[-2:]:
            with connection:
                for table, column in _ARTIFACT_COLUMNS.items():
                    connection.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old_root, new_root))
