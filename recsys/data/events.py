"""The columns that implicit feedback adds to a data set."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class EventLog:
    """The type and weight of each row.

    Attributes
    ----------
    types : ndarray of int16, shape (row_count,)
        Indices in `type_names`.
    type_names : tuple of str
        The event types. A table without an event column has one, "event".
    target_types : tuple of str
        The types that count as hits.
    weights : ndarray of float64, shape (row_count,), or None
        Positive counts or amounts.
    """

    types: np.ndarray
    type_names: tuple[str, ...]
    target_types: tuple[str, ...]
    weights: np.ndarray | None = None

    @classmethod
    def from_row_count(cls, row_count: int) -> Self:
        """Create a log of unweighted target events of one type."""
        return cls(np.zeros(row_count, np.int16), ("event",), ("event",))

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return replace(self, types=self.types[rows], weights=None if self.weights is None else self.weights[rows])

    @cached_property
    def is_target(self) -> np.ndarray:
        """A mask of the rows that are target events."""
        return np.array([name in self.target_types for name in self.type_names])[self.types]

    def append(self, other: EventLog) -> Self:
        """Return these rows followed by those of `other`, which has the same types. A missing weight is 1."""
        weights = None
        if self.weights is not None:
            weights = np.append(self.weights, np.ones(len(other.types)) if other.weights is None else other.weights)
        return replace(self, types=np.append(self.types, other.types), weights=weights)


def find_run_starts(users: np.ndarray, items: np.ndarray, is_target: np.ndarray) -> np.ndarray:
    """Return, for rows in chronological order, the first of the non-target events on its item that precede each row.

    For a purchase, that is the view or the cart just before it. Without such an event, it is the row itself.
    """
    is_start = np.append(True, (users[1:] != users[:-1]) | (items[1:] != items[:-1]) | is_target[:-1])
    return np.maximum.accumulate(np.arange(len(users)) * is_start)
