"""A run is updated in place when its result changes."""

import math
import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest
lazy from mlflow import MlflowClient

from recsys import UserError
from workflows.tracking import lookup
from workflows.tracking.runs import Run, log_run


@pytest.fixture(params=["sql", "client"])
def client(request, project, monkeypatch):
    """A client of the store that `log_run` uses. Runs are looked up as in a SQLite store, or as on a server."""
    monkeypatch.chdir(project.directory)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "RECSYS_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    if request.param == "client":
        monkeypatch.setattr(lookup, "_RUNS_QUERY", "SELECT * FROM unknown_schema")
    return MlflowClient(f"sqlite:///{project / 'mlflow.db'}")


def make_run(metrics, curve=(3, 2, 1), version="1", files=None):
    def write_files(directory):
        (directory / "result.txt").write_text(f"{metrics['rmse']}")

    child = Run("child", "child", {"code_version": version}, metrics, {"loss": list(curve)}, files=files or write_files)
    return Run("parent", "parent", metrics={"best_rmse": 0.5}, files=write_files, children=[child])


def read_artifacts():
    return [path.read_text() for path in Path().glob("mlruns/*/*/artifacts/result.txt")]


def read_curve(client, run_id):
    points = sorted(client.get_metric_history(run_id, "loss"), key=lambda point: point.timestamp)
    return {point.step: point.value for point in points}


def test_changed_result_updates_metrics_curves_and_artifacts(project, client):
    log_run(make_run({"rmse": 0.9, "dropped": 1}))
    run_ids = [run.id for run in project.list_runs()]
    log_run(make_run({"rmse": 0.8}, curve=(0.5, 0.25), version="2"))
    assert [(run.id, run.status) for run in project.list_runs()] == [(run_id, "FINISHED") for run_id in run_ids]
    child = client.get_run(run_ids[0]).data
    assert child.metrics == pytest.approx({"rmse": 0.8, "loss": 0.25, "dropped": math.nan}, nan_ok=True)
    assert read_curve(client, run_ids[0]) == {1: 0.5, 2: 0.25, 3: 0.25}
    assert (child.params["code_version"], child.tags["recsys.updated.code_version"]) == ("1", "2")
    assert read_artifacts() == ["0.8", "0.8"]

    log_run(make_run({"rmse": 0.8}, curve=(0.75, 0.25)))
    assert read_curve(client, run_ids[0])[1] == 0.75


def test_durations_and_code_version_are_not_a_change(project, client):
    log_run(make_run({"rmse": math.inf, "mae": math.nan, "fit_seconds": 1, "seconds_graph": 1}))
    expected = project.list_runs()
    write_files = Mock()
    metrics = {"rmse": math.inf, "mae": math.nan, "fit_seconds": 2, "seconds_graph": 2}
    log_run(make_run(metrics, version="2", files=write_files))
    assert project.list_runs() == expected
    assert not write_files.called


def test_run_without_result_tag_is_compared_by_its_metrics(project, client):
    log_run(make_run({"rmse": 0.9}))
    for run in project.list_runs():
        client.delete_tag(run.id, "recsys.result")
    expected = project.list_runs()
    log_run(make_run({"rmse": 0.9 + 1e-15, "added": 1}))
    assert project.list_runs() == expected
    log_run(make_run({"rmse": 0.8}))
    assert [(run.id, run.metrics.get("rmse")) for run in project.list_runs()] == [
        (expected[0].id, 0.8),
        (expected[1].id, None),
    ]


def test_interrupted_update_is_completed_without_repeated_points(project, client, monkeypatch):
    log_run(make_run({"rmse": 0.9}))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(MlflowClient, "log_artifacts", Mock(side_effect=KeyboardInterrupt))
        log_run(make_run({"rmse": 0.8}))
    log_run(make_run({"rmse": 0.8}))
    assert read_artifacts() == ["0.8", "0.8"]
    assert sorted(point.value for point in client.get_metric_history(project.list_runs()[0].id, "rmse")) == [0.8, 0.9]


@pytest.mark.parametrize("client", ["sql"], indirect=True)
def test_default_store_follows_the_working_directory(project, client, empty_store, monkeypatch):
    log_run(Run("first", "first"))
    (project / "other").mkdir()
    shutil.copy(empty_store, project / "other")
    monkeypatch.chdir("other")
    log_run(Run("second", "second"))
    assert [run.name for run in project.list_runs()] == ["first"]
    assert [run.name for run in project.list_runs("other/mlflow.db")] == ["second"]


@pytest.mark.parametrize("client", ["sql"], indirect=True)
def test_store_failure_raises_user_error(project, client):
    with pytest.raises(UserError, match=r"could not be logged to MLflow at sqlite:///mlflow\.db: no space"):
        log_run(Run("key", "name", attach=Mock(side_effect=OSError("no space"))))
    assert [run.status for run in project.list_runs()] == ["KILLED"]
