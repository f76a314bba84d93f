"""The three ranking tasks, and a batch of requests of one task."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np
from scipy import sparse

from recsys.models.ranking.retrievers.event_sequences import EventSequences
from recsys.models.ranking.retrievers.transitions import MIN_DECAY_WEIGHT


class Task(StrEnum):
    """What a request asks for. Each task has its own reranker, whose arrays are stored under the task's value."""

    NEXT = "next"  # the user's next target event
    FORECAST = "forecast"  # the user's target events in the period after the training data
    COMPLETION = "completion"  # target events that are missing anywhere in the history


@dataclass(frozen=True, eq=False)
class Requests:
    """A batch of requests.

    Attributes
    ----------
    history : EventSequences
        Its user `i` is request `i`.
    user_features : csr_array of shape (request_count, feature_count)
    times : ndarray of shape (request_count,)
        The request times, with NaN where unknown.
    trend_times : ndarray of shape (request_count,)
        Item statistics count the events before these times.
    """

    task: Task
    history: EventSequences
    user_features: sparse.csr_array
    times: np.ndarray
    trend_times: np.ndarray

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def item_counts(self) -> np.ndarray:
        """The number of distinct items in each history."""
        return self.history.sum_by_user(self.history.is_first)

    @cached_property
    def distinct_weights(self) -> np.ndarray:
        """One weight per row, equal for all distinct items of a history, with a Euclidean norm of 1."""
        return self.history.is_first / np.sqrt(self.item_counts[self.history.users])

    def compute_decay_weights(self, decay: float) -> np.ndarray:
        """Return `decay ** lag` for each row, or 0 where that is negligible."""
        powers = decay ** np.arange(self.history.lags.max(initial=0) + 1)
        return np.where(powers >= MIN_DECAY_WEIGHT, powers, 0)[self.history.lags]

    def get_by_lag(self, values: np.ndarray, lag: int | np.ndarray) -> np.ndarray:
        """Return the entry of `values`, one per row, that is `lag` rows before each history's last, or NaN."""
        rows = self.history.indptr[1:] - 1 - lag
        return np.append(values, np.nan)[np.where(rows >= self.history.indptr[:-1], rows, -1)]

    def get_first(self, values: np.ndarray) -> np.ndarray:
        """Return the entry of `values` for each history's first row, or NaN."""
        return self.get_by_lag(values, np.maximum(np.diff(self.history.indptr) - 1, 0))


def assign_tasks(history: EventSequences, times: np.ndarray, end_time: float) -> np.ndarray:
    """Return each request's task, for timed training data that ends at `end_time`."""
    last_times = history.last_times
    has_new_rows = history.sum_by_user(~(history.times <= end_time)) > 0
    is_empty = np.diff(history.indptr) == 0
    is_forecast = is_empty | ((times > end_time) & ~has_new_rows)
    return np.select([times < last_times, is_forecast], [Task.COMPLETION, Task.FORECAST], Task.NEXT)


def get_trend_times(task: Task, history: EventSequences, times: np.ndarray, use_request_time: bool) -> np.ndarray:
    """Return the times as of which items are described. Infinity stands for the end of the training data."""
    if task == Task.COMPLETION:
        return np.full(len(times), np.inf)
    return np.nan_to_num(times if use_request_time else history.last_times, nan=np.inf, posinf=np.inf)
