"""The base class of commands that read a saved model and tables of new data."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar

from pydantic import ConfigDict, Field

from recsys.errors import UserError
from recsys.persistence.model_directory import MANIFEST_NAME
from recsys.readers.options import ReaderOptions
from recsys.settings import Settings, parse_list
from recsys.utils.files import compute_checksum
from workflows.commands.base.command import Command
lazy from recsys.data.catalog import Catalog

# Comma-separated ids, the path of a table of ids, or a list from Python.
type IdsOption = str | tuple[str, ...] | None


class ModelOptions(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    model_dir: str | None = Field(None, description="The directory that Train or Update saved.")
    new_ratings: str | None = Field(
        None, description="A table of new ratings or events. For one user, it needs no user column."
    )
    new_users: str | None = Field(None, description="A table of users' attributes.")
    new_items: str | None = Field(None, description="A table of items' attributes.")


class ModelCommand(Command):
    uses_workspace = False
    # The options that may name an input file.
    file_options: ClassVar[tuple[str, ...]] = ("new_ratings", "new_users", "new_items")

    def list_input_files(self) -> Iterable[Path]:
        paths = filter(None, (_find_path(getattr(self, name)) for name in self.file_options))
        return [file for path in paths for file in (path, *sorted(path.glob("**/*"))) if file.is_file()]

    def describe_inputs(self) -> Any:
        return list(map(compute_checksum, [self.get_model_directory() / MANIFEST_NAME, *self.list_input_files()]))

    def get_model_directory(self) -> Path:
        if (name := self.get_settings(ModelOptions).model_dir) is None:
            raise UserError("`model_dir` is required. Name a directory that Train has saved.")
        return Path(name).expanduser()

    def get_table_arguments(self) -> dict[str, Any]:
        """Return the tables and the reader options, as keywords of the model's methods."""
        tables = self.get_settings(ModelOptions).model_dump(exclude={"model_dir"}, exclude_none=True)
        return tables | self.get_settings(ReaderOptions).model_dump(exclude_defaults=True)


def parse_ids(value: IdsOption, known: Catalog, allow_file: bool = False) -> Iterable[str] | Path | None:
    """A string is one id if `known` has it, else a file if one exists, else a list with CSV's quoting."""
    if not isinstance(value, str):
        return value
    if known.get_indices([value])[0] >= 0:
        return [value]
    if allow_file and (path := _find_path(value)):
        return path
    if allow_file and Path(value).suffix.lower() in (".csv", ".tsv", ".txt", ".parquet", ".xlsx"):
        return Path(value)  # the reader reports that it does not exist
    return parse_list(value)


def _find_path(value: object) -> Path | None:
    try:
        return path if isinstance(value, str) and (path := Path(value).expanduser()).exists() else None
    except OSError, RuntimeError:  # a list of ids may be longer than a file name, or start with ~
        return None
