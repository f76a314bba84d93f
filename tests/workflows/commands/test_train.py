"""Train: the saved model, the logged model and the options of a sweep."""

import json
import shutil

import pytest
lazy from mlflow import MlflowClient

from recsys import load_model
from recsys.datasets.source import DataSource
from tests.workflows.commands.conftest import TRAIN
from workflows.commands.train import Train, TrainOptions


def test_train_saves_and_registers_once(trained_project, copy_project):
    assert load_model(trained_project / "model").settings.neighbors == 20
    assert "-m models:/films/1 " in (trained_project / "stdout.txt").read_text()
    project = copy_project(trained_project)
    assert not project.count_created_stages(*TRAIN, "--registered-name", "films")
    assert project.query("SELECT name, version FROM model_versions") == [("films", 1)]
    assert [(run.status, run.params["neighbors"]) for run in project.list_runs()] == [("FINISHED", "20")]


@pytest.mark.parametrize("deleted_part", ["record", "artifacts"])
def test_train_logs_a_deleted_model_again(trained_project, copy_project, deleted_part):
    project = copy_project(trained_project)
    (old_directory,) = project.directory.glob("mlruns/*/models/*")
    if deleted_part == "record":
        MlflowClient(f"sqlite:///{project / 'mlflow.db'}").delete_logged_model(old_directory.name)
    else:
        shutil.rmtree(old_directory)
    assert "-m models:/films/2 " in project.run(*TRAIN, "--registered-name", "films").stdout
    ((model_id,),) = project.query("SELECT model_id FROM logged_models WHERE lifecycle_stage = 'active'")
    assert project.query("SELECT source FROM model_versions WHERE version = 2") == [(f"models:/{model_id}",)]
    assert (old_directory.with_name(model_id) / "artifacts/MLmodel").is_file()


def test_kill_during_save_keeps_previous_model(trained_project, copy_project):
    project = copy_project(trained_project)
    arguments = ("Train", "--dataset", "demo", "--model", "bias", "--out", "model")
    project.run(*arguments, fault="SIGKILL 1 model/model.json", exit_code=-9)
    assert type(load_model(project / "model")).__name__ == "FCNHSMRA"
    # This kill is after the save, with the run open and the model partly logged.
    project.run(*arguments, fault="SIGKILL 1 UPDATE logged_models", exit_code=-9)
    project.run(*arguments)
    assert type(load_model(project / "model")).__name__ == "Bias"
    assert len(list(project.directory.glob("model/arrays-*"))) == 1
    assert project.list_temp_files() == []
    assert [run.status for run in project.list_runs()] == ["FINISHED"] * 2
    assert len(project.query("SELECT * FROM logged_models WHERE lifecycle_stage = 'active'")) == 2


@pytest.mark.parametrize(
    ("explicit_options", "expected"),
    [
        ({}, ("mine.csv", "users.csv", 3)),
        ({"dataset": "mine.csv", "seed": "0"}, ("mine.csv", "users.csv", 0)),
        ({"users": "others.csv"}, ("mine.csv", "others.csv", 3)),
        ({"dataset": "ml-100k"}, ("ml-100k", None, 0)),
    ],
)
def test_explicit_options_override_those_of_the_sweep(tmp_path, explicit_options, expected):
    options = {"dataset": "mine.csv", "users": "users.csv", "seed": 3}
    (tmp_path / "winner.json").write_text(json.dumps({"model": "bias", "settings": {}, "options": options}))
    command = Train(sweep=str(tmp_path), **explicit_options)
    assert (
        command.get_settings(DataSource).dataset,
        command.get_settings(DataSource).users,
        command.get_settings(TrainOptions).seed or 0,
    ) == expected


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("Train --dataset demo --sweep absent", "--sweep must be the output directory of a finished Sweep"),
        ("Train --dataset demo --sweep out --model bias", "--sweep defines the model"),
        ("Train --dataset demo --registered-name a/b", "must have only letters, digits"),
    ],
)
def test_invalid_option_reports_error(project, arguments, expected_message):
    assert expected_message in project.run_expecting_error(*arguments.split())
