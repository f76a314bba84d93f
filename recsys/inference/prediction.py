"""Predicted ratings for a table of user and item ids."""

import numpy as np
import pandas as pd

from recsys.data.catalog import Catalog
from recsys.data.dataset import Pairs
from recsys.inference.fold_in import add_items, fold_in_items, fold_in_users
from recsys.inference.protocols import SupportsPrediction
from recsys.inference.request import RequestData, list_unknown_ids
from recsys.readers.ids import suggest_known_id
from recsys.utils.formatting import format_count


def predict_ratings(model: SupportsPrediction, table: pd.DataFrame, request: RequestData) -> pd.DataFrame:
    """Implement `Model.predict` for the result of `read_pairs`."""
    is_complete = ((table["user"] != "") & (table["item"] != "")).to_numpy()
    rows, complete_table = np.flatnonzero(is_complete), table[is_complete]
    if len(rows) < len(table):
        request.notes.append(f"No prediction for {format_count(len(table) - len(rows), 'row')} with a missing id.")
    user_codes, user_ids = pd.factorize(complete_table["user"])
    item_codes, item_ids = pd.factorize(complete_table["item"])
    new_item_ids = list(request.new_items.ids) if request.new_items else []
    request.notes += _describe_unknown_ids("user", user_ids.tolist(), model.data.users, request.user_ids)
    request.notes += _describe_unknown_ids("item", item_ids.tolist(), model.data.items, new_item_ids)
    model = fold_in_items(model, request)
    times = complete_table["time"].to_numpy(float) if "time" in table else None
    columns = {"prediction": np.full(len(table), np.nan)}
    is_unknown_item = (model.data.items.get_indices(item_ids.tolist()) < 0)[item_codes]
    # Adding an item may refit the model, which must not change the predictions for known items.
    for is_selected in filter(np.any, (~is_unknown_item, is_unknown_item)):
        extended = add_items(model, item_ids[np.unique(item_codes[is_selected])].tolist())
        items = extended.data.items.get_indices(item_ids.tolist())[item_codes]
        selected_users = np.unique(user_codes[is_selected])
        for group in fold_in_users(extended, request, user_ids[selected_users].tolist()):
            user_indices = np.full(len(user_ids), -1, dtype=np.int32)
            user_indices[selected_users[group.request_indices]] = group.user_indices
            pairs = Pairs(user_indices[user_codes], items, times)
            in_group = is_selected & (pairs.users >= 0)
            for name, values in group.model.predict_pairs(pairs[in_group]).items():
                columns.setdefault(name, np.full(len(table), np.nan))[rows[in_group]] = values
    predictions = pd.DataFrame({"user": table["user"].array, "item": table["item"].array, **columns}, table.index)
    predictions.attrs["notes"] = list(dict.fromkeys(request.notes))
    return predictions


def _describe_unknown_ids(role: str, ids: list[str], known: Catalog, new_ids: list[str]) -> list[str]:
    if not (unknown_ids := list_unknown_ids(list_unknown_ids(ids, known), Catalog(new_ids))):
        return []
    hint = suggest_known_id(unknown_ids, known) if role == "item" else ""  # `RequestData.read` does this for users
    return [
        f"The pairs have {format_count(len(unknown_ids), f'unknown {role}')}, such as '{unknown_ids[0]}', "
        f"predicted without any rating or attribute.{hint}"
    ]
