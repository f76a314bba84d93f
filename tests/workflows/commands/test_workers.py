"""`--workers 2`. sweep/test_resuming.py covers signals."""

from tests.workflows.harness import DEMO_OPTIONS, wait_until

THREAD_COUNT_MODEL = """
import os
from pathlib import Path

from threadpoolctl import threadpool_info

import toy
from recsys.utils.environment import get_thread_count


class Probe(toy.Shifted):
    def learn(self, train):
        blas_threads = max(pool["num_threads"] for pool in threadpool_info())
        Path(f"threads-{os.getpid()}").write_text(f"{get_thread_count()} {blas_threads}")
        super().learn(train)
"""


def test_threads_are_divided_among_workers(project):
    (project / "probe.py").write_text(THREAD_COUNT_MODEL)
    project.environment = {name: value for name, value in project.environment.items() if "THREADS" not in name}
    project.run(
        "Compare", *DEMO_OPTIONS, "--models", "probe.Probe", "--workers", 2, preload=False, PYTHON_CPU_COUNT="6"
    )
    assert [path.read_text() for path in project.directory.glob("threads-*")] == ["3 1"] * 2


def test_failed_stage_stops_scheduling(project):
    # Five folds fail in BuildGraph. A run that continued would count the agreements of all five.
    message = project.run_expecting_error("EvaluateGHRS", "--dataset", "demo", "--alpha", 1, "--workers", 2)
    assert "no edge" in message
    assert sum(stage == "CountAgreements" for stage, *_ in project.list_stage_files()) < 5
    assert project.list_runs() == []


def test_simultaneous_failures_of_one_model_are_reported(project):
    block_file = project.block_fits(1)
    (project / "fail-1").touch()
    # Each worker pauses between writing the failure's temporary file and renaming it.
    arguments = ("Compare", *DEMO_OPTIONS, "--models", "toy.Shifted(shift=1)", "--workers", 2)
    process = project.start(*arguments, fault="SLEEP 1 /failure-")
    wait_until(lambda: len(project.list_fit_shifts()) == 2, process)
    block_file.unlink()
    assert "toy.Shifted(shift=1.0): RuntimeError: injected failure" in process.wait_for_exit(1).stderr
