"""Fold new data into a saved model."""

from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import ConfigDict, Field

from recsys.errors import UserError
from recsys.models.factory import load_model
from recsys.models.recommender import Recommender
from recsys.models.registry import get_model_name
from recsys.persistence.model_directory import MANIFEST_NAME, check_model_directory
from recsys.readers.options import ReaderOptions
from recsys.utils.environment import create_cache_directory, get_cache_directory
from workflows.cache.completion import list_recording_tasks
from workflows.cache.keys import compute_digest
from workflows.commands.base.command import RESULTS_DIRECTORY
from workflows.commands.base.model_command import IdsOption, ModelCommand, ModelOptions, parse_ids
from workflows.commands.base.registration import RegistrationOptions, log_servable_model
from workflows.parameters import add_options
from workflows.tracking.runs import Run
lazy from workflows.tracking.models import compute_model_digest


class UpdateOptions(RegistrationOptions):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    remove_users: IdsOption = Field(
        None, description="Delete these users' rows and parameters: comma-separated ids, or a file of them."
    )
    out: str | None = Field(None, description="The directory to save the result in. It may be --model-dir.")


@add_options(ModelOptions, UpdateOptions, ReaderOptions)
class Update(ModelCommand):
    """Fold new ratings, events, users and items into a saved model, or remove users."""

    file_options = (*ModelCommand.file_options, "remove_users")

    def list_output_names(self) -> list[str]:
        return [MANIFEST_NAME]

    def execute(self) -> None:
        options, source, target = self.get_settings(UpdateOptions), self.get_model_directory(), self.output_directory
        if target is None:
            raise UserError("`out` is required. Name a new directory, or that of `model_dir` to replace the model.")
        if not any(getattr(self, name) for name in self.file_options):
            raise UserError(
                "There is nothing to update. Pass `new_ratings`, `new_users`, `new_items` or `remove_users`."
            )
        check_model_directory(target)
        if options.out is None:
            create_cache_directory(RESULTS_DIRECTORY)
        if target.resolve() == source.resolve() and source.is_dir():
            self._check_in_place_update(source)
            # Without it, the later of two concurrent updates would discard the earlier one.
            with FileLock(target / ".update.lock"):
                model = self._update(source, target, options)
        else:
            model = self._update(source, target, options)
        if options.registered_name:
            name = get_model_name(type(model))
            key = compute_digest("update", name, model.settings.model_dump(mode="json"), compute_model_digest(model))
            params = model.settings.model_dump() | {"model": name, "dataset": model.data.name, "seed": model.seed}
            log_servable_model(Run(key, f"update {name} on {model.data.name}", params), model, options.registered_name)

    def _check_in_place_update(self, directory: Path) -> None:
        """The task that saved the model would become incomplete, and replace the update, without end."""
        if self.is_root or not (manifest := directory / MANIFEST_NAME).is_file():
            return
        if names := list_recording_tasks(get_cache_directory() / RESULTS_DIRECTORY, manifest) - {self.task_family}:
            raise UserError(f"{directory} is the output of the task {min(names)}. Set `out` to another directory.")

    def _update(self, source: Path, target: Path, options: UpdateOptions) -> Recommender:
        model, notes = load_model(source), list[str]()
        removed_users: Any = parse_ids(options.remove_users, model.data.users, allow_file=True) or ()
        updated = model.update(remove_users=removed_users, notes=notes, **self.get_table_arguments())
        print(*map(self.format_message, notes), sep="\n")
        if updated.data is not model.data or target.resolve() != source.resolve():
            updated.save(target)
            print(f"Saved the model in {target}.", flush=True)
        return updated
