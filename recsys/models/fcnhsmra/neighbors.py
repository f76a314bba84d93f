"""The online phase: select each user's nearest neighbors, and average their ratings."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from recsys.data.dataset import Dataset
from recsys.errors import UserError
from recsys.models.fcnhsmra.partition import Partition
from recsys.models.fcnhsmra.settings import NeighborSettings
from recsys.models.fcnhsmra.similarity import RaterIndex, Similarities, UserProfiles
from recsys.numerics.jit import compile_kernel
from recsys.numerics.topk import select_top_k_csr
from recsys.utils.parallel import make_chunks, parallel_map

MAX_CHUNK_CELLS = 2**21
MAX_COMPARISONS = 1e12
POPULARITY_WEIGHT = 0.3


class Neighbors(NamedTuple):
    """CSR rows of training users, nearest first."""

    indptr: np.ndarray
    indices: np.ndarray
    weights: np.ndarray

    def to_state_dict(self) -> dict[str, np.ndarray]:
        return {"starts": self.indptr, "others": self.indices, "weights": self.weights}

    @classmethod
    def from_state_dict(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(arrays["starts"], arrays["others"], arrays["weights"])

    def to_matrix(self, train_user_count: int) -> sparse.csr_array:
        shape = (len(self.indptr) - 1, train_user_count)
        return sparse.csr_array((self.weights, self.indices, self.indptr), shape=shape)


def find_neighbors(
    rater_index: RaterIndex, query_profiles: UserProfiles, train_indices: np.ndarray, settings: NeighborSettings
) -> Neighbors:
    """Return the neighbors of each user in `query_profiles`, with one chunk of similarities in memory per thread."""
    if (comparison_count := float(np.square(np.diff(rater_index.indptr), dtype=float).sum())) > MAX_COMPARISONS:
        raise UserError(
            f"FCNHSMRA would compare {comparison_count:.1e} pairs of ratings, over its limit of {MAX_COMPARISONS:.0e}. "
            "Raise `clusters`, or use a sample of the users or the hybrid model."
        )
    users = np.arange(len(train_indices))

    def select_chunk(chunk: slice) -> tuple[np.ndarray, ...]:
        similarities = rater_index.compute_similarities(
            query_profiles, users[chunk], train_indices[chunk], settings.similarity
        )
        selected_indices = select_top_k_csr(
            similarities.indptr, similarities.indices, similarities.scores, settings.neighbors
        )
        return (
            np.minimum(np.diff(similarities.indptr), settings.neighbors),
            similarities.indices[selected_indices],
            similarities.weights[selected_indices],
        )

    chunks = make_chunks(len(users), max(16, MAX_CHUNK_CELLS // len(rater_index.train_profiles.means)))
    row_lengths, indices, weights = map(
        np.concatenate, zip(*parallel_map(select_chunk, chunks, "Neighbors"), strict=True)
    )
    return Neighbors(np.concatenate([[0], np.cumsum(row_lengths)]), indices, weights)


def find_training_neighbors(train: Dataset, partition: Partition, settings: NeighborSettings) -> Neighbors:
    profiles = UserProfiles.from_dataset(train, partition.labels, train.mean)
    rater_index = RaterIndex(train, profiles, len(partition.centers))
    return find_neighbors(rater_index, profiles, np.arange(len(train.users)), settings)


def sort_neighbors(similarities: Similarities) -> Neighbors:
    """Return all users with a positive similarity, nearest first."""
    rows = np.repeat(np.arange(len(similarities.indptr) - 1), np.diff(similarities.indptr))
    order = np.lexsort((similarities.indices, -similarities.scores, rows))
    return Neighbors(similarities.indptr, similarities.indices[order], similarities.weights[order])


def compute_like_shares(weights: sparse.csr_array, likes: sparse.csr_array, popularity: np.ndarray) -> np.ndarray:
    """Return the share of each row's neighbor `weights` that `likes` each item, mixed with the `popularity` shares."""
    shares = (weights @ likes).toarray()
    shares *= (1 - POPULARITY_WEIGHT) / weights.sum(axis=1).clip(1e-300)[:, None]
    shares += POPULARITY_WEIGHT * popularity
    return shares


def compute_deviations(
    neighbors: Neighbors, rows: np.ndarray, train_profiles: UserProfiles, item_count: int, max_count: int
) -> np.ndarray:
    """Return, per row and item, the weighted mean of `rating - rater's mean` over the first `max_count` raters."""
    return _compute_deviations(
        tuple(neighbors), rows.astype(np.int64), tuple(train_profiles)[:4], item_count, max_count
    )


@compile_kernel()
def _compute_deviations(
    neighbors: tuple, rows: np.ndarray, train_profiles: tuple, item_count: int, max_count: int
) -> np.ndarray:
    indptr, indices, weights = neighbors
    user_indptr, items, ratings, means = train_profiles
    deviations = np.zeros((len(rows), item_count))
    weight_sums, counts = np.zeros(item_count), np.zeros(item_count, np.int32)
    visited = np.empty(item_count + 1, np.uint32)
    for index, row in enumerate(rows):
        visited_count = 0
        for neighbor_index in range(indptr[row], indptr[row + 1]):
            other_user, weight = indices[neighbor_index], weights[neighbor_index]
            for entry in range(np.uint64(user_indptr[other_user]), np.uint64(user_indptr[other_user + 1])):
                item = items[entry]
                if counts[item] < max_count:
                    visited[visited_count] = item
                    visited_count += counts[item] == 0
                    counts[item] += 1
                    weight_sums[item] += weight
                    deviations[index, item] += weight * (ratings[entry] - means[other_user])
        for item in visited[:visited_count]:
            deviations[index, item] /= weight_sums[item]
            weight_sums[item] = counts[item] = 0
    return deviations
