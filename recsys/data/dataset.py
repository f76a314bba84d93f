"""Ratings or events, with their users and items."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from recsys.data.catalog import Catalog
from recsys.data.events import EventLog
from recsys.data.scale import Scale
from recsys.errors import UserError


@dataclass(frozen=True, eq=False)
class Pairs:
    """User-item pairs without their ratings. This is all that a model receives of a test row.

    Attributes
    ----------
    users, items : ndarray of int32, shape (pair_count,)
        Indices in the data set's catalogs.
    times : ndarray of float64, shape (pair_count,), or None
        Epoch seconds, with NaN where unknown.
    """

    users: np.ndarray
    items: np.ndarray
    times: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, rows: np.ndarray | slice) -> Pairs:
        return Pairs(self.users[rows], self.items[rows], None if self.times is None else self.times[rows])


def compute_pair_keys(pairs: Pairs) -> np.ndarray:
    """Return one integer per pair, which sorts by user and then item."""
    return pairs.users.astype(np.int64) << 32 | pairs.items


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows sorted by user and then item. `load_dataset` creates it.

    Explicit feedback has one row per user-item pair. Implicit feedback has one row per event, so pairs may repeat.

    Attributes
    ----------
    name : str
    users, items : Catalog
        Ids and side information. They may include users and items that have no rating.
    pairs : Pairs
        The user, item and time of each row.
    ratings : ndarray of float64, shape (row_count,)
        0 is a rating like any other. Events without ratings have 1.
    scale : Scale
    predefined_folds : ndarray of int8, shape (row_count,), or None
        The fold that tests each row, or -1 for none.
    notes : tuple of str
        What was read, merged and dropped.
    source_indices : ndarray of int32, shape (row_count,), or None
        Each row's index in its input table, which orders rows with equal times.
    events : EventLog or None
        Set for implicit feedback.
    allow_repeats : bool
        Whether lists and test sets may include an item that the user has rated or has a target event for.
    """

    name: str
    users: Catalog
    items: Catalog
    pairs: Pairs
    ratings: np.ndarray
    scale: Scale
    predefined_folds: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    source_indices: np.ndarray | None = None
    events: EventLog | None = None
    allow_repeats: bool = False

    def __len__(self) -> int:
        return len(self.ratings)

    def take(self, rows: np.ndarray) -> Self:
        """Return the rows of a mask or of an index array, with the same scale and no predefined folds."""
        return replace(
            self,
            pairs=self.pairs[rows],
            ratings=self.ratings[rows],
            predefined_folds=None,
            source_indices=None if self.source_indices is None else self.source_indices[rows],
            events=None if self.events is None else self.events[rows],
        )

    def take_users(self, users: np.ndarray, new_indices: np.ndarray | None = None) -> Self:
        """Return the rows of `users`, renumbered to the ascending `new_indices` or from 0. Replace `users` next."""
        counts = self.user_counts[users]
        rows = np.arange(counts.sum()) + np.repeat(self.user_indptr[users] - (np.cumsum(counts) - counts), counts)
        new_indices = np.arange(len(users), dtype=np.int32) if new_indices is None else new_indices
        selected = self.take(rows)
        return replace(selected, pairs=replace(selected.pairs, users=np.repeat(new_indices, counts)))

    def subset(self, rows: np.ndarray) -> Self:
        """Return the rows of a mask. The scale is inferred again, so that nothing of the other ratings remains."""
        selected = self.take(rows)
        return replace(selected, scale=Scale.from_ratings(selected.ratings))

    def select_training_rows(self) -> Self:
        """Return the rows that are not from a `test` table. A relevance threshold that was set explicitly stays."""
        assert self.predefined_folds is not None
        return self.subset(self.predefined_folds < 0).with_relevant(self.explicit_threshold)

    @property
    def explicit_threshold(self) -> float | None:
        """The relevance threshold, if `with_relevant` has changed it."""
        return (
            None
            if self.is_implicit or self.scale.relevant == Scale.from_ratings(self.ratings).relevant
            else self.scale.relevant
        )

    def with_relevant(self, relevant: float | None) -> Self:
        """Return the same data with another relevance threshold, or unchanged for None."""
        if relevant is not None and self.is_implicit:
            raise UserError("`relevant` applies only to ratings. For implicit feedback, use `target_events`.")
        return self if relevant is None else replace(self, scale=self.scale.with_relevant(relevant))

    @property
    def has_test_file(self) -> bool:
        """Whether the rows include those of a `test` table, as the only predefined fold."""
        return self.predefined_folds is not None and bool(self.predefined_folds.max() <= 0)

    @cached_property
    def mean(self) -> float:
        """The mean rating."""
        return float(self.ratings.mean())

    @cached_property
    def user_counts(self) -> np.ndarray:
        """The number of rows of each user."""
        return np.bincount(self.pairs.users, minlength=len(self.users))

    @cached_property
    def item_counts(self) -> np.ndarray:
        """The number of rows of each item."""
        return np.bincount(self.pairs.items, minlength=len(self.items))

    @property
    def is_implicit(self) -> bool:
        return self.events is not None

    @cached_property
    def is_relevant(self) -> np.ndarray:
        """A mask of the relevant ratings or target events."""
        return self.ratings >= self.scale.relevant if self.events is None else self.events.is_target

    @cached_property
    def consumed_pairs(self) -> Pairs:
        """The pairs that lists and test sets exclude: those of ratings and target events, unless `allow_repeats`."""
        if self.allow_repeats:
            return self.pairs[:0]
        return self.pairs if self.events is None else self.pairs[self.events.is_target]

    @cached_property
    def relevant_counts(self) -> np.ndarray:
        """The number of relevant ratings or target events of each item."""
        return np.bincount(self.pairs.items[self.is_relevant], minlength=len(self.items))

    @cached_property
    def user_indptr(self) -> np.ndarray:
        """User `u` has the rows from `user_indptr[u]` to `user_indptr[u + 1]`."""
        return np.concatenate([[0], np.cumsum(self.user_counts)])

    def get_user_rows(self, user: int) -> slice:
        return slice(self.user_indptr[user], self.user_indptr[user + 1])

    def argsort_by_user(self, values: np.ndarray) -> np.ndarray:
        """Return the row indices sorted by user and then by `values`. The sort is stable, and NaN comes last."""
        # Complex numbers sort by both parts in one pass, which benefits from the users being sorted already.
        keys = self.pairs.users.astype(np.complex128)
        keys.imag = np.fmin(values, np.inf)
        return np.argsort(keys, kind="stable")

    @cached_property
    def chronological_order(self) -> np.ndarray:
        """The row indices by user, time and source index. Rows without a time come last."""
        order = np.arange(len(self)) if self.source_indices is None else self.argsort_by_user(self.source_indices)
        return order if self.pairs.times is None else order[self.argsort_by_user(self.pairs.times[order])]

    @cached_property
    def rated(self) -> sparse.csr_array:
        """A matrix of shape (user_count, item_count) with a 1 for each pair that has a row."""
        matrix = self.matrix(np.ones(len(self), dtype=np.float32))
        matrix.data[:] = 1
        return matrix

    def matrix(self, values: np.ndarray) -> sparse.csr_array:
        """Return a matrix of shape (user_count, item_count) with each pair's sum of `values`, one per row."""
        parts = values, self.pairs.items, self.user_indptr.astype(np.int32)
        matrix = sparse.csr_array(parts, shape=(len(self.users), len(self.items)), copy=self.is_implicit)
        if self.is_implicit:
            matrix.sum_duplicates()
        return matrix

    def to_bundle(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Return JSON metadata and arrays, under the keys of the stored format."""
        scale = self.scale
        metadata: dict[str, Any] = {
            "name": self.name,
            "users": self.users.to_metadata(),
            "items": self.items.to_metadata(),
            "scale": {"low": scale.low, "high": scale.high, "step": scale.step, "relevant": scale.relevant},
            "notes": list(self.notes),
            "allow_repeats": self.allow_repeats,
        }
        arrays = {
            "users": self.pairs.users,
            "items": self.pairs.items,
            "times": self.pairs.times,
            "ratings": self.ratings,
            "given_folds": self.predefined_folds,
            "source_indices": self.source_indices,
        }
        if events := self.events:
            metadata |= {"event_types": events.type_names, "target_events": events.target_types}
            arrays |= {"event_types": events.types, "event_weights": events.weights}
        return metadata, {name: array for name, array in arrays.items() if array is not None}

    @classmethod
    def from_bundle(cls, metadata: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        """The inverse of `to_bundle`."""
        events = None
        if "event_types" in arrays:
            names = tuple(metadata["event_types"]), tuple(metadata["target_events"])
            events = EventLog(arrays["event_types"], *names, arrays.get("event_weights"))
        return cls(
            name=metadata["name"],
            users=Catalog.from_metadata(metadata["users"]),
            items=Catalog.from_metadata(metadata["items"]),
            pairs=Pairs(arrays["users"], arrays["items"], arrays.get("times")),
            ratings=arrays["ratings"],
            scale=Scale(*(metadata["scale"][key] for key in ("low", "high", "step", "relevant"))),
            predefined_folds=arrays.get("given_folds"),
            notes=tuple(metadata["notes"]),
            source_indices=arrays.get("source_indices"),
            events=events,
            allow_repeats=metadata.get("allow_repeats", False),
        )
