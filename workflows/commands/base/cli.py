"""Process set-up for `luigi --module workflows COMMAND`. None of it applies inside another pipeline."""

import atexit
import gc
import logging
import multiprocessing
import os
import signal
import sys
import traceback
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import TracebackType

import luigi
from luigi.cmdline_parser import CmdlineParser
from luigi.rpc import RPCError
from luigi.task_register import Register, TaskClassNotFoundException

from recsys.errors import UserError, make_unknown_name_error
from recsys.utils.credentials import redact_credentials
from recsys.utils.environment import get_thread_count
from workflows import process
from workflows.cache.workspace import Workspace
from workflows.commands.base.command import SUCCESS_FLAG, Command
from workflows.tasks.base import TASK_NAMESPACE, Task
from workflows.tracking import store
from workflows.tracking.environment import MLFLOW_DEFAULTS

logger = logging.getLogger(__name__)

_RETURN_CODES = ("missing_data", "task_failed", "already_running", "scheduling_error", "not_run", "unhandled_exception")


def configure_if_invoked(commands: Mapping[str, type[Command]]) -> None:
    """Call this at import: Luigi reads its exit codes before it creates a task."""
    if "luigi.cmdline" not in sys.modules:
        return
    arguments = CmdlineParser._build_parser().parse_known_args(sys.argv[1:])[0]
    root_name = arguments.root_task or ""
    is_own_task = root_name in commands or root_name.startswith(f"{TASK_NAMESPACE}.")
    if not is_own_task and (arguments.core_module != "workflows" or root_name in Register.task_names()):
        return
    Command.root_name = root_name
    _configure_luigi()
    _configure_logging()
    for name, value in MLFLOW_DEFAULTS.items():
        os.environ.setdefault(name, value)
    # Under forkserver, a task's process has neither the main process's signal handlers and modules nor its options.
    if sys.platform == "linux" and multiprocessing.get_start_method(allow_none=True) is None:
        multiprocessing.set_start_method("fork")
    _CommandLine(commands).install()
    if arguments.core_help:
        _print_summaries({root_name: commands[root_name]} if root_name in commands else commands)


def _configure_luigi() -> None:
    """Fill in what the user's Luigi configuration leaves unset."""
    config = luigi.configuration.get_config()
    is_remote = any(
        config.has_option("core", name)
        or config.has_option("core", f"default-{name.replace('_', '-')}")
        or any(argument.startswith(f"--{name.replace('_', '-')}") for argument in sys.argv)
        for name in ("scheduler_url", "scheduler_host", "scheduler_port")
    )
    defaults: dict[str, dict[str, int | str]] = {
        # Each target has its own lock, so Luigi's one lock per command line is not needed.
        "core": {"local_scheduler": not is_remote, "log_level": "ERROR", "no_lock": True},
        "retcode": dict.fromkeys(_RETURN_CODES, 1),
        "worker": {"keep_alive": is_remote, "wait_jitter": 1},
    }
    for section, options in defaults.items():
        for name, value in options.items():
            if not config.has_option(section, name):
                config.set(section, name, str(value))


def _configure_logging() -> None:
    """Progress goes to standard error, which leaves standard output to the result."""
    handler = logging.StreamHandler()
    for package_logger in map(logging.getLogger, ("recsys", "workflows")):
        package_logger.addHandler(handler)
        package_logger.setLevel(logging.INFO)
        package_logger.propagate = False
    # Matplotlib warns when it builds its font cache, or falls back to a temporary directory for it.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)


def _print_summaries(commands: Mapping[str, type[Command]]) -> None:
    """Luigi's `--help` lists only options."""
    luigi.interface.core.workers.always_in_help = True
    for name, command in commands.items():
        print(f"{name + ':':<18}{(command.__doc__ or '').partition('\n')[0]}")
    print()


