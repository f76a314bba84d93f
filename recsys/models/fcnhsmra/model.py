"""FCNHSMRA_HRS as a model."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Self

lazy import numpy as np
lazy from scipy import sparse

from recsys.models.diagnostics import Diagnostics
from recsys.models.fcnhsmra.settings import FCNHSMRASettings
from recsys.models.fcnhsmra.steps import FindNeighbors, FindPartition
from recsys.models.pipeline import PipelineModel, StepContext
from recsys.utils.formatting import format_count
from recsys.utils.parallel import make_chunks, parallel_map
lazy from recsys.data.catalog import Catalog
lazy from recsys.data.dataset import Dataset, Pairs
lazy from recsys.data.query import Query
lazy from recsys.data.updates import DataUpdate
lazy from recsys.models.fcnhsmra.neighbors import (
    MAX_CHUNK_CELLS,
    Neighbors,
    compute_deviations,
    compute_like_shares,
    find_neighbors,
    find_training_neighbors,
    sort_neighbors,
)
lazy from recsys.models.fcnhsmra.partition import Partition, assign_clusters, get_cluster_sizes, is_collapsed
lazy from recsys.models.fcnhsmra.similarity import RaterIndex, UserProfiles


class FCNHSMRA(PipelineModel):
    """The fuzzy-clustering neighborhood method of Khalaji and Mohammadnejad (2019).

    Fuzzy c-means assigns each user to a cluster, and the neighbors are the most similar users in it. With sums over
    the neighbors `v` of user `u` who rated item `i`::

        prediction(u, i) = mean[u] + sum_v(w[u, v] * (r[v, i] - mean[v])) / sum_v(w[u, v])

    By default the NHSM similarity selects the neighbors, and `w` is NHSM times the resource allocation index.
    If no neighbor rated the item, the prediction is the user's mean; for a user without ratings, the global mean.

    Parameters
    ----------
    clusters : int in [1, 100], default 3
    fuzzifier : float > 1 or "auto", default "auto"
        The exponent of c-means. "auto" starts at 1.2, and decreases while the memberships are nearly uniform.
    defuzzification : {"cog", "max"}, default "cog"
        Assign a user by the center of gravity of the memberships, or by their maximum.
    similarity : {"nhsm-ra", "nhsm", "pearson", "cosine", "mclaughlin", "herlocker"}, default "nhsm-ra"
    neighbors : int in [1, 2000], default 50
        The maximum number of neighbors per prediction.
    neighborhood : {"fixed", "raters"}, default "fixed"
        One set of neighbors per user, or the nearest users who rated the item.
    rank_by : {"likes", "prediction"}, default "likes"
        The order of lists. "likes" is 0.7 times the share of `w` over the user's fixed neighbors who rated the item as
        relevant, plus 0.3 times the share of all users who did. "prediction" is the paper's order, which one top
        rating can lead.
    seed : int, default 0

    Attributes
    ----------
    diagnostics : Diagnostics
        The values `partition_coefficient`, `fuzzifier` and `cluster_N_size`.

    Raises
    ------
    UserError
        From `fit`, if the data exceeds the size limit.
    """

    settings_type = FCNHSMRASettings
    supports_fold_in = True
    stage_name, final_steps = "ScoreFCNHSMRA", (FindNeighbors,)
    settings: FCNHSMRASettings

    train: Dataset  # the candidate neighbors; `data` differs from it after `for_users`
    partition: Partition
    neighbors: Neighbors
    train_profiles: UserProfiles  # of the training users
    query_profiles: UserProfiles  # of the users in `data`
    likes: sparse.csr_array  # training users by items: 1 for a relevant rating
    train_indices: np.ndarray  # their indices in `train`, or -1

    def assemble(self, train: Dataset, context: StepContext) -> None:
        self._set_parameters(train, context.get_result(FindPartition), context.get_result(FindNeighbors))

    def _set_parameters(self, train: Dataset, partition: Partition, neighbors: Neighbors) -> None:
        self.train = train
        self.partition, self.neighbors = partition, neighbors
        self.train_profiles = self.query_profiles = UserProfiles.from_dataset(train, partition.labels, train.mean)
        self.train_indices = np.arange(len(train.users))
        self.likes = train.matrix(train.is_relevant.astype(np.float64))
        vars(self).pop("_rater_index", None)
        values = {
            "partition_coefficient": partition.coefficient,
            "fuzzifier": partition.fuzzifier,
        }
        values |= {
            f"cluster_{index + 1}_size": int(size) for index, size in enumerate(get_cluster_sizes(partition, train))
        }
        self.diagnostics = Diagnostics(values)
        if partition.is_normalized:
            self.diagnostics.notes.append("Rating rows were normalized, as raw rows gave a degenerate cluster.")
        if is_collapsed(partition.coefficient, len(partition.centers)):
            self.diagnostics.notes.append(
                "The memberships are nearly equal. Lower `fuzzifier`, or use `fuzzifier='auto'`."
            )

    def estimate(self, pairs: Pairs) -> np.ndarray:
        order = np.argsort(pairs.users, kind="stable")
        users, user_indptr, row = np.unique(pairs.users[order], return_index=True, return_inverse=True)
        user_indptr = np.append(user_indptr, len(order))
        predictions = np.empty(len(pairs))

        def predict_chunk(chunk: slice) -> None:
            span = slice(user_indptr[chunk.start], user_indptr[chunk.stop])
            deviations = self._compute_deviations(users[chunk])
            predictions[order[span]] = deviations[row[span] - chunk.start, pairs.items[order[span]]]

        row_length = max(len(self.data.items), len(self.train.users))
        parallel_map(predict_chunk, make_chunks(len(users), MAX_CHUNK_CELLS // row_length), "Predicting")
        return predictions + self.query_profiles.means[pairs.users]

    def rank_scores(self, query: Query) -> np.ndarray:
        if self.settings.rank_by == "likes":
            weights = self.neighbors.to_matrix(len(self.train.users))[query.users]
            popularity = self.train.relevant_counts / np.count_nonzero(self.train.user_counts)
            shares = compute_like_shares(weights, self.likes, popularity)
            return np.pad(shares, ((0, 0), (0, len(self.data.items) - len(popularity))))
        scores = self._compute_deviations(query.users)
        scores += self.query_profiles.means[query.users, None]
        return scores

    def reasons(self, user: int, items: np.ndarray) -> list[str]:
        if self.settings.rank_by == "likes":
            return self._describe_likes(user, items)
        neighbors, (row,) = self._get_neighbors(np.array([user]))
        span = slice(neighbors.indptr[row], neighbors.indptr[row + 1])
        indices, weights = neighbors.indices[span], neighbors.weights[span]
        row_numbers = self.train.matrix(np.arange(1, len(self.train) + 1))[indices]
        deviations = self._compute_deviations(np.array([user]))[0]
        sentences = []
        for item in items:
            entries = np.flatnonzero(row_numbers.indices == item)[: self.settings.neighbors]
            if not len(entries):
                sentences.append("None of your neighbours rated it, so it gets your mean rating.")
                continue
            raters = np.searchsorted(row_numbers.indptr, entries, side="right") - 1
            top_index = weights[raters].argmax()
            sentences.append(
                f"{format_count(len(entries), 'neighbour')} rated it {deviations[item]:+.2f} from their own mean; the "
                f"weightiest, user {self.train.users.ids[indices[raters[top_index]]]}, "
                f"gave {self.train.ratings[row_numbers.data[entries[top_index]] - 1]:g}."
            )
        return sentences

    def for_users(self, user_data: Dataset) -> Self:
        model = copy(self)
        model.data, model.train_indices = user_data, self.train.users.get_indices(user_data.users.ids)
        model.query_profiles = UserProfiles.from_dataset(
            user_data, assign_clusters(self.partition, user_data, self.settings), self.train.mean
        )
        model.neighbors = find_neighbors(self._rater_index, model.query_profiles, model.train_indices, self.settings)
        return model

    def for_items(self, items: Catalog) -> Self:
        model = copy(self)
        model.data = replace(self.data, items=items)
        return model

    def for_update(self, update: DataUpdate) -> Self:
        """The cluster centers stay. Changed users are assigned to them, and all neighbors are found again."""
        data, labels = update.data, self.partition.labels[update.previous_users]
        labels[update.changed_users] = assign_clusters(self.partition, data, self.settings)[update.changed_users]
        partition, model = self.partition._replace(labels=labels), self.clone()
        model.data = data
        model._set_parameters(data, partition, find_training_neighbors(data, partition, self.settings))
        return model

    def learned_arrays(self) -> dict[str, np.ndarray]:
        return self.partition.to_state_dict() | self.neighbors.to_state_dict()

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._set_parameters(self.data, Partition.from_state_dict(arrays), Neighbors.from_state_dict(arrays))

    @cached_property
    def _rater_index(self) -> RaterIndex:
        return RaterIndex(self.train, self.train_profiles, len(self.partition.centers))

    def _describe_likes(self, user: int, items: np.ndarray) -> list[str]:
        indices = self.neighbors.indices[self.neighbors.indptr[user] : self.neighbors.indptr[user + 1]]
        counts, totals = (
            np.pad(values, (0, len(self.data.items) - len(values)))[items]
            for values in (self.likes[indices].sum(axis=0), self.train.relevant_counts)
        )
        neighbors = format_count(len(indices), "neighbor")
        return [
            f"Liked by {count:,.0f} of your {neighbors}, and by {format_count(total, 'user')} in all."
            for count, total in zip(counts, totals, strict=True)
        ]

    def _get_neighbors(self, users: np.ndarray) -> tuple[Neighbors, np.ndarray]:
        """Return neighbor lists, and the row index of each of `users` in them."""
        if self.settings.neighborhood == "fixed":
            return self.neighbors, users
        similarities = self._rater_index.compute_similarities(
            self.query_profiles, users, self.train_indices[users], self.settings.similarity
        )
        return sort_neighbors(similarities), np.arange(len(users))

    def _compute_deviations(self, users: np.ndarray) -> np.ndarray:
        return compute_deviations(
            *self._get_neighbors(users), self.train_profiles, len(self.data.items), self.settings.neighbors
        )
