"""Chronological sequences, and their split into training and validation windows."""

from typing import NamedTuple

import numpy as np

from recsys.data.dataset import Dataset, compute_pair_keys

# With fewer users, the validation metric is too noisy to stop on.
MIN_VALIDATION_USERS = 20
MAX_VALIDATION_USERS = 4096


class Sequences(NamedTuple):
    """All users' rows in chronological order. A window is a row `(start, stop)` of inputs in them."""

    tokens: np.ndarray
    is_consumed: np.ndarray  # whether the row excludes its item from the user's later lists
    is_target: np.ndarray  # whether the loss includes predicting this row from those before it
    train_windows: np.ndarray
    validation_windows: np.ndarray  # each predicts the row at its `stop`
    validation_starts: np.ndarray  # the first row of each validation window's user


def expand_ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the concatenation of the ranges, and for each element the index of its range."""
    lengths = stops - starts
    range_indices = np.repeat(np.arange(len(starts)), lengths)
    return np.arange(len(range_indices)) + (stops - np.cumsum(lengths))[range_indices], range_indices


def build_sequences(train: Dataset, tokens: np.ndarray, max_length: int, validate: bool, seed: int) -> Sequences:
    """Hold out the last target of a sample of users if `validate`, and cut the rest into windows.

    `tokens` has one value per row of `train`. Windows end at a user's last row, and go back in steps of `max_length`.
    """
    order, users = train.chronological_order, train.pairs.users
    starts, stops = train.user_indptr[:-1], train.user_indptr[1:].copy()
    is_consumed = train.is_relevant[order] if train.is_implicit else np.ones(len(train), dtype=bool)
    is_consumed &= not train.allow_repeats
    # A list never has an item that the user has consumed, so predicting such a repeat is no use.
    is_target = ~_find_repeats(compute_pair_keys(train.pairs)[order], is_consumed)
    is_target[starts[train.user_counts > 0]] = False

    target_rows = np.flatnonzero(is_target)
    target_counts = np.bincount(users[target_rows], minlength=len(train.users))
    last_targets = target_rows[np.cumsum(target_counts)[target_counts >= 2] - 1]
    validation_count = MAX_VALIDATION_USERS if validate and len(last_targets) >= MIN_VALIDATION_USERS else 0
    held_out = np.sort(np.random.default_rng(seed).permutation(last_targets)[:validation_count])
    stops[users[held_out]] = held_out
    validation_starts = starts[users[held_out]]
    validation_windows = np.column_stack([np.maximum(held_out - max_length, validation_starts), held_out])

    window_counts = -(-np.maximum(stops - starts - 1, 0) // max_length)
    window_ranks, window_users = expand_ranges(np.zeros_like(window_counts), window_counts)
    window_stops = stops[window_users] - 1 - window_ranks * max_length
    windows = np.column_stack([np.maximum(window_stops - max_length, starts[window_users]), window_stops])
    has_target = np.diff(np.cumsum(is_target)[windows], axis=1)[:, 0] > 0
    return Sequences(tokens[order], is_consumed, is_target, windows[has_target], validation_windows, validation_starts)


def _find_repeats(keys: np.ndarray, is_consumed: np.ndarray) -> np.ndarray:
    """Return a mask of the rows that come after a consumed row with the same key."""
    _, key_indices = np.unique(keys, return_inverse=True)
    first_consumed = np.full(len(keys), len(keys))
    np.minimum.at(first_consumed, key_indices[is_consumed], np.flatnonzero(is_consumed))
    return np.arange(len(keys)) > first_consumed[key_indices]
