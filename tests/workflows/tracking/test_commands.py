"""Commands that recompute a logged result, log a ranker, or run inside a user's process."""

import json
import re
import shutil

import pytest

OFFSET_MODEL_SOURCE = """
from pathlib import Path
import numpy as np
from recsys import Model

class Offset(Model):
    def learn(self, train):
        self.value = np.array(float(Path("value.txt").read_text()))

    def estimate(self, pairs):
        return np.full(len(pairs), self.value)

    def learned_arrays(self):
        return {"value": self.value}

    def restore(self, arrays):
        self.value = arrays["value"]
"""
RANKER_SOURCE = """
import numpy as np
from recsys import Ranker

class ByIndex(Ranker):
    supports_fold_in = True

    def learn(self, train):
        pass

    def rank_scores(self, query):
        return np.tile(np.arange(len(self.data.items), dtype=float), (len(query), 1))
"""
PREDICT_SCRIPT = """
import sys, mlflow, pandas as pd
for uri in sys.argv[1:]:
    print(mlflow.pyfunc.load_model(uri).predict(pd.DataFrame({"user": ["1"], "item": ["2"]}))["prediction"][0])
"""
RECOMMEND_SCRIPT = """
import json, sys, mlflow, pandas as pd
model = mlflow.pyfunc.load_model(sys.argv[1])
lists = model.predict(pd.DataFrame([{"user": "1"}, {"user": "new", "ratings": {"1": 1}}]), params={"top": 2})
try:
    model.predict(pd.DataFrame({"user": ["1"], "item": ["2"]}))
except mlflow.MlflowException as error:
    print(json.dumps([model.metadata.get_output_schema().input_names(), lists.to_dict("list"), error.message]))
"""
BUILD_SCRIPT = """
import logging, os, sys
import luigi, workflows

def get_state():
    loggers = [logging.getLogger(name) for name in ("", "mlflow", "alembic", "sqlalchemy.engine", "recsys")]
    logger_states = [(logger.level, logger.handlers[:], logger.propagate) for logger in loggers]
    return dict(os.environ), list(sys.path), logger_states

def build(*tasks):
    expected = get_state()
    assert luigi.build(tasks, local_scheduler=True, log_level="ERROR")
    actual = get_state()
    assert actual[0] == expected[0], dict(actual[0].items() ^ expected[0].items()).keys()
    assert actual[1:] == expected[1:], (actual[1:], expected[1:])
"""
# The function that records telemetry is replaced, so nothing is sent although telemetry is on.
ACTIVE_RUN_SCRIPT = """
from unittest.mock import patch
import mlflow
from mlflow.telemetry import track

mlflow.set_tracking_uri(f"sqlite:///{os.getcwd()}/mlflow.db")
experiment = mlflow.set_experiment("mine")
with mlflow.start_run(run_name="mine") as own_run:
    with (
        patch.object(track, "is_telemetry_disabled", lambda: os.environ.get("MLFLOW_DISABLE_TELEMETRY") == "true"),
        patch.object(track, "_is_telemetry_disabled_for_event", return_value=False),
        patch.object(track, "_add_telemetry_record") as add_record,
        patch.dict(os.environ, MLFLOW_DISABLE_TELEMETRY="false"),
    ):
        tracking_uri = mlflow.get_tracking_uri()
        build(workflows.Train(dataset="demo", model="bias", out="model", registered_name="mine"))
        assert not add_record.called
        mlflow.log_param("own", 1)
        assert add_record.called
    assert mlflow.active_run() is own_run
    assert mlflow.get_tracking_uri() == tracking_uri
    assert mlflow.last_logged_model() is None
with mlflow.start_run(run_name="next") as next_run:
    assert next_run.info.experiment_id == experiment.experiment_id
assert not mlflow.get_run(own_run.info.run_id).outputs.model_outputs
"""


def run_script(project, script, *arguments, **options):
    options = {"preload": True} | options
    return project.spawn("python", "-P", "-c", script, *arguments, **options).wait_for_exit().stdout


