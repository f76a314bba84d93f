"""The compiled kernels, compared with numpy, scipy and Python loops."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

from recsys.data.demo import synthetic
from recsys.models.hybrid.kernels.cooccurrence import WINDOW_SIZE
from recsys.models.hybrid.kernels.normal import compute_cdf, compute_quantile, fill_standard_normal
from recsys.models.hybrid.kernels.ordinal import compute_rating_statistics
from recsys.models.hybrid.levels import CUTPOINT_BOUND, RatingLevels
from recsys.models.hybrid.retrieval.cooccurrence import PSEUDO_COUNT, build_cooccurrence_matrix
from recsys.models.hybrid.sampling.state import DesignMatrix, FactorState


def test_normal_cdf_and_quantile_match_scipy():
    points = np.linspace(-5, 5, 401, dtype=np.float32)
    np.testing.assert_allclose([compute_cdf(x) for x in points], stats.norm.cdf(points), rtol=2e-3, atol=1e-6)
    probabilities = np.geomspace(1e-7, 0.999, 300).astype(np.float32)
    np.testing.assert_allclose([compute_quantile(p) for p in probabilities], stats.norm.ppf(probabilities), atol=1e-3)


def test_random_streams_are_normal_and_uncorrelated():
    first_stream, second_stream = np.empty((2, 50_000), np.float32)
    fill_standard_normal(first_stream, 1)
    fill_standard_normal(second_stream, 1 + 2**32)
    assert stats.kstest(first_stream, "norm").pvalue > 0.01
    assert abs(np.corrcoef(first_stream, second_stream)[0, 1]) < 0.02


@pytest.mark.parametrize("dimension", [1, 5, 16, 17, 40])
def test_conditional_mean_of_factors_matches_ridge_solution(dimension):
    rng, counts = np.random.default_rng(dimension), np.array([0, 1, 30, 500])
    users = FactorState(counts, rng.integers(50, size=counts.sum()), dimension)
    item_factors = np.zeros((50, users.factors.shape[1]), np.float32)
    item_factors[:, :dimension] = rng.normal(size=(50, dimension))
    item_precisions, targets = rng.uniform(0.5, 2, 50).astype(np.float32), rng.normal(size=counts.sum())
    users.prior_information[:] = rng.normal(size=users.prior_information.shape)
    users.draw_factors(users.blocks[0], targets.astype(np.float32), DesignMatrix(item_factors, item_precisions), 7)
    for user in range(1, len(counts)):
        rows = slice(int(users.indptr[user]), int(users.indptr[user + 1]))
        items = users.indices[rows]
        design = np.column_stack([np.ones(len(items)), item_factors[items, 1:dimension]])
        weighted_design = design.T * item_precisions[items] * users.noise_precisions[user]
        information = users.prior_information[user] + weighted_design @ (targets[rows] - item_factors[items, 0])
        expected = np.linalg.solve(weighted_design @ design + users.prior_precision[:, :dimension], information)
        np.testing.assert_allclose(users.conditional_means[user, :dimension], expected, atol=1e-4)


def test_rating_statistics_match_discrete_distribution():
    cutpoints = np.array([[-CUTPOINT_BOUND, -1, 0.2, 1, CUTPOINT_BOUND]], np.float32)
    values = np.array([0, 1, 2.5, 4])
    actual = compute_rating_statistics(
        np.zeros(1, np.int32), np.float32([0.3]), np.float32([1.4]), cutpoints, values, 2
    )
    rating = stats.rv_discrete(values=(values, np.diff(stats.norm.cdf(cutpoints[0].astype(float), 0.3, 1 / 1.4))))
    np.testing.assert_allclose(actual[:, 0], [rating.mean(), rating.std(), rating.pk[2:].sum()], atol=1e-3)


def test_continuous_scale_is_binned_with_an_edge_at_the_relevance_threshold():
    ratings = np.random.default_rng(0).uniform(-10, 10, 5000)
    levels = RatingLevels.from_ratings(ratings, relevance_threshold=5.123)
    assert 5.123 in levels.edges
    assert np.abs(levels.values[levels.get_indices(ratings)] - ratings).max() < 1


def test_cooccurrence_matrix_matches_python_loops():
    data = synthetic(40, 30, 500, seed=3)
    data.pairs.times[:] = np.random.default_rng(0).permutation(len(data))
    counts = Counter()
    for user in range(len(data.users)):
        history = data.pairs.items[data.get_user_rows(user)][np.argsort(data.pairs.times[data.get_user_rows(user)])]
        for position, item in enumerate(history):
            for neighbor_position, neighbor in enumerate(history):
                if 0 < (distance := abs(position - neighbor_position)) <= WINDOW_SIZE:
                    counts[item, neighbor] += 1 / distance
    expected = np.array([[counts[item, neighbor] for neighbor in range(30)] for item in range(30)])
    expected *= len(data) / expected.sum() / (data.item_counts[:, None] + PSEUDO_COUNT)
    actual = build_cooccurrence_matrix(data, True, np.random.default_rng(0))
    np.testing.assert_allclose(actual.toarray(), expected, rtol=1e-5)
