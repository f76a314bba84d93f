"""Training requests for each task. Their labels are withheld from the retrievers that describe their candidates."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recsys.data.events import find_run_starts
from recsys.models.ranking.retrievers.event_sequences import EventSequences
from recsys.models.ranking.two_stage.requests import Task

HOLDOUT_SHARE = 0.12
MAX_NEXT_EVENTS = 10  # per user
FORECAST_STEP = 0.06
MAX_FORECAST_SHARE = 0.24
MAX_COLD_RATIO = 0.1  # requests with an empty history, per other request
# Small data needs, and can afford, more holdouts. Each one fits the retrievers again.
MAX_HOLDOUTS = {Task.NEXT: 4, Task.FORECAST: 8, Task.COMPLETION: 10}
ROW_BUDGETS = {Task.NEXT: 1_000_000, Task.FORECAST: 4_000_000, Task.COMPLETION: 1_400_000}


class Holdout(NamedTuple):
    """Training requests, and the rows that their retrievers may be fitted on.

    Attributes
    ----------
    visible : EventSequences
        The rows for the retrievers. They include no label.
    histories : EventSequences
        Request `i` has the rows of `users[i]` before the row index `ends[i]`.
    times : ndarray of shape (request_count,)
    label_keys : ndarray of int64
        `request_index * item_count + item` of each hit, in ascending order.
    """

    visible: EventSequences
    histories: EventSequences
    users: np.ndarray
    ends: np.ndarray
    times: np.ndarray
    label_keys: np.ndarray


def make_holdouts(
    task: Task, events: EventSequences, request_limit: int, rng: np.random.Generator
) -> Iterator[Holdout]:
    """Yield holdouts with at most `request_limit` requests in all."""
    count = int(np.clip(round(ROW_BUDGETS[task] / len(events)), 1, MAX_HOLDOUTS[task]))
    # A consumed item is a hit only at its first row.
    is_hit = events.is_relevant & (~events.is_consumed | events.mark_first_rows(events.is_consumed))
    make = {Task.NEXT: _hold_out_last, Task.FORECAST: _hold_out_periods, Task.COMPLETION: _hold_out_randomly}[task]
    return (holdout for holdout in make(events, is_hit, count, request_limit, rng) if len(holdout.visible))


def _hold_out_last(
    events: EventSequences, is_hit: np.ndarray, count: int, request_limit: int, rng: np.random.Generator
) -> Iterator[Holdout]:
    """Withhold the last rows of one group of users at a time. Each withheld hit is the label of one request."""
    starts = events.indptr[events.users]
    positions = np.arange(len(events)) - starts
    # A request precedes the view and cart of its label, as in leave-last-out.
    request_ends = find_run_starts(events.users, events.items, events.is_relevant)
    is_hit = is_hit & (request_ends > starts)
    hit_totals = np.cumsum(is_hit)
    later_hits = hit_totals[events.indptr[events.users + 1] - 1] - hit_totals
    # The last hit always qualifies. Earlier ones do if at least half of the user's rows remain.
    is_hit &= (later_hits == 0) | (positions >= events.lags)
    limit = min(request_limit, count * HOLDOUT_SHARE * len(events))
    totals = np.cumsum(np.bincount(later_hits[is_hit], minlength=MAX_NEXT_EVENTS)[:MAX_NEXT_EVENTS])
    label_rows = np.flatnonzero(is_hit & (later_hits <= min(np.searchsorted(totals, limit), MAX_NEXT_EVENTS - 1)))
    user_order = rng.permutation(events.user_count)[events.users[label_rows]]
    label_rows = label_rows[np.argsort(user_order, kind="stable")][: max(int(limit), 1)]
    group_count = int(np.clip(np.ceil(len(label_rows) / (HOLDOUT_SHARE * len(events))), 1, count))
    for rows in np.array_split(label_rows, group_count):
        rows, cutoffs = np.sort(rows), np.full(events.user_count, len(events))
        ends = request_ends[rows]
        np.minimum.at(cutoffs, events.users[rows], ends)
        visible = events[np.arange(len(events)) < cutoffs[events.users]]
        label_keys = np.arange(len(rows)) * events.item_count + events.items[rows]
        if len(rows):
            yield Holdout(visible, events, events.users[rows], ends, events.times[ends], label_keys)


def _hold_out_periods(
    events: EventSequences, is_hit: np.ndarray, count: int, request_limit: int, rng: np.random.Generator
) -> Iterator[Holdout]:
    """Cut all users at one time, and label the period after it. Each further cut is earlier."""
    for index in range(count):
        share = 1 - (index + 1.5) * FORECAST_STEP
        start, end = np.nanquantile(events.times, [share, min(share + MAX_FORECAST_SHARE, 1)], method="higher")
        is_withheld = (events.times >= start) & (events.times <= end)
        times = np.full(events.user_count, np.nan)
        np.fmin.at(times, events.users[is_withheld], events.times[is_withheld])
        yield from _label_users(events, events.times < start, is_withheld & is_hit, times, request_limit // count, rng)


def _hold_out_randomly(
    events: EventSequences, is_hit: np.ndarray, count: int, request_limit: int, rng: np.random.Generator
) -> Iterator[Holdout]:
    """Withhold a random share of the rows, another one each time."""
    phases, times = rng.random(len(events)), np.full(events.user_count, np.nan)
    if events.is_consumed.any():  # without `allow_repeats`, a pair's events stay together, as in the k-fold split
        keys = events.users.astype(np.int64) * events.item_count + events.items
        _, first_rows, pair_indices = np.unique(keys, return_index=True, return_inverse=True)
        phases = phases[first_rows[pair_indices]]
    for index in range(count):
        is_withheld = (phases + index / count) % 1 < HOLDOUT_SHARE
        is_label = is_withheld & events.is_relevant
        yield from _label_users(events, ~is_withheld, is_label, times, request_limit // count, rng)


def _label_users(
    events: EventSequences,
    is_visible: np.ndarray,
    is_label: np.ndarray,
    user_times: np.ndarray,
    request_limit: int,
    rng: np.random.Generator,
) -> Iterator[Holdout]:
    """Yield a holdout with one request per user with a label, unless there is none."""
    visible = events[is_visible]
    users = rng.permutation(np.unique(events.users[is_label]))
    is_cold = np.diff(visible.indptr)[users] == 0
    users = users[~is_cold | (np.cumsum(is_cold) <= MAX_COLD_RATIO * (~is_cold).sum())]
    users = np.sort(users[: max(request_limit, 1)])
    rows = np.flatnonzero(is_label & np.isin(events.users, users))
    label_keys = np.unique(np.searchsorted(users, events.users[rows]) * events.item_count + events.items[rows])
    if len(users):
        yield Holdout(visible, visible, users, visible.indptr[users + 1], user_times[users], label_keys)
