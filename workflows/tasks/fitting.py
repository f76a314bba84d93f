"""Fit a model on all rows."""

from typing import Any

from recsys.models.base import Recommender
from recsys.models.diagnostics import Diagnostics
from recsys.models.factory import make_model
from recsys.models.pipeline import StoredResult
from recsys.settings import Settings
from recsys.utils.formatting import format_count
from workflows.parameters import make_spec_parameter
from workflows.tasks.base import Stage
from workflows.tasks.code_version import get_code_version
from workflows.tasks.data import LoadDataset
from workflows.tasks.specs import DataSpec, ModelSpec


class FitSpec(Settings):
    data: DataSpec
    model: ModelSpec
    seed: int
    relevant: float | None


class FitModel(Stage):
    stage_name, title = "FitModel", "Fit"
    version = 2  # the key also identifies the model that Train logs
    spec: FitSpec = make_spec_parameter(FitSpec)

    @property
    def is_result(self) -> bool:
        return True

    def get_dependencies(self) -> dict[str, Stage]:
        return {"data": LoadDataset(data=self.spec.data)}

    def get_key_parts(self) -> Any:
        return {"model": self.spec.model.to_key(), "seed": self.spec.seed, "relevant": self.spec.relevant}

    def compute(self) -> StoredResult:
        model = self._create_model()
        model.fit(model.data)
        metadata = {"diagnostics": model.diagnostics.to_metadata(), "code_version": get_code_version()}
        size = format_count(len(model.data), "event" if model.data.is_implicit else "rating")
        return StoredResult(metadata, model.learned_arrays(), f"{self.spec.model.label} on {size}")

    def load_model(self) -> Recommender:
        model, (metadata, arrays) = self._create_model(), self.read_result()
        model.diagnostics = Diagnostics.from_metadata(metadata["diagnostics"])
        model.restore(arrays)
        return model

    def _create_model(self) -> Recommender:
        spec = self.spec
        model = make_model(spec.model.name, seed=spec.seed, checkpoint=self.checkpoint_path, **spec.model.settings)
        model.data = self.dependencies["data"].load().with_relevant(spec.relevant)
        return model
