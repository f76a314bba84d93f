"""GHRS's steps 1 to 5, from ratings and attributes to cluster centers."""

from typing import Any

lazy import numpy as np

from recsys.models.ghrs.settings import (
    AgreementSettings,
    AutoencoderSettings,
    ClusterSettings,
    FeatureSettings,
    GHRSSettings,
    GraphSettings,
    ScanSettings,
)
from recsys.models.pipeline import InMemoryContext, Step, StepContext, StoredResult
lazy from recsys.data.dataset import Dataset
lazy from recsys.models.ghrs.autoencoder import train_autoencoder
lazy from recsys.models.ghrs.cluster_ratings import find_similar_items
lazy from recsys.models.ghrs.clustering import ClusterScan, find_centers, scan_clusters
lazy from recsys.models.ghrs.encoder import compute_code
lazy from recsys.models.ghrs.features import GraphFeatures, build_encoder_input, compute_graph_features
lazy from recsys.models.ghrs.graph import Agreements, Graph, build_graph, count_agreements
lazy from recsys.models.ghrs.user_clustering import UserClustering, UserEncoding

_CLUSTERING_LIBRARIES = ("recsys.models.ghrs.clustering", "sklearn.cluster")


class CountAgreements(Step["Agreements"]):
    name, title = "CountAgreements", "Agreements"
    settings_type = AgreementSettings
    libraries = ("recsys.models.ghrs.graph",)

    def compute(self, context: StepContext) -> Agreements:
        return count_agreements(context.train, self.settings)

    def serialize(self, result: Agreements, context: StepContext) -> StoredResult:
        return StoredResult({}, result.to_state_dict(), f"{result.pair_counts[1]:,} pairs of users agree on an item")

    def deserialize(self, metadata: dict[str, Any], arrays: dict[str, np.ndarray]) -> Agreements:
        return Agreements.from_state_dict(arrays)


class BuildGraph(Step["Graph"]):
    name, title = "BuildGraph", "Graph"
    settings_type = GraphSettings
    dependencies = (CountAgreements,)

    def compute(self, context: StepContext) -> Graph:
        return build_graph(context.train, context.get_result(CountAgreements), self.settings)

    def serialize(self, result: Graph, context: StepContext) -> StoredResult:
        arrays = {"starts": result.adjacency.indptr, "neighbors": result.adjacency.indices}
        return StoredResult({"alpha": result.alpha}, arrays, f"{result.edge_count:,} edges at alpha {result.alpha:g}")

    def deserialize(self, metadata: dict[str, Any], arrays: dict[str, np.ndarray]) -> Graph:
        return Graph.from_csr(arrays["starts"], arrays["neighbors"], metadata["alpha"])


class ExtractFeatures(Step["GraphFeatures"]):
    name, title = "ExtractFeatures", "Features"
    version = 3
    settings_type = FeatureSettings
    dependencies = (BuildGraph,)
    libraries = ("recsys.models.ghrs.features",)

    def compute(self, context: StepContext) -> GraphFeatures:
        return compute_graph_features(context.get_result(BuildGraph), self.settings, context.seed)

    def serialize(self, result: GraphFeatures, context: StepContext) -> StoredResult:
        metadata = {"sampled": result.sampled, "alpha": result.alpha, "edges": result.edge_count}
        summary = f"{result.values.shape[1]} from the graph{', with sampled paths' if result.sampled else ''}"
        return StoredResult(metadata, {"values": result.values}, summary)

    def deserialize(self, metadata: dict[str, Any], arrays: dict[str, np.ndarray]) -> GraphFeatures:
        return GraphFeatures(arrays["values"], metadata["sampled"], metadata["alpha"], metadata["edges"])


