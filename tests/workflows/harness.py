"""Run the commands as a user does: real processes, each in a separate working directory."""

import json
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from tempfile import NamedTemporaryFile
from types import SimpleNamespace
from urllib.parse import unquote

import pandas as pd
import psutil

from tests.workflows.fork_server import ForkedProcess

HARNESS_DIRECTORY = Path(__file__).parent
ROOT = HARNESS_DIRECTORY.parent.parent
TIMEOUT_SECONDS = 600  # only a hung process reaches it
DEMO_OPTIONS = ("--dataset", "demo", "--folds", "2")


def wait_until(condition, *live_processes):
    """Poll until the condition holds. The processes in `live_processes` must not exit first."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        for process in live_processes:
            assert process.popen.poll() is None, process.stderr
        assert time.monotonic() < deadline, f"timed out after {TIMEOUT_SECONDS} s"
        time.sleep(0.05)
    return result


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def send_request(port, path, body=None, content_type="application/json"):
    """Return the status and body of a response from loopback; status 0 if the connection fails."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_SECONDS)) as connection:
        try:
            text = body if isinstance(body, str | None) else json.dumps(body)
            connection.request("GET" if body is None else "POST", path, text, {"Content-Type": content_type})
            response = connection.getresponse()
        except ConnectionError:
            return 0, ""
        return response.status, response.read().decode()


def make_sweep_arguments(*shifts, out="out"):
    return "Sweep", *DEMO_OPTIONS, "--model", "toy.Shifted", "--grid", json.dumps({"shift": shifts}), "--out", out


class Process:
    """A program in a new session, so that all of its descendants can be listed."""

    def __init__(self, command_line, directory, environment, preload):
        self._files = NamedTemporaryFile("a+b"), NamedTemporaryFile("a+b")  # noqa: SIM115 - closed by `close`
        arguments = [str(Path(sys.executable).with_name(command_line[0])), *map(str, command_line[1:])]
        if preload:
            self.popen = ForkedProcess(arguments, directory, environment, [file.name for file in self._files])
        else:
            self.popen = subprocess.Popen(
                arguments,
                cwd=directory,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=self._files[0],
                stderr=self._files[1],
                start_new_session=True,
            )

    @property
    def stdout(self):
        return os.pread(self._files[0].fileno(), 1 << 24, 0).decode()

    @property
    def stderr(self):
        return os.pread(self._files[1].fileno(), 1 << 24, 0).decode()

    def list_session_processes(self):
        processes = []
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                if os.getsid(process.pid) == self.popen.pid and process.status() != psutil.STATUS_ZOMBIE:
                    processes.append(process)
        return processes

    def wait_for_exit(self, exit_code=0):
        """Wait for this exit code, and for every descendant to exit."""
        assert self.popen.wait(TIMEOUT_SECONDS) == exit_code, self.stdout + self.stderr
        wait_until(lambda: not self.list_session_processes())
        return self

    def close(self):
        for process in self.list_session_processes():
            with suppress(psutil.Error):
                process.send_signal(signal.SIGKILL)
        self.popen.wait()
        for file in self._files:
            file.close()


