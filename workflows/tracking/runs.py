"""Log results to MLflow. Logging a run again adds no duplicate, and updates it if its result has changed."""

import math
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

lazy from mlflow import MlflowClient
lazy from mlflow.entities import Metric, Param, RunTag

from recsys.utils.progress import track_progress
from workflows import process
from workflows.cache.keys import compute_digest
from workflows.cache.workspace import create_scratch_directory
from workflows.parameters import format_value
from workflows.tracking.lookup import find_runs
from workflows.tracking.session import connect_client, open_session
from workflows.tracking.store import KEY_TAG, RESULT_TAG, ROOT_TAG, STATE_TAG, LoggedRun

# The status of a parent whose children are incomplete. Unlike RUNNING, it stays true after a kill.
UNFINISHED = "SCHEDULED"

_UPDATE_TIME_TAG = "recsys.update_time"
_UPDATED_PARAM_PREFIX = "recsys.updated."
_DURATION_NAME = re.compile(r"^seconds_|fit_seconds$")
_MAX_TAG_LENGTH = 5000


@dataclass
class Run:
    """The expected content of an MLflow run.

    Attributes
    ----------
    key : str
        The run's identity in the store.
    curves : dict
        Metrics with one value per step, from step 1.
    files : callable, optional
        Writes the artifacts into a directory. It is called only if the run is new or outdated.
    attach : callable, optional
        Logs anything else inside the session, given the run's id.
    state : str
        For a run that grows, such as a sweep: a value that changes when its set of children does.
    """

    key: str
    name: str
    params: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    curves: dict[str, list[float]] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    files: Callable[[Path], None] | None = None
    attach: Callable[[str], None] | None = None
    children: list[Run] = field(default_factory=list)
    status: str = "FINISHED"
    state: str = "final"

    def iterate_tree(self, parent: Run | None = None) -> Iterator[tuple[Run, Run | None]]:
        """Yield this run and its descendants in pre-order, each with its parent."""
        yield self, parent
        for child in self.children:
            yield from child.iterate_tree(self)

    @cached_property
    def series(self) -> dict[str, dict[int, float]]:
        """The metrics and the curves, by legal MLflow name and ascending step."""
        points = [(name, 0, value) for name, value in self.metrics.items()]
        points += [(name, step, value) for name, curve in self.curves.items() for step, value in enumerate(curve, 1)]
        series: dict[str, dict[int, float]] = {}
        for name, step, value in points:
            series.setdefault(re.sub(r"[^\w. /-]", "_", name), {})[step] = float(value)
        return series

    @cached_property
    def result(self) -> dict[str, list[float]]:
        """The values of `series` without durations, which differ on every computation."""
        return {name: [*values.values()] for name, values in self.series.items() if not _DURATION_NAME.search(name)}

    @cached_property
    def result_digest(self) -> str:
        return compute_digest(self.result)


def log_run(root: Run) -> LoggedRun:
    """Create or update a run and its descendants. With a SQLite store, import MLflow only if one needs that."""
    with open_session():
        tree = list(root.iterate_tree())
        logged_runs = find_runs(root.key, [run.key for run, _ in tree])
        changed_keys = {run.key for run, _ in tree if _has_changed_result(run, logged_runs.get(run.key))}
        # A parent's artifacts also show its children's results.
        outdated = [
            (run, parent)
            for run, parent in tree
            if not _has_same_state(run, logged_runs.get(run.key))
            or any(descendant.key in changed_keys for descendant, _ in run.iterate_tree())
        ]
        if outdated:
            _RunWriter(root.key, logged_runs, changed_keys).write_runs(outdated)
        return logged_runs[root.key]


def _has_same_state(run: Run, logged: LoggedRun | None) -> bool:
    return logged is not None and (logged.status, logged.state) == (run.status, run.state)


def _has_changed_result(run: Run, logged: LoggedRun | None) -> bool:
    if logged is None or run.status == UNFINISHED:
        return False
    if logged.result_digest is not None:
        return logged.result_digest != run.result_digest
    # Another release may log other metrics, and sum in another order. MLflow stores no infinity.
    return any(
        not math.isclose(values[-1], logged.metrics[name], rel_tol=1e-9, abs_tol=1e-12)
        for name, values in run.result.items()
        if name in logged.metrics and math.isfinite(values[-1])
    )


