"""Extend a fitted model to a request's new users and items, without modifying it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset, Pairs
from recsys.data.events import EventLog
from recsys.data.updates import add_rows, find_changed_attributes, find_known_rows, select_users
from recsys.errors import UserError, make_unknown_name_error
from recsys.inference.protocols import SupportsRanking
from recsys.inference.request import RequestData, list_unknown_ids
from recsys.readers.ids import suggest_known_id
from recsys.utils.formatting import format_count
from recsys.utils.progress import track_progress

MAX_SEPARATE_REFITS = 20

_default_event_types: WeakKeyDictionary[EventLog, str] = WeakKeyDictionary()


class UserGroup[M](NamedTuple):
    """Requested users and a model that knows them."""

    model: M
    request_indices: np.ndarray  # in the request's list of user ids
    user_indices: np.ndarray  # in `model.data.users`


def fold_in_items[M: SupportsRanking](model: M, request: RequestData) -> M:
    """Return a model whose catalog includes the request's new items."""
    catalog, new_items = model.data.items, request.new_items
    if new_items and len(known := np.flatnonzero(catalog.get_indices(new_items.ids) >= 0)):
        request.notes.append(
            f"Not used: the attributes of {format_count(len(known), 'new item')} that the model already has, "
            f"such as '{new_items.ids[known[0]]}'. Update the model to change them."
        )
    return add_items(model, new_items.ids, new_items) if new_items else model


def add_items[M: SupportsRanking](model: M, item_ids: Sequence[str], attributes: Catalog | None = None) -> M:
    """Return a model whose catalog includes `item_ids`. Only those that it lacks take `attributes`."""
    if not (unknown_ids := list_unknown_ids(item_ids, model.data.items)):
        return model
    return model.for_items(model.data.items.extend(unknown_ids, attributes and attributes.select(unknown_ids)))


def fold_in_users[M: SupportsRanking](model: M, request: RequestData, user_ids: list[str]) -> Iterator[UserGroup[M]]:
    """Yield the unchanged known users with `model`, and then the others with models that have folded them in."""
    data, mentioned_ids = model.data, set(request.user_ids)
    user_indices = data.users.get_indices(user_ids)
    is_changed = (user_indices < 0) | np.array([user_id in mentioned_ids for user_id in user_ids], dtype=bool)
    if is_changed.any():
        users = data.users.select([user_ids[index] for index in np.flatnonzero(is_changed)], request.new_users)
        stored = select_users(data, users)
        user_data = add_new_ratings(stored, request, data)
        is_changed[is_changed] = _find_changed_users(data, stored, user_data)
    if not is_changed.all():
        yield UserGroup(model, np.flatnonzero(~is_changed), user_indices[~is_changed])
    if not is_changed.any():
        return
    for request_indices in _partition_users(model, user_data, user_ids, np.flatnonzero(is_changed), request.notes):
        group_users = user_data.users.select([user_ids[index] for index in request_indices])
        extended = model.for_users(select_users(user_data, group_users))
        yield UserGroup(extended, request_indices, extended.data.users.get_indices(group_users.ids))


def _find_changed_users(data: Dataset, stored: Dataset, updated: Dataset) -> np.ndarray:
    """Return a mask of the users of `updated` who are new to `data`, or have other features or rows than `stored`."""
    is_changed = find_changed_attributes(data.users, updated.users, features_only=True)
    is_changed[updated.pairs.users[~find_known_rows(stored, updated.pairs, updated.ratings, updated.events)]] = True
    return is_changed


def _partition_users(
    model: SupportsRanking, user_data: Dataset, user_ids: list[str], request_indices: np.ndarray, notes: list[str]
) -> Iterable[np.ndarray]:
    """Return the groups to fold in together. A refit with several users would let them affect each other."""
    if model.supports_fold_in:
        return [request_indices]
    users = user_data.users.get_indices(user_ids[index] for index in request_indices)
    has_data = (user_data.user_counts[users] > 0) | (np.diff(user_data.users.features.indptr)[users] > 0)
    if has_data.sum() > MAX_SEPARATE_REFITS:
        notes.append(
            f"This model refits for new data. With over {MAX_SEPARATE_REFITS} new or changed users it refits once, "
            "so their results depend on each other."
        )
        return [request_indices]
    groups = [*request_indices[has_data, None], request_indices[~has_data]]
    return track_progress([group for group in groups if len(group)], "Refitting")


def add_new_ratings(user_data: Dataset, request: RequestData, data: Dataset) -> Dataset:
    """Return `user_data`, a part of a model's `data`, with the request's ratings or events of its users."""
    if (table := request.new_ratings) is None:
        return user_data
    item_ids = table["item"].tolist()
    times = table["time"].to_numpy(float) if "time" in table else None
    pairs = Pairs(user_data.users.get_indices(table["user"].tolist()), user_data.items.get_indices(item_ids), times)
    if unknown_ids := [item_ids[row] for row in np.flatnonzero(pairs.items < 0)]:
        summary = describe_unknown_ratings(unknown_ids, user_data)
        if len(unknown_ids) == len(table):
            raise UserError(f"`new_ratings` has only {summary} Use the item ids or titles of the training data.")
        request.notes.append(f"Not used: {summary}")
    is_usable = (pairs.users >= 0) & (pairs.items >= 0)
    ratings = table["rating"].to_numpy(float)
    events = None if user_data.events is None else _encode_events(table, data, request.notes)
    if events is not None:
        is_usable &= events.types >= 0
        events = events[is_usable]
    pairs, ratings = pairs[is_usable], ratings[is_usable]
    is_new = ~find_known_rows(user_data, pairs, ratings, events)
    return add_rows(user_data, pairs[is_new], ratings[is_new], events and events[is_new])


def describe_unknown_ratings(item_ids: list[str], data: Dataset) -> str:
    count = format_count(len(item_ids), "new event" if data.is_implicit else "new rating")
    return f"{count} of unknown items, such as '{item_ids[0]}'.{suggest_known_id(item_ids, data.items)}"


def get_default_event_type(data: Dataset) -> str:
    """Return the most frequent target type, which an event without a type has."""
    events = data.events
    assert events is not None
    if events not in _default_event_types:
        counts = np.bincount(events.types[events.is_target], minlength=1)
        _default_event_types[events] = events.type_names[counts.argmax()]
    return _default_event_types[events]


def _encode_events(table: pd.DataFrame, data: Dataset, notes: list[str]) -> EventLog:
    """Return the rows of `table` with the event types of `data`. An unknown one is -1."""
    events = data.events
    assert events is not None
    names = events.type_names
    if "event" in table and names != ("event",):
        indices = {name.casefold(): index for index, name in enumerate(names)}
        types = np.array([indices.get(name.casefold(), -1) for name in table["event"]], np.int16)
        if (types < 0).any():
            error = make_unknown_name_error("event type", table["event"].iloc[types.argmin()], names)
            if (types < 0).all():
                raise error
            notes.append(f"Not used: {format_count(int((types < 0).sum()), 'new event')}. {error}")
    else:
        default_type = get_default_event_type(data)
        types = np.full(len(table), names.index(default_type), np.int16)
        if len(names) > 1:
            notes.append(f"`new_ratings` has no event types, so its rows are read as '{default_type}'.")
        elif "event" in table:
            notes.append("Not used: the event types of `new_ratings`, since the training data has none.")
    if "weight" in table and events.weights is None:
        notes.append("Not used: the weights of `new_ratings`, since the training data has none.")
    return EventLog(types, names, events.target_types, table["weight"].to_numpy(float) if "weight" in table else None)
