"""Handle one request to a served model: predicted ratings, top-N lists or similar items."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from recsys.data.dataset import Dataset
from recsys.errors import UserError
from recsys.inference.arguments import parse_times
from recsys.inference.options import ItemOptions, ListOptions
from recsys.models.base import Model
from recsys.models.recommender import Recommender
from recsys.serving import limits
from recsys.serving.columns import Columns, read_columns, read_ids
from recsys.serving.limits import check_length, check_limit
from recsys.serving.tables import build_excluded_pairs, build_new_items, build_new_ratings, build_new_users

ID_COLUMNS = ("user", "item", "similar_to")
VALUE_COLUMNS = ("time", "ratings", "events", "attributes", "exclude")
# An MLflow param cannot default to None. No id is empty, so [""] differs from an empty list of candidates.
PARAM_DEFAULTS: dict[str, Any] = {
    "top": ListOptions.model_fields["top"].default,
    "explain": False,
    "where": "",
    "exclude": [],
    "candidates": [""],
    "group_by": "",
    "diversity": 0.0,
    "request_time": "",
    "new_items": "",
}
# Named explicitly, so that an attribute such as `user_id` is never taken for the ids.
_ID_OPTIONS: dict[str, Any] = {"user_column": "user", "item_column": "item"}


def handle_request(model: Recommender, request: pd.DataFrame, params: Mapping[str, Any]) -> pd.DataFrame:
    """Return what the corresponding Python call returns, with its notes in the first row of the column `notes`.

    Parameters
    ----------
    model : Recommender
    request : DataFrame
        Rows with `user` and `item` are passed to `predict`, rows with `user` alone to `recommend`, and rows with
        `similar_to` to `get_similar_items`. A user's row may also have the `VALUE_COLUMNS`.
    params : mapping
        Any keys of `PARAM_DEFAULTS`.

    Raises
    ------
    UserError
        If the request is malformed or over a limit.
    """
    check_limit(len(request), limits.MAX_ROWS, "rows")
    columns, notes = read_columns(request), list[str]()
    params = PARAM_DEFAULTS | {name: value for name, value in params.items() if value is not None}
    new_items = build_new_items(params["new_items"], model.data.items, notes)
    if "similar_to" in columns:
        response = _find_similar_items(model, columns, params, new_items)
    else:
        if None in columns.get("user", [None]):
            raise UserError("A request must have at least one row, and every row must have a user, or similar_to.")
        columns["user"] = read_ids(columns["user"], "user")
        check_limit(len(set(columns["user"])), limits.MAX_USERS, "users")
        tables = {
            "new_ratings": build_new_ratings(columns, model.data, new_items, notes),
            "new_users": build_new_users(columns, model.data.users, notes),
            "new_items": new_items,
        }
        if "item" in columns:
            response = _predict_ratings(model, columns, params, tables)
            response.index = request.index
        else:
            response = _recommend_items(model, columns, params, tables)
    return _add_notes(response, [*notes, *response.attrs["notes"]])


def _predict_ratings(
    model: Recommender, columns: Columns, params: Mapping[str, Any], tables: Mapping[str, Any]
) -> pd.DataFrame:
    if not isinstance(model, Model) or model.data.is_implicit:
        raise UserError("This model predicts no ratings. Omit the item column to get top-N lists.")
    if None in columns["item"]:
        raise UserError("Either every row must have an item, for ratings, or none, for top-N lists.")
    pairs: dict[str, Any] = {"user": columns["user"], "item": read_ids(columns["item"], "item")}
    unknown_count = int((model.data.items.get_indices(set(pairs["item"])) < 0).sum())
    check_limit(unknown_count, limits.MAX_NEW_ITEMS, "unknown items")
    if (times := _read_row_times(columns, params, model.data)) is not None:
        pairs["time"] = times
    return model.predict(pd.DataFrame(pairs), **tables, **_ID_OPTIONS)


def _recommend_items(
    model: Recommender, columns: Columns, params: Mapping[str, Any], tables: Mapping[str, Any]
) -> pd.DataFrame:
    arguments = _read_list_params(params, ListOptions, len(set(columns["user"])))
    if (times := _read_row_times(columns, params, model.data)) is not None:
        user_times = zip(columns["user"], times.tolist(), strict=True)
        arguments["request_time"] = {user: time for user, time in user_times if not np.isnan(time)}
    excluded_pairs = build_excluded_pairs(columns)
    return model.recommend(columns["user"], exclude_pairs=excluded_pairs, **arguments, **tables, **_ID_OPTIONS)


def _find_similar_items(
    model: Recommender, columns: Columns, params: Mapping[str, Any], new_items: pd.DataFrame | None
) -> pd.DataFrame:
    if None in columns["similar_to"]:
        raise UserError("Either every row must have similar_to, for similar items, or none.")
    conflicts = [name for name in ("user", "item", *VALUE_COLUMNS) if name in columns]
    if conflicts := conflicts + [name for name in ("explain", "diversity", "request_time") if params[name]]:
        raise UserError(f"`{conflicts[0]}` applies to users' lists, not to `similar_to`. Omit one of them.")
    items = read_ids(columns["similar_to"], "similar_to")
    check_limit(len(set(items)), limits.MAX_USERS, "items in similar_to")
    arguments = _read_list_params(params, ItemOptions, len(set(items)))
    return model.get_similar_items(items, new_items=new_items, **arguments, **_ID_OPTIONS)


def _read_list_params(params: Mapping[str, Any], options_type: type[ItemOptions], list_count: int) -> dict[str, Any]:
    values = {name: params[name] for name in options_type.model_fields}
    for name in ("where", "group_by"):
        check_length(str(values[name]), limits.MAX_TEXT_LENGTH, f"`{name}`")
    ids = {name: read_ids(params[name], f"id in `{name}`") for name in ("exclude", "candidates")}
    check_limit(max(map(len, ids.values())), limits.MAX_LISTED_IDS, "ids in `exclude` or `candidates`")
    options = options_type.from_options(**values | {"exclude": ids["exclude"], "group_by": values["group_by"] or None})
    check_limit(options.top, limits.MAX_TOP, "items for each user")
    check_limit(options.top * list_count, limits.MAX_ROWS, "recommendations")
    return dict(options) | {"candidates": None if ids["candidates"] == [""] else ids["candidates"]}


def _read_row_times(columns: Columns, params: Mapping[str, Any], data: Dataset) -> np.ndarray | None:
    """Return each row's `time`, or else `request_time`, in epoch seconds. NaN is unknown."""
    if "time" not in columns and params["request_time"] == "":
        return None
    (default,) = parse_times([params["request_time"]], "`request_time`", data)
    times = parse_times(columns.get("time", [None] * len(columns["user"])), "The time of a row", data)
    return np.where(np.isnan(times), default, times)


def _add_notes(response: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """In every row, the notes would multiply the size of the response."""
    response.attrs = {}  # pandas copies them for each column that is read
    response["notes"] = [[] if row else notes for row in range(len(response))]
    return response
