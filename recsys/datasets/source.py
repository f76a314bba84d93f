"""The files of a data set. No slow library is imported here, so that a cached command stays fast."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import Field

from recsys.errors import UserError, make_unknown_name_error
from recsys.readers.options import ReaderOptions, is_unset
from recsys.readers.paths import list_parquet_parts, resolve_table_path
from recsys.settings import Settings, StringList
from recsys.utils.environment import get_cache_directory
from recsys.utils.files import compute_checksum

DEMO = "demo"
DEMO_EVENTS = "demo-events"
SYNTHETIC = (DEMO, DEMO_EVENTS)


class Release(NamedTuple):
    """A MovieLens release: its file names by option, and its number of ratings."""

    files: dict[str, str]
    rating_count: int


MOVIELENS = {
    "ml-100k": Release({"dataset": "u.data", "users": "u.user", "items": "u.item"}, 100_000),
    "ml-1m": Release({"dataset": "ratings.dat", "users": "users.dat", "items": "movies.dat"}, 1_000_209),
    "ml-latest-small": Release({"dataset": "ratings.csv", "items": "movies.csv"}, 100_836),
}


def get_download_directory(name: str) -> Path:
    return get_cache_directory() / "downloads" / name


def find_local_directory(name: str) -> Path | None:
    """Return the directory of a named data set, if it is on this machine."""
    root = os.environ.get("RECSYS_DATA_DIR")
    candidates = [Path(root).expanduser() / name] if root else []
    return next(filter(Path.is_dir, [*candidates, get_download_directory(name)]), None)


class _TablePaths(Settings):
    """A base class, so that these fields precede the reader's options in `--help`."""

    dataset: str = Field(
        "ml-100k",
        description="ml-100k, ml-1m, ml-latest-small, demo, demo-events, a MovieLens directory, "
        "or a table of ratings or events.",
    )
    users: str | None = Field(None, description="A table of user attributes, with a column of user ids.")
    items: str | None = Field(None, description="A table of item attributes, with a column of item ids.")
    test: str | None = Field(None, description="Train on all of the data set, and score this table.")


class DataSource(ReaderOptions, _TablePaths):
    """The files of a data set, and how to read them."""

    feedback: Literal["auto", "explicit", "implicit"] = Field(
        "auto",
        exclude_if=lambda value: value == "auto",
        description="explicit for ratings, implicit for events. On ratings, implicit makes each one a target event.",
    )
    target_events: StringList = Field(
        (), exclude_if=is_unset, description="Comma-separated event types that count as hits. By default all do."
    )
    allow_repeats: bool = Field(
        False,
        exclude_if=is_unset,
        description="Lists and test sets may include items for which the user already has a target event.",
    )
    min_interactions: int = Field(
        0,
        ge=0,
        exclude_if=is_unset,
        description="Remove users and items with fewer ratings or events, repeatedly, until none is left (k-core).",
    )

    def get_pending_download(self) -> str | None:
        """Return the data set that must be downloaded before the files can be read."""
        return self.dataset if self.dataset in MOVIELENS and find_local_directory(self.dataset) is None else None

    def get_name(self) -> str:
        return Path(os.path.normpath(Path(self.dataset).expanduser().absolute())).name

    def find_release(self) -> str | None:
        """Return the MovieLens release that `dataset` names, or whose layout its directory has."""
        if self.dataset in MOVIELENS:
            return self.dataset
        directory = self._get_directory()
        if self.dataset in (*SYNTHETIC, "") or not directory.is_dir():
            return None
        for name, release in MOVIELENS.items():
            if (directory / release.files["dataset"]).is_file():
                return name
        if list_parquet_parts(directory):
            return None
        contents = ", ".join(sorted(path.name for path in directory.iterdir())[:8]) or "nothing"
        raise UserError(
            f"{directory} is not a MovieLens directory (it has no u.data, ratings.dat or ratings.csv) or a directory "
            f"of Parquet files. Set `dataset` to the ratings file itself. The directory contains {contents}."
        )

    def resolve_paths(self) -> dict[str, Path]:
        """Return the paths to read by option: dataset, users, items and test. Synthetic data has none."""
        paths = {"users": self.users, "items": self.items, "test": self.test}
        return self._resolve_dataset_paths() | {
            option: resolve_table_path(path, option) for option, path in paths.items() if path
        }

    def list_files(self) -> list[Path]:
        return [file for path in self.resolve_paths().values() for file in list_parquet_parts(path) or [path]]

    def compute_fingerprint(self) -> str:
        """Return a hash of the files' contents and the options. MLflow stores it, so its keys must not change."""
        identity: dict[str, Any] = {
            "revision": self.revision,
            "name": self.get_name(),
            "user_column": self.user_column,
            "item_column": self.item_column,
            "rating_column": self.rating_column,
            "time_column": self.time_column,
            "date_format": self.date_format,
            "decimal": self.decimal,
            "encoding": self.encoding,
        }
        optional_keys = {
            "event_column": self.event_column,
            "weight_column": self.weight_column,
            "missing_values": self.missing_values,
            "sheet": self.sheet,
            "feedback": None if self.feedback == "auto" else self.feedback,
            "target_events": self.target_events,
            "allow_repeats": self.allow_repeats,
            "min_interactions": self.min_interactions,
        }
        identity |= {key: value for key, value in optional_keys.items() if not is_unset(value)}
        for option, path in self.resolve_paths().items():
            parts = {part.relative_to(path).as_posix(): compute_checksum(part) for part in list_parquet_parts(path)}
            identity[option] = [path.name, parts or compute_checksum(path)]
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()

    def _get_directory(self) -> Path:
        if self.dataset in MOVIELENS:
            return find_local_directory(self.dataset) or get_download_directory(self.dataset)
        return Path(self.dataset).expanduser()

    def _resolve_dataset_paths(self) -> dict[str, Path]:
        if self.dataset in SYNTHETIC:
            return {}
        if (release := self.find_release()) is None:
            path = Path(self.dataset)
            if not (self.dataset and path.exists()) and not path.suffix and len(path.parts) <= 1:
                error = make_unknown_name_error("data set", self.dataset, [*MOVIELENS, *SYNTHETIC])
                raise UserError(f"{error} Or give the path of a table of ratings or events.")
            return {"dataset": resolve_table_path(self.dataset, "dataset")}
        directory = self._get_directory()
        paths = {option: directory / name for option, name in MOVIELENS[release].files.items()}
        missing_names = [path.name for path in paths.values() if not path.is_file()]
        if missing_names and self.dataset in MOVIELENS:
            raise UserError(
                f"{directory} lacks {', '.join(missing_names)}. Unpack {release}.zip there again, "
                "or remove the directory to have it downloaded."
            )
        return {option: path for option, path in paths.items() if path.name not in missing_names}
