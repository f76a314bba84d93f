"""The six centralities of step 2, as networkx defines them."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from recsys.models.ghrs.paths import LANE_COUNT, ROW_WIDTH, sum_paths
from recsys.utils.parallel import make_chunks, parallel_map

CENTRALITY_NAMES = ("pagerank", "degree", "closeness", "betweenness", "load", "neighbor_degree")
# Path centralities are exact while (users with an edge) x (edges) is at most this.
EXACT_WORK = 5e10
# With more users than this, a search no longer fits the CPU cache, and the limit is divided by 25.
_LARGE_NODE_COUNT, _LARGE_GRAPH_COST = 10_000, 25
_SINGLE_PRECISION_DEPTH = 16


class Centralities(NamedTuple):
    values: np.ndarray  # shape (node_count, len(CENTRALITY_NAMES))
    sampled: bool  # whether the path centralities are estimates


def compute_centralities(
    adjacency: sparse.csr_array, path_sources: int = 2048, seed: int = 0, exact_work: float = EXACT_WORK
) -> Centralities:
    """Compute all six. Above `exact_work`, each large component's path sums are estimated from `path_sources` nodes."""
    node_count = adjacency.shape[0]
    degree = np.diff(adjacency.indptr)
    values = np.zeros((node_count, len(CENTRALITY_NAMES)))
    if not adjacency.nnz:
        values[:, 0] = 1 / max(node_count, 1)
        return Centralities(values, False)
    weights = adjacency.astype(np.float64)
    values[:, 0] = _compute_pagerank(weights, degree)
    values[:, 1] = degree / (node_count - 1)
    values[:, 5] = weights @ degree / np.maximum(degree, 1)

    # On a symmetric matrix the strong components are the components, and need no transpose.
    component = connected_components(weights, connection="strong")[1]
    component_sizes = np.bincount(component)[component]
    connected_nodes = np.flatnonzero(degree)
    needs_sampling = (
        len(connected_nodes)
        * (adjacency.nnz / 2)
        * (_LARGE_GRAPH_COST if len(connected_nodes) > _LARGE_NODE_COUNT else 1)
        > exact_work
    )
    is_source = (degree > 0) & (_sample_sources(component, path_sources, seed) if needs_sampling else True)
    sampled_fraction = np.bincount(component, is_source)[component] / component_sizes

    distance, betweenness, load = (
        _compute_path_sums(adjacency, connected_nodes, is_source, component) / sampled_fraction[connected_nodes]
    )
    values[connected_nodes, 2] = (component_sizes[connected_nodes] - 1) ** 2 / distance / (node_count - 1)
    values[connected_nodes, 3:5] = np.column_stack([betweenness, load]) / max((node_count - 1) * (node_count - 2), 1)
    return Centralities(values, not is_source[connected_nodes].all())


def _compute_pagerank(weights: sparse.csr_array, degree: np.ndarray, damping: float = 0.85) -> np.ndarray:
    """Power iteration with networkx's stopping rule, which is tightened above 10,000 nodes."""
    node_count = len(degree)
    rank = np.full(node_count, 1 / node_count)
    change = np.inf
    while change >= min(node_count * 1e-6, 0.01):
        inflow = weights @ (rank / np.maximum(degree, 1)) + rank[degree == 0].sum() / node_count
        previous, rank = rank, damping * inflow + (1 - damping) / node_count
        change = np.abs(rank - previous).sum()
    return rank


def _sample_sources(component: np.ndarray, max_count: int, seed: int) -> np.ndarray:
    """Return a mask of up to `max_count` random nodes in each component."""
    order = np.lexsort((np.random.default_rng(seed).random(len(component)), component))
    is_selected = np.empty(len(component), dtype=bool)
    is_selected[order] = np.arange(len(order)) - np.searchsorted(component[order], component[order]) < max_count
    return is_selected


def _compute_path_sums(
    adjacency: sparse.csr_array, connected_nodes: np.ndarray, is_source: np.ndarray, component: np.ndarray
) -> np.ndarray:
    compact_indices = np.zeros(adjacency.shape[0], dtype=np.uint32)
    compact_indices[connected_nodes] = np.arange(len(connected_nodes))
    indptr = np.append(adjacency.indptr[connected_nodes], adjacency.nnz).astype(np.int64)
    neighbors = compact_indices[adjacency.indices]
    # Sources of similar degree reach nodes at similar depths, which raises the SIMD lane utilization.
    order = np.lexsort((np.diff(indptr), component[connected_nodes]))
    sources = order[is_source[connected_nodes][order]]

    def search_chunk(chunk: slice) -> np.ndarray:
        shape = (3, len(connected_nodes) + 1, ROW_WIDTH)
        totals, depth = sum_paths(indptr, neighbors, sources[chunk], np.zeros(shape, np.float32))
        if depth > _SINGLE_PRECISION_DEPTH or not np.isfinite(totals).all():
            totals, _ = sum_paths(indptr, neighbors, sources[chunk], np.zeros(shape, np.float64))
        return totals

    searches_per_chunk = max(2, len(sources) // (64 * LANE_COUNT))
    return np.sum(
        parallel_map(search_chunk, make_chunks(len(sources), searches_per_chunk * LANE_COUNT), "Centralities"), axis=0
    )
