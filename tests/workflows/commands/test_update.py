"""Update saves what the Python API returns, atomically and once."""

import shutil
from pathlib import Path

import luigi
import pandas as pd
import pytest

import workflows
from recsys import load_model
from tests.builders import as_frame

UPDATE = ("Update", "--model-dir", "model", "--new-ratings", "day.csv")


@pytest.fixture
def project(project, trained_project):
    shutil.copytree(trained_project / "model", project / "model")
    (project / "day.csv").write_text("user,item,rating\nann,1,5\nann,2,1\nann,premiere,4\n7,premiere,2\n")
    return project


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.glob("[!.]*")}


def test_new_directory_has_the_python_result_and_the_original_is_unchanged(project):
    original_files = read_files(project / "model")
    (project / "items.csv").write_text("sku;genres\n3;Horror\n")
    stdout = project.run(*UPDATE, "--new-items", "items.csv", "--out", "updated").stdout
    assert "added or replaced 4 ratings; added 1 user; added 1 item; changed the attributes of 1 item" in stdout
    assert read_files(project / "model") == original_files
    expected = load_model(project / "model").update(project / "day.csv", new_items=project / "items.csv")
    pd.testing.assert_frame_equal(load_model(project / "updated").recommend("ann"), expected.recommend("ann"))


def test_update_in_place_survives_a_kill_and_applies_once(project, demo):
    project.run(*UPDATE, "--out", "model", fault="SIGKILL 1 model/model.json", exit_code=-9)
    assert len(load_model(project / "model").data) == len(demo)
    project.run(*UPDATE, "--out", "model")
    assert len(load_model(project / "model").data) == len(demo) + 4
    files = read_files(project / "model")
    assert len(files) == 2
    assert "changes nothing" in project.run(*UPDATE, "--out", "model").stdout
    assert read_files(project / "model") == files
    assert project.list_temp_files() == []


def test_concurrent_updates_in_place_both_apply(project, demo):
    (project / "other.csv").write_text("user,item,rating\nbo,1,3\n")
    processes = [project.start(*UPDATE[:-1], name, "--out", "model") for name in ("day.csv", "other.csv")]
    for process in processes:
        process.wait_for_exit()
    assert len(load_model(project / "model").data) == len(demo) + 5


@pytest.mark.parametrize("removed_users", ["7,8,absent", "ids.csv"])
def test_remove_users(project, demo, removed_users):
    (project / "ids.csv").write_text("user\n7\n8\nabsent\n")
    stdout = project.run("Update", "--model-dir", "model", "--remove-users", removed_users, "--out", "model").stdout
    assert "1 unknown user in --remove-users" in stdout
    data = load_model(project / "model").data
    assert set(demo.users.ids) - set(data.users.ids) == {"7", "8"}
    expected = as_frame(demo).query("user not in ['7', '8']").reset_index(drop=True)
    pd.testing.assert_frame_equal(as_frame(data), expected)


def test_same_update_is_registered_once(project):
    for _ in range(2):
        assert "-m models:/films/1 " in project.run(*UPDATE, "--out", "new", "--registered-name", "films").stdout
    (logged_directory,) = project.directory.glob("mlruns/*/models/*/artifacts/artifacts/model")
    assert "ann" in load_model(logged_directory).data.users.ids
    assert [run.status for run in project.list_runs()] == ["FINISHED"]


def check_dependency(output_directory):
    update = workflows.Update(model_dir="model", new_ratings="day.csv", out=output_directory)
    for user in ("ann", "bo"):
        Path("day.csv").write_text(f"user,item,rating\n{user},1,5\n")
        assert not update.complete()
        assert luigi.build([update], local_scheduler=True, log_level="WARNING")
        assert update.complete()
        assert user in load_model(Path(update.output()["model.json"].path).parent).data.users.ids


def test_dependency_runs_again_when_its_input_changes(project):
    script = f"from {__name__} import check_dependency; check_dependency(None); check_dependency('model')"
    project.spawn("python", "-P", "-c", script, preload=True).wait_for_exit()
    assert (project / "recsys-cache/.gitignore").is_file()


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("--model-dir model --new-ratings day.csv", "--out is required"),
        ("--model-dir model --out new", "nothing to update"),
        ("--model-dir absent --new-ratings day.csv --out new", "holds no model.json"),
        ("--model-dir model --new-ratings day.csv --out day.csv", "day.csv"),
    ],
)
def test_invalid_option_reports_error(project, arguments, expected_message):
    assert expected_message in project.run_expecting_error("Update", *arguments.split())
    assert not (project / "new").exists()
