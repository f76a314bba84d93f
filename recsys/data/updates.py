"""Merge ratings and attributes that arrive after training into a data set."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset, Pairs, compute_pair_keys
from recsys.data.events import EventLog


@dataclass(frozen=True, eq=False)
class DataUpdate:
    """The argument of `for_update`.

    Attributes
    ----------
    data : Dataset
        All rows after the update. Known items keep their indices. Users keep their order, less those removed.
    previous_users : ndarray of shape (user_count,)
        Each user's index before the update, or -1 for a new user.
    is_new_row : ndarray of bool, shape (row_count,)
        The rows that were added or replaced.
    changed_users, changed_items : ndarray
        The ascending indices of those that are new, or have a new row or changed attributes.
    """

    data: Dataset
    previous_users: np.ndarray
    is_new_row: np.ndarray
    changed_users: np.ndarray
    changed_items: np.ndarray


def find_changed_attributes(old: Catalog, new: Catalog, features_only: bool) -> np.ndarray:
    """Return a mask over `new` of the ids that `old` lacks, or for which it has other features or values."""
    indices = old.get_indices(new.ids)
    is_changed = indices < 0
    if features_only:
        return is_changed | (np.diff((new.features != old.features[indices]).indptr) > 0)
    for name, values in new.attributes.items():
        is_changed |= np.array(values, dtype=object) != np.array(old.attributes[name], dtype=object)[indices]
    return is_changed


def find_known_rows(data: Dataset, pairs: Pairs, ratings: np.ndarray, events: EventLog | None) -> np.ndarray:
    """Return a mask of the rows that `data` has already. A row without a time or weight matches any.

    A stored event matches one row only, so that repeats beyond the stored ones count as new.
    """
    stored = data.take(np.isin(compute_pair_keys(data.pairs), compute_pair_keys(pairs)))
    is_known = np.zeros(len(pairs), bool)
    if not len(stored):
        return is_known
    has_weights = all(log is not None and log.weights is not None for log in (stored.events, events))
    stored_keys = _list_row_keys(stored.pairs, stored.ratings, stored.events, has_weights)
    keys = _list_row_keys(pairs, ratings, events, has_weights)
    has_time = np.zeros(len(pairs), bool) if pairs.times is None or data.pairs.times is None else ~np.isnan(pairs.times)
    counts = Counter(stored_keys)
    timed_counts = Counter(
        zip(stored_keys, () if stored.pairs.times is None else stored.pairs.times.tolist(), strict=False)
    )
    for row in np.argsort(~has_time, kind="stable").tolist():
        timed_key = (keys[row], pairs.times[row]) if pairs.times is not None and has_time[row] else None
        if counts[keys[row]] > 0 and (timed_key is None or timed_counts[timed_key] > 0):
            is_known[row] = True
            counts[keys[row]] -= 1
            timed_counts[timed_key] -= 1  # type: ignore[index]
    return is_known


def _list_row_keys(pairs: Pairs, ratings: np.ndarray, events: EventLog | None, has_weights: bool) -> list[tuple]:
    columns = [compute_pair_keys(pairs), ratings if events is None else events.types]
    if has_weights and events is not None and events.weights is not None:
        columns.append(events.weights)
    return list(zip(*(column.tolist() for column in columns), strict=True))


def select_users(data: Dataset, users: Catalog) -> Dataset:
    """Return a data set with the catalog `users`, which may include unknown ones, and their rows in `data`."""
    indices = data.users.get_indices(users.ids)
    known_users = np.flatnonzero(indices >= 0).astype(np.int32)
    return replace(data.take_users(indices[known_users], known_users), users=users)


def merge_users(data: Dataset, user_data: Dataset) -> Dataset:
    """Return `data` with the users, attributes and ratings of `user_data`, which has the same items."""
    users = data.users.extend(user_data.users.ids, user_data.users)
    new_pairs = replace(user_data.pairs, users=users.get_indices(user_data.users.ids)[user_data.pairs.users])
    other_users = ~np.isin(data.pairs.users, users.get_indices(user_data.users.ids))
    order = np.arange(len(user_data)) if user_data.source_indices is None else np.argsort(user_data.source_indices)
    events = user_data.events and user_data.events[order]
    return add_rows(replace(data.take(other_users), users=users), new_pairs[order], user_data.ratings[order], events)


def add_rows(data: Dataset, pairs: Pairs, ratings: np.ndarray, events: EventLog | None = None) -> Dataset:
    """Add events, or upsert ratings: a new rating replaces an existing one of the same pair."""
    times = source_indices = None
    if data.pairs.times is not None:
        times = np.append(data.pairs.times, np.full(len(pairs), np.nan) if pairs.times is None else pairs.times)
    if data.source_indices is not None:
        new_indices = data.source_indices.max(initial=-1) + 1 + np.arange(len(pairs), dtype=np.int32)
        source_indices = np.append(data.source_indices, new_indices)
    combined = replace(
        data,
        pairs=Pairs(np.append(data.pairs.users, pairs.users), np.append(data.pairs.items, pairs.items), times),
        ratings=np.append(data.ratings, ratings),
        source_indices=source_indices,
        events=data.events and events and data.events.append(events),
    )
    keys = compute_pair_keys(combined.pairs)
    order = np.argsort(keys, kind="stable")
    return combined.take(order if data.is_implicit else order[np.diff(keys[order], append=-1) != 0])
