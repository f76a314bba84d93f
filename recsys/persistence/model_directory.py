"""A fitted model as a directory: `model.json`, and the one `.npz` file that it names."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock
lazy import numpy as np

from recsys.errors import UserError
from recsys.persistence.bundle import DamagedFileError, read_bundle, read_metadata, write_bundle
from recsys.persistence.migrations import migrate_arrays, migrate_settings
from recsys.utils.files import PARTIAL_SUFFIX, write_text
from recsys.utils.version import VERSION
lazy from recsys.data.dataset import Dataset

FORMAT_VERSION = 2
MANIFEST_NAME = "model.json"
_PRODUCT = "ghrs-recsys"
_LEARNED_PREFIX = "learned/"
_ARRAY_FILE = re.compile(r"arrays-[0-9a-f]{8}\.npz")


# A dataclass evaluates its annotations, which would import numpy. An alias is evaluated on demand.
type _Dataset = Dataset
type _Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class SavedModel:
    name: str  # a registered name or an import path
    settings: dict[str, Any]
    seed: int
    data: _Dataset
    diagnostics: dict[str, Any]
    learned_arrays: _Arrays


def check_model_directory(directory: Path) -> str | None:
    """Raise UserError if saving would replace a foreign file. Return the name of the current model's array file."""
    path = directory / MANIFEST_NAME
    if directory.is_file():
        raise UserError(f"{directory} is a file. A model is saved as a directory, so choose another name.")
    if not path.exists(follow_symlinks=False):
        return None
    with suppress(FileNotFoundError, IsADirectoryError, ValueError, LookupError, TypeError):
        manifest = json.loads(path.read_bytes())
        if str(manifest["written_by"]).startswith(f"{_PRODUCT} "):
            return manifest["arrays"]
    raise UserError(f"{path} is not part of a saved model, so it is not replaced. Move it, or save elsewhere.")


def write_model(model: SavedModel, directory: Path) -> None:
    """Replacing the manifest is the one step that switches from an older model in the directory to this one."""
    check_model_directory(directory)
    # Unused values of user attributes are often personal, such as e-mail addresses. Filters need all item attributes.
    data_metadata, arrays = replace(model.data, users=model.data.users.clear_unused_values()).to_bundle()
    arrays |= {_LEARNED_PREFIX + name: array for name, array in model.learned_arrays.items()}
    array_path = directory / f"arrays-{uuid4().hex[:8]}.npz"
    manifest = {
        "format_version": FORMAT_VERSION,
        "written_by": f"{_PRODUCT} {VERSION}",
        "model": model.name,
        "settings": model.settings,
        "seed": model.seed,
        "dataset": model.data.name,
        "arrays": array_path.name,
    }
    metadata = {"data": data_metadata, "diagnostics": model.diagnostics, "manifest": manifest}
    with FileLock(directory / ".lock"):
        obsolete_paths = list(_find_own_array_files(directory))
        write_bundle(array_path, metadata, arrays)
        write_text(directory / MANIFEST_NAME, json.dumps(manifest, indent=2) + "\n")
        for path in obsolete_paths:
            path.unlink()


def _find_own_array_files(directory: Path) -> Iterator[Path]:
    """The current model's array file, and those of interrupted saves. A user's file may have a similar name."""
    current_name = check_model_directory(directory)
    for path in directory.iterdir():
        if not _ARRAY_FILE.fullmatch(path.name.removesuffix(PARTIAL_SUFFIX)):
            continue
        is_own = path.name == current_name or path.name.endswith(PARTIAL_SUFFIX)
        with suppress(OSError, DamagedFileError, LookupError, TypeError):
            is_own = is_own or read_metadata(path)["manifest"]["arrays"] == path.name
        if is_own:
            yield path


def read_model(directory: Path) -> SavedModel:
    """Call this under `report_damage`."""
    if not (directory / MANIFEST_NAME).is_file():
        raise UserError(f"{directory} holds no {MANIFEST_NAME}. Name a directory written by Train or by Model.save.")
    manifest, metadata, arrays = _read_model_files(directory)
    # The manifest has no checksum, so it is compared with the copy in the array file, where there is one.
    for key in ("model", "settings", "seed"):
        if manifest[key] != metadata.get("manifest", manifest)[key]:
            raise DamagedFileError(f"'{key}' in {MANIFEST_NAME} differs from the saved value")
    data = Dataset.from_bundle(metadata["data"], arrays)
    learned = {name.removeprefix(_LEARNED_PREFIX): arrays[name] for name in arrays if name.startswith(_LEARNED_PREFIX)}
    learned = migrate_arrays(manifest["format_version"], manifest["model"], metadata, learned)
    settings = migrate_settings(manifest["format_version"], manifest["model"], manifest["settings"], learned)
    return SavedModel(manifest["model"], settings, manifest["seed"], data, metadata["diagnostics"], learned)


@contextmanager
def report_damage(directory: Path) -> Iterator[None]:
    """Convert the errors of reading and restoring a damaged model to UserError."""
    try:
        yield
    except UserError:
        raise
    except (OSError, DamagedFileError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"The model in {directory} is damaged or unreadable ({type(error).__name__}: {error}). "
            "Copy the whole directory again, or train it again into a new directory."
        ) from None


def _read_model_files(directory: Path) -> tuple[dict[str, Any], dict[str, Any], dict[str, np.ndarray]]:
    """Return the manifest, metadata and arrays. It takes no lock, since `directory` may be read-only."""
    while True:
        content = (directory / MANIFEST_NAME).read_bytes()
        manifest = json.loads(content)
        if manifest["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"The model in {directory} has format {manifest['format_version']}, from a newer release; "
                f"this one reads up to format {FORMAT_VERSION}. Upgrade ghrs-recsys."
            )
        try:
            return manifest, *read_bundle(directory / Path(manifest["arrays"]).name)
        except OSError, DamagedFileError:
            # A concurrent save deletes the array file after it has replaced the manifest.
            if (directory / MANIFEST_NAME).read_bytes() == content:
                raise
