"""A stage: one Luigi task with one file, whose name is a digest of everything that its content depends on."""

import gc
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import luigi
lazy import numpy as np

from recsys.models.pipeline import StoredResult
from recsys.persistence.bundle import DamagedFileError, read_bundle, read_metadata, write_bundle
from recsys.utils.environment import get_cache_directory, get_cache_lock
from workflows import process
from workflows.cache.keys import CACHE_VERSION, compute_digest, get_stage_path

logger = logging.getLogger(__name__)

# Separates the internal tasks' names from those of a user's tasks.
TASK_NAMESPACE = "recsys"
_KEY_FORMAT = 1


class Task(luigi.Task):
    """The base class of all tasks in this package."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Task ids are global to a scheduler, which projects with different caches may share.
        self.task_id += compute_digest(str(get_cache_directory().absolute()))[:6]

    def list_libraries(self) -> tuple[str, ...]:
        """Return the slow imports of `run`."""
        return ()

    def deps(self) -> list[luigi.Task]:
        # Luigi first calls this in the main process, and only for incomplete tasks.
        if process.get_worker_count() > 1:
            process.prepare_forks(self.list_libraries())
        return super().deps()


class Stage(Task):
    """A cached computation.

    Attributes
    ----------
    stage_name : str
        Its directory in the cache, and part of its key.
    title : str
        Its name in the progress log.
    version : int
        Raise it when the same inputs start to give another output.
    """

    task_namespace = TASK_NAMESPACE
    stage_name: Any
    title: Any
    version: ClassVar[int] = 1

    def get_dependencies(self) -> dict[str, Stage]:
        return {}

    def get_key_parts(self) -> Any:
        """Return what the output depends on besides the dependencies, as JSON values."""
        return None

    def compute(self) -> StoredResult:
        raise NotImplementedError

    @property
    def is_result(self) -> bool:
        """Whether a command reports it. `Cache --clean` keeps other stages only while a result depends on them."""
        return False

    @property
    def log_label(self) -> str:
        return self.title

    @cached_property
    def dependencies(self) -> dict[str, Any]:
        return self.get_dependencies()

    def requires(self) -> dict[str, Stage]:
        return self.dependencies

    @cached_property
    def key(self) -> str:
        upstream_keys = [stage.key for stage in self.dependencies.values()]
        return compute_digest(self.stage_name, _KEY_FORMAT, self.version, self.get_key_parts(), upstream_keys)

    @property
    def path(self) -> Path:
        return get_stage_path(self.stage_name, self.key)

    @property
    def checkpoint_path(self) -> Path:
        return self.path.with_suffix(".checkpoint")

    def output(self) -> luigi.LocalTarget:
        return luigi.LocalTarget(self.path)

    def complete(self) -> bool:
        return self.path.exists()

    def run(self) -> None:
        if summary := self._compute_and_store():
            logger.info(summary)

    def build(self) -> None:
        """Compute this stage and its dependencies in this process, without the scheduler and without logging."""
        if not self.complete():
            for stage in self.dependencies.values():
                stage.build()
            self._compute_and_store()

    def read_metadata(self) -> dict[str, Any]:
        return self._read(read_metadata)

    def read_arrays(self) -> dict[str, np.ndarray]:
        return self.read_result()[1]

    def read_result(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Return the metadata and the arrays, from one read of the file."""
        return self._read(read_bundle)

    def _read[R](self, reader: Callable[[Path], R]) -> R:
        """Recompute a missing or damaged file. Luigi checks only that it exists, and not behind a complete stage."""
        with suppress(FileNotFoundError, DamagedFileError):
            return reader(self.path)
        if summary := self._compute_and_store():
            logger.info("%s; its cached file was missing or damaged", summary)
        return reader(self.path)

    def _compute_and_store(self) -> str | None:
        """Return a line for the progress log, or None if another process has stored the result."""
        process.import_modules(self.list_libraries())
        # A stage's keys share 4,096 lock files. A holder waits only for upstream stages, so there is no deadlock.
        with get_cache_lock(f"{self.stage_name}-{self.key[:3]}"):
            with suppress(FileNotFoundError, DamagedFileError):
                read_bundle(self.path)
                return None
            start_time = time.perf_counter()
            result = self.compute()
            seconds = time.perf_counter() - start_time
            record = {
                "format_version": CACHE_VERSION,
                "needs": [f"{stage.stage_name}/{stage.path.name}" for stage in self.dependencies.values()],
                "is_result": self.is_result,
                "seconds": seconds,
            }
            write_bundle(self.path, result.metadata | {"stage": record}, result.arrays)
        gc.collect(1)  # a command collects rarely, and a fit's garbage may hold large arrays
        return f"{self.log_label}: {result.summary} ({seconds:.1f} s)"
