"""Item factors from the leading singular vectors of the degree-normalized interaction matrix."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from recsys.models.ranking.retrievers.weights import scale_matrix
from recsys.numerics.jit import compile_kernel
from recsys.numerics.svd import compute_truncated_svd

BAND_COUNT = 3


def compute_item_factors(interactions: sparse.csr_array, factor_count: int, seed: int) -> np.ndarray:
    """Return the right singular vectors as columns, the leading one first."""
    user_counts = np.diff(interactions.indptr)
    item_counts = np.bincount(interactions.indices, minlength=interactions.shape[1])
    # The offsets keep small, isolated components from taking the leading vectors.
    normalized = scale_matrix(interactions, (user_counts + 3) ** -0.5, (item_counts + 3) ** -0.5)
    # The spectrum is flat, and the Gram operator doubles the number of power iterations.
    gram = aslinearoperator(normalized.T) @ aslinearoperator(normalized)
    return compute_truncated_svd(gram, factor_count, np.random.default_rng(seed % 2**32))[0]


def score_bands(factors: np.ndarray, histories: sparse.csr_array, items: np.ndarray) -> np.ndarray:
    """Compare `histories @ factors` with the factors of `items`, in the first twelfth, the first third and all columns.

    The result has the shape (2, BAND_COUNT, *items.shape): the dot products, and then the cosines.
    """
    scores = np.zeros((2, BAND_COUNT, *items.shape), np.float32)
    bounds = np.array([0, 1, 4, 12]) * factors.shape[1] // 12
    _fill_bands(factors, histories @ factors, items, bounds, scores)
    return scores


@compile_kernel(fastmath={"reassoc", "contract"})
def _fill_bands(
    factors: np.ndarray, profiles: np.ndarray, items: np.ndarray, bounds: np.ndarray, scores: np.ndarray
) -> None:
    for request in range(len(items)):
        for column in range(items.shape[1]):
            product = item_norm = profile_norm = np.float32(0)
            for band in range(BAND_COUNT):
                vector = factors[items[request, column], bounds[band] : bounds[band + 1]]
                profile = profiles[request, bounds[band] : bounds[band + 1]]
                for index in range(len(vector)):
                    product += vector[index] * profile[index]
                    item_norm += vector[index] * vector[index]
                    profile_norm += profile[index] * profile[index]
                scores[0, band, request, column] = product
                scores[1, band, request, column] = product / np.sqrt(item_norm * profile_norm + 1e-30)
