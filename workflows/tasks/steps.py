"""A model's steps as cached stages. `FoldStage` is the `StepContext` that reads results from the cache."""

import json
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, Self

from recsys.models.pipeline import Step, StoredResult, list_steps
from recsys.settings import Settings
from workflows.parameters import make_spec_parameter
from workflows.tasks.base import Stage
from workflows.tasks.data import SplitFolds
from workflows.tasks.specs import FoldSpec
lazy from recsys.data.catalog import Catalog
lazy from recsys.data.dataset import Dataset


class StepSpec(Settings):
    class_path: str
    settings_json: str

    @classmethod
    def from_step(cls, step: Step[Any]) -> Self:
        class_path = f"{type(step).__module__}:{type(step).__qualname__}"
        return cls(class_path=class_path, settings_json=step.settings.model_dump_json())

    def create_step(self) -> Step[Any]:
        step_class = resolve_name(self.class_path)
        return step_class(step_class.settings_type.model_validate_json(self.settings_json))


class FoldStage(Stage):
    """A stage that is fitted on one fold's training rows, and on no others."""

    fold: FoldSpec = make_spec_parameter(FoldSpec)

    @property
    def settings(self) -> Settings:
        """The settings from which `get_step_stage` takes those of a step."""
        raise NotImplementedError

    @property
    def priority(self) -> int:  # type: ignore[override]
        return -self.fold.index

    @property
    def log_label(self) -> str:
        return f"Fold {self.fold.index + 1}  {self.title}"

    @cached_property
    def split(self) -> SplitFolds:
        return SplitFolds(split_spec=self.fold.split_spec)

    @property
    def train(self) -> Dataset:
        return self.split.get_train(self.fold.index)

    @property
    def items(self) -> Catalog:
        return self.split.dataset.items

    @property
    def seed(self) -> int:
        return self.fold.split_spec.settings.seed

    def get_step_stage(self, step_class: type[Step[Any]]) -> RunStep:
        fold = self.fold if step_class.is_per_fold else FoldSpec(split_spec=self.fold.split_spec, index=0)
        return RunStep(fold=fold, step_spec=StepSpec.from_step(step_class(self.settings)))

    def get_result[T](self, step_class: type[Step[T]]) -> T:
        stage = self.get_step_stage(step_class)
        return stage.step.deserialize(*stage.read_result())

    def get_step_dependencies(self, step_classes: tuple[type[Step[Any]], ...]) -> dict[str, Stage]:
        return {"split": self.split} | {step.name: self.get_step_stage(step) for step in step_classes}

    def read_upstream_seconds(self) -> dict[str, float]:
        """Return the duration of each upstream step of this fold, whenever it ran."""
        seconds: dict[str, float] = {}
        for stage in self.dependencies.values():
            if isinstance(stage, RunStep) and stage.step.is_per_fold:
                seconds |= stage.read_seconds()
        return seconds

    def read_seconds(self) -> dict[str, float]:
        """Return `read_upstream_seconds`, and this stage's own duration."""
        name = self.title.lower().replace(" ", "_")
        return {name: self.read_metadata()["stage"]["seconds"]} | self.read_upstream_seconds()


class RunStep(FoldStage):
    step_spec: StepSpec = make_spec_parameter(StepSpec)

    @cached_property
    def step(self) -> Step[Any]:
        return self.step_spec.create_step()

    @property
    def stage_name(self) -> str:
        return self.step.name

    @property
    def title(self) -> str:
        return self.step.title

    @property
    def settings(self) -> Settings:
        return self.step.settings

    @property
    def is_result(self) -> bool:
        return self.step.is_reported

    @property
    def log_label(self) -> str:
        return super().log_label if self.step.is_per_fold else self.title

    def get_dependencies(self) -> dict[str, Stage]:
        if not self.step.is_per_fold:
            return {"data": self.split.dependencies["data"]}
        return self.get_step_dependencies(self.step.get_dependencies())

    def get_key_parts(self) -> Any:
        versions = [step.version for step in list_steps([type(self.step)])]
        return [self.fold.index, json.loads(self.step_spec.settings_json), [*versions, self.settings.revision]]

    def list_libraries(self) -> tuple[str, ...]:
        return self.step.libraries

    def compute(self) -> StoredResult:
        return self.step.serialize(self.step.compute(self), self)
