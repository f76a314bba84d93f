"""A sweep's results, and its runs in stores that are deleted, damaged or unreachable."""

import json
import shlex

import pytest

from recsys.datasets.source import DataSource
from tests.workflows.harness import DEMO_OPTIONS, Project, find_free_port, make_sweep_arguments, wait_until


def test_points_are_ranked_on_validation_and_share_a_parent_run(swept_project):
    results = swept_project.read_csv("out/results.csv")
    assert results["shift"].tolist() == [0, 0.5, 1]
    assert results["validation_rmse"].is_monotonic_increasing
    assert (results["validation_rmse"] != results["rmse"]).all()
    winner = json.loads((swept_project / "out/winner.json").read_text())
    assert winner == {
        "model": "toy.Shifted",
        "settings": {"shift": 0},
        "options": {"dataset": "demo"},
        "paths": {},
        "fingerprint": DataSource(dataset="demo").compute_fingerprint(),
    }
    # Each point on each fold, then the winner on each whole fold.
    assert sorted(swept_project.list_fit_shifts()) == [0, 0, 0, 0, 0.5, 0.5, 1, 1]

    parent, *points = swept_project.list_runs()
    assert (parent.status, parent.files) == ("FINISHED", ["results.csv", "sweep.png", "winner.json"])
    assert [(run.parent, run.status, run.params["shift"]) for run in points] == [
        (parent.id, "FINISHED", shift) for shift in ("0.0", "0.5", "1.0")
    ]
    assert [run.metrics["rmse"] for run in points] == pytest.approx(results["rmse"].tolist())
    command = next(line for line in (swept_project / "stdout.txt").read_text().splitlines() if " Train " in line)
    assert shlex.split(command)[3:] == ["Train", "--model", "toy.Shifted", "--dataset", "demo"]


def test_single_fold_omits_standard_deviation(project):
    data = ("--dataset", "demo", "--folds", 1)
    assert " sd" not in project.run("Sweep", *data, "--model", "toy.Shifted", "--grid", "shift: 0").stdout
    assert "±" not in project.run("Compare", *data, "--models", "toy.Shifted").stdout


def test_wider_grid_file_reuses_points_in_moved_project(swept_project, copy_project):
    project = copy_project(swept_project)
    old_files = {path: path.stat().st_mtime_ns for path in (swept_project / "mlruns").rglob("*")}
    (project / "grid.yaml").write_text("shift: [0, 0.5, 1, 2]\n")
    process = project.run("Sweep", *DEMO_OPTIONS, "--model", "toy.Shifted", "--grid", "grid.yaml")
    assert "6 of 8 evaluations already done" in process.stderr
    assert project.list_fit_shifts() == [*swept_project.list_fit_shifts(), 2, 2]
    parent, *points = project.list_runs()
    assert [(run.parent, run.status) for run in points] == [(parent.id, "FINISHED")] * 4
    (logged,) = project.directory.glob("mlruns/**/results.csv")
    assert len(project.read_csv(logged)) == 4
    assert {path: path.stat().st_mtime_ns for path in (swept_project / "mlruns").rglob("*")} == old_files


def test_failed_point_is_listed_and_retried(project, swept_project):
    (project / "fail-0.5").touch()
    message = project.run_expecting_error(*make_sweep_arguments(0, 0.5, 1))
    assert "toy.Shifted(shift=0.5): RuntimeError: injected failure" in message
    results = project.read_csv("out/results.csv")
    assert results["rmse"].notna().tolist() == [True, True, False]
    assert "injected failure" in results["error"][2]
    assert [run.status for run in project.list_runs()] == ["FAILED", "FINISHED", "FINISHED"]

    (project / "fail-0.5").unlink()
    before = project.list_fit_shifts()
    project.run(*make_sweep_arguments(0, 0.5, 1))
    assert project.list_fit_shifts() == [*before, 0.5, 0.5]
    assert project.get_sweep_outcome() == swept_project.get_sweep_outcome()


def test_concurrent_commands_compute_each_stage_once(tmp_path, swept_project):
    with Project(tmp_path / "no store, odd name: 5%20#é") as project:
        block_file = project.block_fits(0)
        processes = [project.start(*make_sweep_arguments(0, 0.5, 1)) for _ in range(2)]
        wait_until(lambda: all("already done" in process.stderr for process in processes), *processes)
        block_file.unlink()
        assert all("Winner" in process.wait_for_exit().stdout for process in processes)
        assert sorted(project.list_fit_shifts()) == sorted(swept_project.list_fit_shifts())
        assert project.get_sweep_outcome() == swept_project.get_sweep_outcome()
        assert project.list_temp_files() == []
        assert len(list(project.directory.glob("mlruns/**/sweep.png"))) == 1


@pytest.mark.parametrize("store_state", ["deleted", "replaced"])
def test_lost_store_is_refilled_from_cache(swept_project, copy_project, empty_store, store_state):
    project = copy_project(swept_project)
    (project / "mlflow.db").unlink()
    if store_state == "replaced":
        (project / "mlflow.db").write_bytes(empty_store.read_bytes())
    assert not project.count_created_stages(*make_sweep_arguments(0, 0.5, 1))
    assert project.get_sweep_outcome() == swept_project.get_sweep_outcome()


def test_deleted_experiment_is_restored_without_duplicates(swept_project, copy_project):
    project = copy_project(swept_project)
    project.spawn(
        "mlflow", "experiments", "delete", "-x", 1, preload=True, MLFLOW_TRACKING_URI="sqlite:///mlflow.db"
    ).wait_for_exit()
    assert project.list_runs() == []
    project.run(*make_sweep_arguments(0, 0.5, 1))
    assert [run.id for run in project.list_runs()] == [run.id for run in swept_project.list_runs()]


def test_damaged_store_reports_error(swept_project, copy_project):
    project = copy_project(swept_project)
    (project / "mlflow.db").write_text("not a database" * 100)
    assert "could not be logged to MLflow" in project.run_expecting_error(*make_sweep_arguments(0, 0.5, 1))


def test_unreachable_store_keeps_results(project, swept_project):
    uri = f"http://name:secret@127.0.0.1:{find_free_port()}"
    failed = project.run(*make_sweep_arguments(0, 0.5, 1), exit_code=1, MLFLOW_TRACKING_URI=uri)
    assert "Winner" in failed.stdout
    assert "The results are kept" in failed.stderr
    assert "secret" not in failed.stderr
    assert not project.count_created_stages(*make_sweep_arguments(0, 0.5, 1))
    assert project.get_sweep_outcome() == swept_project.get_sweep_outcome()


def test_invalid_point_exits_before_scheduling(project):
    assert "`shift` must be a valid number, got x" in project.run_expecting_error(*make_sweep_arguments(0, "x"))
    assert not project.list_stage_files()
