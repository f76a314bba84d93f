"""Hierarchical time effects, on one tree of nested time windows per user.

Ratings are sorted by user (`indptr`) and then by time. A user's nodes are contiguous (`node_indptr`), with each parent
before its children. `parents`, and each rating's narrowest window in `leaves`, are relative to the user's root. The
root has offset 0 and holds the ratings without a time. A node's offset includes those of its ancestors.
"""

import numpy as np

from recsys.models.hybrid.kernels.common import ONE, ZERO, kernel
from recsys.models.hybrid.kernels.normal import fill_standard_normal


@kernel
def _count_shared_windows(first_time: float, second_time: float, widths: np.ndarray) -> int:
    for depth in range(len(widths)):
        if np.floor(first_time / widths[depth]) != np.floor(second_time / widths[depth]):
            return depth
    return len(widths)


@kernel
def build_window_trees(indptr: np.ndarray, times: np.ndarray, widths: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return `node_indptr`; each node's parent, depth and rating count; and each rating's leaf."""
    node_indptr, leaves = np.zeros(len(indptr), np.uint64), np.zeros(len(times), np.uint32)
    capacity = len(indptr) + len(times) * len(widths)
    parents, depths = np.zeros(capacity, np.uint32), np.zeros(capacity, np.uint8)
    rating_counts = np.zeros(capacity, np.uint32)
    path = np.zeros(len(widths) + 1, np.uint32)
    for user in range(len(indptr) - 1):
        root, node_count, previous_time = np.int64(node_indptr[user]), 1, np.nan
        for row in range(indptr[user], indptr[user + 1]):
            if np.isnan(times[row]):
                break
            for depth in range(_count_shared_windows(times[row], previous_time, widths), len(widths)):
                parents[root + node_count], depths[root + node_count] = path[depth], depth + 1
                path[depth + 1] = node_count
                node_count += 1
            for node in path:
                rating_counts[root + node] += 1
            leaves[row], previous_time = path[-1], times[row]
        node_indptr[user + 1] = root + node_count
    size = node_indptr[-1]
    return node_indptr, parents[:size].copy(), depths[:size].copy(), rating_counts[:size].copy(), leaves


@kernel
def compute_time_effects(
    users: np.ndarray,
    query_times: np.ndarray,
    indptr: np.ndarray,
    times: np.ndarray,
    widths: np.ndarray,
    node_indptr: np.ndarray,
    parents: np.ndarray,
    rating_counts: np.ndarray,
    leaves: np.ndarray,
    offsets: np.ndarray,
    time_variances: np.ndarray,
    noise_variance: np.ndarray,
) -> np.ndarray:
    """Return two rows: the posterior mean and variance of each user's time effect at its query time."""
    effects = np.zeros((2, len(users)), np.float32)
    for pair in range(len(users)):
        user = users[pair]
        start, stop = np.int64(indptr[user]), np.int64(indptr[user + 1])
        low, high = start, stop
        while low < high:
            middle = (low + high) // 2
            if times[middle] < query_times[pair]:
                low = middle + 1
            else:
                high = middle
        shared_depth, root = 0, node_indptr[user]
        node = root
        # One of the two ratings adjacent in time shares the most windows with the query.
        for row in range(max(low - 1, start), min(low + 1, stop)):
            window_count = _count_shared_windows(times[row], query_times[pair], widths)
            if window_count > shared_depth:
                shared_depth, node = window_count, root + leaves[row]
        for depth in range(len(widths), 0, -1):
            if depth == shared_depth:
                effects[0, pair] = offsets[node]
            count = rating_counts[node] if depth <= shared_depth else 0
            effects[1, pair] += time_variances[depth] / (1 + count * time_variances[depth] / noise_variance[user])
            node = root + parents[node]
    return effects


@kernel
def add_time_offsets(
    indptr: np.ndarray,
    node_indptr: np.ndarray,
    leaves: np.ndarray,
    offsets: np.ndarray,
    means: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set `out` to `means` plus the offset of each rating's leaf."""
    for user in range(len(indptr) - 1):
        user_offsets = offsets[node_indptr[user] : node_indptr[user + 1]]
        for row in range(indptr[user], indptr[user + 1]):
            out[row] = means[row] + user_offsets[leaves[row]]


@kernel
def draw_time_offsets(
    indptr: np.ndarray,
    node_indptr: np.ndarray,
    parents: np.ndarray,
    depths: np.ndarray,
    leaves: np.ndarray,
    means: np.ndarray,
    sqrt_precisions: np.ndarray,
    time_variances: np.ndarray,
    stream_offsets: np.ndarray,
    rng_key: int,
    latent_scores: np.ndarray,
    offsets: np.ndarray,
    variance_statistics: np.ndarray,
) -> None:
    """Draw each user's `offsets` jointly, by upward filtering and downward sampling; subtract them from the scores.

    `variance_statistics` accumulates, per depth, the numerator and denominator of the fixed-point update of
    `time_variances`.
    """
    node_count = node_indptr[-1]
    precisions, information = np.zeros(node_count, np.float32), np.zeros(node_count, np.float32)
    noise = np.empty(node_count, np.float32)
    for user in range(len(indptr) - 1):
        root, stop = node_indptr[user], node_indptr[user + 1]
        fill_standard_normal(noise[root:stop], rng_key + stream_offsets[user])
        for row in range(indptr[user], indptr[user + 1]):
            precision, leaf = sqrt_precisions[row] * sqrt_precisions[row], root + leaves[row]
            precisions[leaf] += precision
            information[leaf] += precision * (latent_scores[row] - means[row])
        for step in range(np.uint64(1), stop - root):
            node = stop - step
            shrinkage, parent = ONE / (ONE + precisions[node] * time_variances[depths[node]]), root + parents[node]
            precisions[node] *= shrinkage
            information[node] *= shrinkage
            precisions[parent] += precisions[node]
            information[parent] += information[node]
        for node in range(root + np.uint64(1), stop):
            depth, parent_offset = depths[node], offsets[root + parents[node]]
            variance, innovation = time_variances[depth], information[node] - precisions[node] * parent_offset
            standard_deviation = np.sqrt(variance * max(ONE - precisions[node] * variance, ZERO))
            offsets[node] = parent_offset + variance * innovation + standard_deviation * noise[node]
            variance_statistics[0, depth] += innovation * innovation
            variance_statistics[1, depth] += precisions[node]
        for row in range(indptr[user], indptr[user + 1]):
            latent_scores[row] -= offsets[root + leaves[row]]