class _CommandLine:
    """The handlers of Luigi's events, of signals and of the exit."""

    def __init__(self, commands: Mapping[str, type[Command]]) -> None:
        self.commands = commands
        self.root: Command | None = None

    def install(self) -> None:
        Command.event_handler(Command.SCHEDULING_EVENT)(self.start_command)
        Task.event_handler(luigi.Event.START)(lambda task: process.watch_parent_process())
        for event in (luigi.Event.FAILURE, luigi.Event.BROKEN_TASK):
            Task.event_handler(event)(lambda task, error: self.report_failure(error))
        Task.event_handler(luigi.Event.PROCESS_FAILURE)(self.report_process_failure)
        logging.getLogger("luigi-interface").addFilter(self.filter_luigi_record)
        if sys.excepthook is sys.__excepthook__:
            sys.excepthook = self.report_uncaught_error
        process.install_stop_handlers(self.report_stop)
        atexit.register(self.finish)
        # At its default rate, the collector takes a third of the time of importing torch and MLflow.
        gc.set_threshold(200_000, 50, 100)
        sys.path.append(str(Path.cwd()))  # for a user's own model
        # Work is parallel over our own threads, with which BLAS's would compete.
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
            os.environ.setdefault(name, "1")

    @property
    def workspace(self) -> Workspace | None:
        return self.root.active_workspace if self.root else None

    def start_command(self, command: Command) -> None:
        self.root = command
        with suppress(UserError):  # an invalid RECSYS_THREADS is reported where it is used
            thread_count = max(1, get_thread_count() // process.get_worker_count())
            os.environ["RECSYS_THREADS"] = os.environ.get("RECSYS_THREADS") or str(thread_count)

    def report_failure(self, error: BaseException) -> None:
        """Log the first failure, and make the worker start no more tasks."""
        if self.workspace is None or self.workspace.try_set_flag("failure"):
            uri, message = store.get_tracking_uri(), process.describe_error(error)
            if not isinstance(error, UserError | OSError | MemoryError | RPCError):
                logger.error(redact_credentials("".join(traceback.format_exception(error)), uri).rstrip())
            message = message if isinstance(error, UserError) else redact_credentials(message, uri)
            logger.error("Error: %s", self.root.format_message(message) if self.root else message)
        if callable(signal.getsignal(signal.SIGUSR1)):
            parent = multiprocessing.parent_process()
            is_forked_task = parent and parent.pid and process.get_worker_count() > 1
            os.kill(os.getppid() if is_forked_task else os.getpid(), signal.SIGUSR1)

    def report_process_failure(self, task: Task, message: str) -> None:
        self.report_failure(UserError(f"{message}. If memory ran out, run again with fewer `workers`."))

    def filter_luigi_record(self, record: logging.LogRecord) -> bool:
        """Drop Luigi's traceback for a failure that `report_failure` logs."""
        error = record.exc_info[1] if record.exc_info else None
        if isinstance(error, RPCError):
            self.report_failure(error)
            return False
        return error is None or "Worker %s failed" not in str(record.msg)

    def report_uncaught_error(
        self, error_class: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        if isinstance(error, TaskClassNotFoundException):
            name = str(error).removeprefix("No task ").partition(".")[0]
            logger.error("Error: %s", make_unknown_name_error("command", name, self.commands))
        else:
            sys.__excepthook__(error_class, error, trace)

    def report_stop(self) -> None:
        if self.workspace:
            self.workspace.remove()
        # The interrupted code may hold the logging lock or be inside a write to the buffered stream.
        os.write(2, b"\nStopped. Finished work is kept; run the same command to continue.\n")

    def finish(self) -> None:
        gc.freeze()  # avoids traversing every imported object at exit: 3 s with torch and MLflow
        if "triton" in sys.modules:
            # Its C++ code would report the frozen objects as leaks on descriptor 2, and has no switch for that.
            sys.stderr.flush()
            sys.stderr = os.fdopen(os.dup(2), "w", buffering=1)
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        if self.workspace is None:
            return
        has_succeeded = self.workspace.is_flag_set(SUCCESS_FLAG)
        self.workspace.remove()
        if has_succeeded and not luigi.interface.core().local_scheduler:
            # Luigi's exit code counts a task that another worker ran as one that was not run.
            sys.stdout.flush()
            os._exit(0)
