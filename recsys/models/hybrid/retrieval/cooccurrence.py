"""The sparse item-item matrix of co-occurrence at nearby positions in users' histories."""

import numpy as np
from scipy import sparse

from recsys.data.dataset import Dataset
from recsys.models.hybrid.kernels.cooccurrence import count_cooccurrences
from recsys.numerics.topk import select_top_k_csr
from recsys.utils.parallel import make_chunks, parallel_map

NEIGHBOR_COUNT = 64
PSEUDO_COUNT = 5


def build_cooccurrence_matrix(train: Dataset, use_time: bool, rng: np.random.Generator) -> sparse.csr_array:
    """Return an items-by-items matrix with each row's `NEIGHBOR_COUNT` largest weights, which sum to about 1 at most.

    Histories are sorted by time. Ties, and all ratings if there are no times or `use_time` is false, are shuffled.
    """
    users, times = train.pairs.users, train.pairs.times if use_time else None
    order = train.argsort_by_user(np.argsort(rng.permutation(len(train))))
    if times is not None:
        order = order[train.argsort_by_user(times[order])]
    history_items, item_count = train.pairs.items[order], len(train.items)
    positions = np.argsort(history_items, kind="stable")
    item_indptr = np.concatenate([[0], np.cumsum(train.item_counts)])

    def select_neighbors(items: slice) -> tuple[np.ndarray, ...]:
        indptr, indices, counts = count_cooccurrences(
            item_indptr[items.start : items.stop + 1], positions, users, history_items, item_count
        )
        offsets = select_top_k_csr(indptr, indices, counts, NEIGHBOR_COUNT)
        return np.minimum(np.diff(indptr), NEIGHBOR_COUNT), indices[offsets], counts[offsets], counts.sum(keepdims=True)

    chunks = parallel_map(select_neighbors, make_chunks(item_count, 256))
    row_sizes, indices, counts, totals = map(np.concatenate, zip(*chunks, strict=True))
    weights = counts * len(train) / max(totals.sum(), 1) / np.repeat(train.item_counts + PSEUDO_COUNT, row_sizes)
    indptr = np.concatenate([[0], np.cumsum(row_sizes)]).astype(np.int32)
    return sparse.csr_array((weights.astype(np.float32), indices, indptr), shape=(item_count, item_count))
