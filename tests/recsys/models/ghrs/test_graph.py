import re
from itertools import combinations

import pytest

from recsys import UserError, load_dataset
from recsys.models.ghrs import graph
from recsys.models.ghrs.settings import GraphSettings
from recsys.splitting.folds import make_fold
from recsys.splitting.settings import SplitSettings
from tests.builders import SCALES, as_dicts, make_random_dataset


def build_test_graph(data, **settings):
    settings = GraphSettings(**settings)
    return graph.build_graph(data, graph.count_agreements(data, settings), settings)


def compute_reference_edges(data, min_count, tolerance=0):
    rated = as_dicts(data)
    return {
        (u, v)
        for u, v in combinations(range(len(rated)), 2)
        if sum(abs(rated[u][i] - rated[v][i]) <= tolerance for i in rated[u].keys() & rated[v].keys()) >= min_count
    }


@pytest.mark.parametrize(("scale", "tolerance"), [("1-5", 0), ("0-2", 0), ("halves", 0.5), ("continuous", 0.1)])
@pytest.mark.parametrize("seed", range(3))
def test_edges_match_reference(scale, tolerance, seed):
    data = make_random_dataset(seed, SCALES[scale], user_count=300, item_count=20, density=0.4)
    actual = build_test_graph(data, alpha=0.15, tolerance=tolerance)
    assert set(actual.to_networkx().edges) == compute_reference_edges(data, 3, tolerance) != set()
    degrees = graph.compute_degrees(data, data, 0.15, tolerance)
    assert degrees.tolist() == actual.adjacency.sum(axis=1).tolist()


def test_alpha_without_edges_raises_and_suggests_valid_alpha(demo):
    with pytest.raises(UserError, match="no edge") as error_info:
        build_test_graph(demo, alpha=0.9)
    suggested_alpha = float(re.search(r"Try `alpha=([\d.]+)`", str(error_info.value))[1])
    assert build_test_graph(demo, alpha=suggested_alpha).edge_count == build_test_graph(demo).edge_count > 0


def test_highest_counts_stay_exact_above_edge_limit(monkeypatch):
    monkeypatch.setattr(graph, "MAX_EDGES", 500)
    data = make_random_dataset(0, user_count=120, item_count=20)
    assert set(build_test_graph(data, alpha=0.2).to_networkx().edges) == compute_reference_edges(data, 4)
    with pytest.raises(UserError, match="more than 500 edges"):
        build_test_graph(data, alpha=0.05)


def test_comparison_limit_raises(demo, monkeypatch):
    monkeypatch.setattr(graph, "MAX_COMPARISONS", 100)
    with pytest.raises(UserError, match="over its limit"):
        build_test_graph(demo)


def test_ml_100k_graph_matches_paper(real_data):
    data = load_dataset(real_data("ml-100k"))
    actual = build_test_graph(data.subset(make_fold(data, SplitSettings(), 0).train))
    assert (actual.alpha, actual.edge_count) == (0.01, 18_033)
