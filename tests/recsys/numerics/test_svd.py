"""The truncated SVD, compared with LAPACK's full SVD."""

import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_limits

from recsys.numerics.svd import compute_truncated_svd


@pytest.mark.parametrize(("rank", "component_count"), [(12, 5), (3, 10), (1, 100)])
def test_components_match_full_svd_up_to_the_rank(rank, component_count):
    rng = np.random.default_rng(0)
    matrix = (rng.normal(size=(60, rank)) @ rng.normal(size=(rank, 40))).astype(np.float32)
    vectors, values = compute_truncated_svd(sparse.csr_array(matrix), component_count, rng)
    _, expected_values, expected_vectors = np.linalg.svd(matrix)
    count = min(rank, component_count)
    np.testing.assert_allclose(values, expected_values[:count], rtol=1e-4)
    np.testing.assert_allclose(np.abs(expected_vectors[:count] @ vectors), np.eye(count), atol=1e-3)


def test_result_does_not_depend_on_the_blas_thread_count():
    matrix = sparse.random_array((500, 700), density=0.05, format="csr", dtype=np.float32, rng=0)
    results = []
    for thread_count in (1, 2):
        with threadpool_limits(thread_count, "blas"):
            results.append(compute_truncated_svd(matrix, 256, np.random.default_rng(0)))
    np.testing.assert_equal(*results)
