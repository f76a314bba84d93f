"""`winner.json`, which `Sweep` writes and `Train` reads."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from recsys.datasets.source import MOVIELENS, SYNTHETIC, DataSource
from recsys.errors import UserError
from recsys.settings import Settings
from workflows.parameters import format_keywords
from workflows.reporting.output_directory import OutputDirectory
from workflows.tasks.specs import ModelSpec

FILE_NAME = "winner.json"
_PATH_OPTIONS = ("dataset", "users", "items")


class BestTrial(Settings):
    """The field names are the file's keys. Format 1 lacks the last two."""

    model: str
    settings: dict[str, Any]
    options: dict[str, Any] = Field(default_factory=dict)  # for Train, with paths as they were given
    paths: dict[str, str] = Field(default_factory=dict)  # the absolute path of each option that is one
    fingerprint: str | None = None  # of the data, without any test table

    @classmethod
    def create(cls, model: ModelSpec, options: dict[str, Any], fingerprint: str | None) -> Self:
        paths = {name: str(path.absolute()) for name, path in _get_paths(options).items()}
        return cls(model=model.name, settings=model.settings, options=options, paths=paths, fingerprint=fingerprint)

    @classmethod
    def read(cls, directory: Path) -> Self:
        if OutputDirectory(directory).is_pending(FILE_NAME):
            raise UserError(
                f"The last sweep into {directory} has not finished. Run it again before you train its winner."
            )
        try:
            return cls.model_validate_json((directory / FILE_NAME).read_bytes())
        except OSError, ValueError:
            raise UserError(
                f"`sweep` must be the output directory of a finished Sweep, but {directory / FILE_NAME} is unreadable."
            ) from None

    def resolve_options(self, directory: Path, overrides: dict[str, Any]) -> tuple[dict[str, Any], str]:
        """Return the options with paths to the sweep's own files, and a warning if those cannot be confirmed.

        `directory` is the sweep's, and `overrides` are the caller's options, which the result omits. If their
        `dataset` is other data than the sweep's, there are no options.
        """
        candidates = self._list_candidates(directory)
        if (dataset := overrides.get("dataset")) is not None:
            candidates = [options | {"dataset": dataset} for options in candidates]
        confirmed = next(filter(self._has_same_content, candidates), None)
        is_other_data = confirmed is None and dataset is not None and not self._is_recorded_path(dataset)
        options = {name: value for name, value in (confirmed or candidates[0]).items() if name not in overrides}
        if is_other_data:
            warning = f"Warning: {dataset} is not the sweep's data, so these are not used: {format_keywords(options)}"
            return {}, warning if options else ""
        if confirmed:
            return options, ""
        if self.fingerprint is None:
            paths = [str(path.absolute()) for path in _get_paths(options).values() if not path.is_absolute()]
            warning = f"Warning: the sweep has no record of its files. Check that they are {', '.join(paths)}."
            return options, warning if paths else ""
        for name, path in _get_paths(options).items():
            if not path.exists():
                raise UserError(f"The sweep's file {path} no longer exists. Give its present path as `{name}`.")
        names = ", ".join(map(str, _get_paths(options | overrides).values())) or options.get("dataset", dataset)
        return options, f"Warning: the data has changed since the sweep ({names}). Training on its current content."

    def _list_candidates(self, directory: Path) -> list[dict[str, Any]]:
        """Return the options with the recorded paths, then with the paths that they may have in a moved project."""
        absolute_directory = directory.resolve()
        moved_options = [
            self.options | {name: str(root / path) for name, path in _get_paths(self.options).items()}
            for root in (Path.cwd(), absolute_directory, *absolute_directory.parents)
        ]
        return [self.options | self.paths, *moved_options]

    def _has_same_content(self, options: dict[str, Any]) -> bool:
        if self.fingerprint is None:
            return False
        with suppress(UserError, OSError):  # a missing file
            values = {name: value for name, value in options.items() if name in DataSource.model_fields}
            source = DataSource.from_options(**values)
            if source.get_pending_download():  # a published release does not change
                return source.dataset == self.options["dataset"]
            return source.compute_fingerprint() == self.fingerprint
        return False

    def _is_recorded_path(self, dataset: str) -> bool:
        """Whether `dataset` is the sweep's file, or has its relative path after the project was moved."""
        original = self.options.get("dataset", "")
        recorded = Path(self.paths.get("dataset", original)).expanduser()
        return Path(dataset).expanduser().resolve() == (recorded if recorded.exists() else Path(original)).resolve()


def _get_paths(options: dict[str, Any]) -> dict[str, Path]:
    names = [name for name in _PATH_OPTIONS if options.get(name)]
    is_named = options.get("dataset") in (*MOVIELENS, *SYNTHETIC)
    return {name: Path(options[name]).expanduser() for name in names if not (name == "dataset" and is_named)}
