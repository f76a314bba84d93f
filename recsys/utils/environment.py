"""The cache directory and the thread count, from environment variables."""

import os
from contextlib import suppress
from pathlib import Path

lazy from filelock import FileLock

from recsys.errors import UserError


def get_cache_directory() -> Path:
    """Return the directory of downloads and stage results."""
    return Path(os.environ.get("RECSYS_CACHE_DIR") or "recsys-cache")


def create_cache_directory(name: str) -> Path:
    """Create and return the subdirectory `name` of the cache."""
    root = get_cache_directory()
    # An existing root may hold the user's files, which a .gitignore would hide.
    with suppress(FileExistsError):
        root.mkdir(parents=True)
        (root / ".gitignore").write_text("*\n")
    (root / name).mkdir(exist_ok=True)
    return root / name


def get_cache_lock(name: str) -> FileLock:
    """Return a file lock. The operating system releases it when its process exits."""
    return FileLock(create_cache_directory("locks") / name)


def get_thread_count() -> int:
    """Return `RECSYS_THREADS`, or else the number of cores that this process may use."""
    if configured := os.environ.get("RECSYS_THREADS"):
        if not configured.strip().isdecimal():
            raise UserError(f"RECSYS_THREADS must be an integer >= 1 or unset, got '{configured}'.")
        return max(1, int(configured))
    return os.process_cpu_count() or 1
