"""Which items the lists hold, whether or not they are hits."""

lazy import numpy as np
lazy from scipy import sparse

from recsys.metrics.base import safe_divide
from recsys.metrics.catalog import ListMetric
lazy from recsys.metrics.results import FoldResults

# Summing a list's interaction vectors costs the degrees of its items, so those lists are sampled.
_MAX_INTERACTION_LISTS = 1000
_LISTS_PER_CHUNK = 100


class _ExposureMetric(ListMetric):
    def count_exposures(self, results: FoldResults) -> np.ndarray:
        """Return the number of lists that hold each item."""
        items = results.judged.items[:, : self.cutoff]
        return np.bincount(items[items >= 0], minlength=len(results.train.items))


class Coverage(_ExposureMetric):
    """The share of the catalog that is in at least one list."""

    base_name, base_label = "coverage", "Coverage"

    def compute(self, results: FoldResults) -> float:
        return float(np.mean(self.count_exposures(results) > 0))


class Novelty(_ExposureMetric):
    """The mean of `-log2(share of training users who have the item)`. An item with no user counts as having one."""

    base_name, base_label = "novelty", "Novelty"

    def compute(self, results: FoldResults) -> float:
        train, exposures = results.train, self.count_exposures(results)
        degrees = np.bincount(train.rated.indices, minlength=len(train.items))
        return safe_divide(exposures @ np.log2(np.count_nonzero(train.user_counts) / degrees.clip(1)), exposures.sum())


class Gini(_ExposureMetric):
    """The Gini index of exposure over the catalog: 0 if all items are listed equally often."""

    base_name, base_label, greater_is_better = "gini", "Gini", False

    def compute(self, results: FoldResults) -> float:
        exposures = np.sort(self.count_exposures(results))
        item_count = len(exposures)
        return safe_divide((2.0 * np.arange(item_count) - item_count + 1) @ exposures, item_count * exposures.sum())


class Diversity(ListMetric):
    """The mean cosine distance within a list, between item attributes or, without any, between their users."""

    base_name, base_label = "diversity", "Diversity"

    def compute(self, results: FoldResults) -> float:
        train, lists = results.train, results.judged.items[:, : self.cutoff]
        lists = lists[(lists >= 0).sum(axis=1) > 1]
        if train.items.features.nnz:
            return _compute_mean_distance(lists, train.items.features, len(lists))
        stride = 1 + (len(lists) - 1) // _MAX_INTERACTION_LISTS or 1
        return _compute_mean_distance(lists[::stride], train.rated.T.tocsr(), _LISTS_PER_CHUNK)


def _compute_mean_distance(lists: np.ndarray, binary_vectors: sparse.csr_array, chunk_size: int) -> float:
    """The sum of the pairwise cosines of unit vectors follows from the norm of their sum."""
    degrees, is_listed = np.diff(binary_vectors.indptr), lists >= 0
    items, lengths = lists[is_listed], is_listed.sum(axis=1)
    parts = degrees[items].clip(1) ** -0.5, items, np.append(0, lengths.cumsum())
    selection = sparse.csr_array(parts, shape=(len(lists), len(degrees)))
    cosine_sums = -(is_listed & (degrees[lists] > 0)).sum(axis=1).astype(float)
    for start in range(0, len(lists), max(chunk_size, 1)):
        chunk = slice(start, start + chunk_size)
        cosine_sums[chunk] += (selection[chunk] @ binary_vectors).power(2).sum(axis=1)
    return safe_divide((1 - cosine_sums / (lengths * (lengths - 1))).sum(), len(lists))
