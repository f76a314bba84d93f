"""The discretization of ratings into ordinal levels."""

from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

MAX_LEVELS = 32
CUTPOINT_BOUND = 1e4  # a finite substitute for the infinite outer cutpoints


class RatingLevels(NamedTuple):
    values: np.ndarray  # the mean rating of each level, ascending
    edges: np.ndarray  # the lower bound of each level after the first

    @classmethod
    def from_ratings(cls, ratings: np.ndarray, relevance_threshold: float) -> Self:
        """Use one level per distinct rating or, above `MAX_LEVELS`, bins with an edge at `relevance_threshold`."""
        values = np.unique(ratings)
        if len(values) <= MAX_LEVELS:
            return cls(values, (values[1:] + values[:-1]) / 2)
        fractions = np.linspace(0, 1, MAX_LEVELS // 2 + 1)[1:-1]
        uniform_edges = values[0] + fractions * (values[-1] - values[0])
        edges = np.unique([*np.quantile(ratings, fractions), *uniform_edges, relevance_threshold])
        bins = np.searchsorted(edges, ratings, side="right")
        counts = np.bincount(bins)
        nonempty_bins = np.flatnonzero(counts)
        return cls(np.bincount(bins, ratings)[nonempty_bins] / counts[nonempty_bins], edges[nonempty_bins[1:] - 1])

    def get_indices(self, ratings: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges, ratings, side="right").astype(np.uint8)


def compute_marginal_cutpoints(level_indices: np.ndarray) -> np.ndarray:
    """Return the cutpoints under which a standard normal score has the level frequencies of `level_indices`."""
    cumulative_frequencies = np.cumsum(np.bincount(level_indices))[:-1] / len(level_indices)
    return np.array([-CUTPOINT_BOUND, *map(NormalDist().inv_cdf, cumulative_frequencies), CUTPOINT_BOUND], np.float32)
