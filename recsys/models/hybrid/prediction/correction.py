"""A linear neighborhood correction of the latent score, from the user's ratings of similar items and at close times.

It captures local structure that a low-rank model misses, such as high ratings for all films of one series, or equal
ratings for all items on one page.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset, Pairs
from recsys.models.hybrid.kernels.neighborhood import FIRST_TIME_SCHEME, TIME_SCALES, compute_neighbor_sums
from recsys.models.hybrid.kernels.simd import pad_to_simd_width
from recsys.models.hybrid.prediction.posterior import Posterior
from recsys.models.hybrid.prediction.state_dict import ArrayRecord
from recsys.utils.parallel import make_chunks, parallel_map

_MAX_ATTRIBUTE_DIMENSION = 32
# For each weighting scheme, the weight of a pseudo-observation that equals the prediction.
_PSEUDO_WEIGHTS = np.array([0.3, 0.3, 1, 1, 2, *[2] * len(TIME_SCALES)], np.float32)


@dataclass(frozen=True)
class ItemEmbeddings(ArrayRecord):
    """Three padded embeddings of the items. Rows have unit norm or are zero, so a dot product is a cosine."""

    factor: np.ndarray
    spectral: np.ndarray
    attribute: np.ndarray

    STORED_KEYS: ClassVar[Mapping[str, str]] = {"factor": "taste", "spectral": "audience", "attribute": "attributes"}
    PADDED_AXES: ClassVar[Mapping[str, tuple[int, ...]]] = {"factor": (1,), "spectral": (1,), "attribute": (1,)}

    @classmethod
    def from_posterior(cls, posterior: Posterior, items: Catalog) -> Self:
        """A fixed random projection, which approximately preserves angles, limits the number of attribute columns."""
        feature_count = items.features.shape[1]
        if feature_count > _MAX_ATTRIBUTE_DIMENSION:
            directions = np.random.default_rng(0).standard_normal((feature_count, _MAX_ATTRIBUTE_DIMENSION))
            projection = _normalize_rows(directions)
        else:
            projection = np.eye(feature_count)
        embeddings = (
            posterior.items.factors[:, 1:],
            posterior.user_prior.item_spectral_embedding,
            items.features @ projection,
        )
        return cls(*(pad_to_simd_width(_normalize_rows(embedding)) for embedding in embeddings))

    def to_state_dict(self, prefix: str, dimension: int | None = None) -> dict[str, np.ndarray]:
        # The embeddings differ in width. Trailing zero columns, padding or not, do not affect a dot product.
        arrays = super().to_state_dict(prefix, dimension)
        return {key: np.trim_zeros(array, "b", axis=1) for key, array in arrays.items()}


def _normalize_rows(matrix: np.ndarray) -> np.ndarray:
    return (matrix / np.linalg.norm(matrix, axis=1, keepdims=True).clip(1e-12)).astype(np.float32, order="C")


@dataclass(frozen=True)
class NeighborhoodCorrection:
    weights: np.ndarray  # one per column of `compute_features`
    embeddings: ItemEmbeddings
    residuals: np.ndarray  # rating minus uncorrected prediction, for each rating of the predictor's data

    def compute_features(
        self, data: Dataset, pairs: Pairs, predictions: np.ndarray, time_effects: np.ndarray
    ) -> np.ndarray:
        """Return one row of correction features per pair.

        The columns are each weighting scheme's mean residual; its mean of (rating - prediction); for the schemes that
        use time, the time effect times the neighbors' share of the total weight; and the time effect.
        """
        embeddings = self.embeddings
        users, items = pairs.users.astype(np.int32), pairs.items.astype(np.int32)
        has_times = pairs.times is not None and data.pairs.times is not None
        history_times, times = (
            np.ascontiguousarray(array if has_times else [], np.float64) for array in (data.pairs.times, pairs.times)
        )

        def compute_sums(rows: slice) -> np.ndarray:
            return compute_neighbor_sums(
                data.user_indptr, data.pairs.items, history_times, data.ratings, self.residuals,
                embeddings.factor, embeddings.spectral, embeddings.attribute,
                users[rows], items[rows], times[rows], predictions[rows],
            )  # fmt: skip

        sums = np.concatenate(parallel_map(compute_sums, make_chunks(max(len(pairs), 1), 4096)))
        weight_shares, mean_residuals, mean_deviations = sums.transpose(1, 0, 2) / (sums[:, 0] + _PSEUDO_WEIGHTS)
        time_interactions = weight_shares[:, FIRST_TIME_SCHEME:] * time_effects[:, None]
        return np.column_stack([mean_residuals, mean_deviations, time_interactions, time_effects])

    def to_state_dict(self) -> dict[str, np.ndarray]:
        embeddings = self.embeddings.to_state_dict("correction.likeness.")
        return {"correction.weights": self.weights, **embeddings, "correction.residuals": self.residuals}

    @classmethod
    def from_state_dict(cls, arrays: Mapping[str, np.ndarray]) -> Self | None:
        """Return None if the saved model has no correction."""
        if "correction.weights" not in arrays:
            return None
        embeddings = ItemEmbeddings.from_state_dict(arrays, "correction.likeness.")
        return cls(arrays["correction.weights"], embeddings, arrays["correction.residuals"])


def fit_ridge(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return ridge weights under the penalty that maximizes the marginal likelihood. Without signal they tend to 0."""
    scales = np.sqrt(np.mean(features**2, axis=0)).clip(1e-9)
    scaled_features = features / scales
    eigenvalues, eigenvectors = np.linalg.eigh(scaled_features.T @ scaled_features)
    projections = eigenvectors.T @ (scaled_features.T @ targets)
    penalties = np.geomspace(10, 1e7, 25)[:, None]
    residual_sums = (targets @ targets - (projections**2 / (eigenvalues + penalties)).sum(axis=1)).clip(1e-30)
    deviances = len(targets) * np.log(residual_sums) + np.log1p(eigenvalues / penalties).sum(axis=1)
    return eigenvectors @ (projections / (eigenvalues + penalties[deviances.argmin()])) / scales
