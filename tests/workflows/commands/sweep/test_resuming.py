"""After any interruption, the same command gives the results of an uninterrupted sweep."""

import os
import random
import signal

import pytest

from tests.workflows.harness import ROOT, Project, make_sweep_arguments, wait_until

SWEEP = make_sweep_arguments(0, 0.5, 1)


def assert_resumes(project, swept_project, *options):
    finished = project.list_stage_files()
    project.run(*SWEEP, *options)
    assert finished <= project.list_stage_files()
    assert project.get_sweep_outcome() == swept_project.get_sweep_outcome()
    assert project.list_temp_files() == []


def kill_at_events(project, *events):
    for event in events:
        finished = project.list_stage_files()
        project.run(*SWEEP, fault=f"SIGKILL {event}", exit_code=-signal.SIGKILL)
        assert finished <= project.list_stage_files()


def test_resumes_after_kill_during_store_creation(tmp_path, swept_project):
    with Project(tmp_path / "no store yet") as project:
        kill_at_events(project, "7 CREATE TABLE", "1 /mlflow.db")
        assert not (project / "mlflow.db").exists()
        assert_resumes(project, swept_project)


def test_resumes_after_kill_during_write(project, swept_project):
    kill_at_events(project, "1 LoadDataset", "1 SplitFolds", "2 ScoreFold", "1 out/results.csv")
    assert [path.name for path in project.directory.glob("out/*")] == [".ghrs-recsys"]
    assert (project / "out/.ghrs-recsys/staging.recsys.partial/results.csv").is_file()
    assert_resumes(project, swept_project)
    # Only the fit whose write was interrupted is repeated.
    assert len(project.list_fit_shifts()) == len(swept_project.list_fit_shifts()) + 1


def test_resumes_after_kill_during_logging(project, swept_project):
    kill_at_events(project, "2 INSERT INTO runs", "1 INSERT INTO metrics", "1 INSERT INTO params")
    assert "RUNNING" in {run.status for run in project.list_runs()}
    assert_resumes(project, swept_project)
    assert sorted(project.list_fit_shifts()) == sorted(swept_project.list_fit_shifts())


@pytest.mark.parametrize("seed", [0, 1])
def test_resumes_after_kill_at_random_event(project, swept_project, seed):
    # The empty text matches every write and every SQL statement.
    kill_at_events(project, *(f"{count} " for count in random.Random(seed).sample(range(1, 70), 2)))
    assert_resumes(project, swept_project)


@pytest.mark.parametrize("workers", [1, 2])
def test_resumes_after_sigint_sigterm_and_sigkill(project, swept_project, workers):
    block_files = [project.block_fits(shift) for shift in (0.5, 1)]
    # A terminal signals the whole group; `kill` signals only the main process.
    for send_signal, signal_number in (
        (os.killpg, signal.SIGINT),
        (os.kill, signal.SIGTERM),
        (os.kill, signal.SIGKILL),
    ):
        blocked_count = sum(map(bool, project.list_fit_shifts())) + workers
        process = project.start(*SWEEP, "--workers", workers)
        wait_until(
            lambda blocked_count=blocked_count: sum(map(bool, project.list_fit_shifts())) == blocked_count, process
        )
        send_signal(process.popen.pid, signal_number)
        # The blocked fits never return, so this also shows that stopping does not wait for them.
        process.wait_for_exit(-signal_number if signal_number == signal.SIGKILL else 128 + signal_number)
        assert "Traceback" not in process.stderr
        if signal_number != signal.SIGKILL:
            assert process.stderr.count("Stopped.") == 1
            assert project.list_temp_files() == []
        assert "RUNNING" not in {run.status for run in project.list_runs()}
    for block_file in block_files:
        block_file.unlink()
    assert_resumes(project, swept_project, "--workers", workers)


def test_signal_leaves_no_partial_file_or_run(project):
    for fault in ("SIGINT 1 ScoreFold", "SIGTERM 1 INSERT INTO params"):
        project.run(*SWEEP, fault=fault, exit_code=128 + signal.Signals[fault.split()[0]])
        assert project.list_temp_files() == []
    assert [run.status for run in project.list_runs()] == ["SCHEDULED", "FINISHED"]


def test_sigint_inside_lightning_stops_sweep(project):
    (project / "toy.py").write_text(
        "import os, signal\n"
        "import workflows\n"
        "from recsys.models.ghrs.autoencoder import Autoencoder\n"
        "Autoencoder.on_train_start = lambda self: os.kill(os.getpid(), signal.SIGINT)\n"
    )
    arguments = ("Sweep", "--dataset", "demo", "--grid", '{"optimizer": ["adam", "sgd"]}')
    process = project.spawn(
        "luigi", "--module", "toy", *arguments, preload=True, PYTHONPATH=f"{ROOT}:{project.directory}"
    )
    process.wait_for_exit(128 + signal.SIGINT)
    assert "Traceback" not in process.stderr
    assert "TrainAutoencoder" not in {stage for stage, *_ in project.list_stage_files()}


def test_full_disk_reports_error_and_resumes(project, swept_project):
    for event in ("1 SplitFolds", "3 ScoreFold", "1 out/results.csv"):
        assert "No space left on device" in project.run_expecting_error(*SWEEP, fault=f"ENOSPC {event}")
    assert_resumes(project, swept_project)
