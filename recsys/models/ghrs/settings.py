"""GHRS's settings. Each step's class extends the previous one's, so that a change reruns only later steps."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, PositiveInt, field_validator
lazy import networkx as nx

from recsys.errors import make_unknown_name_error
from recsys.settings import CommaSeparated, Settings, StringList
from recsys.training.settings import DeviceName


class AgreementSettings(Settings):
    tolerance: float = Field(0.0, ge=0, description="Two ratings agree if they differ by at most this.")


class GraphSettings(AgreementSettings):
    alpha: Annotated[float, Field(gt=0, le=1)] | Literal["auto"] = Field(
        "auto",
        description="Connect users who agree on at least this fraction of the catalog, in (0, 1]. "
        "auto: the paper's value on ml-100k and ml-1m, else one that gives a graph of similar density.",
    )


class FeatureSettings(GraphSettings):
    graph_features: StringList = Field(
        (), description="Additional graph features by their networkx names, such as clustering,core_number."
    )
    path_sources: int = Field(
        2048, ge=32, description="On very large graphs, estimate path centralities from this many users."
    )

    @field_validator("graph_features")
    @classmethod
    def _check_networkx_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            function_names = [attribute for attribute, value in vars(nx.algorithms).items() if callable(value)]
            if name not in function_names:
                raise make_unknown_name_error("networkx function", name, function_names)
        return names


class AutoencoderSettings(FeatureSettings):
    location: bool = Field(False, description="Add MovieLens users' region to their side information.")
    hidden: Annotated[tuple[PositiveInt, ...], CommaSeparated] = Field(
        (16,), description="Widths of the encoder's hidden layers, such as 32,16. The decoder mirrors them."
    )
    code_size: int = Field(4, ge=1, description="Width of the autoencoder's middle layer.")
    optimizer: Literal["adam", "adagrad", "adadelta", "rmsprop", "adamax", "nadam", "sgd"] = Field(
        "adam", description="adam, adagrad, adadelta, rmsprop, adamax, nadam or sgd."
    )
    learning_rate: Annotated[float, Field(gt=0)] | Literal["auto"] = Field(
        "auto", description="Step size. auto: one that depends on the optimizer."
    )
    epochs: int = Field(100, ge=1, description="Passes over the users when training the autoencoder.")
    l1: float = Field(1e-6, ge=0, description="Elastic net: weight of the L1 penalty.")
    l2: float = Field(1e-6, ge=0, description="Elastic net: weight of the L2 penalty.")
    device: DeviceName = "cpu"


class ScanSettings(AutoencoderSettings):
    clustering: Literal["kmeans", "minibatch", "fuzzy"] = Field(
        "kmeans", description="kmeans, minibatch (k-means in batches) or fuzzy (soft memberships)."
    )


class ClusterSettings(ScanSettings):
    k: PositiveInt | Literal["elbow", "silhouette"] = Field(
        "elbow", description="Number of clusters, or elbow or silhouette to select it from 1 to 30."
    )


class GHRSSettings(ClusterSettings):
    revision: ClassVar[int] = 2

    estimator: Literal["cluster-mean", "residual"] = Field(
        "cluster-mean",
        description="cluster-mean (the paper's) or residual (biases plus a damped cluster residual).",
    )
    rank_by: Literal["likes", "prediction"] = Field(
        "likes",
        description="The order of lists: likes (the share of the cluster's users who rated the item as relevant) or "
        "prediction (the paper's).",
    )
