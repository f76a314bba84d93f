"""Each user's rows in chronological order, as plain arrays."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from recsys.data.dataset import Dataset
from recsys.models.ranking.retrievers.weights import make_csr


@dataclass(frozen=True, eq=False)
class EventSequences:
    """One entry per row, sorted by user and then by time. NaN times come last.

    Attributes
    ----------
    users, items : ndarray of int32
    times : ndarray of float64
    strengths : ndarray of float32
        How much the row's rating, event type and weight exceed those of an average row.
    is_relevant : ndarray of bool
        Whether the row would count as a hit.
    is_consumed : ndarray of bool
        Whether the row removes its item from the user's lists.
    """

    user_count: int
    item_count: int
    users: np.ndarray
    items: np.ndarray
    times: np.ndarray
    strengths: np.ndarray
    is_relevant: np.ndarray
    is_consumed: np.ndarray

    @classmethod
    def from_dataset(cls, data: Dataset, strengths: np.ndarray, item_count: int) -> Self:
        """Sort the rows of the first `item_count` items of `data`."""
        rows = data.chronological_order
        rows = rows[data.pairs.items[rows] < item_count]
        pairs, is_relevant = data.pairs[rows], data.is_relevant[rows]
        times = np.full(len(rows), np.nan) if pairs.times is None else pairs.times
        is_consumed = (is_relevant | (not data.is_implicit)) & (not data.allow_repeats)
        users, items = pairs.users.astype(np.int32), pairs.items.astype(np.int32)
        return cls(len(data.users), item_count, users, items, times, strengths[rows], is_relevant, is_consumed)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, rows: np.ndarray) -> Self:
        columns = self.users, self.items, self.times, self.strengths, self.is_relevant, self.is_consumed
        return type(self)(self.user_count, self.item_count, *(column[rows] for column in columns))

    def take_prefixes(self, users: np.ndarray, ends: np.ndarray) -> Self:
        """Return sequences whose user `i` has the rows of `users[i]` before the row index `ends[i]`."""
        lengths = ends - self.indptr[users]
        selected = self[np.arange(lengths.sum()) + np.repeat(ends - np.cumsum(lengths), lengths)]
        return replace(selected, user_count=len(users), users=np.repeat(np.arange(len(users), dtype=np.int32), lengths))

    def make_matrix(self, weights: np.ndarray) -> sparse.csr_array:
        """Return a (user_count, item_count) matrix with one entry per row, in chronological order."""
        return make_csr(weights, self.items, self.indptr, self.item_count)

    def make_window_matrix(self, window_size: int) -> sparse.csr_array:
        """Return `interactions` with one row per window of a user's rows. Consecutive windows overlap by half."""
        positions, matrices = np.arange(len(self)) - self.indptr[self.users], []
        for offset in (0, window_size // 2):
            windows = np.cumsum((positions == 0) | (positions % window_size == offset), dtype=np.int32) - 1
            matrices.append(replace(self, user_count=int(windows[-1]) + 1, users=windows).interactions)
        return sparse.vstack(matrices, format="csr")

    def sum_by_user(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.users, values, self.user_count)

    @cached_property
    def lags(self) -> np.ndarray:
        """The number of later rows of the same user."""
        return self.indptr[self.users + 1] - 1 - np.arange(len(self))

    @cached_property
    def last_times(self) -> np.ndarray:
        """Each user's latest known time, or NaN."""
        last_times = np.full(self.user_count, np.nan)
        np.fmax.at(last_times, self.users, self.times)
        return last_times

    @cached_property
    def indptr(self) -> np.ndarray:
        """User `u` has the rows from `indptr[u]` to `indptr[u + 1]`."""
        return np.searchsorted(self.users, np.arange(self.user_count + 1)).astype(np.int32)

    @cached_property
    def item_counts(self) -> np.ndarray:
        return np.bincount(self.items, minlength=self.item_count)

    @cached_property
    def item_indptr(self) -> np.ndarray:
        """Item `i` has the rows `item_rows[item_indptr[i] : item_indptr[i + 1]]`."""
        return np.concatenate([[0], np.cumsum(self.item_counts)]).astype(np.int32)

    @cached_property
    def time_order(self) -> np.ndarray:
        return np.argsort(self.times, kind="stable").astype(np.int32)

    @cached_property
    def item_rows(self) -> np.ndarray:
        """The row indices by item and then by time."""
        # The transposition is a stable counting sort.
        indptr = np.arange(len(self) + 1, dtype=np.int32)
        incidence = sparse.csr_array(
            (self.time_order, self.items[self.time_order], indptr), (len(self), self.item_count)
        )
        return incidence.tocsc().data

    @cached_property
    def item_users(self) -> np.ndarray:
        """The user of each of `item_rows`, or -1 for a repeated pair."""
        return np.where(self.is_first, self.users, np.int32(-1))[self.item_rows]

    @cached_property
    def interactions(self) -> sparse.csr_array:
        """A matrix of shape (user_count, item_count) with a 1 for each pair that has a row."""
        matrix = self.make_matrix(np.ones(len(self))).copy()
        matrix.sum_duplicates()
        matrix.data[:] = 1
        return matrix

    def mark_first_rows(self, mask: np.ndarray) -> np.ndarray:
        """Return a mask of the first row of each user-item pair among the rows of `mask`."""
        rows = np.flatnonzero(mask)
        keys = self.users[rows].astype(np.int64) * self.item_count + self.items[rows]
        is_first = np.zeros(len(self), bool)
        is_first[rows[np.unique(keys, return_index=True)[1]]] = True
        return is_first

    @cached_property
    def is_first(self) -> np.ndarray:
        """A mask of the first row of each user-item pair."""
        return self.mark_first_rows(np.ones(len(self), bool))

    @cached_property
    def is_first_at_time(self) -> np.ndarray:
        """A mask of each user's first row at each time."""
        return (np.diff(self.times, prepend=np.nan) != 0) | (np.diff(self.users, prepend=-1) != 0)

    @cached_property
    def item_strengths(self) -> np.ndarray:
        """Each item's mean strength, shrunk toward 0."""
        return np.bincount(self.items, self.strengths, self.item_count) / (self.item_counts + 5)

    @cached_property
    def item_user_counts(self) -> np.ndarray:
        """The number of distinct users of each item."""
        return np.bincount(self.items[self.is_first], minlength=self.item_count)
