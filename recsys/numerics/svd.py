"""Truncated SVD of a sparse matrix, by randomized subspace iteration.

scikit-learn's `randomized_svd` is not used because it slows short fits. At equal accuracy it takes 4% to 44% more CPU
time on MovieLens 100K and 1M, and its import adds 0.14 s, which is over a tenth of a 12-sweep hybrid fit on 100K.
"""

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

_OVERSAMPLING = 8
_POWER_ITERATIONS = 2


def compute_truncated_svd(
    matrix: sparse.csr_array, component_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Approximate the leading right singular vectors and singular values, identically for any thread count.

    Parameters
    ----------
    matrix : csr_array of float32
    component_count : int
        The maximum number of components, `k`. Fewer are returned if the numerical rank of `matrix` is lower.
    rng : Generator
        The source of the random projection.

    Returns
    -------
    right_vectors : ndarray of float32, of shape (matrix.shape[1], k)
    singular_values : ndarray of float32, of shape (k,)
        In descending order.
    """
    basis = rng.standard_normal((matrix.shape[1], min(component_count + _OVERSAMPLING, *matrix.shape)), np.float32)
    # The rounding of the dense products, and with it the signs of the vectors, depends on the BLAS thread count.
    with threadpool_limits(1, "blas"):
        for _ in range(_POWER_ITERATIONS):
            basis = matrix.T @ (matrix @ basis)
            rotation, singular_values = _compute_gram_svd(basis)
            basis = basis @ (rotation / singular_values).astype(np.float32)
        rotation, singular_values = _compute_gram_svd(matrix @ basis)
        right_vectors = basis @ rotation.astype(np.float32)[:, :component_count]
    return right_vectors, singular_values[:component_count].astype(np.float32)


def _compute_gram_svd(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the right singular vectors and nonzero singular values of a tall matrix, from its float64 Gram matrix."""
    matrix = matrix.astype(np.float64)
    eigenvalues, eigenvectors = np.linalg.eigh(matrix.T @ matrix)
    indices = np.flatnonzero(eigenvalues > 1e-9 * eigenvalues[-1])[::-1]
    return eigenvectors[:, indices], np.sqrt(eigenvalues[indices])
