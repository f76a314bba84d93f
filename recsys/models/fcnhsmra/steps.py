"""FCNHSMRA_HRS's steps."""

from typing import Any

lazy import numpy as np

from recsys.models.fcnhsmra.settings import NeighborSettings, PartitionSettings
from recsys.models.pipeline import Step, StepContext, StoredResult
lazy from recsys.models.fcnhsmra.neighbors import Neighbors, find_training_neighbors
lazy from recsys.models.fcnhsmra.partition import Partition, find_partition, get_cluster_sizes


class FindPartition(Step["Partition"]):
    name, title = "FindPartition", "Fuzzy clusters"
    settings_type = PartitionSettings
    libraries = ("recsys.models.fcnhsmra.partition", "skfuzzy")

    def compute(self, context: StepContext) -> Partition:
        return find_partition(context.train, self.settings, context.seed)

    def serialize(self, result: Partition, context: StepContext) -> StoredResult:
        sizes = " + ".join(f"{size:,}" for size in get_cluster_sizes(result, context.train))
        return StoredResult(
            {}, result.to_state_dict(), f"{sizes} users, partition coefficient {result.coefficient:.2f}"
        )

    def deserialize(self, metadata: dict[str, Any], arrays: dict[str, np.ndarray]) -> Partition:
        return Partition.from_state_dict(arrays)


class FindNeighbors(Step["Neighbors"]):
    name, title = "FindNeighbors", "Neighbours"
    settings_type = NeighborSettings
    dependencies = (FindPartition,)
    libraries = ("recsys.models.fcnhsmra.neighbors",)

    def compute(self, context: StepContext) -> Neighbors:
        return find_training_neighbors(context.train, context.get_result(FindPartition), self.settings)

    def serialize(self, result: Neighbors, context: StepContext) -> StoredResult:
        return StoredResult({}, result.to_state_dict(), f"{len(result.indices):,} kept, by {self.settings.similarity}")

    def deserialize(self, metadata: dict[str, Any], arrays: dict[str, np.ndarray]) -> Neighbors:
        return Neighbors.from_state_dict(arrays)
