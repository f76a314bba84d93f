"""The features on which the prior mean of the users' or the items' factors is regressed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset, Pairs
from recsys.numerics.svd import compute_truncated_svd
lazy from recsys.models.ghrs.steps import compute_user_features

SPECTRAL_DIMENSION = 64
MAX_SIDE_FEATURES = 400
GHRS_PARTS = ("graph", "code", "clusters")


@dataclass(frozen=True)
class FeatureMatrix:
    """The matrix X = [side, dense], with one row per entity."""

    side: sparse.csr_array
    dense: np.ndarray  # float32; the last column is the intercept
    groups: np.ndarray  # per column; the weights of a group share one prior precision

    @classmethod
    def from_catalog(cls, catalog: Catalog, side_columns: np.ndarray, dense_blocks: Sequence[np.ndarray] = ()) -> Self:
        """Each attribute of `catalog`, each dense block and the intercept form one group."""
        blocks = [*dense_blocks, np.ones((len(catalog), 1))]
        dense_groups = len(catalog.encoders) + np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        groups = np.unique([*catalog.feature_groups[side_columns], *dense_groups], return_inverse=True)[1]
        return cls(catalog.features[:, side_columns], np.hstack(blocks, dtype=np.float32), groups)

    def __matmul__(self, weights: np.ndarray) -> np.ndarray:
        side_count = self.side.shape[1]
        return self.side @ weights[:side_count] + self.dense @ weights[side_count:]

    def multiply_transposed(self, values: np.ndarray) -> np.ndarray:
        """Return `X.T @ values`."""
        return np.vstack([self.side.T @ values, self.dense.T @ values])

    def compute_gram(self) -> np.ndarray:
        """Return `X.T @ X` in float64."""
        side, dense = self.side.astype(np.float64), self.dense.astype(np.float64)
        cross_product = side.T @ dense
        return np.block([[(side.T @ side).toarray(), cross_product], [cross_product.T, dense.T @ dense]])

    def scale_rows(self, scales: np.ndarray) -> Self:
        scales = scales.astype(np.float32)
        return replace(self, side=sparse.diags_array(scales) @ self.side, dense=scales[:, None] * self.dense)


def select_side_columns(parts: Sequence[str], catalog: Catalog, counts: np.ndarray) -> np.ndarray:
    """Return the side features that are most frequent among entities with ratings, except those that occur once."""
    frequencies = catalog.features.T @ (counts > 0).astype(np.float32)
    columns = np.argsort(-frequencies, kind="stable")[: MAX_SIDE_FEATURES if "side" in parts else 0]
    return np.sort(columns[frequencies[columns] > 1])


def compute_mean_count(counts: np.ndarray) -> float:
    """Return the mean of the positive `counts`."""
    return float(counts[counts > 0].mean())


def compute_spectral_embeddings(train: Dataset, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the user and item embeddings from the SVD of the degree-normalized binary rating matrix.

    The mean degree is added to each degree. Otherwise the small connected components of a sparse graph would
    occupy all of the leading singular vectors.
    """
    user_scale, item_scale = _compute_degree_scales(train)
    matrix = train.matrix(user_scale[train.pairs.users] * item_scale[train.pairs.items])
    basis, singular_values = compute_truncated_svd(matrix, SPECTRAL_DIMENSION, rng)
    return user_scale[:, None] * (matrix @ basis), item_scale[:, None] * basis * singular_values


def refine_item_embedding(train: Dataset, embedding: np.ndarray, step_sizes: np.ndarray) -> np.ndarray:
    """Move each row of the spectral `embedding` by its share in `step_sizes` of one power iteration on `train`."""
    user_scale, item_scale = _compute_degree_scales(train)
    left_vectors = user_scale[:, None] * (train.rated @ embedding)
    left_vectors /= np.linalg.norm(left_vectors, axis=0).clip(1e-12)
    refined = item_scale[:, None] ** 2 * (train.rated.T @ (user_scale[:, None] * left_vectors))
    return embedding + step_sizes.astype(np.float32)[:, None] * (refined - embedding)


def _compute_degree_scales(train: Dataset) -> list[np.ndarray]:
    return [
        ((counts + compute_mean_count(counts)) ** -0.5).astype(np.float32)
        for counts in (train.user_counts, train.item_counts)
    ]


def compute_history_features(
    parts: Sequence[str],
    rated: sparse.csr_array,
    counterpart_embedding: np.ndarray,
    counts: np.ndarray,
    mean_count: float,
) -> list[np.ndarray]:
    """Return the dense blocks for the `degree` and `spectrum` parts. `rated` is binary, entities by counterparts."""
    blocks = []
    if "degree" in parts:
        blocks.append(np.log(np.maximum(counts, 1))[:, None])
    if "spectrum" in parts:
        # The pseudo-count shrinks the noisy embedding of a short history toward zero.
        embedding = (rated @ counterpart_embedding) / np.sqrt(counts + 0.4 * mean_count)[:, None]
        # Later components are less informative, so each range between two powers of two has its own precision.
        blocks += np.hsplit(embedding, [edge for edge in 4 * 2 ** np.arange(8) if edge < embedding.shape[1]])
    return blocks


def compute_ghrs_features(parts: Sequence[str], train: Dataset, seed: int, for_items: bool) -> list[np.ndarray]:
    """Return the dense blocks for the `GHRS_PARTS` in `parts`, from a user graph or an item graph."""
    selected_parts = [part for part in GHRS_PARTS if part in parts]
    if not selected_parts:
        return []
    features = compute_user_features(_transpose_dataset(train) if for_items else train, seed)
    return [features[part] for part in selected_parts]


def _transpose_dataset(train: Dataset) -> Dataset:
    """Return the same ratings with users and items swapped."""
    order = np.argsort(train.pairs.items, kind="stable")
    pairs = Pairs(train.pairs.items[order], train.pairs.users[order])
    return Dataset(train.name, train.items, train.users, pairs, train.ratings[order], train.scale)
