"""List the cache, and remove the files that no result needs."""

import hashlib
import multiprocessing
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import Field

from recsys.datasets.source import MOVIELENS, get_download_directory
from recsys.errors import UserError
from recsys.models.factory import get_model_class
from recsys.models.pipeline import PipelineModel, list_steps
from recsys.models.registry import MODELS, get_peer_library
from recsys.persistence.bundle import DamagedFileError, read_metadata
from recsys.settings import Settings
from recsys.utils.environment import get_cache_directory, get_cache_lock
from recsys.utils.files import PARTIAL_SUFFIX
from recsys.utils.formatting import format_count
from workflows.cache.keys import CACHE_VERSION, DIGEST_GLOB, get_stage_directory
from workflows.cache.workspace import list_active_workspaces
from workflows.commands.base.command import RESULTS_DIRECTORY, Command
from workflows.commands.sweep.progress import list_unfinished_splits
from workflows.parameters import add_options
from workflows.reporting.console import format_table

# The stages that are not steps of a model.
_STAGE_NAMES = ("LoadDataset", "SplitFolds", "ScoreFold", "FitModel", "MeasureControls", "PlaceUsers", "RenderReport")


class CacheOptions(Settings):
    clean: bool = Field(False, description="Remove the files that no finished result needs.")


@add_options(CacheOptions)
class Cache(Command):
    """List the cache by stage."""

    def describe_inputs(self) -> Any:
        # Its input is the cache, which every other command changes, so it runs once in each tree of processes.
        return hashlib.sha256(multiprocessing.current_process().authkey).hexdigest()

    def execute(self) -> None:
        options = self.get_settings(CacheOptions)
        # This lock keeps new commands from starting while files are removed.
        with get_cache_lock("commands"):
            paths, unfinished_splits = _list_stage_files(), list_unfinished_splits()
            unneeded_paths = paths - _find_needed_files(paths, unfinished_splits)
            print(f"Cache in {get_cache_directory()}\n\n{_format_sizes(paths, unneeded_paths)}\n")
            if unfinished_splits:
                print("The files of an unfinished sweep count as needed, so that it can resume.")
            amount = f"{format_count(len(unneeded_paths), 'file')} ({_format_megabytes(unneeded_paths)} MB)"
            if not options.clean:
                message = f"`clean` removes the {amount} that no result needs."
                print(self.format_message(message) if unneeded_paths else "Every file is needed by a result.")
                return
            if any(workspace.path != self.workspace.path for workspace in list_active_workspaces()):
                raise UserError("Another command is using this cache, so nothing was removed. Retry when it ends.")
            for path in unneeded_paths:
                path.unlink()
            print(f"Removed {amount} that no result needs.")


def list_stage_names() -> list[str]:
    names = list(_STAGE_NAMES)
    for model_class in (get_model_class(name) for name in MODELS if not get_peer_library(name)):
        if issubclass(model_class, PipelineModel):
            names += [model_class.stage_name, *(step.name for step in list_steps(model_class.final_steps))]
    return names


def _list_stage_files() -> set[Path]:
    """Return only the files that a stage has named: the cache directory may also hold the user's."""
    return {
        path
        for stage_name in list_stage_names()
        for path in get_stage_directory(stage_name).glob(f"{DIGEST_GLOB}.*")
        if Path(path.name.removesuffix(PARTIAL_SUFFIX)).suffixes in ([".npz"], [".checkpoint"])
    }


def _find_needed_files(paths: set[Path], unfinished_splits: set[Path]) -> set[Path]:
    """Return the results, the stages on the splits of unfinished sweeps, and all of their dependencies."""
    dependencies, pending = {}, []
    for path in paths:
        with suppress(FileNotFoundError, DamagedFileError):
            if path.suffix == ".npz" and (record := read_metadata(path)["stage"])["format_version"] == CACHE_VERSION:
                dependencies[path] = {path.parent.parent / name for name in record["needs"]}
                if record["is_result"] or unfinished_splits & {path, *dependencies[path]}:
                    pending.append(path)
    # A checkpoint does not record its split.
    needed = {path for path in paths if unfinished_splits and path.suffix == ".checkpoint"}
    while pending:
        if (path := pending.pop()) in dependencies and path not in needed:
            needed.add(path)
            pending += dependencies[path]
    return needed


def _format_sizes(stage_paths: set[Path], unneeded_paths: set[Path]) -> str:
    groups = {
        directory.name: {path for path in stage_paths if path.parent == directory}
        for directory in sorted({path.parent for path in stage_paths})
    }
    results = (get_cache_directory() / RESULTS_DIRECTORY).glob(f"*-{DIGEST_GLOB}/**/*")
    downloads = (path for name in MOVIELENS for path in get_download_directory(name).rglob("*"))
    groups |= {"results": set(filter(Path.is_file, results)), "downloads": set(filter(Path.is_file, downloads))}
    rows = [
        [
            name,
            *(cell for subset in (paths, paths & unneeded_paths) for cell in (len(subset), _format_megabytes(subset))),
        ]
        for name, paths in groups.items()
    ]
    return format_table(["Stage", "Files", "MB", "Unneeded", "MB"], rows)


def _format_megabytes(paths: Iterable[Path]) -> str:
    return f"{sum(path.stat().st_size for path in paths if path.exists()) / 1e6:,.1f}"
