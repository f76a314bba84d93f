"""A method as a graph of steps, which run in memory here and as cached Luigi stages in `workflows`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, NamedTuple, Protocol

lazy import numpy as np

from recsys.models.base import Model
from recsys.settings import Settings
lazy from recsys.data.catalog import Catalog
lazy from recsys.data.dataset import Dataset

# NamedTuple evaluates its annotations, which would import numpy. An alias is evaluated on demand.
type Arrays = Mapping[str, np.ndarray]


class StoredResult(NamedTuple):
    """A result in the form that the cache stores."""

    metadata: dict[str, Any]
    arrays: Arrays
    summary: str  # for the progress log


class StepContext(Protocol):
    """The inputs of a step."""

    @property
    def train(self) -> Dataset: ...

    @property
    def items(self) -> Catalog: ...

    @property
    def seed(self) -> int: ...

    def get_result[T](self, step_class: type[Step[T]]) -> T:
        """Return the result of a direct or indirect dependency."""


class Step[T](ABC):
    """One step of a fit, with a result of type `T`.

    Attributes
    ----------
    name : str
        Its name in cache paths and keys.
    title : str
        Its name in the progress log and in MLflow's timing metrics.
    version : int
        Raise it when the same inputs start to give another result.
    settings_type : type
        The settings that affect it or its dependencies. A change to any other setting reuses its cached result.
    dependencies : tuple of type
    libraries : tuple of str
        The slow imports of `compute`, which a command loads once before it forks.
    is_per_fold : bool
        False if it reads only `context.items`, so that all folds share its result.
    is_reported : bool
        Whether a command may report its result although no model depends on it, so that the cache must keep it.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    version: ClassVar[int] = 1
    settings_type: ClassVar[type[Settings]] = Settings
    dependencies: ClassVar[tuple[type[Step[Any]], ...]] = ()
    libraries: ClassVar[tuple[str, ...]] = ()
    is_per_fold: ClassVar[bool] = True
    is_reported: ClassVar[bool] = False

    def __init__(self, settings: Settings) -> None:
        self.settings: Any = self.settings_type.from_superset(settings)

    def get_dependencies(self) -> tuple[type[Step[Any]], ...]:
        """Return the `dependencies` that these settings need."""
        return self.dependencies

    @abstractmethod
    def compute(self, context: StepContext) -> T: ...

    @abstractmethod
    def serialize(self, result: T, context: StepContext) -> StoredResult: ...

    @abstractmethod
    def deserialize(self, metadata: dict[str, Any], arrays: dict[str, np.ndarray]) -> T: ...


def list_steps(step_classes: Iterable[type[Step[Any]]]) -> list[type[Step[Any]]]:
    """Return these steps and all that they depend on, each after its dependencies."""
    return list(dict.fromkeys(step for last in step_classes for step in [*list_steps(last.dependencies), last]))


class InMemoryContext:
    """Computes each step on first use."""

    def __init__(self, train: Dataset, settings: Settings, seed: int) -> None:
        self.train, self.items, self.settings, self.seed = train, train.items, settings, seed
        self._results: dict[type, Any] = {}

    def get_result[T](self, step_class: type[Step[T]]) -> T:
        if step_class not in self._results:
            self._results[step_class] = step_class(self.settings).compute(self)
        return self._results[step_class]


class PipelineModel(Model):
    """A model whose fit is a graph of steps, followed by `assemble`.

    Attributes
    ----------
    stage_name : str
        The name in cache paths and keys of the stage that assembles and scores it.
    final_steps : tuple of type
        The steps that `assemble` depends on directly.
    shared_step : type or None
        A slow step. A sweep runs the points that share its result in one task.
    """

    uses_popularity_fallback = True
    stage_name: ClassVar[str]
    final_steps: ClassVar[tuple[type[Step[Any]], ...]]
    shared_step: ClassVar[type[Step[Any]] | None] = None

    def learn(self, train: Dataset) -> None:
        self.assemble(train, InMemoryContext(train, self.settings, self.seed))

    @abstractmethod
    def assemble(self, train: Dataset, context: StepContext) -> None:
        """Set the parameters from the results of the steps. `self.data` is set already."""

    @classmethod
    def get_revisions(cls) -> list[int]:
        return super().get_revisions() + [step.version for step in list_steps(cls.final_steps)]
