"""The files behind a table's path. No slow library is imported here."""

import os
from pathlib import Path

from recsys.errors import UserError


def resolve_table_path(table_path: str | Path, option: str) -> Path:
    """Return the readable file or Parquet directory that is the value of `option`."""
    path = Path(table_path).expanduser()
    parts = list_parquet_parts(path)
    if not (parts or path.is_file()):
        problem = "is a directory, and not one of Parquet files" if path.is_dir() else "does not exist"
        raise UserError(f"{path.absolute()} {problem}. Check `{option}`.")
    for file in parts or [path]:
        if not os.access(file, os.R_OK):
            raise UserError(f"{file.absolute()} cannot be read. Check its permissions.")
    return path


def list_parquet_parts(directory: Path) -> list[Path]:
    """Return the part files of a directory as Spark, Dask and Arrow write it, or none for any other path."""
    parts = []
    for parent, subdirectories, file_names in directory.walk():
        subdirectories[:] = [name for name in subdirectories if "=" in name]  # partitions, as in year=2024
        parts += [parent / name for name in file_names if name.endswith(".parquet") and name[0] not in "_."]
    return sorted(parts)
