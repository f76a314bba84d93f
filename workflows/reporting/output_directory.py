"""Write result files, and record their checksums as the proof that a later run may replace them."""

import json
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import TypeAdapter

from recsys.errors import UserError
from recsys.utils.files import compute_checksum, reserve_temp_path, write_text
from workflows.reporting.signatures import has_output_signature

STATE_DIRECTORY = ".ghrs-recsys"

# The files that accompany each main file. When it is replaced, those that are not written again are obsolete.
_DEPENDENT_FILES = {
    "metrics.json": ("predictions.csv", "recommendations.csv", "users.csv", "graph-fold*.graphml"),
    "results.csv": ("comparison.png", "cold_start.png", "sweep.png", "winner.json"),
}

type Checksums = dict[str, list[str]]


class OutputDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._state_directory = path / STATE_DIRECTORY
        self._checksum_path = self._state_directory / "checksums.json"

    def check_replaceable(self, names: Iterable[str]) -> None:
        """Raise UserError if one of the named files may not be replaced."""
        with self._get_lock() if self._state_directory.exists() else nullcontext():
            self._check_files(names, self._read_checksums())

    def mark_pending(self, name: str) -> None:
        """Record that a run has started which will replace this file, so that the present one is outdated."""
        with self._get_lock():
            self._get_pending_path(name).touch()

    def is_pending(self, name: str) -> bool:
        return self._get_pending_path(name).exists()

    def publish(self, write_files: Callable[[Path], None]) -> None:
        """Call `write_files` with an empty directory, move its files here, and remove those that they supersede."""
        with self._get_lock(), reserve_temp_path(self._state_directory / "staging") as staging_directory:
            staging_directory.mkdir()
            write_files(staging_directory)
            new_checksums = {path.name: [compute_checksum(path)] for path in sorted(staging_directory.iterdir())}
            checksums = self._read_checksums()
            old_checksums = self._check_files(new_checksums, checksums)
            # Both versions are recorded first, so that a kill between two renames leaves no unrecorded file.
            checksums |= {name: new_checksums[name] + old_checksums.get(name, []) for name in new_checksums}
            write_text(self._checksum_path, json.dumps(checksums, indent=2) + "\n")
            for name in old_checksums:
                for path in (path for pattern in _DEPENDENT_FILES.get(name, ()) for path in self.path.glob(pattern)):
                    if path.name not in new_checksums and self._get_own_checksum(path, checksums):
                        path.unlink()
            for name in new_checksums:
                (staging_directory / name).replace(self.path / name)
                self._get_pending_path(name).unlink(missing_ok=True)

    def _check_files(self, names: Iterable[str], recorded: Checksums) -> Checksums:
        """Return the checksum of each named file that exists, or raise UserError if one may not be replaced."""
        paths = [self.path / name for name in names if (self.path / name).exists(follow_symlinks=False)]
        actual = {path: self._get_own_checksum(path, recorded) for path in paths}
        if conflicts := [str(path) for path, checksum in actual.items() if checksum is None]:
            raise UserError(
                f"`out={str(self.path)!r}` would replace {', '.join(conflicts)}, which ghrs-recsys did not write or "
                f"which changed afterwards. Move {'it' if len(conflicts) == 1 else 'them'}, or name another directory."
            )
        return {path.name: [checksum] for path, checksum in actual.items() if checksum}

    @staticmethod
    def _get_own_checksum(path: Path, recorded: Checksums) -> str | None:
        """Return the file's checksum if it is a recorded one."""
        checksum = compute_checksum(path) if path.is_file(follow_symlinks=False) else None
        return checksum if checksum in recorded.get(path.name, ()) else None

    def _read_checksums(self) -> Checksums:
        try:
            return TypeAdapter[Any](Checksums).validate_json(self._checksum_path.read_bytes())
        except FileNotFoundError, ValueError:
            return {path.name: [compute_checksum(path)] for path in self.path.iterdir() if has_output_signature(path)}

    def _get_pending_path(self, name: str) -> Path:
        return self._state_directory / f"{name}.pending"

    def _get_lock(self) -> FileLock:
        return FileLock(self._state_directory / "lock")