class Project:
    """A working directory, with toy.py in it."""

    def __init__(self, directory, store=None):
        self.directory, self.processes = directory, []
        if not directory.exists():
            directory.mkdir()
            shutil.copy(HARNESS_DIRECTORY / "toy.py", directory)
        if store:
            shutil.copy(store, directory / "mlflow.db")
        ignored_prefixes = ("MLFLOW_", "RECSYS_", "LUIGI_", "PYTHONDONTWRITEBYTECODE")
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith(ignored_prefixes)
        } | {
            # MLflow's servers look for uvicorn on PATH.
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")]),
            "PYTHONPATH": str(ROOT),
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "RECSYS_THREADS": "1",
            "no_proxy": "127.0.0.1",
        }

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.processes:
            process.close()

    def __truediv__(self, name):
        return self.directory / name

    def spawn(self, *arguments, preload=False, **variables):
        self.processes.append(Process(arguments, self.directory, self.environment | variables, preload))
        return self.processes[-1]

    def start(self, *arguments, fault=None, preload=True, **variables):
        """For `fault`, see faults.py. Pass `preload=False` where a library's import or exit matters."""
        module = "workflows"
        if fault:
            module, variables["FAULT"] = "tests.workflows.faults", fault
        return self.spawn("luigi", "--module", module, *arguments, preload=preload, **variables)

    def run(self, *arguments, exit_code=0, **options):
        process = self.start(*arguments, **options).wait_for_exit(exit_code)
        assert "Traceback" not in process.stderr, process.stderr
        return process

    def run_expecting_error(self, *arguments, **options):
        """Run a command that must fail with exactly one error message, and return the message."""
        process = self.run(*arguments, exit_code=1, **options)
        assert [line.startswith("Error: ") for line in process.stderr.splitlines()].count(True) == 1, process.stderr
        assert self.list_temp_files() == []
        return process.stderr.partition("Error: ")[2]

    def read_csv(self, name):
        return pd.read_csv(self / name, dtype={"user": str, "item": str})

    def list_stage_files(self):
        """Return (stage, file name, mtime) of each cached file, so a rewritten file is a new element."""
        return {
            (path.parent.name, path.name, path.stat().st_mtime_ns) for path in self.directory.glob("*/stages/*/*.npz")
        }

    def count_created_stages(self, *arguments, **options):
        """Run a command, and return the number of files that it wrote, by stage name."""
        before = self.list_stage_files()
        self.run(*arguments, **options)
        return Counter(stage for stage, *_ in self.list_stage_files() - before)

    def list_fit_shifts(self):
        """Return the `shift` of each started fit of the toy model."""
        log = self / "fits.log"
        return [float(line) for line in log.read_text().split()] if log.exists() else []

    def block_fits(self, shift):
        """Block the toy model's fits with this `shift` until the returned file is deleted."""
        (block_file := self / f"block-{shift:g}").touch()
        return block_file

    def list_temp_files(self):
        patterns = ("**/*.partial", "**/*-journal", "recsys-cache/commands/*", "recsys-cache/downloads/.*")
        return [path for pattern in patterns for path in self.directory.glob(pattern)]

    def query(self, sql, *values, store="mlflow.db"):
        with closing(sqlite3.connect(self / store, timeout=TIMEOUT_SECONDS)) as connection:
            return connection.execute(sql, values).fetchall()

    def list_runs(self, store="mlflow.db"):
        """Return the active MLflow runs, by SQL: importing MLflow would double the time of most tests."""
        runs = []
        sql = "SELECT run_uuid, name, status, artifact_uri FROM runs WHERE lifecycle_stage = 'active' ORDER BY name"
        for run_id, name, status, artifacts in self.query(sql, store=store):
            run_data = {
                table.removeprefix("latest_"): dict(
                    self.query(f"SELECT key, value FROM {table} WHERE run_uuid = ?", run_id, store=store)
                )
                for table in ("params", "latest_metrics", "tags")
            }
            files = sorted(path.name for path in Path(unquote(artifacts.removeprefix("file://"))).glob("*"))
            parent = run_data["tags"].get("mlflow.parentRunId")
            runs.append(SimpleNamespace(id=run_id, name=name, status=status, files=files, parent=parent, **run_data))
        return runs

    def get_sweep_outcome(self, store="mlflow.db"):
        """Return a sweep's results.csv and MLflow runs, without ids and times."""
        runs = self.list_runs(store)
        names = {run.id: run.name for run in runs}
        run_summaries = [(run.name, names.get(run.parent), run.status, run.metrics.get("rmse")) for run in runs]
        return (self / "out/results.csv").read_text(), run_summaries
