"""Item-to-item weight matrices: pruning, scoring and storage. Row `i` holds the weights from source item `i`."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from recsys.numerics.jit import compile_kernel
from recsys.utils.parallel import make_chunks, parallel_map

type Weights = np.ndarray | sparse.csr_array

_CHUNK_ROWS = 256


def limit_blas_threads() -> threadpool_limits:
    """Return a context with single-threaded BLAS, whose rounding then does not depend on the thread count."""
    return threadpool_limits(1, "blas")


def make_csr(values: np.ndarray, indices: np.ndarray, indptr: np.ndarray, column_count: int) -> sparse.csr_array:
    """Return a matrix with float32 values and int32 indices, so that each kernel compiles for one signature."""
    parts = values.astype(np.float32, copy=False), *(part.astype(np.int32, copy=False) for part in (indices, indptr))
    return sparse.csr_array(parts, shape=(len(indptr) - 1, column_count))


def scale_matrix(matrix: sparse.csr_array, row_scales: np.ndarray, column_scales: np.ndarray) -> sparse.csr_array:
    """Return `diag(row_scales) @ matrix @ diag(column_scales)`."""
    values = matrix.data * np.repeat(row_scales, np.diff(matrix.indptr)) * column_scales[matrix.indices]
    return make_csr(values, matrix.indices, matrix.indptr, matrix.shape[1])


def expand_weights(weights: Weights, items: np.ndarray, item_count: int) -> sparse.csr_array:
    """Embed the weights among the ascending `items` in a matrix of all items."""
    weights = sparse.csr_array(weights)
    indptr = weights.indptr[np.searchsorted(items, np.arange(item_count + 1))]
    return make_csr(weights.data, items[weights.indices], indptr, item_count)


def prune_rows(matrix: Weights, count: int) -> sparse.csr_array:
    """Keep the `count` nonzero entries of largest magnitude in each row."""
    if isinstance(matrix, np.ndarray):
        count = min(count, matrix.shape[1])
        columns = np.sort(np.argpartition(np.abs(matrix), -count)[:, -count:])
        values, indptr = np.take_along_axis(matrix, columns, 1), count * np.arange(len(matrix) + 1)
        matrix = make_csr(values.ravel(), columns.ravel(), indptr, matrix.shape[1])
    magnitudes, is_kept = np.abs(matrix.data), matrix.data != 0
    for row in np.flatnonzero(np.diff(matrix.indptr) > count):
        start, end = matrix.indptr[row : row + 2]
        is_kept[start + np.argpartition(magnitudes[start:end], -count)[:-count]] = False
    entries = np.flatnonzero(is_kept)
    indptr = np.searchsorted(entries, matrix.indptr)
    return make_csr(matrix.data[entries], matrix.indices[entries], indptr, matrix.shape[1])


def build_pruned(compute_rows: Callable[[slice], Weights], row_count: int, count: int) -> sparse.csr_array:
    """Stack `compute_rows` over chunks of rows, each pruned to `count` entries, so that memory stays bounded."""
    parts = parallel_map(lambda rows: prune_rows(compute_rows(rows), count), make_chunks(row_count, _CHUNK_ROWS))
    return sparse.vstack(parts, format="csr")


def compute_similarities(interactions: sparse.csr_array, count: int) -> sparse.csr_array:
    """Return the `count` largest off-diagonal entries in each row of `interactions.T @ interactions`."""
    by_item = interactions.T.tocsr()

    def compute_rows(rows: slice) -> sparse.csr_array:
        products = by_item[rows] @ interactions
        products.data[products.indices == np.repeat(np.arange(rows.start, rows.stop), np.diff(products.indptr))] = 0
        return products

    return build_pruned(compute_rows, interactions.shape[1], count)


def propagate(sources: sparse.csr_array, weights: Weights, use_maximum: bool = False) -> np.ndarray:
    """Return `sources @ weights` as a dense array. Unlike with BLAS, no row's rounding depends on the other rows.

    With `use_maximum`, which needs sparse `weights`, an entry is the largest term instead of the sum.
    """
    if isinstance(weights, np.ndarray):
        return sources @ weights
    scores = np.zeros((sources.shape[0], weights.shape[1]), np.float32)
    # Unsigned indices spare numba a test for negative ones.
    parts = weights.indptr, weights.indices.view(f"u{weights.indices.itemsize}"), weights.data
    _accumulate_rows(sources.indptr, sources.indices, sources.data, *parts, use_maximum, scores)
    return scores


def average_neighbors(scores: np.ndarray, weights: sparse.csr_array, items: np.ndarray) -> np.ndarray:
    """Return the weighted mean of `scores` over the neighbors of `items`. Both have one row per request."""
    return _average_neighbors(
        scores, weights.indptr, weights.indices.view(f"u{weights.indices.itemsize}"), weights.data, items
    )


@compile_kernel(fastmath={"reassoc", "contract"})
def _average_neighbors(
    scores: np.ndarray, indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, items: np.ndarray
) -> np.ndarray:
    means = np.empty(items.shape, np.float32)
    for request in range(len(items)):
        for column in range(items.shape[1]):
            start, end = indptr[items[request, column]], indptr[items[request, column] + 1]
            neighbors, weights = indices[start:end], values[start:end]
            product, total = np.float32(0), np.float32(1e-12)
            for entry in range(len(neighbors)):
                product += weights[entry] * scores[request, neighbors[entry]]
                total += weights[entry]
            means[request, column] = product / total
    return means


@compile_kernel()
def _accumulate_rows(
    source_indptr: np.ndarray,
    source_indices: np.ndarray,
    source_values: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    use_maximum: bool,
    scores: np.ndarray,
) -> None:
    for request in range(len(scores)):
        row = scores[request]
        for source_entry in range(source_indptr[request], source_indptr[request + 1]):
            source, factor = source_indices[source_entry], source_values[source_entry]
            if factor == 0:
                continue
            targets, weights = indices[indptr[source] : indptr[source + 1]], values[indptr[source] : indptr[source + 1]]
            if use_maximum:
                for entry in range(len(targets)):
                    row[targets[entry]] = max(row[targets[entry]], factor * weights[entry])
            else:
                for entry in range(len(targets)):
                    row[targets[entry]] += factor * weights[entry]


def pack_weights(name: str, weights: Weights) -> dict[str, np.ndarray]:
    """Return the stored arrays of a square matrix."""
    if isinstance(weights, np.ndarray):
        return {f"{name}.dense": weights}
    return {f"{name}.values": weights.data, f"{name}.indices": weights.indices, f"{name}.indptr": weights.indptr}


def unpack_weights(name: str, arrays: Mapping[str, np.ndarray]) -> Weights:
    """The inverse of `pack_weights`."""
    if f"{name}.dense" in arrays:
        return arrays[f"{name}.dense"]
    indptr = arrays[f"{name}.indptr"]
    return make_csr(arrays[f"{name}.values"], arrays[f"{name}.indices"], indptr, len(indptr) - 1)
