"""Steps 2 and 3: graph features, each divided by its maximum, concatenated with one-hot side information."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
lazy import networkx as nx

from recsys.data.catalog import Catalog
from recsys.errors import UserError
from recsys.models.ghrs.centrality import CENTRALITY_NAMES, compute_centralities
from recsys.models.ghrs.graph import Graph
from recsys.models.ghrs.settings import FeatureSettings

# The autoencoder's input is dense, so a column such as a city contributes only its most frequent values.
MAX_CATEGORIES = 32


class GraphFeatures(NamedTuple):
    values: np.ndarray  # shape (user_count, feature_count); zeros for a user with no edge
    sampled: bool  # whether the path centralities are estimates
    alpha: float
    edge_count: int


def get_feature_names(settings: FeatureSettings) -> tuple[str, ...]:
    return CENTRALITY_NAMES + settings.graph_features


def compute_graph_features(graph: Graph, settings: FeatureSettings, seed: int) -> GraphFeatures:
    values, sampled = compute_centralities(graph.adjacency, settings.path_sources, seed)
    if settings.graph_features:
        network = graph.to_networkx()
        values = np.column_stack(
            [values, *(_compute_networkx_feature(name, network) for name in settings.graph_features)]
        )
    values[np.diff(graph.adjacency.indptr) == 0] = 0
    maxima = np.abs(values).max(axis=0)
    return GraphFeatures(values / np.where(maxima > 0, maxima, 1), sampled, graph.alpha, graph.edge_count)


def select_side_features(users: Catalog, location: bool) -> np.ndarray:
    """Return the indices of the columns of `users.features` that GHRS uses."""
    groups = users.feature_groups
    is_used = np.array([location or not column.location for column in users.encoders], dtype=bool)
    return np.flatnonzero(is_used[groups] & (np.arange(len(groups)) - np.searchsorted(groups, groups) < MAX_CATEGORIES))


def build_encoder_input(graph_values: np.ndarray, users: Catalog, location: bool) -> np.ndarray:
    side = users.features[:, select_side_features(users, location)].toarray()
    return np.column_stack([graph_values, side]).astype(np.float32)


def _compute_networkx_feature(name: str, network: Any) -> np.ndarray:
    try:
        result = getattr(nx.algorithms, name)(network)
        if not isinstance(result, Mapping):
            raise TypeError("it does not return a number for each node")
        return np.nan_to_num(np.array([float(result[node]) for node in network]))
    except (nx.NetworkXException, TypeError, KeyError, ValueError) as error:
        raise UserError(
            f"`graph_features` has '{name}', which fails on this graph: {error}. "
            "Use a networkx function that returns a number per node, such as clustering, core_number or triangles."
        ) from None
