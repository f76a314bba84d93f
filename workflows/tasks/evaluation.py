"""One model on all folds: its stages, and their combined results."""

import statistics
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from recsys.errors import UserError
from recsys.evaluation.settings import ScoringSettings
from recsys.settings import Settings
from recsys.utils.formatting import format_count
from workflows.cache.keys import compute_digest
from workflows.tasks.scoring import ScoreFold
from workflows.tasks.specs import FoldSpec, ModelSpec, SplitSpec


class EvaluationSpec(Settings):
    """Everything about an evaluation except the model. All models of one spec have identical folds."""

    split_spec: SplitSpec
    scoring: ScoringSettings
    dataset: str
    fold_count: int
    is_implicit: bool

    def create_evaluation(self, model: ModelSpec) -> Evaluation:
        model_class = model.model_class
        model_class.check_feedback(self.is_implicit)
        if not (self.supports_rating_metrics(model) or self.supports_list_metrics(model)):
            raise UserError(
                f"{model.name} predicts no ratings here, so only its lists can be scored. Set `ranking=True`."
            )
        return Evaluation(self, model)

    def supports_rating_metrics(self, model: ModelSpec) -> bool:
        return model.model_class.predicts_ratings and not self.is_implicit

    def supports_list_metrics(self, model: ModelSpec) -> bool:
        return model.model_class.ranks_catalog and self.scoring.ranking

    @property
    def title(self) -> str:
        split = self.split_spec.settings.split
        if self.split_spec.data.source.test:
            return f"{self.dataset}, given test file"
        return f"{self.dataset}, {format_count(self.fold_count, 'fold')}" + f", {split}" * (split != "kfold")

    @property
    def paper_dataset(self) -> str:
        """The data set's name if the protocol is that of the papers, so that their claims are comparable; else ""."""
        source = self.split_spec.data.source
        is_unchanged = not source.model_dump(exclude={"dataset"}, exclude_defaults=True).keys() & _PROTOCOL_OPTIONS
        is_comparable = is_unchanged and self.split_spec.settings.split == "kfold" and self.scoring.relevant is None
        return self.dataset if is_comparable and not self.is_implicit else ""

    @property
    def key(self) -> str:
        return compute_digest(self.split_spec.data.fingerprint, self.split_spec.to_key(), self.scoring.model_dump())

    def get_params(self) -> dict[str, Any]:
        """Return the MLflow parameters."""
        validation_share = self.split_spec.validation_share
        return {
            **self.split_spec.data.source.model_dump(exclude_none=True),
            **self.split_spec.settings.model_dump(),
            **({} if validation_share is None else {"validation_share": validation_share}),
            **self.scoring.model_dump(exclude_none=True),
            "dataset": self.dataset,
            "folds": self.fold_count,
            "data_fingerprint": self.split_spec.data.fingerprint,
        }


# The data options that change which rows are evaluated.
_PROTOCOL_OPTIONS = {"test", "min_interactions", "missing_values"}


@dataclass
class Evaluation:
    spec: EvaluationSpec
    model: ModelSpec

    @cached_property
    def stages(self) -> list[ScoreFold]:
        folds = [FoldSpec(split_spec=self.spec.split_spec, index=index) for index in range(self.spec.fold_count)]
        return [ScoreFold(fold=fold, model=self.model, scoring=self.spec.scoring) for fold in folds]

    @property
    def key(self) -> str:
        return compute_digest([stage.key for stage in self.stages])

    def is_complete(self) -> bool:
        return all(stage.complete() for stage in self.stages)

    @cached_property
    def fold_metadata(self) -> list[dict[str, Any]]:
        return [stage.read_metadata() for stage in self.stages]

    @cached_property
    def fold_values(self) -> list[dict[str, float]]:
        """Each fold's metrics, and the diagnostics of its fit, such as K."""
        return [
            metadata["values"]
            | metadata["metrics"]
            | {f"validation_{name}": value for name, value in metadata.get("validation", {}).items()}
            for metadata in self.fold_metadata
        ]

    def get_values(self, name: str) -> list[float]:
        """Return the value in each fold that has one."""
        return [values[name] for values in self.fold_values if name in values]

    @cached_property
    def means(self) -> dict[str, float]:
        names = dict.fromkeys(name for values in self.fold_values for name in values)
        return {name: statistics.fmean(self.get_values(name)) for name in names}

    @property
    def test_metrics(self) -> dict[str, float]:
        """`means` without diagnostics and validation metrics."""
        return {name: self.means[name] for metadata in self.fold_metadata for name in metadata["metrics"]}

    def compute_std(self, name: str) -> float:
        """Return the sample standard deviation over folds, or 0 for one fold."""
        values = self.get_values(name)
        return statistics.stdev(values) if len(values) > 1 else 0.0

    def get_params(self) -> dict[str, Any]:
        """Return the MLflow parameters, with `auto` replaced by its value where all folds selected the same."""
        settings = {
            name: self.get_values(name)[0] if value == "auto" and len(set(self.get_values(name))) == 1 else value
            for name, value in self.model.settings.items()
        }
        code_version = self.fold_metadata[0]["code_version"]
        return settings | self.spec.get_params() | {"model": self.model.name, "code_version": code_version}

    def get_notes(self) -> list[str]:
        """Return the notes of the fits, followed by those on the test rows."""
        notes = dict.fromkeys(note for metadata in self.fold_metadata for note in metadata["notes"])
        return [*notes, *self.describe_test_rows()]

    def describe_test_rows(self) -> list[str]:
        def get_total(name: str) -> int:
            return int(sum(self.get_values(name)))

        notes, noun = [], "events" if self.spec.is_implicit else "ratings"
        if get_total("new_user_ratings") or get_total("new_item_ratings"):
            notes.append(
                f"Of {get_total('test_ratings'):,} test {noun}, {get_total('new_user_ratings'):,} are by users and "
                f"{get_total('new_item_ratings'):,} of items that have none in training. They are scored too."
            )
        if repeat_count := get_total("repeated_test_events"):
            notes.append(
                f"Not scored: {format_count(repeat_count, 'test event')} whose user has a target event for the same "
                "item in training. `allow_repeats` includes them."
            )
        return notes
