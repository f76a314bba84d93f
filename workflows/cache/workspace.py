"""A directory in the cache for the state of one run of a command, which its processes share.

Luigi restarts `run` after each dynamic dependency, possibly in a new process, so that state cannot be in memory.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self
from uuid import uuid4

from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict

from recsys.utils.environment import get_cache_directory, get_cache_lock
from recsys.utils.files import PARTIAL_SUFFIX, pending_temp_paths, write_text
from workflows.cache.keys import compute_digest

_LOCK_NAME = "running"
# The locks that show other processes that a workspace is in use, by creating process and path.
_held_locks: dict[tuple[int, Path], FileLock] = {}


class Workspace(BaseModel):
    model_config = ConfigDict(frozen=True)

    path: Path
    is_root: bool = True  # whether its command is the root task of the command line

    @classmethod
    def create(cls, is_root: bool = True) -> Self:
        """Create a workspace, and remove those of killed processes."""
        path = get_cache_directory().absolute() / "commands" / f"{uuid4().hex}{PARTIAL_SUFFIX}"
        with get_cache_lock("commands"):
            list_active_workspaces()
            path.mkdir(parents=True)
            _held_locks[os.getpid(), path] = lock = FileLock(path / _LOCK_NAME, thread_local=False)
            lock.acquire()
        return cls(path=path, is_root=is_root)

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        if lock := _held_locks.pop((os.getpid(), self.path), None):
            lock.release()

    def clear(self) -> None:
        """Remove the flags and values."""
        for path in set(self.path.glob("*")) - {self.path / _LOCK_NAME}:
            path.unlink(missing_ok=True)

    def try_set_flag(self, name: str) -> bool:
        """Set a flag, and return False if it was set already."""
        try:
            self._get_path("flag", name).touch(exist_ok=False)
        except FileExistsError:
            return False
        except OSError:
            pass  # a full disk must not suppress the message that reports it
        return True

    def is_flag_set(self, name: str) -> bool:
        return self._get_path("flag", name).exists()

    def get_value(self, group: str, name: str) -> str | None:
        path = self._get_path(group, name)
        return path.read_text(encoding="utf-8") if path.exists() else None

    def get_or_compute(self, group: str, name: str, compute: Callable[[], str]) -> str:
        """Return the first value that any process has stored under this name."""
        path = self._get_path(group, name)
        if not path.exists():
            value = compute()
            with get_cache_lock("scratch"):
                if not path.exists():
                    write_text(path, value)
        return path.read_text(encoding="utf-8")

    def _get_path(self, group: str, name: str) -> Path:
        return self.path / f"{group}-{compute_digest(name)}"


@contextmanager
def create_scratch_directory() -> Iterator[Path]:
    """Yield an empty directory on the cache's file system. After a kill, the next command removes it."""
    workspace = Workspace.create()
    pending_temp_paths.add(workspace.path)
    try:
        # Relative if the cache's path is: in a URI, a parent directory's name with % or ? would be misread.
        (directory := get_cache_directory() / "commands" / workspace.path.name / "scratch").mkdir()
        yield directory
    finally:
        workspace.remove()
        pending_temp_paths.discard(workspace.path)


def list_active_workspaces() -> list[Workspace]:
    """Return the workspaces in use, and remove the others. Hold the `commands` lock."""
    active = []
    for path in (get_cache_directory().absolute() / "commands").glob(f"*{PARTIAL_SUFFIX}/"):
        try:
            with suppress(FileNotFoundError), FileLock(path / _LOCK_NAME, timeout=0):
                shutil.rmtree(path, ignore_errors=True)
        except Timeout:
            active.append(Workspace(path=path))
    return active
