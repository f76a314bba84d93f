"""The change that a request's tables make to a model's data."""

from dataclasses import replace

import numpy as np

from recsys.data.dataset import Dataset
from recsys.data.updates import DataUpdate, find_changed_attributes, select_users
from recsys.errors import UserError
from recsys.inference.fold_in import add_new_ratings
from recsys.inference.request import ANONYMOUS_USER_ID, RequestData, list_unknown_ids
from recsys.readers.ids import suggest_known_id
from recsys.utils.formatting import format_count


def build_update(data: Dataset, request: RequestData, removed_ids: list[str]) -> DataUpdate | None:
    """Return the update, or None if it changes nothing. A summary is appended to `request.notes`."""
    if list_unknown_ids([ANONYMOUS_USER_ID], data.users) and ANONYMOUS_USER_ID in request.user_ids:
        raise UserError("An update needs the id of each user. Add a user column, or set `user_column`.")
    if unknown_ids := list_unknown_ids(removed_ids, data.users):
        request.notes.append(
            f"Not used: {format_count(len(unknown_ids), 'unknown user')} in `remove_users`, such as "
            f"'{unknown_ids[0]}'.{suggest_known_id(unknown_ids, data.users)}"
        )
    removed = set(removed_ids)
    user_ids = [user_id for user_id in dict.fromkeys([*data.users.ids, *request.user_ids]) if user_id not in removed]
    users = data.users.select(user_ids, request.new_users)
    table = request.new_ratings
    rated_ids = [] if table is None else table.loc[~table["user"].isin(removed), "item"].tolist()
    items = data.items.extend([*(request.new_items.ids if request.new_items else ()), *rated_ids], request.new_items)
    for role, new, known in (("user", users, data.users), ("item", items, data.items)):
        if hint := suggest_known_id(list_unknown_ids(new.ids, known), known):
            request.notes.append(f"Warning: a new {role} id resembles a known one, and is a separate {role}.{hint}")

    if data.source_indices is None:
        data = replace(data, source_indices=np.arange(len(data), dtype=np.int32))
    assert data.source_indices is not None
    # The notes of the original tables may quote the ids of removed users.
    remaining = replace(select_users(data, users), items=items, notes=() if removed else data.notes)
    updated = add_new_ratings(remaining, request, data)
    if not len(updated):
        raise UserError("`remove_users` must leave at least one user with a row, got all of them.")
    assert updated.source_indices is not None and remaining.source_indices is not None
    is_new_row = updated.source_indices > remaining.source_indices.max(initial=-1)
    has_new_attributes = {
        "user": find_changed_attributes(data.users, users, features_only=True),
        "item": find_changed_attributes(data.items, items, features_only=False),
    }
    update = DataUpdate(
        updated,
        previous_users=data.users.get_indices(users.ids),
        is_new_row=is_new_row,
        changed_users=np.union1d(updated.pairs.users[is_new_row], np.flatnonzero(has_new_attributes["user"])),
        changed_items=np.union1d(updated.pairs.items[is_new_row], np.flatnonzero(has_new_attributes["item"])),
    )

    new_user_count, new_item_count = int((update.previous_users < 0).sum()), len(items) - len(data.items)
    changes = [
        ("added or replaced", int(is_new_row.sum()), "event" if data.is_implicit else "rating"),
        ("added", new_user_count, "user"),
        ("added", new_item_count, "item"),
        ("changed the attributes of", int(has_new_attributes["user"].sum()) - new_user_count, "user"),
        ("changed the attributes of", int(has_new_attributes["item"].sum()) - new_item_count, "item"),
        ("removed", len(removed_ids) - len(unknown_ids), "user"),
    ]
    summary = "; ".join(f"{action} {format_count(count, noun)}" for action, count, noun in changes if count)
    request.notes.append(f"The update {summary or 'changes nothing'}.")
    return update if summary else None