def recompute(project, value, *arguments):
    shutil.rmtree(project / "recsys-cache", ignore_errors=True)
    (project / "offset.py").write_text(OFFSET_MODEL_SOURCE)
    (project / "value.txt").write_text(str(value))
    return project.run(*arguments, "--dataset", "demo", "--model", "offset.Offset")


def parse_model_uri(process):
    return re.search(r"serve -m (\S+)", process.stdout)[1]


def test_recomputed_evaluation_updates_the_same_runs(project):
    arguments = ("Evaluate", "--folds", 2, "--out", "out")
    recompute(project, 1, *arguments)
    old_runs = project.list_runs()
    recompute(project, 3, *arguments)
    runs, expected = project.list_runs(), json.loads((project / "out/metrics.json").read_text())
    assert [run.id for run in runs] == [run.id for run in old_runs]
    assert [run.metrics["rmse"] for run in runs] == [values["rmse"] for values in (*expected["folds"], expected)]
    assert runs[-1].metrics["rmse"] < old_runs[-1].metrics["rmse"]
    (artifact,) = project.directory.glob("mlruns/*/*/artifacts/metrics.json")
    assert json.loads(artifact.read_text()) == expected


def test_refit_logs_a_model_only_if_it_differs(project):
    first_uri = parse_model_uri(recompute(project, 1, "Train"))
    assert parse_model_uri(recompute(project, 1, "Train")) == first_uri
    assert parse_model_uri(recompute(project, 2, "Train", "--registered-name", "mine")) == "models:/mine/1"
    last_uri = parse_model_uri(recompute(project, 3, "Train"))
    assert run_script(project, PREDICT_SCRIPT, "models:/mine/1", last_uri).split() == ["2.0", "3.0"]
    assert [run.tags["recsys.model_uri"] for run in project.list_runs()] == [last_uri]
    stages = project.query("SELECT lifecycle_stage FROM logged_models ORDER BY creation_timestamp_ms")
    assert stages == [("deleted",), ("active",), ("active",)]


@pytest.mark.parametrize(
    ("dataset", "model"), [("demo", "ranker.ByIndex"), ("demo-events", "ranker.ByIndex"), ("demo-events", "popularity")]
)
def test_logged_model_without_predictions_serves_lists(project, dataset, model):
    (project / "ranker.py").write_text(RANKER_SOURCE)
    model_uri = parse_model_uri(project.run("Train", "--dataset", dataset, "--model", model))
    output_names, lists, message = json.loads(run_script(project, RECOMMEND_SCRIPT, model_uri))
    assert output_names[:4] == ["user", "rank", "item", "score"] == list(lists)[:4]
    assert set(output_names) - set(lists) == {"reason", "similar_item"}
    assert "prediction" not in lists
    assert lists["user"] == ["1", "1", "new", "new"]
    assert "predicts no ratings" in message


def test_build_leaves_the_users_active_run_and_global_state_unchanged(project):
    for name in ("uv.lock", "pyproject.toml"):
        (project / name).write_text("# s3cret")
    run_script(project, BUILD_SCRIPT + ACTIVE_RUN_SCRIPT, S3CRET_API_KEY="x")
    own_run, _, train_run = project.list_runs()
    assert (own_run.params, own_run.metrics, own_run.files) == ({"own": "1"}, {}, [])
    assert (train_run.status, train_run.parent) == ("FINISHED", None)
    paths = [path for path in project.directory.glob("mlruns/*/models/**/*") if path.is_file()]
    assert "MLmodel" in [path.name for path in paths]
    assert [path for path in paths if b"s3cret" in path.read_bytes().lower()] == []


def test_build_imports_mlflow_only_to_log_and_restores_its_loggers(project):
    script = BUILD_SCRIPT + (
        "build(workflows.Compare(dataset='demo', folds=1, models=['item-mean'], ranking=False, out=sys.argv[1]))\n"
        "print('mlflow' in sys.modules)"
    )
    assert run_script(project, script, "first", preload=False).split()[-1] == "True"
    shutil.rmtree(project / "recsys-cache")
    assert run_script(project, script, "second", preload=False).split()[-1] == "False"
