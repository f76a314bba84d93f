"""The options that apply to a data set once it is read: feedback, target events, repeats and the k-core."""

from dataclasses import replace

import numpy as np

from recsys.data.dataset import Dataset
from recsys.data.events import EventLog
from recsys.datasets.source import DataSource
from recsys.errors import UserError, make_unknown_name_error
from recsys.utils.formatting import format_count


def apply_selection(data: Dataset, source: DataSource) -> Dataset:
    """Return `data` with the options of `source` applied, and described in its notes."""
    if source.feedback == "explicit" and data.is_implicit:
        raise UserError(f"`feedback='explicit'` requires ratings, but {data.name} has events. Omit the option.")
    if source.feedback == "implicit" and not data.is_implicit:
        data = _add_note(replace(data, events=EventLog.from_row_count(len(data))), "Each rating is a target event.")
    if source.target_events:
        data = _select_target_events(data, source.target_events)
    if source.min_interactions:
        data = _select_core(data, source.min_interactions)
    return replace(data, allow_repeats=source.allow_repeats)


def _add_note(data: Dataset, note: str) -> Dataset:
    return replace(data, notes=(*data.notes, note))


def _select_target_events(data: Dataset, names: tuple[str, ...]) -> Dataset:
    if data.events is None or data.events.type_names == ("event",):
        raise UserError(f"`target_events` requires event types, but {data.name} has none. Set `event_column`.")
    type_names = data.events.type_names
    for name in names:
        if name.casefold() not in map(str.casefold, type_names):
            raise make_unknown_name_error("event type in `target_events`", name, type_names)
    targets = tuple(name for name in type_names if name.casefold() in map(str.casefold, names))
    events = replace(data.events, target_types=targets)
    note = f"Target events: {', '.join(targets)} ({events.is_target.sum():,} of {len(data):,})."
    return _add_note(replace(data, events=events), note)


def _select_core(data: Dataset, min_count: int) -> Dataset:
    """Return the largest subset in which each user and each item has at least `min_count` rows."""
    rows = np.arange(len(data))
    while True:
        users, items = data.pairs.users[rows], data.pairs.items[rows]
        is_kept = (np.bincount(users)[users] >= min_count) & (np.bincount(items)[items] >= min_count)
        if is_kept.all():
            break
        rows = rows[is_kept]
    folds = None if data.predefined_folds is None else data.predefined_folds[rows]
    if not len(rows) or (folds is not None and folds.min() == folds.max()):
        raise UserError(f"`min_interactions={min_count}` leaves no rows to train or test on in {data.name}. Lower it.")
    (kept_users, users), (kept_items, items) = (np.unique(indices, return_inverse=True) for indices in (users, items))
    core = data.subset(rows)
    core = replace(
        core,
        name=data.name if len(core) == len(data) else f"{data.name} ({min_count}-core)",
        users=data.users.select(data.users.id_array[kept_users].tolist()),
        items=data.items.select(data.items.id_array[kept_items].tolist()),
        pairs=replace(core.pairs, users=users.astype(np.int32), items=items.astype(np.int32)),
        predefined_folds=folds,
    )
    note = (
        f"`min_interactions={min_count}` kept {len(core):,} of {len(data):,} rows, {len(core.users):,} of "
        f"{len(data.users):,} users and {len(core.items):,} of {len(data.items):,} items; "
        f"{format_count(len(data) - len(core), 'row')} dropped."
    )
    return _add_note(core, note)
