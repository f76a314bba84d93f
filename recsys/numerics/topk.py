"""Top-k selection per row. Ties are broken by the lower column index."""

import numpy as np

from recsys.numerics.jit import compile_kernel


@compile_kernel()
def _insert_sorted(indices: np.ndarray, scores: np.ndarray, index: int, score: float) -> None:
    """Insert into fixed-length arrays sorted by descending score, unless `score` ranks below all of them."""
    rank = len(scores)
    while rank > 0 and (scores[rank - 1] < score or (scores[rank - 1] == score and indices[rank - 1] > index)):
        rank -= 1
        if rank + 1 < len(scores):
            indices[rank + 1], scores[rank + 1] = indices[rank], scores[rank]
    if rank < len(scores):
        indices[rank], scores[rank] = index, score


@compile_kernel()
def select_top_k(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the column indices and the values of each row's `count` highest scores, in descending order.

    Both have shape (len(scores), count). A score of -inf is never selected; short rows are padded with -1 and -inf.
    """
    top_columns = np.full((len(scores), count), -1, np.int32)
    top_scores = np.full((len(scores), count), -np.inf)
    for row in range(len(scores)):
        threshold = -np.inf
        for column in range(scores.shape[1]):
            if scores[row, column] > threshold:
                _insert_sorted(top_columns[row], top_scores[row], column, scores[row, column])
                threshold = top_scores[row, -1]
    return top_columns, top_scores


@compile_kernel()
def select_top_k_csr(indptr: np.ndarray, indices: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    """Return the offsets into `scores` of each CSR row's `count` highest values, by row and then descending score.

    `indices` need not be sorted within a row.
    """
    selected_offsets = np.empty(min(len(indices), (len(indptr) - 1) * count), np.int64)
    offset_by_column = np.empty(indices.max() + 1 if len(indices) else 0, np.int64)
    selected_count = 0
    for row in range(len(indptr) - 1):
        size = min(count, indptr[row + 1] - indptr[row])
        top_columns, top_scores = np.full(size, -1, np.int32), np.full(size, -np.inf)
        for offset in range(indptr[row], indptr[row + 1]):
            if scores[offset] >= top_scores[-1]:
                _insert_sorted(top_columns, top_scores, indices[offset], scores[offset])
                offset_by_column[indices[offset]] = offset
        for column in top_columns:
            selected_offsets[selected_count] = offset_by_column[column]
            selected_count += 1
    return selected_offsets[:selected_count]


@compile_kernel()
def keep_group_maxima(scores: np.ndarray, groups: np.ndarray, is_blocked: np.ndarray) -> None:
    """Set all scores to -inf except each row's first maximum in each group that `is_blocked[row]` does not mark.

    `groups` has one index per column. A column with -1 is in no group, and keeps its score.
    """
    best_columns = np.empty(is_blocked.shape[1], np.int64)
    for row in range(len(scores)):
        best_columns[:] = -1
        for column, group in enumerate(groups):
            if group < 0:
                continue
            best = best_columns[group]
            if is_blocked[row, group] or (best >= 0 and scores[row, column] <= scores[row, best]):
                scores[row, column] = -np.inf
                continue
            if best >= 0:
                scores[row, best] = -np.inf
            best_columns[group] = column
