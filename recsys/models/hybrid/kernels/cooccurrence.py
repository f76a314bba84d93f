"""Distance-weighted co-occurrence counts of items within a sliding window over users' histories."""

import numpy as np

from recsys.models.hybrid.kernels.common import kernel

WINDOW_SIZE = 8  # positions on each side


@kernel
def count_cooccurrences(
    item_indptr: np.ndarray, positions: np.ndarray, users: np.ndarray, history_items: np.ndarray, item_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return CSR `indptr`, `indices` and `data`: for each item, the sum of 1 / distance to each item in its windows.

    `users` and `history_items` are the concatenated histories. The item of row `r` occurs in them at
    `positions[item_indptr[r] : item_indptr[r + 1]]`.
    """
    row_count = len(item_indptr) - 1
    capacity = min(2 * WINDOW_SIZE * (item_indptr[-1] - item_indptr[0]), row_count * item_count)
    indptr, indices, data = np.zeros(row_count + 1, np.int64), np.empty(capacity, np.int32), np.empty(capacity)
    counts, size = np.zeros(item_count), 0
    for row in range(row_count):
        for position in positions[item_indptr[row] : item_indptr[row + 1]]:
            for neighbor in range(max(position - WINDOW_SIZE, 0), min(position + WINDOW_SIZE + 1, len(history_items))):
                if neighbor != position and users[neighbor] == users[position]:
                    if counts[history_items[neighbor]] == 0:
                        indices[size] = history_items[neighbor]
                        size += 1
                    counts[history_items[neighbor]] += 1 / abs(neighbor - position)
        for offset in range(indptr[row], size):
            data[offset], counts[indices[offset]] = counts[indices[offset]], 0
        indptr[row + 1] = size
    return indptr, indices[:size], data[:size]
