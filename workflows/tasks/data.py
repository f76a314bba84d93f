"""Download, read and split a data set."""

import logging
from functools import lru_cache
from typing import Any

import luigi
lazy import numpy as np

from recsys.datasets.source import find_local_directory, get_download_directory
from recsys.errors import UserError
from recsys.models.pipeline import StoredResult
from recsys.utils.formatting import format_count
from workflows.parameters import make_spec_parameter
from workflows.tasks.base import TASK_NAMESPACE, Stage, Task
from workflows.tasks.specs import DataSpec, SplitSpec
lazy from recsys.data.dataset import Dataset
lazy from recsys.datasets.download import download_dataset
lazy from recsys.datasets.loading import load_dataset
lazy from recsys.evaluation.leakage import find_leaks, remove_leaks
lazy from recsys.splitting.folds import count_folds, make_fold, make_validation_fold

logger = logging.getLogger(__name__)


class DownloadDataset(Task):
    task_namespace = TASK_NAMESPACE
    dataset: Any = luigi.Parameter()

    def output(self) -> luigi.LocalTarget:
        return luigi.LocalTarget(find_local_directory(self.dataset) or get_download_directory(self.dataset))

    def run(self) -> None:
        logger.info("Downloading %s", self.dataset)
        download_dataset(self.dataset)


class LoadDataset(Stage):
    stage_name, title = "LoadDataset", "Data"
    data: DataSpec = make_spec_parameter(DataSpec)

    def get_key_parts(self) -> str:
        return self.data.fingerprint

    def list_libraries(self) -> tuple[str, ...]:
        return ("recsys.datasets.loading",)

    def compute(self) -> StoredResult:
        dataset = load_dataset(**self.data.source.model_dump())
        if self.data.source.compute_fingerprint() != self.data.fingerprint:
            raise UserError(f"{self.data.source.dataset} changed while it was being read. Run the command again.")
        metadata, arrays = dataset.to_bundle()
        metadata |= {"leaks": find_leaks(dataset), "is_implicit": dataset.is_implicit}
        return StoredResult(metadata, arrays, dataset.name)

    def load(self) -> Dataset:
        return Dataset.from_bundle(*self.read_result())

    def load_for_evaluation(self) -> Dataset:
        """Return the data set without the attributes that are aggregates of its ratings."""
        return _load_without_leaks(self)


class SplitFolds(Stage):
    """The training, test and, in a sweep, validation rows of each fold."""

    stage_name, title = "SplitFolds", "Split"
    split_spec: SplitSpec = make_spec_parameter(SplitSpec)

    def get_dependencies(self) -> dict[str, Stage]:
        return {"data": LoadDataset(data=self.split_spec.data)}

    def get_key_parts(self) -> Any:
        return self.split_spec.to_key()

    def compute(self) -> StoredResult:
        data, settings, share = self.dataset, self.split_spec.settings, self.split_spec.validation_share
        fold_count, notes = count_folds(data, settings), list(data.notes)
        packed_masks: dict[str, np.ndarray] = {}
        for index in range(fold_count):
            fold = make_fold(data, settings, index)
            masks = {"train": fold.train, "test": fold.test}
            if share:
                masks["train"], masks["validation"] = make_validation_fold(data, fold.train, settings, share)
            packed_masks |= {f"{role}{index}": np.packbits(mask) for role, mask in masks.items()}
            notes += settings.create_splitter().describe(data, fold)
        metadata = {
            "folds": fold_count,
            "dataset": data.name,
            "is_implicit": data.is_implicit,
            "notes": list(dict.fromkeys(notes)),
        }
        return StoredResult(metadata, packed_masks, format_count(fold_count, "fold"))

    @property
    def dataset(self) -> Dataset:
        return self.dependencies["data"].load_for_evaluation()

    def get_mask(self, role: str, fold_index: int) -> np.ndarray:
        return np.unpackbits(_read_masks(self)[f"{role}{fold_index}"], count=len(self.dataset)).astype(bool)

    def get_train(self, fold_index: int) -> Dataset:
        return _select_train(self, fold_index)


@lru_cache(maxsize=1)
def _load_without_leaks(stage: LoadDataset) -> Dataset:
    metadata, arrays = stage.read_result()
    return remove_leaks(Dataset.from_bundle(metadata, arrays), metadata["leaks"])


@lru_cache(maxsize=2)
def _read_masks(stage: SplitFolds) -> dict[str, np.ndarray]:
    return stage.read_arrays()


@lru_cache(maxsize=1)
def _select_train(stage: SplitFolds, fold_index: int) -> Dataset:
    return stage.dataset.subset(stage.get_mask("train", fold_index))
