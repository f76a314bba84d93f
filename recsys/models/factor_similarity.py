"""Item similarities for factor models."""

import numpy as np
from scipy import sparse

from recsys.data.dataset import Dataset
from recsys.numerics.similarity import compute_cosines

FACTOR_WEIGHT, RATER_WEIGHT, ATTRIBUTE_WEIGHT = 0.3, 0.5, 0.2
SIMILARITY_PSEUDO_COUNT = 5


def compute_factor_similarities(
    data: Dataset, factors: np.ndarray, rater_vectors: np.ndarray | sparse.sparray, items: np.ndarray
) -> np.ndarray:
    """Return a weighted mean of the cosines of the centered factors, of `rater_vectors` and of the attributes.

    The factors of an item with few ratings are mostly noise, and among many such items some have a high cosine. So the
    similarity to an item is multiplied by `count / (count + SIMILARITY_PSEUDO_COUNT)`.
    """
    counts = data.item_counts
    centered_factors = factors - np.average(factors, axis=0, weights=counts).astype(factors.dtype)
    similarities = (
        FACTOR_WEIGHT * compute_cosines(centered_factors, items)
        + RATER_WEIGHT * compute_cosines(rater_vectors, items)
        + ATTRIBUTE_WEIGHT * compute_cosines(data.items.features, items)
    )
    return similarities * (counts / (counts + SIMILARITY_PSEUDO_COUNT))
