"""The base class of the tasks that users run or require."""

import atexit
import logging
import os
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar
from uuid import uuid4

import luigi
from luigi.freezing import recursively_unfreeze
from pydantic import Field

from recsys.errors import UserError
from recsys.persistence.model_directory import MANIFEST_NAME, check_model_directory
from recsys.settings import Settings
from recsys.utils.environment import create_cache_directory, get_cache_directory
from recsys.utils.version import VERSION
from workflows.cache.completion import matches_completion_record, write_completion_record
from workflows.cache.keys import CACHE_VERSION, compute_digest
from workflows.cache.workspace import Workspace
from workflows.parameters import convert_keywords_to_flags
from workflows.reporting.output_directory import OutputDirectory
from workflows.tasks.base import Task

logger = logging.getLogger(__name__)

RESULTS_DIRECTORY = "results"
SUCCESS_FLAG = "success"

# Yields dynamic dependencies. Luigi runs the incomplete ones, and then calls `run` again from its start.
type TaskGenerator[R] = Generator[Any, Any, R]


class OutputOptions(Settings):
    out: str | None = Field(None, description="Also write the results into this directory.")


class Command(Task):
    """A task that a user runs or requires. A subclass implements `execute`.

    As a dependency, it is complete while its inputs and output files are those of its last run. As the root task of
    Luigi's command line, it always runs, so that it prints its result.
    """

    uses_workspace: ClassVar[bool] = True
    # The command that Luigi's command line names. A user's subclass is an ordinary task, also as the root.
    root_name: ClassVar[str | None] = None
    # Triggered in the main process when Luigi schedules the root task.
    SCHEDULING_EVENT = "recsys.command.scheduling"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.is_root = self.task_family == Command.root_name
        # Relative paths in the parameters depend on the working directory.
        self.task_id += uuid4().hex[:8] if self.is_root else compute_digest(str(Path.cwd()))[:6]
        self._first_id = self.task_id
        self.active_workspace: Workspace | None = None
        self._workspaces: list[Workspace] = []  # one for each time that Luigi has scheduled this instance
        self._scheduling_pid: int | None = None
        self._has_succeeded = False

    def execute(self) -> TaskGenerator[None] | None:
        raise NotImplementedError

    def list_output_names(self) -> list[str]:
        """Return the names of the files that `output` offers, without reading the data."""
        return []

    def list_input_files(self) -> Iterable[Path]:
        return []

    def describe_inputs(self) -> Any:
        """Return JSON values that change when an input file or a model's code does."""
        return None

    def output(self) -> dict[str, luigi.LocalTarget]:
        """Return the output files by name. Without `out`, they are in the cache."""
        directory = self.output_directory
        return {name: luigi.LocalTarget(directory / name) for name in self.list_output_names()} if directory else {}

    def complete(self) -> bool:
        if self.is_root:
            return self._has_succeeded
        # Luigi checks this before it schedules the task, so the state of an earlier run ends here.
        self.active_workspace = None
        # The errors are those of an input that an upstream task has yet to write, or of an invalid option.
        with suppress(OSError, ValueError):
            if matches_completion_record(self._record_path, self._compute_input_digest(), self._list_output_paths()):
                return True
        with suppress(OSError):
            # luigid ignores a task that it saw finish in the last 10 seconds, so a rerun needs an id of its own.
            self.task_id = self._first_id + compute_digest(self._record_path.stat().st_mtime_ns)[:6]
        return False

    def deps(self) -> list[luigi.Task]:
        if self.is_root:
            self.trigger_event(self.SCHEDULING_EVENT, self)
        self._activate_workspace()
        return super().deps()

    @property
    def workspace(self) -> Workspace:
        """The state of the current run. It is created in the main process, when Luigi schedules the task."""
        assert self.active_workspace is not None
        return self.active_workspace

    def run(self) -> TaskGenerator[None]:
        self._activate_workspace()
        yield from self.execute() or ()
        self._has_succeeded = True
        if not self.is_root:
            write_completion_record(self._record_path, self._compute_input_digest(), self._list_output_paths())
            while self._workspaces:
                self._workspaces.pop().remove()
            self.active_workspace = None
        elif self.active_workspace:
            self.active_workspace.try_set_flag(SUCCESS_FLAG)

    def on_failure(self, exception: BaseException) -> str:
        if self.active_workspace and not self.is_root:
            self.active_workspace.clear()  # so that a retry by Luigi also retries the failed evaluations
        return super().on_failure(exception)

    def get_settings[S: Settings](self, settings_class: type[S]) -> S:
        """Return the validated options of one settings class."""
        names = settings_class.model_fields
        return settings_class.from_options(**{name: recursively_unfreeze(getattr(self, name)) for name in names})

    @property
    def output_directory(self) -> Path | None:
        """`out`; else a directory in the cache, unless the command is the root task and only prints."""
        if name := getattr(self, "out", None):
            return Path(name).expanduser()
        return None if self.is_root else self._record_path.with_suffix("")

    def is_output_name(self, name: str) -> bool:
        """Whether the command may write a file of this name."""
        return name in self.list_output_names()

    def prepare_output_directory(self) -> None:
        """Check and create the output directory, so that a conflict or an invalid path is reported before the work."""
        if (directory := self.output_directory) is None:
            return
        if directory.is_file():
            raise UserError(f"`out` must be a directory, but {directory} is a file.")
        input_paths = list(self.list_input_files())
        if not self.is_root:
            create_cache_directory(RESULTS_DIRECTORY)
        directory.mkdir(parents=True, exist_ok=True)
        output_paths = [
            path for path in sorted(directory.iterdir()) if self.is_output_name(path.name) and path.exists()
        ]
        for path in input_paths:
            if any(map(path.samefile, output_paths)):
                raise UserError(f"`out={str(directory)!r}` would overwrite your input file {path}. Choose another.")
        OutputDirectory(directory).check_replaceable(path.name for path in output_paths)

    def publish_files(self, write_files: Callable[[Path], None]) -> None:
        if self.output_directory:
            OutputDirectory(self.output_directory).publish(write_files)
            print(f"Files: {self.output_directory}", flush=True)

    def format_message(self, text: str) -> str:
        """Write the options in a message as flags for the command line, and as keywords for a Python caller."""
        return convert_keywords_to_flags(text, {"workers", *self.param_kwargs}) if self.is_root else text

    def log_once(self, flag: str, message: str, level: int = logging.INFO) -> None:
        """Log a message once per run, although Luigi restarts `run`."""
        if message and self.workspace.try_set_flag(flag):
            logger.log(level, self.format_message(message))

    def _activate_workspace(self) -> None:
        if not self.uses_workspace or (self.active_workspace and self.active_workspace.path.exists()):
            return
        # Any task may call `complete` after this one was scheduled. A task's process then continues the scheduled run:
        # with a new workspace at each restart of `run`, it would retry a failed evaluation without end.
        if not self._workspaces or self._scheduling_pid == os.getpid():
            self._workspaces.append(Workspace.create(self.is_root))
            self._scheduling_pid = os.getpid()
            if not self.is_root:  # the command line's exit handler reads that of the root task first
                atexit.register(self._workspaces[-1].remove)
        self.active_workspace = self._workspaces[-1]

    @cached_property
    def _record_name(self) -> str:
        return f"{self.task_family}-{compute_digest(self.to_str_params(only_significant=True), str(Path.cwd()))}.json"

    @property
    def _record_path(self) -> Path:
        return get_cache_directory() / RESULTS_DIRECTORY / self._record_name

    def _compute_input_digest(self) -> str:
        return compute_digest(VERSION, CACHE_VERSION, self.describe_inputs())

    def _list_output_paths(self) -> list[Path]:
        paths = [Path(target.path) for target in self.output().values()]
        manifests = [path for path in paths if path.name == MANIFEST_NAME]
        return [*paths, *(path.with_name(check_model_directory(path.parent) or path.name) for path in manifests)]
