"""The six similarities, between a chunk of users and all users of their clusters with a co-rated item."""

from dataclasses import dataclass
from typing import NamedTuple, Self, get_args

import numpy as np

from recsys.data.dataset import Dataset
from recsys.models.biases import compute_damped_means
from recsys.models.fcnhsmra.settings import Similarity
from recsys.numerics.jit import compile_kernel

SIMILARITY_NAMES: tuple[str, ...] = get_args(Similarity)
NHSM_RA, NHSM, PEARSON, COSINE, MCLAUGHLIN, HERLOCKER = range(len(SIMILARITY_NAMES))
# The number of co-rated items at which McLaughlin's and Herlocker's significance weight is 1.
SIGNIFICANCE_THRESHOLD = 50


class UserProfiles(NamedTuple):
    """Users' ratings as CSR rows, with each one's mean, standard deviation and cluster."""

    indptr: np.ndarray
    items: np.ndarray
    ratings: np.ndarray
    means: np.ndarray
    stds: np.ndarray
    clusters: np.ndarray

    @classmethod
    def from_dataset(cls, data: Dataset, clusters: np.ndarray, fallback_mean: float) -> Self:
        users, counts = data.pairs.users, data.user_counts
        means = np.where(counts > 0, compute_damped_means(users, data.ratings, counts), fallback_mean)
        stds = np.sqrt(compute_damped_means(users, (data.ratings - means[users]) ** 2, counts))
        return cls(data.user_indptr, data.pairs.items.astype(np.uint32), data.ratings, means, stds, clusters)


class Similarities(NamedTuple):
    """CSR rows of other users. `scores` select the neighbors, and `weights` average their ratings."""

    indptr: np.ndarray
    indices: np.ndarray
    scores: np.ndarray
    weights: np.ndarray


@dataclass
class RaterIndex:
    """An inverted index: the training ratings sorted by item, cluster and value."""

    train: Dataset
    train_profiles: UserProfiles
    cluster_count: int

    def __post_init__(self) -> None:
        train = self.train
        cell = train.pairs.items.astype(np.int64) * self.cluster_count + self.train_profiles.clusters[train.pairs.users]
        order = np.lexsort((train.ratings, cell))
        self.indptr = np.searchsorted(cell[order], np.arange(len(train.items) * self.cluster_count + 1))
        self.users, self.ratings = train.pairs.users[order].astype(np.uint32), train.ratings[order]
        self.item_means = compute_damped_means(train.pairs.items, train.ratings, train.item_counts)

    def compute_similarities(
        self, query_profiles: UserProfiles, users: np.ndarray, train_indices: np.ndarray, similarity: str
    ) -> Similarities:
        """Return the positive similarities of `users`. `train_indices` has their indices in `train`, or -1."""
        arrays = _compute_similarities(
            tuple(query_profiles),
            users.astype(np.int64),
            train_indices.astype(np.int64),
            (self.indptr, self.users, self.ratings, self.item_means, self.train.item_counts),
            (self.train.user_counts, self.train_profiles.means, self.train_profiles.stds),
            self.cluster_count,
            self.train.scale.middle,
            SIMILARITY_NAMES.index(similarity),
        )
        return Similarities(*arrays)


@compile_kernel()
def _compute_logistic(value: float) -> float:
    return 1 / (1 + np.exp(-value))


@compile_kernel()
def _compute_pss(rating: float, other_rating: float, midpoint: float, item_mean: float) -> float:
    proximity = _compute_logistic(-abs(rating - other_rating))
    significance = _compute_logistic(abs(rating - midpoint) * abs(other_rating - midpoint))
    singularity = _compute_logistic(-abs((rating + other_rating) / 2 - item_mean))
    return proximity * significance * singularity