class TrainAutoencoder(Step["UserEncoding"]):
    """Trains on the users who have training ratings, and encodes all users."""

    name, title = "TrainAutoencoder", "Autoencoder"
    settings_type = AutoencoderSettings
    dependencies = (ExtractFeatures,)
    libraries = ("recsys.models.ghrs.autoencoder", "recsys.models.ghrs.user_clustering", "torch._dynamo")

    def compute(self, context: StepContext) -> UserEncoding:
        train, features = context.train, context.get_result(ExtractFeatures)
        inputs = build_encoder_input(features.values, train.users, self.settings.location)
        encoder, curves = train_autoencoder(inputs[train.user_counts > 0], self.settings, context.seed)
        return UserEncoding(encoder, curves, compute_code(encoder, inputs))

    def serialize(self, result: UserEncoding, context: StepContext) -> StoredResult:
        summary = f"{self.settings.optimizer}, validation loss {result.curves['val_loss'][-1]:.4f}"
        return StoredResult({"curves": result.curves}, result.encoder | {"code": result.code}, summary)

    def deserialize(self, metadata: dict[str, Any], arrays: dict[str, np.ndarray]) -> UserEncoding:
        code = arrays.pop("code")
        return UserEncoding(arrays, metadata["curves"], code)


class ScanClusters(Step["ClusterScan"]):
    name, title = "ScanClusters", "Choice of K"
    settings_type = ScanSettings
    dependencies = (TrainAutoencoder,)
    libraries = _CLUSTERING_LIBRARIES
    is_reported = True  # `Evaluate` plots it, also for a fixed K

    def compute(self, context: StepContext) -> ClusterScan:
        return scan_clusters(_get_training_code(context), self.settings, context.seed)

    def serialize(self, result: ClusterScan, context: StepContext) -> StoredResult:
        summary = f"elbow at {result.select_k('elbow')}, best silhouette at {result.select_k('silhouette')}"
        return StoredResult({}, {"distortion": result.distortion, "silhouette": result.silhouette}, summary)

    def deserialize(self, metadata: dict[str, Any], arrays: dict[str, np.ndarray]) -> ClusterScan:
        return ClusterScan(arrays["distortion"], arrays["silhouette"])


class ClusterUsers(Step["np.ndarray"]):
    """Its result is the cluster centers."""

    name, title = "ClusterUsers", "Clustering"
    settings_type = ClusterSettings
    dependencies = (TrainAutoencoder, ScanClusters)
    libraries = _CLUSTERING_LIBRARIES

    def get_dependencies(self) -> tuple[type[Step[Any]], ...]:
        return self.dependencies if isinstance(self.settings.k, str) else (TrainAutoencoder,)

    def compute(self, context: StepContext) -> np.ndarray:
        scan = context.get_result(ScanClusters) if ScanClusters in self.get_dependencies() else None
        return find_centers(_get_training_code(context), self.settings, context.seed, scan)

    def serialize(self, result: np.ndarray, context: StepContext) -> StoredResult:
        return StoredResult({}, {"centers": result}, f"{self.settings.clustering}, K = {len(result)}")

    def deserialize(self, metadata: dict[str, Any], arrays: dict[str, np.ndarray]) -> np.ndarray:
        return arrays["centers"]


class FindSimilarItems(Step["np.ndarray"]):
    name, title = "FindSimilarItems", "Similar items"
    is_per_fold = False

    def compute(self, context: StepContext) -> np.ndarray:
        return find_similar_items(context.items)

    def serialize(self, result: np.ndarray, context: StepContext) -> StoredResult:
        return StoredResult({}, {"similar": result}, f"found for {(result[:, 0] >= 0).sum():,} items")

    def deserialize(self, metadata: dict[str, Any], arrays: dict[str, np.ndarray]) -> np.ndarray:
        return arrays["similar"]


def get_user_clustering(context: StepContext) -> UserClustering:
    """Collect the results of steps 1 to 5."""
    features, encoding = context.get_result(ExtractFeatures), context.get_result(TrainAutoencoder)
    return UserClustering(features, *encoding, context.get_result(ClusterUsers))


def compute_user_features(train: Dataset, seed: int) -> dict[str, np.ndarray]:
    """Return each user's graph features, code and one-hot cluster under the default settings, for another model."""
    clustering = get_user_clustering(InMemoryContext(train, GHRSSettings(), seed))
    clusters = np.eye(len(clustering.centers))[clustering.labels]
    return {"graph": clustering.features.values, "code": clustering.code, "clusters": clusters}


def _get_training_code(context: StepContext) -> np.ndarray:
    return context.get_result(TrainAutoencoder).code[context.train.user_counts > 0]
