"""Maximal marginal relevance (Carbonell and Goldstein 1998)."""

from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from recsys.data.dataset import Dataset
from recsys.numerics.similarity import normalize_rows

_POOL_FACTOR = 5
_MIN_POOL_SIZE = 50
# For a larger pool, the similarities of all pairs take more time and memory than those of each selected item.
_MAX_PAIRWISE_POOL_SIZE = 500

_unit_vectors: WeakKeyDictionary[Dataset, sparse.csr_array] = WeakKeyDictionary()


class Diversifier:
    """Reorders a pool of top items. Similarity is the cosine of item attributes or, without any, of their users."""

    def __init__(self, data: Dataset, weight: float, list_length: int) -> None:
        if data not in _unit_vectors:
            _unit_vectors[data] = normalize_rows(data.items.features if data.items.features.nnz else data.rated.T)
        self.vectors = _unit_vectors[data]
        self.weight, self.list_length = weight, list_length
        self.pool_size = max(_POOL_FACTOR * list_length, _MIN_POOL_SIZE)

    def rerank(self, items: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the first `list_length` of each row's pool, with their original scores. -1 pads a short row."""
        order = np.tile(np.arange(min(self.list_length, items.shape[1])), (len(items), 1))
        for row, pool_size in enumerate((items >= 0).sum(axis=1)):
            selected = self._select(items[row, :pool_size], scores[row, :pool_size]) if pool_size else []
            order[row, : len(selected)] = selected
        return np.take_along_axis(items, order, axis=1), np.take_along_axis(scores, order, axis=1)

    def _select(self, items: np.ndarray, scores: np.ndarray) -> list[int]:
        """Repeatedly take the highest `(1 - weight) * relevance - weight * (largest similarity to those taken)`."""
        vectors = self.vectors[items]
        pairwise = (vectors @ vectors.T).toarray() if len(items) <= _MAX_PAIRWISE_POOL_SIZE else None
        gains = (1 - self.weight) * (scores - scores[-1]) / (scores[0] - scores[-1] or 1)
        max_similarities, selected = np.zeros(len(items)), []
        for _ in range(min(self.list_length, len(items))):
            selected.append(index := int((gains - self.weight * max_similarities).argmax()))
            gains[index] = -np.inf
            similarities = vectors @ _get_dense_row(vectors, index) if pairwise is None else pairwise[index]
            np.maximum(max_similarities, similarities, out=max_similarities)
        return selected


def _get_dense_row(matrix: sparse.csr_array, index: int) -> np.ndarray:
    row, entries = np.zeros(matrix.shape[1], matrix.dtype), slice(*matrix.indptr[index : index + 2])
    row[matrix.indices[entries]] = matrix.data[entries]
    return row
