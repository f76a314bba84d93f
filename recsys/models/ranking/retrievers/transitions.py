"""Item-to-item weights from the order of each user's events."""

import numpy as np
from scipy import linalg, sparse

from recsys.models.ranking.retrievers.event_sequences import EventSequences
from recsys.models.ranking.retrievers.weights import build_pruned, expand_weights, make_csr, prune_rows, scale_matrix
from recsys.numerics.jit import compile_kernel

MAX_RIDGE_ITEMS = 3000
MIN_RIDGE_COUNT = 8
BACKWARD_WEIGHT = 0.3
MIN_DECAY_WEIGHT = 0.02


def make_decay_weights(decay: float) -> np.ndarray:
    """Return `decay ** lag` from lag 0, for as long as it is at least `MIN_DECAY_WEIGHT`."""
    return (decay ** np.arange(int(np.log(MIN_DECAY_WEIGHT) / np.log(decay)) + 1)).astype(np.float32)


def count_transitions(
    events: EventSequences, offsets: np.ndarray, weights: np.ndarray, target_scales: np.ndarray, count: int
) -> sparse.csr_array:
    """Sum `weights[k] * target_scales[j]` into `(i, j)` wherever item `j` is `offsets[k]` rows after item `i`.

    Each row keeps its `count` largest entries.
    """
    log = events.indptr, events.users, events.items, events.item_rows
    item_indptr = events.item_indptr

    def compute_rows(rows: slice) -> sparse.csr_array:
        values, indices, indptr = _sum_windows(
            *log, item_indptr[rows.start : rows.stop + 1], offsets, weights, events.item_count
        )
        return scale_matrix(
            make_csr(values, indices, indptr, events.item_count), np.ones(rows.stop - rows.start), target_scales
        )

    return build_pruned(compute_rows, events.item_count, count)


def solve_sequence_ridge(events: EventSequences, decay: float, penalty: float, count: int) -> sparse.csr_array:
    """Regress the next item on the earlier ones, weighted by `decay ** lag`, among the most frequent items.

    With `L[a, b]` the sum of `decay ** (lag - 1)` over "a, then b", the result is
    `inverse(decay * (L + L') + diag(counts + penalty)) @ (L + 0.3 L')`, with `count` entries per row.
    """
    counts = events.item_counts
    min_count = max(MIN_RIDGE_COUNT, np.sort(counts)[-MAX_RIDGE_ITEMS - 1] + 1 if len(counts) > MAX_RIDGE_ITEMS else 0)
    items = np.flatnonzero(counts >= min_count)
    if not len(items):
        return sparse.csr_array((events.item_count,) * 2, dtype=np.float32)
    local_indices = np.full(events.item_count, -1, np.int32)
    local_indices[items] = np.arange(len(items))
    forward = _sum_lags(events.indptr, local_indices[events.items], make_decay_weights(decay), len(items))
    backward = np.ascontiguousarray(forward.T)
    gram = np.float32(decay) * (forward + backward)
    gram[np.diag_indices(len(items))] += counts[items] + penalty
    forward += np.float32(BACKWARD_WEIGHT) * backward
    # The truncated decay can make the Gram matrix indefinite, which rules out a Cholesky factorization.
    factors = linalg.lu_factor(gram.T, overwrite_a=True, check_finite=False)
    weights = prune_rows(np.ascontiguousarray(linalg.lu_solve(factors, forward, check_finite=False)), count)
    return expand_weights(weights, items, events.item_count)


@compile_kernel()
def _sum_lags(indptr: np.ndarray, items: np.ndarray, weights: np.ndarray, item_count: int) -> np.ndarray:
    sums = np.zeros((item_count, item_count), np.float32)
    for user in range(len(indptr) - 1):
        for row in range(indptr[user], indptr[user + 1]):
            if items[row] >= 0:
                for lag in range(min(len(weights), indptr[user + 1] - row - 1)):
                    target = items[row + lag + 1]
                    if target >= 0:
                        sums[items[row], target] += weights[lag]
    return sums


@compile_kernel()
def _sum_windows(
    user_indptr: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    item_rows: np.ndarray,
    item_indptr: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    item_count: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    source_count = len(item_indptr) - 1
    capacity = min(source_count * item_count, (item_indptr[-1] - item_indptr[0]) * len(offsets))
    values, indices = np.empty(capacity, np.float32), np.empty(capacity, np.int32)
    indptr, sums = np.zeros(source_count + 1, np.int32), np.zeros(item_count, np.float32)
    size = 0
    for source in range(source_count):
        for row in item_rows[item_indptr[source] : item_indptr[source + 1]]:
            start, end = user_indptr[users[row]], user_indptr[users[row] + 1]
            for index in range(len(offsets)):
                if start <= row + offsets[index] < end:
                    target = items[row + offsets[index]]
                    if sums[target] == 0:
                        indices[size] = target
                        size += 1
                    sums[target] += weights[index]
        for entry in range(indptr[source], size):
            values[entry], sums[indices[entry]] = sums[indices[entry]], 0
        indptr[source + 1] = size
    return values[:size], indices[:size], indptr
