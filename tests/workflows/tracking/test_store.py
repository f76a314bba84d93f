"""One MLflow store shared by several working directories, and credentials in its URI."""

import os
import signal

import pytest
from filelock import FileLock, Timeout

from tests.workflows.harness import DEMO_OPTIONS, Project, find_free_port, wait_until

COMPARE = ("Compare", *DEMO_OPTIONS, "--models")


def test_commands_with_different_caches_share_a_new_store(tmp_path):
    uri = "sqlite:///../store/shared.db"
    with Project(tmp_path / "first") as first, Project(tmp_path / "second") as second:
        # The first command is suspended just before it moves its new database into place.
        suspended = first.start(*COMPARE, "bias", fault="SIGSTOP 1 /shared.db", MLFLOW_TRACKING_URI=uri)
        wait_until(
            lambda: [process for process in suspended.list_session_processes() if process.status() == "stopped"],
            suspended,
        )
        with pytest.raises(Timeout):
            FileLock(tmp_path / "store/shared.db.lock").acquire(timeout=0)
        waiting = second.start(*COMPARE, "item-mean", MLFLOW_TRACKING_URI=uri)
        wait_until(lambda: "item-mean" in waiting.stdout, waiting)
        os.kill(suspended.popen.pid, signal.SIGCONT)
        suspended.wait_for_exit()
        waiting.wait_for_exit()
        runs = first.list_runs("../store/shared.db")
    assert [(run.name, run.status) for run in runs if run.parent] == [("bias", "FINISHED"), ("item-mean", "FINISHED")]
    assert [run.files for run in runs if not run.parent] == [["comparison.png", "results.csv"]] * 2


@pytest.mark.parametrize(
    ("uri", "exit_code"),
    [
        ("sqlite:///mlflow.db?password=s3cret", 0),
        ("http://127.0.0.1:{port}/?token=s3cret", 1),
        ("http://name:s3cret@x@127.0.0.1:{port}", 1),
        ("postgresql://127.0.0.1:{port}/mlflow?user=name&password=s3cret", 1),
        ("unknown://name:s3cret@127.0.0.1:{port}?token=s3cret", 1),
    ],
)
def test_tracking_credentials_are_not_printed(project, uri, exit_code):
    process = project.run(*COMPARE, "bias", exit_code=exit_code, MLFLOW_TRACKING_URI=uri.format(port=find_free_port()))
    assert "s3cret" not in process.stdout + process.stderr
    assert ("The results are kept" if exit_code else '"$MLFLOW_TRACKING_URI"') in process.stdout + process.stderr
