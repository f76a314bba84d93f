import networkx as nx
import numpy as np
import pytest
from scipy import sparse

from recsys.models.ghrs.centrality import compute_centralities

REFERENCE_FUNCTIONS = (
    nx.pagerank,
    nx.degree_centrality,
    nx.closeness_centrality,
    nx.betweenness_centrality,
    nx.load_centrality,
    nx.average_neighbor_degree,
)


def make_diamond_chain(count, width):
    """A chain with width**count shortest paths, which overflows float32."""
    graph = nx.Graph()
    for link in range(count):
        for branch in range(width):
            nx.add_path(graph, [link, (link, branch), link + 1])
    return graph


GRAPHS = {
    "empty": nx.empty_graph(5),
    "one edge": nx.path_graph(2),
    "path": nx.path_graph(90),
    "cycle": nx.cycle_graph(40),
    "star": nx.star_graph(70),
    "complete": nx.complete_graph(35),
    "grid": nx.grid_2d_graph(9, 12),
    "diamonds": make_diamond_chain(85, 3),
    "disconnected": nx.disjoint_union_all([nx.path_graph(4), nx.empty_graph(3), nx.karate_club_graph()]),
    "heavy-tailed": nx.barabasi_albert_graph(150, 3, seed=1),
    **{f"random {p}": nx.gnp_random_graph(110, p, seed=int(p * 100)) for p in (0.01, 0.03, 0.1, 0.5)},
}


def get_adjacency(graph):
    return sparse.csr_array(nx.to_scipy_sparse_array(graph, weight=None))


@pytest.mark.parametrize("name", GRAPHS)
def test_centralities_match_networkx(name):
    graph = nx.from_scipy_sparse_array(get_adjacency(GRAPHS[name]))
    actual = compute_centralities(get_adjacency(graph))
    expected = np.array(
        [[values[node] for node in graph] for values in (function(graph) for function in REFERENCE_FUNCTIONS)]
    ).T
    np.testing.assert_allclose(actual.values, expected, rtol=1e-5, atol=1e-14)
    assert not actual.sampled


def test_sampled_paths_are_close_and_small_components_stay_exact():
    matrix = get_adjacency(nx.disjoint_union(nx.barabasi_albert_graph(900, 8, seed=0), nx.path_graph(6)))
    exact, estimate = compute_centralities(matrix), compute_centralities(matrix, path_sources=300, exact_work=0)
    assert estimate.sampled
    assert (np.abs(estimate.values - exact.values) / exact.values.max(axis=0)).mean(axis=0).max() < 0.01
    np.testing.assert_allclose(estimate.values[900:], exact.values[900:], rtol=1e-6)


def test_result_is_independent_of_thread_count(monkeypatch):
    matrix, results = get_adjacency(nx.gnp_random_graph(400, 0.05, seed=2)), []
    for thread_count in ("1", "3"):
        monkeypatch.setenv("RECSYS_THREADS", thread_count)
        results.append(compute_centralities(matrix).values)
    np.testing.assert_array_equal(*results)