@compile_kernel(error_model="numpy")
def _compute_correlation(sums: np.ndarray, similarity_index: int) -> float:
    count, xy, xx, yy, x, y = sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]
    x_floor, y_floor = 1e-12 * xx, 1e-12 * yy
    if similarity_index != COSINE:
        xy, xx, yy = xy - x * y / count, xx - x * x / count, yy - y * y / count
    if xx <= x_floor or yy <= y_floor:
        return 0.0
    # Rounding keeps exact ties equal despite floating-point error.
    value = np.rint(xy / np.sqrt(xx * yy) * 1e9) / 1e9
    if similarity_index == MCLAUGHLIN:
        return value * max(count, SIGNIFICANCE_THRESHOLD) / SIGNIFICANCE_THRESHOLD
    if similarity_index == HERLOCKER:
        return value * min(count, SIGNIFICANCE_THRESHOLD) / SIGNIFICANCE_THRESHOLD
    return value


@compile_kernel(error_model="numpy")
def _compute_similarities(
    query_profiles: tuple,
    users: np.ndarray,
    train_indices: np.ndarray,
    rater_index: tuple,
    train_profiles: tuple,
    cluster_count: int,
    midpoint: float,
    similarity_index: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    user_indptr, items, ratings, means, stds, clusters = query_profiles
    cell_indptr, raters, rater_ratings, item_means, item_counts = rater_index
    train_counts, train_means, train_stds = train_profiles
    capacity = len(users) * len(train_counts)
    indptr = np.zeros(len(users) + 1, np.int64)
    indices, scores, weights = np.empty(capacity, np.int32), np.empty(capacity), np.empty(capacity)
    # Per other user: the count of co-rated items, then PSS and RA, or the sums of xy, xx, yy, x and y.
    sums = np.zeros((len(train_counts), 3 if similarity_index <= NHSM else 6))
    visited = np.empty(len(train_counts) + 1, np.uint32)
    entry_count = 0
    for index, user in enumerate(users):
        visited_count = 0
        for row in range(user_indptr[user], user_indptr[user + 1]):
            item, rating = items[row], ratings[row]
            if item >= len(item_counts):
                continue
            cell = item * cluster_count + clusters[user]
            previous_rating, pss, allocation = np.nan, 0.0, 1 / item_counts[item]
            for entry in range(np.uint64(cell_indptr[cell]), np.uint64(cell_indptr[cell + 1])):
                other_user, other_rating = raters[entry], rater_ratings[entry]
                visited[visited_count] = other_user
                visited_count += sums[other_user, 0] == 0
                sums[other_user, 0] += 1
                if similarity_index <= NHSM:
                    # Raters are sorted by rating, so PSS is computed once per distinct rating.
                    if other_rating != previous_rating:
                        previous_rating, pss = (
                            other_rating,
                            _compute_pss(rating, other_rating, midpoint, item_means[item]),
                        )
                    sums[other_user, 1] += pss
                    sums[other_user, 2] += allocation
                else:
                    sums[other_user, 1] += rating * other_rating
                    sums[other_user, 2] += rating * rating
                    sums[other_user, 3] += other_rating * other_rating
                    sums[other_user, 4] += rating
                    sums[other_user, 5] += other_rating
        for other_user in visited[:visited_count]:
            if similarity_index <= NHSM:
                jaccard = sums[other_user, 0] / ((user_indptr[user + 1] - user_indptr[user]) * train_counts[other_user])
                profile_difference = abs(means[user] - train_means[other_user]) * abs(
                    stds[user] - train_stds[other_user]
                )
                score = sums[other_user, 1] * jaccard * _compute_logistic(-profile_difference)
            else:
                score = _compute_correlation(sums[other_user], similarity_index)
            if score > 0 and other_user != train_indices[index]:
                indices[entry_count], scores[entry_count] = other_user, score
                weights[entry_count] = score * sums[other_user, 2] if similarity_index == NHSM_RA else score
                entry_count += 1
            for column in range(sums.shape[1]):
                sums[other_user, column] = 0
        indptr[index + 1] = entry_count
    return indptr, indices[:entry_count], scores[:entry_count], weights[:entry_count]
