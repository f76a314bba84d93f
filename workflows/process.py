"""Signals and forks. Every write is atomic, so a process stops by removing its temporary files and exiting."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from types import FrameType
from typing import NoReturn

import luigi
from luigi.rpc import RPCError

from recsys.errors import UserError
from recsys.utils import files

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_deferred_signals: list[int] | None = None


def get_worker_count() -> int:
    """Return `--workers`, or its value in Luigi's configuration."""
    return max(1, luigi.interface.core().param_kwargs["workers"])


def import_modules(names: Iterable[str]) -> None:
    for name in names:
        import_module(name)


def prepare_forks(module_names: Iterable[str]) -> None:
    """Load once, in the main process, what each forked task would otherwise load."""
    import_modules(module_names)
    if "numba" in sys.modules:
        _load_numba_compiler()


@cache
def _load_numba_compiler() -> None:
    sys.modules["numba"].njit(lambda: None)()


def watch_parent_process() -> None:
    """In a task's own process, exit when the main process is killed."""
    if (parent := multiprocessing.parent_process()) is None:
        return
    gc.freeze()  # a collection would traverse, and so copy, every inherited object

    def wait_for_parent() -> None:
        parent.join()
        _exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()


def install_stop_handlers(on_stop: Callable[[], None]) -> None:
    """On Ctrl-C or SIGTERM, stop the child processes, call `on_stop` in the main process, and exit."""

    def handle(signal_number: int, frame: FrameType | None) -> None:
        is_main = multiprocessing.parent_process() is None
        # A child receives one Ctrl-C twice, from the terminal and from its parent.
        if _deferred_signals is not None and not (_deferred_signals and is_main):
            _deferred_signals.append(signal_number)
            return
        if is_main:
            for ignored_signal in _STOP_SIGNALS:
                signal.signal(ignored_signal, signal.SIG_IGN)
            _stop_children()
            on_stop()
        _exit(128 + signal_number)

    for signal_number in _STOP_SIGNALS:
        signal.signal(signal_number, handle)


@contextmanager
def defer_signals() -> Iterator[None]:
    """Delay one Ctrl-C or SIGTERM until the block ends, if `install_stop_handlers` was called."""
    global _deferred_signals
    _deferred_signals = []
    try:
        yield
    finally:
        pending_signals, _deferred_signals = _deferred_signals, None
        if pending_signals:
            signal.raise_signal(pending_signals[0])


def describe_error(error: BaseException) -> str:
    """Return a one-line message for a failure."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, RPCError):
        return f"{error}. Start luigid there, or omit the scheduler options."
    if isinstance(error, MemoryError):
        return "Out of memory. Use fewer `workers`, less data or a larger machine."
    if isinstance(error, BrokenPipeError):
        return "The program that reads the output has closed the pipe."
    if isinstance(error, OSError) and error.strerror:
        location = f" at {error.filename}" if error.filename else ""
        return f"{error.strerror}{location}. Check the path, its permissions and the free space, then run again."
    frames = traceback.extract_tb(error.__traceback__)[-1:]
    return f"{type(error).__name__}: {error}" + "".join(f" ({frame.filename}:{frame.lineno})" for frame in frames)


def _stop_children() -> None:
    children = multiprocessing.active_children()
    for child in children:
        child.terminate()
    for child in children:
        child.join(3)
        child.kill()


def _exit(exit_code: int) -> NoReturn:
    for path in list(files.pending_temp_paths):
        files.remove_temp_path(path)
    os._exit(exit_code)
