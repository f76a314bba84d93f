"""Convert the nested values of a request to the tables that the Python API takes.

The readers infer a table's conventions from all of its rows. A request mixes unrelated users, so item ids, times and
event types are resolved here, one value at a time.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import pandas as pd

from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset
from recsys.errors import UserError, make_unknown_name_error
from recsys.inference.arguments import parse_times
from recsys.inference.fold_in import describe_unknown_ratings, get_default_event_type
from recsys.readers.column_roles import normalize_name
from recsys.readers.ids import resolve_ids
from recsys.readers.request_tables import read_ratings
from recsys.readers.values import is_number
from recsys.serving.columns import ID_TYPES, SCALAR_TYPES, Columns, check_array, check_object, list_user_cells, read_ids
from recsys.serving.limits import MAX_LISTED_IDS, MAX_NEW_ITEMS, MAX_NEW_RATINGS, check_limit
from recsys.utils.formatting import format_count

_EVENT_KEYS = ("item", "rating", "type", "time", "weight")
# Each name becomes a column with one cell per user, so their number must not grow with the request.
_MAX_UNKNOWN_NAMES = 5


def build_new_users(columns: Columns, users: Catalog, notes: list[str]) -> pd.DataFrame | None:
    attributes_by_id = dict(list_user_cells(columns, "attributes"))
    return _build_attribute_table(attributes_by_id, "user", users, len(set(columns["user"])) > 1, notes)


def build_new_items(value: object, items: Catalog, notes: list[str]) -> pd.DataFrame | None:
    """`value` maps ids to attributes. It may be JSON text, since an MLflow param cannot have arbitrary keys."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value or "{}")
    if not isinstance(value, Mapping):
        raise UserError('`new_items` must be an object of attributes by item id, such as {"x": {"genres": "Comedy"}}.')
    check_limit(len(value), MAX_NEW_ITEMS, "new items")
    attributes_by_id = dict(zip(read_ids(value, "item in `new_items`"), value.values(), strict=True))
    return _build_attribute_table(attributes_by_id, "item", items, False, notes)


def build_excluded_pairs(columns: Columns) -> pd.DataFrame | None:
    pairs = []
    for user, items in list_user_cells(columns, "exclude"):
        check_array(items, f"The exclude of user '{user}'", '["50", "1"]')
        pairs += [(user, item) for item in read_ids(items, "item in exclude")]
    check_limit(len(pairs), MAX_LISTED_IDS, "excluded pairs")
    return pd.DataFrame(pairs, columns=["user", "item"]) if pairs else None


def build_new_ratings(
    columns: Columns, data: Dataset, new_items: pd.DataFrame | None, notes: list[str]
) -> pd.DataFrame | None:
    """Return the rows of `ratings` and `events` whose items the model or `new_items` has."""
    if not (events := list(_iter_events(columns, data))):
        return None
    check_limit(len(events), MAX_NEW_RATINGS, "new ratings")
    keys = read_ids((event["item"] for event in events), "item in events")
    item_ids = _resolve_items(set(keys), data, set() if new_items is None else set(new_items.iloc[:, 0]))
    if unknown_ids := [key for key in keys if key not in item_ids]:
        notes.append(f"Not used: {describe_unknown_ratings(unknown_ids, data)}")
    events = [event | {"item": item_ids[key]} for event, key in zip(events, keys, strict=True) if key in item_ids]
    if not events:
        return None
    table: dict[str, Any] = {name: [event.get(name) for event in events] for name in ("user", *_EVENT_KEYS)}
    table = {name: values for name, values in table.items() if any(value is not None for value in values)}
    if "time" in table:
        table["time"] = parse_times(table["time"], "The time of an event", data)
    if types := table.pop("type", None):
        if data.is_implicit and None in types:
            default_type = get_default_event_type(data)
            notes.append(f"Read as '{default_type}': {format_count(types.count(None), 'event')} without a type.")
            types = [default_type if name is None else name for name in types]
        table["event"] = types
    return pd.DataFrame(table)


def _iter_events(columns: Columns, data: Dataset) -> Iterator[dict[str, Any]]:
    for user, ratings in list_user_cells(columns, "ratings"):
        check_object(ratings, ID_TYPES, f"The ratings of user '{user}'", '{"50": 5}')
        yield from ({"user": user, "item": item, "rating": rating} for item, rating in ratings.items())
    required_keys = ("item",) if data.is_implicit else ("item", "rating")
    example = '{"item": "50"}' if data.is_implicit else '{"item": "50", "rating": 5}'
    for user, events in list_user_cells(columns, "events"):
        check_array(events, f"The events of user '{user}'", f"[{example}]")
        for event in events:
            check_object(event, (*ID_TYPES, type(None)), f"Each event of user '{user}'", example)
            for key in event.keys() - _EVENT_KEYS:
                raise make_unknown_name_error("key of an event", key, _EVENT_KEYS)
            if any(event.get(key) is None for key in required_keys):
                raise UserError(f"Each event of user '{user}' must have {' and '.join(required_keys)}: {example}.")
            yield event | {"user": user}


def _resolve_items(keys: set[str], data: Dataset, new_ids: set[str]) -> dict[str, str]:
    """Return the item id of each key that is an id or a title. A number is never read as a title."""
    item_ids, titles = {}, []
    for key in keys:
        (item_id,) = [key] if key in new_ids else resolve_ids([key], data.items)
        if item_id in new_ids or data.items.get_indices([item_id])[0] >= 0:
            item_ids[key] = item_id
        elif key and data.items.title_column and not is_number(key):
            titles.append(key)
    if titles:
        # With one user per title, the result shows which titles have matched.
        table = pd.DataFrame({"user": list(map(str, range(len(titles)))), "item": titles, "rating": data.scale.low})
        with suppress(UserError):  # no title has matched
            matches = read_ratings(table, data=data)
            matches = matches[data.items.get_indices(matches["item"]) >= 0]
            item_ids |= {titles[int(row)]: item for row, item in zip(matches["user"], matches["item"], strict=True)}
    return item_ids


def _build_attribute_table(
    attributes_by_id: Mapping[str, Any], role: str, known: Catalog, is_batch: bool, notes: list[str]
) -> pd.DataFrame | None:
    """Return a table whose first column has the ids. An attribute of the same name is a further column."""
    known_names = {normalize_name(name): name for name in known.attributes}
    unknown_names: dict[str, None] = {}
    cells: dict[str, dict[str, object]] = {}
    for entity_id, attributes in attributes_by_id.items():
        check_object(attributes, SCALAR_TYPES, f"The attributes of {role} '{entity_id}'", '{"age": 24}')
        for key, value in attributes.items():
            if name := known_names.get(normalize_name(key)):
                cells.setdefault(name, {})[entity_id] = value
            else:
                unknown_names[key] = None
    # The reader adds spelling hints, but raises if it knows no column, which would fail the other users too.
    reported_names = list(unknown_names)[:_MAX_UNKNOWN_NAMES]
    if len(unknown_names) > _MAX_UNKNOWN_NAMES or (unknown_names and is_batch and not cells):
        notes.append(
            f"Not used: {format_count(len(unknown_names), f'unknown {role} attribute')}, such as "
            f"{reported_names[0]!r}. The model's {role} attributes are: {', '.join(known.attributes) or 'none'}."
        )
    else:
        cells |= {name: {} for name in reported_names}
    if not cells and (role == "user" or not attributes_by_id):
        return None
    rows = [[entity_id, *(values.get(entity_id) for values in cells.values())] for entity_id in attributes_by_id]
    return pd.DataFrame(rows, columns=[role, *cells], dtype=object)
