"""The six centralities, compared with igraph's five and networkx's six."""

import igraph
import networkx as nx
import numpy as np
from scipy import sparse, stats

from benchmarks import inputs
from benchmarks.measure import measure_seconds, print_table
from recsys.models.ghrs.centrality import CENTRALITY_NAMES, compute_centralities
from recsys.models.ghrs.graph import Graph, build_graph, count_agreements
from recsys.models.ghrs.settings import GraphSettings

NETWORKX_FUNCTIONS = (
    *(nx.pagerank, nx.degree_centrality, nx.closeness_centrality),
    *(nx.betweenness_centrality, nx.load_centrality, nx.average_neighbor_degree),
)
# Nodes times edges. Above these limits, a peer would take many minutes.
MAX_NETWORKX_WORK, MAX_IGRAPH_WORK = 5e7, 1e10


def build_training_graph(name: str) -> Graph:
    train = inputs.load_first_training_fold(name)
    return build_graph(train, count_agreements(train, GraphSettings()), GraphSettings())


def measure_centralities(name: str) -> list:
    graph = build_training_graph(name)
    node_count = graph.adjacency.shape[0]
    seconds, centralities = measure_seconds(lambda: compute_centralities(graph.adjacency))
    work = np.count_nonzero(np.diff(graph.adjacency.indptr)) * graph.edge_count
    row = [
        name + " (sampled)" * centralities.sampled,
        f"{node_count:,}",
        f"{graph.edge_count:,}",
        seconds,
        "",
        "",
        "",
        "",
    ]
    if work <= MAX_IGRAPH_WORK and not centralities.sampled:
        peer = igraph.Graph(node_count, np.column_stack(sparse.triu(graph.adjacency).nonzero()))
        igraph_seconds, _ = measure_seconds(
            lambda: (peer.pagerank(), peer.degree(), peer.closeness(), peer.betweenness(), peer.knn())
        )
        row[4:6] = igraph_seconds, igraph_seconds / seconds
    if work <= MAX_NETWORKX_WORK:
        network = graph.to_networkx()
        row[6], results = measure_seconds(lambda: [function(network) for function in NETWORKX_FUNCTIONS])
        expected = np.array([[result[node] for node in network] for result in results]).T
        row[7] = f"{(np.abs(centralities.values - expected) / np.abs(expected).clip(1e-12)).max():.0e}"
    return row


def measure_sampling_error(name: str) -> list[list]:
    adjacency = build_training_graph(name).adjacency
    exact, sampled = (compute_centralities(adjacency, exact_work=work).values for work in (np.inf, 0))
    errors = np.abs(sampled / sampled.max(axis=0) - exact / exact.max(axis=0))
    return [
        [name, CENTRALITY_NAMES[index], errors[:, index].mean(), errors[:, index].max(), f"{correlation:.4f}"]
        for index in range(2, 5)
        for correlation in [stats.spearmanr(exact[:, index], sampled[:, index])[0]]
    ]


def run_suite() -> None:
    compute_centralities(build_training_graph("demo").adjacency)  # compiles
    header = ["Graph", "Nodes", "Edges", "Ours s", "igraph s", "Ratio", "networkx s", "Largest relative gap"]
    print_table("Centralities", header, map(measure_centralities, (*inputs.REAL_DATASETS, *inputs.SYNTHETIC_SHAPES)))
    header = ["Graph", "Feature", "Mean error", "Largest error", "Rank correlation"]
    rows = (row for name in ("ml-1m", "book-crossing") for row in measure_sampling_error(name))
    print_table("Paths from 2,048 sampled sources, each feature divided by its maximum", header, rows)
