"""Atomic file writes and checksums."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

# Marks a temporary file or directory as this product's, so that it is safe to delete or overwrite.
PARTIAL_SUFFIX = ".recsys.partial"
# A signal handler that exits at once removes these first.
pending_temp_paths: set[Path] = set()


def remove_temp_path(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def reserve_temp_path(path: Path) -> Iterator[Path]:
    """Yield an unused temporary path beside `path`, and remove the file or directory there on exit.

    The name is fixed, so that a retry removes what a killed writer left. Writers that may race for one
    `path` must therefore hold a lock.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temp_path = path.with_name(path.name + PARTIAL_SUFFIX)
    pending_temp_paths.add(temp_path)
    try:
        remove_temp_path(temp_path)
        yield temp_path
    finally:
        remove_temp_path(temp_path)
        pending_temp_paths.discard(temp_path)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a file that becomes `path` when the block ends without an error."""
    with reserve_temp_path(path) as temp_path:
        with temp_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temp_path.replace(path)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())


def compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
