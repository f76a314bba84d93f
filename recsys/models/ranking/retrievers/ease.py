"""EASE (Steck 2019): a ridge regression of each item on the others, exact or in overlapping blocks."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg, sparse

from recsys.models.ranking.retrievers.weights import (
    Weights,
    compute_similarities,
    expand_weights,
    limit_blas_threads,
    prune_rows,
    scale_matrix,
)
from recsys.numerics.jit import compile_kernel
from recsys.utils.parallel import parallel_map

TARGETS_PER_BLOCK = 256
_GROWTH_STEP = 32
_GRAPH_NEIGHBORS = 100


def solve_ease(
    interactions: sparse.csr_array,
    penalties: np.ndarray,
    max_exact_items: int,
    block_size: int,
    weight_count: int,
    similarities: sparse.csr_array | None = None,
) -> Weights:
    """Return the exact weights if at most `max_exact_items` items have an entry, and else the blocked ones."""
    item_count = interactions.shape[1]
    items = np.flatnonzero(np.bincount(interactions.indices, minlength=item_count))
    with limit_blas_threads():
        if item_count <= max_exact_items:
            return solve_exact(interactions, penalties)
        if 0 < len(items) <= max_exact_items:
            return expand_weights(solve_exact(interactions[:, items], penalties[items]), items, item_count)
        return solve_blocked(interactions, penalties, block_size, weight_count, similarities)


def solve_exact(interactions: sparse.csr_array, penalties: np.ndarray) -> np.ndarray:
    """Return `B = I - P / diag(P)`, where `P` is the inverse of `X'X + diag(penalties)`."""
    factor = _factorize_gram(interactions, penalties)
    inverse = np.tril(linalg.get_lapack_funcs("potri", (factor,))(factor, lower=True, overwrite_c=True)[0])
    weights = np.add(inverse, inverse.T, order="C")
    weights /= -inverse.diagonal()
    np.fill_diagonal(weights, 0)
    return weights.astype(np.float32, copy=False)


def solve_blocked(
    interactions: sparse.csr_array,
    penalties: np.ndarray,
    block_size: int,
    weight_count: int,
    similarities: sparse.csr_array | None = None,
) -> sparse.csr_array:
    """Approximate `solve_exact`: regress each group of similar items on the `block_size` items nearest to it.

    Each item keeps its `weight_count` largest coefficients. `similarities` defaults to the cosine.
    """
    user_count, item_count = interactions.shape
    by_item = interactions.tocsc()
    counts = np.diff(by_item.indptr)
    if similarities is None:
        normalized = scale_matrix(interactions, np.ones(user_count), np.maximum(counts, 1) ** -0.5)
        similarities = compute_similarities(normalized, _GRAPH_NEIGHBORS)

    def solve_block(block: tuple[np.ndarray, np.ndarray]) -> sparse.csr_array:
        targets, predictors = block
        items = np.concatenate([targets, predictors])
        factor = _factorize_gram(by_item[:, items].tocsr(), penalties[items])
        identity = np.eye(len(items), len(targets), dtype=factor.dtype)
        inverse = linalg.cho_solve((factor, True), identity, check_finite=False)
        coefficients = inverse.T / -inverse.diagonal()[:, None]
        np.fill_diagonal(coefficients, 0)
        pruned = prune_rows(coefficients, weight_count)
        return sparse.csr_array((pruned.data, items[pruned.indices], pruned.indptr), (len(targets), item_count))

    blocks = list(_make_blocks(similarities, counts, block_size))
    by_target = sparse.vstack(parallel_map(solve_block, blocks, "Solving EASE"), format="csr")
    return by_target[np.argsort(np.concatenate([targets for targets, _ in blocks]))].T.tocsr()


def _make_blocks(
    similarities: sparse.csr_array, counts: np.ndarray, block_size: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Partition the items into groups of targets, each grown from a popular item, with its other predictors."""
    target_count = min(TARGETS_PER_BLOCK, block_size // 2)
    is_pending = np.ones(len(counts), bool)
    while len(pending := np.flatnonzero(is_pending)):
        affinities = 1e-9 * counts / max(counts.max(), 1)  # popularity decides among unrelated items
        targets = np.empty(0, np.int32)
        while len(targets) < target_count and len(pending):
            step = min(3 * len(targets) + 1, _GROWTH_STEP, target_count - len(targets))
            added = pending[_select_largest(affinities[pending], step)]
            is_pending[added] = False
            rows = similarities[added]
            np.add.at(affinities, rows.indices, rows.data.astype(np.float64))
            targets, pending = np.append(targets, added), pending[is_pending[pending]]
        affinities[targets] = 0
        predictors = _select_largest(affinities, block_size - len(targets))
        yield targets.astype(np.int32), predictors[affinities[predictors] > 0].astype(np.int32)


def _select_largest(values: np.ndarray, count: int) -> np.ndarray:
    return np.sort(np.argpartition(values, -min(count, len(values)))[-count:])


def _factorize_gram(interactions: sparse.csr_array, penalties: np.ndarray) -> np.ndarray:
    """Return the lower Cholesky factor of `X'X + diag(penalties)`."""
    interactions.sort_indices()
    # The trace bounds the largest eigenvalue. float32 is twice as fast, and suffices unless the penalty is tiny.
    is_well_conditioned = np.square(interactions.data).sum() < 1e6 * penalties.min()
    gram = np.diag(penalties.astype(np.float32 if is_well_conditioned else np.float64))
    _add_upper_gram(interactions.indptr, interactions.indices.astype(np.uint32), interactions.data, gram)
    return linalg.cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)[0]


@compile_kernel()
def _add_upper_gram(indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, gram: np.ndarray) -> None:
    for user in range(len(indptr) - 1):
        end = indptr[user + 1]
        for first in range(indptr[user], end):
            row, items, factors = gram[indices[first]], indices[first:end], values[first:end]
            for second in range(len(items)):
                row[items[second]] += factors[0] * factors[second]
