"""Rows of ratings or events as they were read."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from recsys.readers.values import EncodedStrings


@dataclass(frozen=True, eq=False)
class Interactions:
    """Rows in the order of their table. A pair may repeat."""

    users: EncodedStrings
    items: EncodedStrings
    ratings: np.ndarray
    source_indices: np.ndarray
    times: np.ndarray | None = None
    types: EncodedStrings | None = None
    weights: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.ratings)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(
            self.users.take(rows),
            self.items.take(rows),
            self.ratings[rows],
            self.source_indices[rows],
            None if self.times is None else self.times[rows],
            None if self.types is None else self.types.take(rows),
            None if self.weights is None else self.weights[rows],
        )

    def append(self, other: Interactions, default_type: str) -> Self:
        """Return these rows followed by those of `other`. A column that only one has is filled with its default."""

        def concatenate(first: np.ndarray | None, second: np.ndarray | None, default: float) -> np.ndarray | None:
            if first is None and second is None:
                return None
            parts = (first, len(self)), (second, len(other))
            return np.concatenate([np.full(count, default) if part is None else part for part, count in parts])

        types = [rows.types or EncodedStrings.from_constant(default_type, len(rows)) for rows in (self, other)]
        return type(self)(
            self.users.append(other.users),
            self.items.append(other.items),
            np.append(self.ratings, other.ratings),
            np.append(self.source_indices, other.source_indices + self.source_indices[-1] + 1),
            concatenate(self.times, other.times, np.nan),
            (self.types or other.types) and types[0].append(types[1]),
            concatenate(self.weights, other.weights, 1.0),
        )

    def compute_pair_keys(self) -> np.ndarray:
        return self.users.codes.astype(np.int64) << 32 | self.items.codes

    def select_latest(self) -> Self:
        """Return one row per pair: the latest, and among equal times the higher rating. Without times, the last."""
        keys = self.compute_pair_keys()
        sorted_keys = np.sort(keys)
        repeated_keys = sorted_keys[1:][sorted_keys[1:] == sorted_keys[:-1]]
        if not len(repeated_keys):
            return self
        rows = np.flatnonzero(pd.Index(keys, copy=False).isin(repeated_keys))
        priorities = () if self.times is None else (self.ratings[rows], np.nan_to_num(self.times[rows], nan=-np.inf))
        rows = rows[np.lexsort((*priorities, keys[rows]))]
        is_kept = np.ones(len(self), bool)
        is_kept[rows[:-1][np.diff(keys[rows]) == 0]] = False
        return self.take(is_kept)