class _RunWriter:
    """Writes a run's status last, so that the next command completes a run that a kill has interrupted."""

    def __init__(self, root_key: str, logged_runs: dict[str, LoggedRun], changed_keys: set[str]) -> None:
        self.client, self.experiment_id = connect_client()
        self.root_key, self.logged_runs, self.changed_keys = root_key, logged_runs, changed_keys
        self.existing_keys = set(logged_runs)

    def write_runs(self, runs: list[tuple[Run, Run | None]]) -> None:
        # A parent is opened first and finished last, so that a finished parent has all of its children.
        parents = [(run, parent) for run, parent in runs if run.children]
        leaves = [(run, parent) for run, parent in runs if not run.children]
        for run, parent in parents:
            with process.defer_signals():
                self.client.update_run(self._get_or_create(run, parent).run_id, UNFINISHED)
        for run, parent in track_progress(leaves + parents[::-1], "Logging to MLflow"):
            with create_scratch_directory() as artifact_directory:
                if run.files:
                    run.files(artifact_directory)
                with process.defer_signals():
                    self._write_run(run, self._get_or_create(run, parent), artifact_directory)

    def _get_or_create(self, run: Run, parent: Run | None) -> LoggedRun:
        if run.key not in self.logged_runs:
            tags = {KEY_TAG: run.key, ROOT_TAG: self.root_key, RESULT_TAG: run.result_digest}
            tags |= {"mlflow.parentRunId": self.logged_runs[parent.key].run_id} if parent else {}
            info = self.client.create_run(self.experiment_id, tags=tags, run_name=run.name).info
            self.logged_runs[run.key] = LoggedRun(
                info.run_id, self.experiment_id, info.status, None, run.result_digest, info.start_time
            )
        return self.logged_runs[run.key]

    def _write_run(self, run: Run, logged: LoggedRun, artifact_directory: Path) -> None:
        client, run_id = self.client, logged.run_id
        try:
            if run.key in self.changed_keys:
                self._start_update(run, logged)
            client.log_batch(run_id, *self._build_batch(run, logged), synchronous=True)
            if run.files:
                client.log_artifacts(run_id, str(artifact_directory))
            if run.attach:
                run.attach(run_id)
        except Exception:
            client.set_terminated(run_id, "KILLED")
            raise
        client.set_terminated(run_id, run.status)

    def _start_update(self, run: Run, logged: LoggedRun) -> None:
        """At each step, MLflow shows the value with the latest timestamp, whichever host's clock wrote it."""
        previous_time = int(self.client.get_run(logged.run_id).data.tags.get(_UPDATE_TIME_TAG, logged.start_time))
        update_time = max(time.time_ns() // 1_000_000, previous_time + 1)
        if not run.children:
            self.client.update_run(logged.run_id, "RUNNING")
        tags = [RunTag(_UPDATE_TIME_TAG, str(update_time)), RunTag(RESULT_TAG, run.result_digest)]
        self.client.log_batch(logged.run_id, tags=tags, synchronous=True)

    def _build_batch(self, run: Run, logged: LoggedRun) -> tuple[list[Metric], list[Param], list[RunTag]]:
        # MLflow drops a point that it already has with the same timestamp, so a retry repeats none.
        series, timestamp = run.series, logged.start_time
        params = {name: format_value(value) for name, value in run.params.items()}
        tags = run.tags | {STATE_TAG: run.state}
        if run.key in self.existing_keys:
            stored = self.client.get_run(logged.run_id).data
            if _UPDATE_TIME_TAG in stored.tags and run.status != UNFINISHED:
                timestamp = int(stored.tags[_UPDATE_TIME_TAG])
                series = series | {
                    name: _cover_stored_steps(self.client, logged.run_id, name, series.get(name, {}))
                    for name in stored.metrics
                }
                tags |= {
                    _UPDATED_PARAM_PREFIX + name: value
                    for name, value in params.items()
                    if stored.tags.get(_UPDATED_PARAM_PREFIX + name, stored.params.get(name, value)) != value
                }
            # Parameters are immutable, and these may name the same file by another path.
            params = {name: value for name, value in params.items() if name not in stored.params}
        return (
            [Metric(name, value, timestamp, step) for name, values in series.items() for step, value in values.items()],
            [Param(name, value) for name, value in params.items()],
            [RunTag(name, value[:_MAX_TAG_LENGTH]) for name, value in tags.items()],
        )


def _cover_stored_steps(client: MlflowClient, run_id: str, name: str, values: dict[int, float]) -> dict[int, float]:
    """MLflow deletes no point and reports the last step, so a shorter curve is padded, and a dropped metric is NaN."""
    stored_steps = [metric.step for metric in client.get_metric_history(run_id, name)]
    return dict.fromkeys(stored_steps, values[max(values)] if values else math.nan) | values
