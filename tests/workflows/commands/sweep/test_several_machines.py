"""Separate worker processes under a real luigid and a real MLflow server."""

import shutil
import signal

from tests.workflows.harness import ROOT, find_free_port, make_sweep_arguments, send_request, wait_until


def test_second_worker_finishes_sweep_of_killed_worker(project, swept_project):
    scheduler_port, tracking_port = find_free_port(), find_free_port()
    # The shipped configuration, with a shorter worker timeout.
    config = (ROOT / "luigi.cfg").read_text().replace("worker_disconnect_delay = 30", "worker_disconnect_delay = 5")
    (project / "luigi.cfg").write_text(config + "[worker]\nwait_interval = 0.1\nwait_jitter = 0.1\n")
    shutil.move(project / "mlflow.db", project / "server.db")
    scheduler = project.spawn("luigid", "--address", "127.0.0.1", "--port", scheduler_port, "--state-path", "state")
    tracking = project.spawn(
        *("mlflow", "server", "--backend-store-uri", "sqlite:///server.db", "--port", tracking_port, "--workers", 1),
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
    )
    wait_until(lambda: send_request(scheduler_port, "/api/task_list")[0] == 200, scheduler)
    wait_until(lambda: send_request(tracking_port, "/health")[0] == 200, tracking)

    def start_worker():
        return project.start(
            *make_sweep_arguments(0, 0.5, 1),
            *("--scheduler-url", f"http://127.0.0.1:{scheduler_port}"),
            MLFLOW_TRACKING_URI=f"http://127.0.0.1:{tracking_port}",
        )

    block_files = [project.block_fits(shift) for shift in (0, 0.5, 1)]
    killed_worker, surviving_worker = start_worker(), start_worker()
    # Each worker is fitting a different point.
    wait_until(lambda: len(set(project.list_fit_shifts())) == 2, killed_worker, surviving_worker)
    killed_worker.popen.kill()
    killed_worker.wait_for_exit(-signal.SIGKILL)
    for block_file in block_files:
        block_file.unlink()

    assert f"http://127.0.0.1:{tracking_port}/#/experiments" in surviving_worker.wait_for_exit().stdout
    assert project.get_sweep_outcome("server.db") == swept_project.get_sweep_outcome()
    assert len(project.list_fit_shifts()) == len(swept_project.list_fit_shifts()) + 1
    assert len(list(project.directory.glob("mlartifacts/**/sweep.png"))) == 1
    assert not (project / "mlflow.db").exists()


def test_unreachable_scheduler_reports_error(project):
    (project / "luigi.cfg").write_text("[core]\nrpc-retry-attempts = 1\n")
    message = project.run_expecting_error(
        *make_sweep_arguments(0), "--scheduler-url", f"http://127.0.0.1:{find_free_port()}"
    )
    assert "Start luigid there" in message
