"""A batch of ranking requests."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset


@dataclass(frozen=True, eq=False)
class Query:
    """The argument of `rank_scores`: one ranking request per user.

    Attributes
    ----------
    users : ndarray of int32, shape (request_count,)
        Indices in the model's `data.users`.
    history : Dataset
        The known rows of these users, including those that came with the request. Its user `i` is request `i`,
        so `history.rated` has the shape (request_count, item_count). Its `users` has no attributes.
    times : ndarray of float64, shape (request_count,), or None
        The time of each request in epoch seconds, with NaN where unknown.
    """

    users: np.ndarray
    history: Dataset
    times: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.users)

    @classmethod
    def from_dataset(cls, data: Dataset, users: np.ndarray, times: np.ndarray | None = None) -> Self:
        """Create the requests of `users`, with their rows in `data` as history."""
        catalog = Catalog([data.users.ids[user] for user in users.tolist()])
        return cls(users, replace(data.take_users(users), users=catalog), times)
